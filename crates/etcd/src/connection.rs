//! One spell with one member of the cluster. All that it writes hangs on one etcd lease, and so expires with it.

use crate::Etcd;
use etcd_client::{Channel, Client, Compare, CompareOp, ConnectOptions, EventType, GetOptions, KeyValue, PutOptions};
use etcd_client::{ResponseHeader, Txn, TxnOp, WatchOptions, WatchStream};
use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use tensmith_tracker::{Backing, Mirror};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tonic::transport::Endpoint;

/// How long the records of a killed tracker stay.
const TIME_TO_LIVE: Duration = Duration::from_secs(6);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const CALL_TIME: Duration = Duration::from_secs(4);
/// The whole fleet's records come in one answer.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Connection {
    member: Member,
    lease: i64,
    runtime: Arc<Runtime>,
    tasks: [JoinHandle<()>; 2],
}

#[derive(Clone)]
struct Member {
    client: Client,
    url: Url,
    prefix: String,
}

/// A member's name in messages.
#[derive(Clone)]
struct Url(String);

impl Connection {
    pub fn open(etcd: &Etcd, endpoint: &Endpoint, mirror: Arc<Mirror>) -> Result<Self, String> {
        etcd.runtime.block_on(async {
            let member = Member::connect(etcd, endpoint).await?;
            let (mut leases, seconds) = (member.client.lease_client(), TIME_TO_LIVE.as_secs() as i64);
            let lease = member.url.call("grant a lease", leases.grant(seconds, None)).await?.id();
            let changes = member.copy(&mirror).await?;

            let (follower, renewer, other_mirror) = (member.clone(), member.clone(), mirror.clone());
            let follow = async move {
                let Err(failure) = follower.follow(changes, &mirror).await;
                mirror.fail(failure);
            };
            let renew = async move {
                let Err(failure) = renewer.renew(lease).await;
                other_mirror.fail(failure);
            };
            Ok(Self {
                member,
                lease,
                runtime: etcd.runtime.clone(),
                tasks: [tokio::spawn(follow), tokio::spawn(renew)],
            })
        })
    }
}

impl Backing for Connection {
    fn put(&self, key: &str, value: &[u8], must_be_new: bool) -> Result<Option<u64>, String> {
        let (member, key) = (&self.member, self.member.prefix.clone() + key);
        let check = must_be_new.then(|| Compare::create_revision(key.as_str(), CompareOp::Equal, 0));
        let put = TxnOp::put(key, value, Some(PutOptions::new().with_lease(self.lease)));
        let (mut keys, write) = (member.client.kv_client(), Txn::new().when(Vec::from_iter(check)).and_then([put]));
        let written = self.runtime.block_on(member.url.call("take a write", keys.txn(write)))?;
        Ok(written.succeeded().then(|| revision(written.header()).unsigned_abs()))
    }

    fn remove(&self, key: &str) -> Result<(), String> {
        let (mut keys, key) = (self.member.client.kv_client(), self.member.prefix.clone() + key);
        self.runtime.block_on(self.member.url.call("take a write", keys.delete(key, None))).map(drop)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
        let (Member { mut client, url, .. }, lease) = (self.member.clone(), self.lease);
        // If this fails, the lease runs out instead.
        self.runtime.spawn(async move { url.call("revoke a lease", client.lease_revoke(lease)).await.is_ok() });
    }
}

impl Member {
    async fn connect(etcd: &Etcd, endpoint: &Endpoint) -> Result<Self, String> {
        let url = Url(endpoint.uri().to_string().trim_end_matches('/').into());
        let channel = Channel::Tonic(url.call("take a connection", endpoint.connect()).await?);
        // A member that is cut off from its cluster must fail, and not go on showing old records.
        let mut options = ConnectOptions::new().with_require_leader(true).with_auto_token_refresh(true);
        if let Some((user, password)) = &etcd.login {
            options = options.with_user(user, password);
        }
        let client = url.call("let this tracker log in", Client::from_channel(channel, Some(options))).await?;
        Ok(Self { client, url, prefix: etcd.prefix.clone() })
    }

