//! What the user has allowed: asking for a right, remembering the answer, and telling of it.

mod briefing;
mod permissions;
mod requests;

use std::sync::OnceLock;

pub(crate) use briefing::{Briefing, Told};
pub(crate) use permissions::Permissions;
pub use requests::WebRequest;
use tellin_agent::Session;
use tellin_events::{Answer, Approval, Level};
use tellin_sandbox::{Allowed, Grant, Right, Span};

use crate::Toolbox;

#[derive(Default)]
struct SessionRights(OnceLock<Allowed>);

/// Held while a session's question about a host is open, so that its answer can settle the next.
#[derive(Default)]
pub(crate) struct Asking(pub tokio::sync::Mutex<()>);

/// Makes a question offer `right` once, for the session, in this project or everywhere.
pub(crate) fn offering(right: &Right, approval: Approval) -> Approval {
    Approval { scope: Some(right.to_string()), lasting: true, ..approval }
}

impl Toolbox {
    /// The list as `session` sees it. A child shares its parent's.
    pub(crate) fn allowed(&self, session: &Session) -> Allowed {
        if let Some(parent) = session.parent() {
            return self.allowed(parent);
        }
        let own = session.local::<SessionRights>();
        let allowed = own.0.get_or_init(|| {
            if let Some(fault) = self.allowed.fault() {
                session.notice(Level::Warning, fault);
            }
            self.allowed.for_new_session()
        });
        allowed.clone()
    }

    /// Keeps a right for as long as the answer to its [`offering`] says.
    pub(crate) async fn remember(&self, session: &Session, right: &Right, answer: Option<&Answer>) {
        let span = match answer {
            Some(Answer::YesForSession) => Span::Session,
            Some(Answer::YesForProject) => Span::Project,
            Some(Answer::YesEverywhere) => Span::Everywhere,
            _ => return,
        };
        if let Err(error) = self.allowed(session).allow(Grant { right: right.clone(), span }).await
        {
            session.notice(Level::Warning, format!("Allowed for this session only: {error}"));
        }
    }
}
