//! What the start screen tells: what was loaded, and this folder's latest sessions.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use tellin_agent::Session;
use tellin_base::text::counted;
use tellin_mcp::Mcp;
use tellin_plugin::{PluginHost, State};
use tellin_session::Place;

use crate::folders::Folders;
use crate::instructions::Instructions;
use crate::launch::App;

const RECENT: usize = 3;
/// How many of the latest sessions are opened, at most, to find those of this folder.
const LOOKED_AT: usize = 50;

#[derive(Clone)]
pub struct Surveyor {
    folders: Folders,
    instructions: Arc<Instructions>,
    skills: Arc<AtomicUsize>,
    plugins: PluginHost,
    mcp: Mcp,
}

impl Surveyor {
    pub fn new(app: &App, folders: &Folders) -> Self {
        Self {
            folders: folders.clone(),
            instructions: app.instructions.clone(),
            skills: app.library.skills.clone(),
            plugins: app.plugins.clone(),
            mcp: app.mcp.clone(),
        }
    }

    /// The instruction files, skills, plugins and servers in use, once they have loaded.
    pub async fn loaded(&self, session: &Session) -> Vec<String> {
        session.loaded().await;
        let reports = self.plugins.reports(session);
        let counts = [
            (self.skills.load(Ordering::Relaxed), "skill"),
            (reports.iter().filter(|report| report.state == State::Running).count(), "plugin"),
            (self.mcp.connected(), "MCP server"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let mut loaded = self.instructions.in_force(session).await;
        loaded.extend(counts.map(|(count, noun)| counted(count, noun)));
        loaded
    }

    /// When each of this folder's latest other sessions was last used, and its title.
    /// `/resume` tells of a store that cannot be read.
    pub async fn recent(&self, session: &Session) -> Vec<(SystemTime, String)> {
        let folders = self.folders.clone();
        let current = session.id().to_owned();
        let listing = tokio::task::spawn_blocking(move || {
            let here = Place::of(&folders.workspace);
            let store = folders.sessions();
            let listings = store.list().into_iter().flatten().take(LOOKED_AT);
            let own = listings.filter(|listing| listing.place.is(&here) && listing.id != current);
            own.take(RECENT).map(|listing| (listing.modified, listing.title)).collect()
        });
        listing.await.unwrap_or_default()
    }
}