    /// Fills the mirror, and gives the changes from then on.
    async fn copy(&self, mirror: &Mirror) -> Result<WatchStream, String> {
        let (prefix, all) = (self.prefix.as_str(), GetOptions::new().with_prefix());
        let mut keys = self.client.kv_client().max_decoding_message_size(MAX_ANSWER_BYTES);
        let listing = self.url.call("list the fleet", keys.get(prefix, Some(all))).await?;
        let since = WatchOptions::new().with_prefix().with_start_revision(revision(listing.header()) + 1);
        let mut watches = self.client.watch_client().max_decoding_message_size(MAX_ANSWER_BYTES);
        let changes = self.url.call("report changes", watches.watch(prefix, Some(since))).await?;
        // Last, so that a member that fails leaves nothing in the mirror for the next.
        listing.kvs().iter().for_each(|record| self.reflect(record, mirror));
        Ok(changes)
    }

    async fn follow(&self, mut changes: WatchStream, mirror: &Mirror) -> Result<Infallible, String> {
        let failure = |why: &str| self.url.failure("report changes", why);
        loop {
            let batch = changes.message().await.map_err(|error| failure(&explain(&error)))?;
            let batch = batch.ok_or_else(|| failure("the stream ended"))?;
            if batch.canceled() {
                return Err(failure(&format!("it ended the watch: {:?}", batch.cancel_reason())));
            }
            for (kind, record) in batch.events().iter().filter_map(|event| Some((event.event_type(), event.kv()?))) {
                match kind {
                    EventType::Put => self.reflect(record, mirror),
                    EventType::Delete => mirror.remove(&self.name(record.key())),
                }
            }
        }
    }

    async fn renew(&self, lease: i64) -> Result<Infallible, String> {
        const DOING: &str = "renew this tracker's lease";
        let (mut keeper, mut answers) = self.url.call(DOING, self.client.lease_client().keep_alive(lease)).await?;
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            self.url.call(DOING, keeper.keep_alive()).await?;
            if self.url.call(DOING, answers.message()).await?.is_none_or(|renewed| renewed.ttl() <= 0) {
                return Err(self.url.failure(DOING, "it has expired"));
            }
        }
    }

    fn reflect(&self, record: &KeyValue, mirror: &Mirror) {
        let (created, changed) = (record.create_revision().unsigned_abs(), record.mod_revision().unsigned_abs());
        mirror.put(&self.name(record.key()), record.value(), created, changed);
    }

    fn name(&self, key: &[u8]) -> String {
        String::from_utf8_lossy(key.strip_prefix(self.prefix.as_bytes()).unwrap_or(key)).into()
    }
}

impl Url {
    /// `doing` follows "would not".
    async fn call<T, E: Error + 'static>(
        &self,
        doing: &str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, String> {
        match tokio::time::timeout(CALL_TIME, call).await {
            Ok(outcome) => outcome.map_err(|error| self.failure(doing, &explain(&error))),
            Err(_) => Err(self.failure(doing, &format!("no answer came within {CALL_TIME:?}"))),
        }
    }

    fn failure(&self, doing: &str, why: &str) -> String {
        format!("etcd at {} would not {doing} ({why})", self.0)
    }
}

fn revision(header: Option<&ResponseHeader>) -> i64 {
    header.map_or(0, ResponseHeader::revision)
}

/// The innermost cause, since the layers above it say only "transport error".
pub fn explain(mut error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref() {
        Some(etcd_client::Error::GRpcStatus(status)) => error = status,
        Some(etcd_client::Error::TransportError(transport)) => error = transport,
        _ => {}
    }
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.downcast_ref::<tonic::Status>().map_or_else(|| error.to_string(), |status| status.message().into())
}
