//! One request to a server, from its sending to its answer, its cancel or the end of its time.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    CancelledNotificationParam, ClientRequest, InputRequest, InputRequiredResult, InputResponses,
    ProgressToken, RequestId, ServerResult,
};
use rmcp::service::PeerRequestOptions;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::json;
use tellin_agent::{CallContext, CancellationToken, Session};
use tellin_base::text::shorten;
use tellin_base::{Error, Result, error};
use tokio::time::{sleep, timeout};

use crate::connect::describe;
use crate::server::Server;

/// How often a server may answer that it needs more, and the pause if it names nothing.
const MAX_ROUNDS: usize = 20;
const ROUND_PAUSE: Duration = Duration::from_millis(250);

/// One connection to a server.
#[derive(Clone)]
pub(crate) struct Link {
    pub server: Arc<Server>,
    pub peer: Peer<RoleClient>,
    /// `None` unless the server is in the sandbox.
    pub can_write: Option<bool>,
}

/// Whom the server's progress and questions are for.
pub(crate) struct Waiter {
    pub session: Session,
    pub call: Option<CallContext>,
    pub progress: Mutex<Option<ProgressToken>>,
    /// How many of the request's questions got no answer.
    pub refusals: AtomicUsize,
    pub over: CancellationToken,
}

/// Tells the server when a request is given up.
struct Exchange<'a> {
    link: &'a Link,
    waiter: Arc<Waiter>,
    unanswered: Option<RequestId>,
}

impl Link {
    pub(crate) async fn request(
        &self,
        request: ClientRequest,
        session: &Session,
        call: Option<&CallContext>,
        cancel: &CancellationToken,
    ) -> Result<ServerResult> {
        let waiter = Arc::new(Waiter {
            session: session.clone(),
            call: call.cloned(),
            progress: Mutex::default(),
            refusals: AtomicUsize::default(),
            over: CancellationToken::new(),
        });
        self.server.waiters.lock().push(waiter.clone());
        let mut exchange = Exchange { link: self, waiter, unanswered: None };
        self.in_time(cancel, exchange.rounds(request)).await
    }

    /// Waits for an answer until the user cancels or the time is up.
    pub(crate) async fn in_time<T>(
        &self,
        cancel: &CancellationToken,
        answer: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = cancel.cancelled() => Err(error!("The user cancelled.")),
            answer = answer => answer.map_err(|failure| self.failed(failure)),
            () = self.out_of_time() => Err(error!(
                "The MCP server {} did not answer within {} s. Its timeout setting allows more.",
                self.server.name,
                self.server.settings.timeout
            )),
        }
    }

    /// The time starts again after each question to the user.
    async fn out_of_time(&self) {
        let mut questions = self.server.questions.subscribe();
        loop {
            questions.wait_for(|open| *open == 0).await.ok();
            if timeout(self.server.time_limit(), questions.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(crate) fn failed(&self, failure: ServiceError) -> Error {
        let name = &self.server.name;
        let why = match failure {
            ServiceError::McpError(error) => {
                let message = shorten(&error.message, 4000);
                return error!("The MCP server {name} answered with an error: {message}");
            }
            ServiceError::TransportSend(error) => self.server.explain(&error),
            other => describe(&other),
        };
        error!("The MCP server {name} failed: {why}. See /mcp.")
    }
}

impl Exchange<'_> {
    /// From the protocol's 2026 revision on, a server asks by answering that it needs more.
    async fn rounds(&mut self, mut request: ClientRequest) -> Result<ServerResult, ServiceError> {
        for _ in 0..MAX_ROUNDS {
            let needs = match self.send(request.clone()).await {
                Ok(ServerResult::InputRequiredResult(needs)) => needs,
                Err(ServiceError::McpError(error)) => {
                    let error = self.link.server.offer_pages(error, &self.waiter).await;
                    return Err(ServiceError::McpError(error));
                }
                answer => return answer,
            };
            let (responses, state) = match &mut request {
                ClientRequest::CallToolRequest(it) => {
                    (&mut it.params.input_responses, &mut it.params.request_state)
                }
                ClientRequest::GetPromptRequest(it) => {
                    (&mut it.params.input_responses, &mut it.params.request_state)
                }
                ClientRequest::ReadResourceRequest(it) => {
                    (&mut it.params.input_responses, &mut it.params.request_state)
                }
                _ => return Err(ServiceError::UnexpectedResponse),
            };
            state.clone_from(&needs.request_state);
            *responses = self.supply(needs).await?;
        }
        Err(ServiceError::InputRequiredRoundsExceeded { max_rounds: MAX_ROUNDS })
    }

    async fn send(&mut self, request: ClientRequest) -> Result<ServerResult, ServiceError> {
        let options = PeerRequestOptions::no_options();
        let sent = self.link.peer.send_cancellable_request(request, options).await?;
        *self.waiter.progress.lock() = Some(sent.progress_token.clone());
        self.unanswered = Some(sent.id.clone());
        let answer = sent.await_response().await;
        self.unanswered = None;
        answer
    }

    async fn supply(
        &self,
        needs: InputRequiredResult,
    ) -> Result<Option<InputResponses>, ServiceError> {
        let server = &self.link.server;
        let mut responses = InputResponses::new();
        for (key, need) in needs.input_requests.unwrap_or_default() {
            let response = match need {
                InputRequest::Elicitation(asked) => {
                    json!(server.elicit(asked.params, &self.waiter).await)
                }
                InputRequest::ListRoots(_) => json!(server.roots()),
                _ => return Err(ServiceError::UnexpectedResponse),
            };
            responses.insert(key, response);
        }
        if responses.is_empty() {
            sleep(ROUND_PAUSE).await;
            return Ok(None);
        }
        Ok(Some(responses))
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        self.link.server.waiters.lock().retain(|waiter| !Arc::ptr_eq(waiter, &self.waiter));
        self.waiter.over.cancel();
        if let Some(id) = self.unanswered.take() {
            let peer = self.link.peer.clone();
            let cancelled = CancelledNotificationParam::new(Some(id), None);
            tokio::spawn(async move {
                timeout(Duration::from_secs(5), peer.notify_cancelled(cancelled)).await
            });
        }
    }
}
