//! `tellin acp`: the Agent Client Protocol, for editors. Its hosts are wired as in the terminal;
//! this front end only translates.

mod cards;
mod forms;
mod hosts;
mod options;
mod peer;
mod prompt;
mod questions;
mod relay;
mod sign_in;
mod thread;
mod updates;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{self as acp, Error, ErrorCode};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tellin_events::Level;
use tellin_session::{Place, StoreError};
use tokio::signal::unix::{SignalKind, signal};

use crate::hosts::Hosts;
use crate::peer::{Call, Peer, error};
use crate::relay::{Abilities, Relay};
use crate::thread::Thread;
use tellin_app::AgentOptions;
use tellin_app::Folders;
use tellin_app::{Launch, with_runtime};

const SESSIONS_PER_PAGE: usize = 100;

pub fn run(options: &AgentOptions) -> anyhow::Result<ExitCode> {
    let folders = Folders::find()?;
    with_runtime(|runtime| {
        let signals = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let [interrupt, terminate, hangup] = signals.map(signal);
        let (mut interrupt, mut terminate, mut hangup) = (interrupt?, terminate?, hangup?);
        let (peer, mut calls) = Peer::on_stdio();
        let mut server = Server {
            folders,
            options: options.clone(),
            peer: peer.clone(),
            abilities: Abilities::default(),
            hosts: Hosts::default(),
            sessions: HashMap::new(),
        };
        runtime.block_on(async {
            let status = loop {
                tokio::select! {
                    call = calls.recv() => match call {
                        Some(call) => server.handle(call).await,
                        None => break 0,
                    },
                    () = peer.closed() => break 0,
                    _ = interrupt.recv() => break 130,
                    _ = terminate.recv() => break 130,
                    _ = hangup.recv() => break 130,
                }
            };
            server.sessions.values().for_each(Thread::cancel);
            server.hosts.shutdown().await;
            for thread in server.sessions.into_values() {
                thread.close(async {}).await;
            }
            // An editor that reads no more must not keep us from ending.
            let _ = tokio::time::timeout(std::time::Duration::from_secs(2), peer.flush()).await;
            Ok(ExitCode::from(status))
        })
    })
}

struct Server {
    folders: Folders,
    options: AgentOptions,
    peer: Peer,
    abilities: Abilities,
    hosts: Hosts,
    sessions: HashMap<String, Thread>,
}

enum Response {
    Now(Value),
    /// The editor must know a session's id before it gets any of its events.
    Opened(Value, Box<Relay>),
    /// A task responds, such as the session's relay.
    Later,
}

fn now(result: impl Serialize) -> Response {
    Response::Now(json!(result))
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_json::from_value(params).map_err(invalid)
}

fn invalid(why: impl ToString) -> Error {
    error(ErrorCode::InvalidParams, why)
}

fn failed(cause: anyhow::Error) -> Error {
    error(ErrorCode::InternalError, format!("{cause:#}"))
}

fn store_error(cause: StoreError) -> Error {
    let is_missing = matches!(cause, StoreError::Missing(_));
    error(if is_missing { ErrorCode::ResourceNotFound } else { ErrorCode::InternalError }, cause)
}

impl Server {
    async fn handle(&mut self, Call { id, method, params }: Call) {
        let Some(id) = id else {
            let cancelled = params["sessionId"].as_str().filter(|_| method == "session/cancel");
            return cancelled.and_then(|id| self.sessions.get(id)).map_or((), Thread::cancel);
        };
        match self.request(&id, &method, params).await {
            Ok(Response::Now(result)) => self.peer.respond(id, Ok(result)),
            Ok(Response::Opened(result, relay)) => {
                self.peer.respond(id, Ok(result));
                tokio::spawn(relay.run());
            }
            Ok(Response::Later) => {}
            Err(error) => self.peer.respond(id, Err::<(), _>(error)),
        }
    }

    async fn request(
        &mut self,
        id: &Value,
        method: &str,
        params: Value,
    ) -> Result<Response, Error> {
        Ok(match method {
            "initialize" => now(self.initialize(parse(params)?)),
            "authenticate" => {
                let request: acp::AuthenticateRequest = parse(params)?;
                if &*request.method_id.0 != sign_in::BY_BROWSER {
                    return Err(invalid("That method is not one that tellin runs itself."));
                }
                let signing_in = sign_in::by_browser(self.folders.clone(), self.options.clone());
                let (peer, id) = (self.peer.clone(), id.clone());
                tokio::spawn(async move {
                    peer.respond(id, signing_in.await.map(|()| json!({})).map_err(failed));
                });
                Response::Later
            }
            "session/new" => {
                let request: acp::NewSessionRequest = parse(params)?;
                self.open(None, &request.cwd, request.mcp_servers, false).await?
            }
            "session/load" => {
                let request: acp::LoadSessionRequest = parse(params)?;
                self.open(Some(&request.session_id), &request.cwd, request.mcp_servers, true)
                    .await?
            }
            "session/resume" => {
                let request: acp::ResumeSessionRequest = parse(params)?;
                self.open(Some(&request.session_id), &request.cwd, request.mcp_servers, false)
                    .await?
            }
            "session/list" => now(self.list(parse(params)?)?),
            "session/close" => {
                let request: acp::CloseSessionRequest = parse(params)?;
                self.close(&request.session_id).await;
                now(json!({}))
            }
            "session/prompt" => {
                let request: acp::PromptRequest = parse(params)?;
                self.session(&request.session_id)?
                    .prompt(id.clone(), request.prompt)
                    .map_err(invalid)?;
                Response::Later
            }
            "session/set_mode" => {
                let request: acp::SetSessionModeRequest = parse(params)?;
                self.session(&request.session_id)?
                    .set(options::MODE, &request.mode_id.0)
                    .map_err(invalid)?;
                now(json!({}))
            }
            "session/set_config_option" => {
                let request: acp::SetSessionConfigOptionRequest = parse(params)?;
                let session = self.session(&request.session_id)?;
                let acp::SessionConfigOptionValue::ValueId { value } = request.value else {
                    return Err(invalid("The value must be one of those offered."));
                };
                session.set(&request.config_id.0, &value.0).map_err(invalid)?;
                now(acp::SetSessionConfigOptionResponse::new(session.options()))
            }
            _ => {
                return Err(error(
                    ErrorCode::MethodNotFound,
                    format!("tellin does not offer {method}."),
                ));
            }
        })
    }

