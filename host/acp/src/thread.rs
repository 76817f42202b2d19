//! One of the editor's sessions, and what the editor may ask of it.

use std::sync::Arc;

use agent_client_protocol_schema::v1 as acp;
use parking_lot::Mutex;
use serde_json::Value;
use tellin_agent::{Seat, Session};
use tellin_app::{Launch, Trust};
use tellin_base::{Result, error};
use tellin_events::Level;
use tellin_mcp::McpServer;
use tellin_model::{Providers, hosted_providers};
use tokio::sync::oneshot;

use crate::peer::Peer;
use crate::relay::{Abilities, Queue, Relay, Signal};
use crate::{options, prompt};

pub(crate) struct Thread {
    seat: Seat,
    relay: Arc<Queue>,
    /// The models to offer.
    models: Arc<Mutex<Vec<String>>>,
}

impl Thread {
    pub(crate) fn start(
        launch: &Launch,
        session: Session,
        peer: Peer,
        abilities: Abilities,
    ) -> (Thread, Relay) {
        let name = session.model().unwrap_or_default().name;
        if let Some(files) =
            launch.project.file_names().filter(|_| launch.project.trust == Trust::Undecided)
        {
            session.notice(
                Level::Warning,
                format!("This project's {files} is not in use. /trust reviews it."),
            );
        }
        if let Some(changes) = launch.claude.undecided() {
            session.notice(Level::Warning, format!("{changes} /trust reviews them."));
        }
        let checker = launch.clone();
        let checked = session.clone();
        tokio::spawn(async move {
            if let Err(error) = checker.check_choices(&checked).await {
                checked.notice(Level::Warning, error);
            }
        });
        let models = Arc::new(Mutex::new(default_models(&launch.providers)));
        let (relay, sender) = Relay::new(session.clone(), peer, abilities, models.clone());
        let thread =
            Thread { seat: Seat::new(session), relay: sender.clone(), models: models.clone() };
        let providers = launch.providers.clone();
        tokio::spawn(async move {
            let provider = name.split('/').next().unwrap_or_default();
            if let Ok(mut listed) = providers.list_models(provider).await {
                let mut models = models.lock();
                models.retain(|model| !listed.contains(model));
                models.append(&mut listed);
                sender.send(Signal::ModelsListed);
            }
        });
        (thread, relay)
    }

    /// The response goes out once all the work that the prompt starts is done.
    pub(crate) fn prompt(&self, id: Value, blocks: Vec<acp::ContentBlock>) -> Result<()> {
        let prompt = prompt::Prompt::read(&self.seat.session(), blocks)?;
        self.relay.send(Signal::Prompted(id.clone()));
        prompt.submit(&self.seat);
        let (seat, relay) = (self.seat.clone(), self.relay.clone());
        tokio::spawn(async move {
            seat.idle().await;
            relay.send(Signal::Finished(id));
        });
        Ok(())
    }

    pub(crate) fn session(&self) -> Session {
        self.seat.session()
    }

    pub(crate) fn cancel(&self) {
        self.relay.send(Signal::Cancelled);
        self.seat.cancel();
    }

    pub(crate) fn modes(&self) -> acp::SessionModeState {
        options::modes(&self.seat.session())
    }

    pub(crate) fn options(&self) -> Vec<acp::SessionConfigOption> {
        options::all(&self.seat.session(), &self.models.lock())
    }

    pub(crate) fn set(&self, option: &str, value: &str) -> Result<()> {
        let session = &self.seat.session();
        let efforts = session.model().unwrap_or_default().efforts;
        match option {
            options::MODE => session.set_mode(value.parse()?),
            options::MODEL => session.select_model(value)?,
            options::EFFORT if value == options::DEFAULT_EFFORT => session.set_effort(None),
            options::EFFORT if efforts.iter().any(|effort| effort == value) => {
                session.set_effort(Some(value.to_owned()))
            }
            _ => {
                return Err(error!(
                    "\"{option}\" cannot be \"{value}\"."; "Choose from what is offered."
                ));
            }
        }
        Ok(())
    }

    /// Answers its open prompts, once `ending` has closed its session.
    pub(crate) async fn close(self, ending: impl Future<Output = ()>) {
        self.relay.send(Signal::Cancelled);
        ending.await;
        let (closed, ended) = oneshot::channel();
        self.relay.send(Signal::Close(closed));
        let _ = ended.await;
    }
}

/// One model of each hosted provider that has a key, so that the user can switch to it.
fn default_models(providers: &Providers) -> Vec<String> {
    let usable = providers.usable();
    let keyed = hosted_providers()
        .into_iter()
        .filter(|hosted| usable.iter().any(|name| name == hosted.name));
    keyed.map(|hosted| hosted.default_model).collect()
}

/// A server of the editor's, as a named entry of the settings.
pub(crate) fn mcp_server(server: acp::McpServer) -> Option<(String, McpServer)> {
    match server {
        acp::McpServer::Stdio(server) => {
            let command = Some(server.command.to_string_lossy().into_owned());
            let env =
                server.env.into_iter().map(|variable| (variable.name, variable.value)).collect();
            Some((
                server.name,
                McpServer { command, args: server.args, env, ..McpServer::default() },
            ))
        }
        acp::McpServer::Http(server) => {
            let headers =
                server.headers.into_iter().map(|header| (header.name, header.value)).collect();
            Some((
                server.name,
                McpServer { url: Some(server.url), headers, ..McpServer::default() },
            ))
        }
        _ => None,
    }
}
