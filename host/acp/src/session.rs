//! One of the editor's sessions: an agent, and what the editor may ask of it.

use std::sync::Arc;

use agent_client_protocol_schema::v1 as acp;
use parking_lot::Mutex;
use serde_json::Value;
use tellin_events::Level;
use tellin_mcp::McpServer;
use tellin_model::{Model, Providers, hosted_providers};
use tokio::sync::{mpsc::UnboundedSender, oneshot};

use crate::peer::Peer;
use crate::relay::{Abilities, Relay, Signal};
use crate::{options, prompt};
use tellin_app::Trust;
use tellin_app::{App, Launch};

pub struct Session {
    app: App,
    relay: UnboundedSender<Signal>,
    /// The models to offer.
    models: Arc<Mutex<Vec<String>>>,
}

impl Session {
    pub fn start(
        launch: &Launch,
        log: tellin_session::Session,
        model: Arc<dyn Model>,
        peer: Peer,
        abilities: Abilities,
    ) -> (Session, Relay) {
        let name = model.info().name;
        let app = launch.start(log, Some(model), true);
        tellin_app::commands::help::install(&app.agent);
        if let Some(files) =
            launch.project.file_names().filter(|_| launch.project.trust == Trust::Undecided)
        {
            app.agent.notice(
                Level::Warning,
                format!("This project's {files} is not in use. /trust reviews it."),
            );
        }
        let models = Arc::new(Mutex::new(default_models(&launch.providers)));
        let (relay, sender) = Relay::new(app.agent.clone(), peer, abilities, models.clone());
        let session = Session { app, relay: sender.clone(), models: models.clone() };
        let providers = launch.providers.clone();
        tokio::spawn(async move {
            let provider = name.split('/').next().unwrap_or_default();
            if let Ok(mut listed) = providers.list_models(provider).await {
                let mut models = models.lock();
                models.retain(|model| !listed.contains(model));
                models.append(&mut listed);
                drop(sender.send(Signal::ModelsListed));
            }
        });
        (session, relay)
    }

    /// The response goes out once all the work that the prompt starts is done.
    pub fn prompt(&self, id: Value, blocks: Vec<acp::ContentBlock>) -> Result<(), String> {
        let prompt = prompt::Prompt::read(&self.app.agent, blocks)?;
        drop(self.relay.send(Signal::Prompted(id.clone())));
        prompt.submit(&self.app.agent);
        let (agent, relay) = (self.app.agent.clone(), self.relay.clone());
        tokio::spawn(async move {
            agent.idle().await;
            drop(relay.send(Signal::Finished(id)));
        });
        Ok(())
    }

    pub fn cancel(&self) {
        drop(self.relay.send(Signal::Cancelled));
        self.app.agent.cancel();
    }

    pub fn modes(&self) -> acp::SessionModeState {
        options::modes(&self.app.agent)
    }

    pub fn options(&self) -> Vec<acp::SessionConfigOption> {
        options::all(&self.app.agent, &self.models.lock())
    }

    pub fn set(&self, option: &str, value: &str) -> Result<(), String> {
        let agent = &self.app.agent;
        let efforts = agent.model().unwrap_or_default().efforts;
        match option {
            options::MODE => self.app.toolbox.set_mode(agent, value.parse()?),
            options::MODEL => agent.select_model(value)?,
            options::EFFORT if value == options::DEFAULT_EFFORT => agent.set_effort(None),
            options::EFFORT if efforts.iter().any(|effort| effort == value) => {
                agent.set_effort(Some(value.to_owned()))
            }
            _ => {
                return Err(format!(
                    "\"{option}\" cannot be \"{value}\". Choose from what is offered."
                ));
            }
        }
        Ok(())
    }

    /// Ends its work, answers its open prompts and lets go of its log.
    pub async fn close(self) {
        drop(self.relay.send(Signal::Cancelled));
        self.app.shutdown().await;
        let (closed, ended) = oneshot::channel();
        drop(self.relay.send(Signal::Close(closed)));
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
pub fn mcp_server(server: acp::McpServer) -> Option<(String, McpServer)> {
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