    fn initialize(&mut self, request: acp::InitializeRequest) -> acp::InitializeResponse {
        let client = request.client_capabilities;
        self.abilities = Abilities {
            forms: client.elicitation.is_some_and(|elicitation| elicitation.form.is_some()),
            notices: client.session.is_some_and(|session| session.notices.is_some()),
        };
        let sessions = acp::SessionCapabilities::new()
            .list(acp::SessionListCapabilities::new())
            .resume(acp::SessionResumeCapabilities::new())
            .close(acp::SessionCloseCapabilities::new());
        let capabilities = acp::AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(acp::PromptCapabilities::new().image(true).embedded_context(true))
            .mcp_capabilities(acp::McpCapabilities::new().http(true))
            .session_capabilities(sessions);
        acp::InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .auth_methods(sign_in::methods(client.auth.terminal))
            .agent_info(acp::Implementation::new("tellin", env!("CARGO_PKG_VERSION")))
    }

    async fn open(
        &mut self,
        id: Option<&acp::SessionId>,
        cwd: &Path,
        servers: Vec<acp::McpServer>,
        with_history: bool,
    ) -> Result<Response, Error> {
        let folders = Folders { workspace: workspace(cwd)?, ..self.folders.clone() };
        let mut launch = Launch::read::<IgnoredAny>(folders, &self.options).map_err(failed)?;
        launch.switches_sessions = false;
        for (name, mut server) in servers.into_iter().filter_map(thread::mcp_server) {
            launch.settings.mcp.get(&name).inspect(|decided| server.apply(decided));
            launch.settings.mcp.insert(name, server);
        }
        // A login mends a missing key or sign-in, and can replace a model that is gone.
        let model =
            launch.model().map_err(|cause| error(ErrorCode::AuthRequired, format!("{cause:#}")))?;
        let model = model.ok_or_else(|| {
            let words = "No model is set. Run `tellin login` in a terminal, or put a provider's key in the editor's environment.";
            error(ErrorCode::AuthRequired, words)
        })?;
        let mut stored = None;
        if let Some(id) = id {
            self.close(id).await;
            stored = Some(self.folders.sessions().resolve(&id.0).map_err(store_error)?);
        }
        let files = launch.session(stored.as_deref(), false).map_err(store_error)?;
        let id = files.id.clone();
        let host = self.hosts.get_or_start(&launch);
        let opened =
            launch.open(&host, files, Some(model)).map_err(|cause| failed(cause.into()))?;
        let (session, mut relay) =
            Thread::start(&launch, opened, self.peer.clone(), self.abilities);
        if with_history && let Err(cause) = relay.send_history().await {
            session
                .session()
                .notice(Level::Warning, format!("Cannot read all of the log: {cause}."));
        }
        let mut result = json!({ "modes": session.modes(), "configOptions": session.options() });
        if stored.is_none() {
            result["sessionId"] = id.clone().into();
        }
        self.sessions.insert(id, session);
        Ok(Response::Opened(result, Box::new(relay)))
    }

    async fn close(&mut self, id: &acp::SessionId) {
        if let Some(session) = self.sessions.remove(&*id.0) {
            let closing = session.session();
            session.close(self.hosts.close(&closing)).await;
        }
    }

    fn session(&self, id: &acp::SessionId) -> Result<&Thread, Error> {
        let closed = || {
            error(
                ErrorCode::ResourceNotFound,
                format!("The session {id} is not open. Load it first."),
            )
        };
        self.sessions.get(&*id.0).ok_or_else(closed)
    }

    /// The cursor is the number of sessions on earlier pages.
    fn list(&self, request: acp::ListSessionsRequest) -> Result<acp::ListSessionsResponse, Error> {
        let start = request.cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let start = start.map_err(|_| invalid("The cursor is not one that tellin gave."))?;
        let folder = request.cwd.as_deref().map(workspace).transpose()?.map(|cwd| Place::of(&cwd));
        let store = self.folders.sessions();
        let listings = store.list().map_err(store_error)?;
        let mut listings = listings
            .filter(|listing| folder.as_ref().is_none_or(|here| listing.place.is(here)))
            .skip(start);
        let page = listings.by_ref().take(SESSIONS_PER_PAGE).map(|listing| {
            let modified = tellin_base::dates::rfc_3339(listing.modified);
            acp::SessionInfo::new(listing.id, folder.clone().unwrap_or(listing.place).path)
                .title(listing.title)
                .updated_at(modified)
        });
        let page = page.collect();
        let next = listings.next().map(|_| (start + SESSIONS_PER_PAGE).to_string());
        Ok(acp::ListSessionsResponse::new(page).next_cursor(next))
    }
}

fn workspace(cwd: &Path) -> Result<PathBuf, Error> {
    let resolved =
        cwd.canonicalize().ok().filter(|resolved| cwd.is_absolute() && resolved.is_dir());
    resolved
        .ok_or_else(|| invalid(format!("{} is not the absolute path of a folder.", cwd.display())))
}
