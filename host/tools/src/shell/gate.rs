//! Asks the user about one command's connections, and keeps what the sandbox denied it.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::Session;
use tellin_base::Result;
use tellin_base::hosts::HostPattern;
use tellin_events::{Answer, Approval, Card, Level};
use tellin_sandbox::{Connection, Denial, Gate, Right};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::Toolbox;
use crate::rights::{Asking, offering};

/// A program that is refused tends to try many more, and the first few tell the story.
const MAX_DENIALS: usize = 6;

pub(super) struct CommandGate {
    tools: Toolbox,
    session: Session,
    /// The command as the question shows it.
    detail: Vec<Card>,
    /// The call that waits. A job has none.
    call: Option<String>,
    can_ask: bool,
    /// What the user has granted to the plugin whose program this is.
    hosts: Vec<HostPattern>,
    /// The answers that hold for this command alone, with the reason for a no.
    answers: Mutex<Vec<(Right, Result<()>)>>,
    denials: Mutex<Vec<Denial>>,
    clock: watch::Sender<OwnClock>,
}

/// Measures the command's own time. It stands still while any connection waits for the user.
#[derive(Clone, Copy)]
struct OwnClock {
    /// When the command started, moved on by each pause.
    start: Instant,
    waiting: usize,
    paused_at: Instant,
}

struct Pause<'a>(&'a watch::Sender<OwnClock>);

impl<'a> Pause<'a> {
    fn begin(clock: &'a watch::Sender<OwnClock>) -> Self {
        clock.send_modify(|clock| {
            if clock.waiting == 0 {
                clock.paused_at = Instant::now();
            }
            clock.waiting += 1;
        });
        Self(clock)
    }
}

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|clock| {
            clock.waiting -= 1;
            if clock.waiting == 0 {
                clock.start += clock.paused_at.elapsed();
            }
        });
    }
}

#[async_trait]
impl Gate for CommandGate {
    async fn may_reach(&self, connection: &Connection) -> bool {
        if let Some(is_allowed) = self.settled(connection) {
            return is_allowed;
        }
        if !(self.can_ask && self.session.can_ask()) {
            self.refuse_unasked(connection);
            return false;
        }
        let _pause = Pause::begin(&self.clock);
        let asking = self.session.local::<Asking>();
        let _turn = asking.0.lock().await;
        match self.settled(connection) {
            Some(is_allowed) => is_allowed,
            None => self.ask(connection).await,
        }
    }

    fn denied(&self, denial: Denial) {
        let mut denials = self.denials.lock();
        if denials.len() < MAX_DENIALS && !denials.contains(&denial) {
            denials.push(denial);
        }
    }
}

impl CommandGate {
    pub(super) fn new(
        tools: &Toolbox,
        session: &Session,
        detail: Vec<Card>,
        call: Option<String>,
    ) -> Self {
        let now = Instant::now();
        Self {
            tools: tools.clone(),
            session: session.clone(),
            detail,
            call,
            can_ask: true,
            hosts: Vec::new(),
            answers: Mutex::default(),
            denials: Mutex::default(),
            clock: watch::Sender::new(OwnClock { start: now, waiting: 0, paused_at: now }),
        }
    }

    /// For a plugin's program, which may run at any time: it gets only what is allowed already.
    pub(super) fn without_questions(
        tools: &Toolbox,
        session: &Session,
        hosts: Vec<HostPattern>,
    ) -> Self {
        Self { can_ask: false, hosts, ..Self::new(tools, session, Vec::new(), None) }
    }

    /// Returns once the command has had `limit` of its own time. The user's does not count.
    pub(super) async fn out_of_time(&self, limit: Duration) {
        let mut clock = self.clock.subscribe();
        while let Ok(start) = clock.wait_for(|clock| clock.waiting == 0).await.map(|now| now.start)
        {
            if start.elapsed() >= limit {
                return;
            }
            sleep_until(start + limit).await;
        }
    }

    /// What was denied since the last call, each with the reason if the user was to be asked.
    pub(super) fn take_denials(&self) -> Vec<(Denial, Option<String>)> {
        let denials = std::mem::take(&mut *self.denials.lock());
        let explained = denials.into_iter().map(|denial| {
            let reason = match &denial {
                Denial::Refused(connection) => self.answer(connection).and_then(Result::err),
                _ => None,
            };
            (denial, reason.map(String::from))
        });
        explained.collect()
    }

    fn settled(&self, connection: &Connection) -> Option<bool> {
        let is_granted = self.hosts.iter().any(|hosts| connection.is_within(hosts));
        if is_granted || self.tools.allowed(&self.session).may_reach(connection) {
            return Some(true);
        }
        self.answer(connection).map(|answer| answer.is_ok())
    }

    fn answer(&self, connection: &Connection) -> Option<Result<()>> {
        let right = Right::to_reach(connection);
        let answers = self.answers.lock();
        answers.iter().find(|(asked, _)| *asked == right).map(|(_, answer)| answer.clone())
    }

    fn refuse_unasked(&self, connection: &Connection) {
        let right = Right::to_reach(connection);
        let host = right.name();
        let mut answers = self.answers.lock();
        if answers.iter().any(|(asked, _)| *asked == right) {
            return;
        }
        let remedy = format!("--allow-host {host} allows it.");
        answers.push((right, Err(format!("Nobody can be asked in this run; {remedy}").into())));
        drop(answers);
        let who = if self.can_ask { "A command" } else { "A plugin's program" };
        self.session.notice(Level::Warning, format!("{who} wanted {host}. {remedy}"));
    }

    async fn ask(&self, connection: &Connection) -> bool {
        let right = Right::to_reach(connection);
        let host = right.name();
        let approval = Approval {
            title: format!("{} wants {host}", connection.program),
            reason: "The command waits. If you allow it, it can send there whatever it can read."
                .into(),
            detail: self.detail.clone(),
            call: self.call.clone(),
            ..Approval::default()
        };
        let answer = self.session.decide(offering(&right, approval)).await;
        match &answer {
            Ok(Answer::Yes) => self.answers.lock().push((right, Ok(()))),
            Ok(wider) => self.tools.remember(&self.session, &right, Some(wider)).await,
            Err(refusal) => self.answers.lock().push((right, Err(refusal.to_string().into()))),
        }
        answer.is_ok()
    }
}
