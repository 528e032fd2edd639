//! gRPC calls to one member of the cluster, each with the login's token and a time limit. An error is a whole sentence.

use crate::proto::{AuthenticateRequest, Rpc};
use http::uri::PathAndQuery;
use std::error::Error;
use std::time::Duration;
use tokio::sync::{Mutex, mpsc};
use tokio_stream::wrappers::ReceiverStream;
use tonic::client::Grpc;
use tonic::metadata::AsciiMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status, Streaming};
use tonic_prost::ProstCodec;

const CALL_TIME: Duration = Duration::from_secs(4);
/// The whole fleet's records come in one answer.
const MAX_ANSWER_BYTES: usize = 256 << 20;

pub struct Member {
    url: String,
    channel: Channel,
    login: Option<AuthenticateRequest>,
    token: Mutex<Token>,
}

type Token = Option<AsciiMetadataValue>;

/// The answers to a streaming call, which ends when this is dropped.
pub struct Stream<R: Rpc> {
    answers: Streaming<R::Answer>,
    /// Kept open, since a server may end a call whose requests have ended.
    requests: mpsc::Sender<R>,
}

impl Member {
    pub async fn connect(endpoint: &Endpoint, login: Option<AuthenticateRequest>) -> Result<Self, String> {
        let url = endpoint.uri().to_string().trim_end_matches('/').to_owned();
        let channel = in_time(&url, "take a connection", endpoint.connect()).await?;
        let member = Self { url, channel, login, token: Mutex::new(None) };
        in_time(&member.url, "let this tracker log in", member.replace_token(None)).await?;
        Ok(member)
    }

    /// `doing` follows "would not".
    pub async fn call<R: Rpc>(&self, doing: &str, request: R) -> Result<R::Answer, String> {
        in_time(&self.url, doing, self.with_token(|token| self.unary(request.clone(), token))).await
    }

    /// Makes a streaming call of one request, and gives its first answer and the rest.
    pub async fn stream<R: Rpc>(&self, doing: &str, request: R) -> Result<(R::Answer, Stream<R>), String> {
        in_time(&self.url, doing, self.with_token(|token| self.streaming(request.clone(), token))).await
    }

    pub fn failure(&self, doing: &str, why: &str) -> String {
        failure(&self.url, doing, why)
    }

    /// A call whose token was refused had no effect, so it is safe to make again.
    async fn with_token<T, F: Future<Output = tonic::Result<T>>>(&self, call: impl Fn(Token) -> F) -> tonic::Result<T> {
        let token = self.token.lock().await.clone();
        match call(token.clone()).await {
            Err(status) if self.login.is_some() && refuses_token(&status) => {
                call(self.replace_token(token).await?).await
            }
            outcome => outcome,
        }
    }

    /// Logs in, unless another call has replaced `refused` already.
    async fn replace_token(&self, refused: Token) -> tonic::Result<Token> {
        let mut token = self.token.lock().await;
        if let Some(login) = &self.login
            && *token == refused
        {
            let granted = self.unary(login.clone(), None).await?.token;
            *token = Some(granted.parse().map_err(|_| Status::internal("its token is malformed"))?);
        }
        Ok(token.clone())
    }

    async fn unary<R: Rpc>(&self, request: R, token: Token) -> tonic::Result<R::Answer> {
        let (mut client, path) = (self.client().await?, PathAndQuery::from_static(R::PATH));
        Ok(client.unary(with_headers(request, token), path, ProstCodec::default()).await?.into_inner())
    }

    async fn streaming<R: Rpc>(&self, request: R, token: Token) -> tonic::Result<(R::Answer, Stream<R>)> {
        let (sender, receiver) = mpsc::channel(1);
        sender.try_send(request).expect("a new channel is open and has room");
        let (mut client, path) = (self.client().await?, PathAndQuery::from_static(R::PATH));
        let requests = with_headers(ReceiverStream::new(receiver), token);
        let answers = client.streaming(requests, path, ProstCodec::default()).await?.into_inner();
        let mut stream = Stream { answers, requests: sender };
        Ok((stream.next().await?, stream))
    }

    async fn client(&self) -> tonic::Result<Grpc<Channel>> {
        let mut client = Grpc::new(self.channel.clone()).max_decoding_message_size(MAX_ANSWER_BYTES);
        client.ready().await.map_err(|error| Status::from_error(error.into()))?;
        Ok(client)
    }
}

impl<R: Rpc> Stream<R> {
    /// Waits without limit.
    pub async fn next(&mut self) -> tonic::Result<R::Answer> {
        self.answers.message().await?.ok_or_else(|| Status::unavailable("the stream ended"))
    }

    /// Lets etcd end the call. One that is only dropped counts as a failure in etcd's metrics.
    pub async fn close(mut self) {
        drop(self.requests);
        _ = tokio::time::timeout(CALL_TIME, self.answers.message()).await;
    }
}

fn with_headers<T>(body: T, token: Token) -> Request<T> {
    let mut request = Request::new(body);
    // A member that is cut off from its cluster must fail, and not go on showing old records.
    request.metadata_mut().insert("hasleader", AsciiMetadataValue::from_static("true"));
    if let Some(token) = token {
        request.metadata_mut().insert("token", token);
    }
    request
}

/// A token expires, and a signed one is outdated by any change to users or roles. etcd has no one code for these.
fn refuses_token(status: &Status) -> bool {
    const ENDINGS: [&str; 3] = ["invalid auth token", "revision of auth store is old", "revision in header is old"];
    status.code() == Code::Unauthenticated || ENDINGS.iter().any(|ending| status.message().ends_with(ending))
}

async fn in_time<T, E: Error + 'static>(
    url: &str,
    doing: &str,
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, String> {
    match tokio::time::timeout(CALL_TIME, call).await {
        Ok(outcome) => outcome.map_err(|error| failure(url, doing, &explain(&error))),
        Err(_) => Err(failure(url, doing, &format!("no answer came within {CALL_TIME:?}"))),
    }
}

fn failure(url: &str, doing: &str, why: &str) -> String {
    format!("etcd at {url} would not {doing} ({why})")
}

/// The innermost cause, since the layers above it say only "transport error".
pub fn explain(mut error: &(dyn Error + 'static)) -> String {
    while let Some(cause) = error.source() {
        error = cause;
    }
    error.downcast_ref::<Status>().map_or_else(|| error.to_string(), |status| status.message().into())
}
