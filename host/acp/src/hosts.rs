//! One host for each folder. Sessions share it while its settings and servers are theirs too.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tellin_agent::{Host, Session};
use tellin_app::{App, Launch};
use tellin_mcp::McpServer;
use tellin_model::Providers;

#[derive(Default)]
pub(crate) struct Hosts(Vec<(Origin, App, Providers)>);

/// All that a host was started from.
#[derive(PartialEq)]
struct Origin {
    workspace: PathBuf,
    settings: Vec<(PathBuf, String)>,
    servers: BTreeMap<String, McpServer>,
}

impl Hosts {
    pub(crate) fn get_or_start(&mut self, launch: &Launch) -> Host {
        let sources = launch.settings.sources.iter();
        let origin = Origin {
            workspace: launch.folders.workspace.clone(),
            settings: sources.map(|(path, table)| (path.clone(), table.to_string())).collect(),
            servers: launch.mcp_servers(&[]).servers,
        };
        if let Some((_, app, providers)) = self.0.iter().find(|(other, ..)| *other == origin) {
            launch.providers.watch_secrets(app.toolbox.sandbox.secret_sink());
            launch.providers.share_plugins_of(providers);
            return app.host.clone();
        }
        let app = launch.start(true);
        let host = app.host.clone();
        tellin_app::commands::help::install(&host);
        self.0.push((origin, app, launch.providers.clone()));
        host
    }

    /// Closes a session, and with its last session a host.
    pub(crate) async fn close(&mut self, session: &Session) {
        let has = |(_, app, _): &(Origin, App, Providers)| app.host.sessions().contains(session);
        let Some(index) = self.0.iter().position(has) else { return };
        let app = &self.0[index].1;
        if app.host.sessions().iter().any(|other| other != session && other.parent().is_none()) {
            session.stop().await;
            app.plugins.linger().await;
            session.close().await;
        } else {
            self.0.remove(index).1.shutdown().await;
        }
    }

    pub(crate) async fn shutdown(self) {
        let ending: Vec<_> =
            self.0.into_iter().map(|(_, app, _)| tokio::spawn(app.shutdown())).collect();
        for host in ending {
            host.await.ok();
        }
    }
}
