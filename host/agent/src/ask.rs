//! Questions for the user. They go out as events, and any front end may answer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tellin_base::{Result, error};
use tellin_events::{Answer, Approval, AskClose, AskOpen, Body, Question};
use tokio::sync::oneshot;

use crate::host::HostCore;
use crate::{Registrar, Session};

/// The open questions of all sessions, and of the host itself.
#[derive(Default)]
pub(crate) struct Questions {
    last_id: u64,
    open: HashMap<u64, oneshot::Sender<Answer>>,
}

/// Closes the question however its asker ends.
struct OpenQuestion<'a, F: Fn(Body)> {
    host: &'a HostCore,
    id: u64,
    emit: F,
}

impl<F: Fn(Body)> Drop for OpenQuestion<'_, F> {
    fn drop(&mut self) {
        self.host.questions.lock().open.remove(&self.id);
        (self.emit)(AskClose { id: self.id }.into());
    }
}

impl HostCore {
    async fn ask(
        &self,
        plugin: Option<&str>,
        question: Question,
        deadline: Option<i64>,
        emit: impl Fn(Body),
    ) -> Answer {
        if !self.config.can_ask {
            return Answer::No(None);
        }
        let (sender, answer) = oneshot::channel();
        let id = {
            let mut questions = self.questions.lock();
            questions.last_id += 1;
            let id = questions.last_id;
            questions.open.insert(id, sender);
            id
        };
        let open = OpenQuestion { host: self, id, emit };
        (open.emit)(
            AskOpen { id, plugin: plugin.map(str::to_owned), child: None, question, deadline }
                .into(),
        );
        answer.await.unwrap_or(Answer::No(None))
    }
}

impl Registrar {
    /// Asks something that concerns every session. It is shown in each, and one answer settles it.
    pub async fn ask(&self, question: Question) -> Answer {
        let Some(host) = self.host.upgrade() else { return Answer::No(None) };
        host.ask(None, question, None, |body| host.broadcast(body)).await
    }
}

impl Session {
    /// Asks the user, in the name of `plugin` if given. Dropping the future takes the question
    /// back. Where nobody can be asked, as once the session is closing, the answer is no.
    pub async fn ask(&self, plugin: Option<&str>, question: Question) -> Answer {
        self.ask_until(plugin, question, None).await
    }

    /// As [`Session::ask`], with the time that is left in view. `None` once that is up.
    pub async fn ask_within(
        &self,
        plugin: Option<&str>,
        question: Question,
        limit: Duration,
    ) -> Option<Answer> {
        let deadline = self.clock().now().saturating_add(limit.as_millis() as i64);
        tokio::time::timeout(limit, self.ask_until(plugin, question, Some(deadline))).await.ok()
    }

    async fn ask_until(
        &self,
        plugin: Option<&str>,
        question: Question,
        deadline: Option<i64>,
    ) -> Answer {
        let asked = self.0.host.ask(plugin, question, deadline, |body| self.emit_question(body));
        self.closing().run_until_cancelled(asked).await.unwrap_or(Answer::No(None))
    }

    /// A child's question is put in the user's session, and names the child there.
    fn emit_question(&self, mut body: Body) {
        let known_to_root = self.lineage().filter(|it| it.parent().is_some()).last();
        if let (Body::AskOpen(ask), Some(child)) = (&mut body, known_to_root) {
            let ask = Arc::make_mut(ask);
            ask.child = Some(child.id().into());
            if let (Question::Approval(approval), Some(brief)) = (&mut ask.question, child.brief())
            {
                approval.title = format!("Subagent {}: {}", brief.name, approval.title);
                approval.call.clone_from(&brief.within);
            }
        }
        self.root().emit(body);
    }

    /// Answers an `ask/open`. A question that has closed meanwhile ignores it.
    pub fn answer(&self, id: u64, answer: Answer) {
        if let Some(asker) = self.0.host.questions.lock().open.remove(&id) {
            drop(asker.send(answer));
        }
    }

    /// Gets an approval, from the user or from an earlier yes for its scope. The error is what
    /// the model is told.
    pub async fn approve(&self, approval: Approval) -> Result<()> {
        self.decide(approval).await.map(drop)
    }

    /// As [`Session::approve`], with the yes that was given. Whoever asks for a `lasting` right
    /// remembers that answer themselves.
    pub async fn decide(&self, approval: Approval) -> Result<Answer> {
        let scope = approval.scope.clone().filter(|_| !approval.lasting);
        if scope.as_ref().is_some_and(|scope| self.root().0.approved.lock().contains(scope)) {
            return Ok(Answer::Yes);
        }
        if !self.can_ask() {
            return Err(error!(
                "Denied: this needs the user's approval, and nobody can be asked in a headless run.";
                "{}", approval.reason
            ));
        }
        match self.ask(None, Question::Approval(approval)).await {
            Answer::YesForSession => {
                self.root().0.approved.lock().extend(scope);
                Ok(Answer::YesForSession)
            }
            yes @ (Answer::Yes | Answer::YesForProject | Answer::YesEverywhere) => Ok(yes),
            Answer::No(Some(reason)) if let Ok(reason) = self.transform_text(&reason).await => {
                Err(error!("The user denied this: {reason}"))
            }
            _ => Err(error!("The user denied this.")),
        }
    }

    /// The scopes that the user has allowed for this session, in order of their words.
    pub fn approved_scopes(&self) -> Vec<String> {
        self.0.approved.lock().iter().cloned().collect()
    }

    pub fn revoke_scope(&self, scope: &str) {
        self.0.approved.lock().remove(scope);
    }
}
