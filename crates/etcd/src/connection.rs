//! One spell with one member of the cluster. All that it writes hangs on one etcd lease, and so expires with it.

use crate::Etcd;
use crate::member::{Member, Stream, explain};
use crate::proto::{Compare, DeleteRangeRequest, Event, KeyValue, PutRequest, RangeRequest, RequestOp, ResponseHeader};
use crate::proto::{LeaseGrantRequest, LeaseKeepAliveRequest, LeaseRevokeRequest};
use crate::proto::{TxnRequest, WatchCreateRequest, WatchRequest, WatchResponse};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tensmith_tracker::{Backing, Mirror};
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;
use tonic::transport::Endpoint;

/// How long the records of a killed tracker stay.
const TIME_TO_LIVE: Duration = Duration::from_secs(6);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const WATCHING: &str = "report changes";

pub struct Connection {
    spell: Arc<Spell>,
    runtime: Arc<Runtime>,
    tasks: [JoinHandle<()>; 2],
}

/// What a connection shares with its tasks.
struct Spell {
    member: Member,
    lease: i64,
    folder: String,
    mirror: Arc<Mirror>,
}

impl Connection {
    pub fn open(etcd: &Etcd, endpoint: &Endpoint, mirror: Arc<Mirror>) -> Result<Self, String> {
        etcd.runtime.block_on(async {
            let member = Member::connect(endpoint, etcd.login.clone()).await?;
            let lease =
                member.call("grant a lease", LeaseGrantRequest { ttl: TIME_TO_LIVE.as_secs() as i64 }).await?.id;
            let spell = Arc::new(Spell { member, lease, folder: etcd.folder.clone(), mirror });
            let changes = spell.copy().await?;

            let (follower, renewer) = (spell.clone(), spell.clone());
            let tasks = [
                tokio::spawn(async move { follower.end(follower.follow(changes).await) }),
                tokio::spawn(async move { renewer.end(renewer.renew().await) }),
            ];
            Ok(Self { spell, runtime: etcd.runtime.clone(), tasks })
        })
    }
}

impl Backing for Connection {
    fn put(&self, name: &str, value: &[u8], must_be_new: bool) -> Result<Option<u64>, String> {
        let key = self.spell.key(name);
        let is_absent =
            Compare { result: Compare::EQUAL, target: Compare::CREATE, key: key.clone(), create_revision: Some(0) };
        let put = PutRequest { key, value: value.into(), lease: self.spell.lease };
        let write = TxnRequest {
            compare: Vec::from_iter(must_be_new.then_some(is_absent)),
            success: vec![RequestOp { request_put: Some(put) }],
        };
        let written = self.runtime.block_on(self.spell.member.call("take a write", write))?;
        Ok(written.succeeded.then(|| revision(written.header).unsigned_abs()))
    }

    fn remove(&self, name: &str) -> Result<(), String> {
        self.runtime.block_on(self.spell.member.call("take a write", DeleteRangeRequest { key: self.spell.key(name) }))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
        let spell = self.spell.clone();
        // If this fails, the lease runs out instead.
        self.runtime
            .spawn(async move { spell.member.call("revoke a lease", LeaseRevokeRequest { id: spell.lease }).await });
    }
}

impl Spell {
    /// Fills the mirror, and gives the changes from then on.
    async fn copy(&self) -> Result<Stream<WatchRequest>, String> {
        // '0' is the character after '/'.
        let (key, range_end) = (self.key(""), format!("{}0", self.folder).into_bytes());
        let all = RangeRequest { key: key.clone(), range_end: range_end.clone() };
        let listing = self.member.call("list the fleet", all).await?;
        let since = WatchCreateRequest { key, range_end, start_revision: revision(listing.header).saturating_add(1) };
        let (created, changes) = self.member.stream(WATCHING, WatchRequest { create_request: Some(since) }).await?;
        let first_events = self.events(created)?;
        // Last, so that a member that fails leaves nothing in the mirror for the next.
        listing.kvs.iter().for_each(|record| self.reflect(record));
        self.apply(&first_events);
        Ok(changes)
    }

    async fn follow(&self, mut changes: Stream<WatchRequest>) -> Result<Infallible, String> {
        loop {
            let batch = changes.next().await.map_err(|status| self.member.failure(WATCHING, &explain(&status)))?;
            self.apply(&self.events(batch)?);
        }
    }

    /// Each renewal is a call of its own, since a call keeps the token that it began with.
    async fn renew(&self) -> Result<Infallible, String> {
        const DOING: &str = "renew this tracker's lease";
        loop {
            let (renewed, call) = self.member.stream(DOING, LeaseKeepAliveRequest { id: self.lease }).await?;
            tokio::spawn(call.close());
            if renewed.ttl <= 0 {
                return Err(self.member.failure(DOING, "it has expired"));
            }
            tokio::time::sleep(RENEW_EVERY).await;
        }
    }

    fn end(&self, Err(failure): Result<Infallible, String>) {
        self.mirror.fail(failure);
    }

    fn events(&self, batch: WatchResponse) -> Result<Vec<Event>, String> {
        let why = match batch {
            WatchResponse { compact_revision: 1.., .. } => {
                "it has compacted some that this tracker had not seen".into()
            }
            WatchResponse { canceled: true, .. } => format!("it ended the watch: {:?}", batch.cancel_reason),
            _ => return Ok(batch.events),
        };
        Err(self.member.failure(WATCHING, &why))
    }

    fn apply(&self, events: &[Event]) {
        for event in events {
            match &event.kv {
                Some(record) if event.r#type == Event::DELETE => self.mirror.remove(&self.name(&record.key)),
                Some(record) => self.reflect(record),
                None => {}
            }
        }
    }

    fn reflect(&self, record: &KeyValue) {
        let (created, changed) = (record.create_revision.unsigned_abs(), record.mod_revision.unsigned_abs());
        self.mirror.put(&self.name(&record.key), &record.value, created, changed);
    }

    fn key(&self, name: &str) -> Vec<u8> {
        format!("{}/{name}", self.folder).into()
    }

    fn name(&self, key: &[u8]) -> String {
        String::from_utf8_lossy(key.strip_prefix(self.key("").as_slice()).unwrap_or(key)).into()
    }
}

fn revision(header: Option<ResponseHeader>) -> i64 {
    header.map_or(0, |header| header.revision)
}
