//! Questions for the user. They go out as events, and any front end may answer.

use std::collections::{HashMap, HashSet};

use tellin_events::{Answer, Approval, AskClose, AskOpen, Question};
use tokio::sync::oneshot;

use crate::Agent;

#[derive(Default)]
pub(crate) struct Asks {
    last_id: u64,
    open: HashMap<u64, oneshot::Sender<Answer>>,
    /// The scopes that the user has allowed for this session.
    approved: HashSet<String>,
}

impl Asks {
    pub fn forget_approvals(&mut self) {
        self.approved.clear();
    }
}

/// Closes the question however its asker ends.
struct Open<'a>(&'a Agent, u64);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.0.asks.lock().open.remove(&self.1);
        self.0.emit(AskClose { id: self.1 });
    }
}

impl Agent {
    /// Asks the user, in the name of `plugin` if given. Dropping the future takes the question
    /// back. Where nobody can be asked, the answer is no.
    pub async fn ask(&self, plugin: Option<&str>, question: Question) -> Answer {
        if !self.can_ask() {
            return Answer::No(None);
        }
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut asks = self.0.asks.lock();
            asks.last_id += 1;
            let id = asks.last_id;
            asks.open.insert(id, sender);
            id
        };
        let _open = Open(self, id);
        self.emit(AskOpen { id, plugin: plugin.map(str::to_owned), question });
        answer.await.unwrap_or(Answer::No(None))
    }

    /// Answers an `ask/open`. A question that has closed meanwhile ignores it.
    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(asker) = self.0.asks.lock().open.remove(&id) {
            drop(asker.send(answer));
        }
    }

    /// Gets an approval, from the user or from an earlier yes for its scope. The error is what
    /// the model is told.
    pub async fn approve(&self, approval: Approval) -> Result<(), String> {
        let scope = approval.scope.clone();
        if scope.as_ref().is_some_and(|scope| self.0.asks.lock().approved.contains(scope)) {
            return Ok(());
        }
        if !self.can_ask() {
            let reason = approval.reason;
            return Err(format!(
                "Denied: this needs the user's approval, and nobody can be asked in a headless run. {reason}"
            ));
        }
        match self.ask(None, Question::Approval(approval)).await {
            Answer::Yes => Ok(()),
            Answer::YesForSession => {
                self.0.asks.lock().approved.extend(scope);
                Ok(())
            }
            Answer::No(Some(reason)) => Err(format!("The user denied this: {reason}")),
            _ => Err("The user denied this.".into()),
        }
    }
}
