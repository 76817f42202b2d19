//! A front end's place at the host. What the user enters there is handled in order, and goes to the
//! session that is in the seat by then.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tellin_base::Result;
use tellin_events::{Delivery, Line, Source};
use tellin_session::Opened;
use tokio::sync::OwnedMutexGuard;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use crate::work::{Work, Workload, contained};
use crate::{Session, Subscriber, Switch};

/// How long the next line waits for a command, so that `/compact` and a prompt entered in one
/// burst take effect in that order, while a slow command blocks nothing.
const COMMAND_HEAD_START: Duration = Duration::from_millis(250);

/// A cheap handle to a seat.
#[derive(Clone)]
pub struct Seat(Arc<SeatCore>);

struct SeatCore {
    occupant: Mutex<Occupant>,
    inputs: UnboundedSender<(Input, Work)>,
    /// Inputs that wait, and sessions that are closing.
    work: Workload,
    /// Those sessions alone.
    closings: Workload,
    /// Held by a [`Departure`].
    door: Arc<tokio::sync::Mutex<()>>,
}

/// While it lives, what the user enters waits, so that it goes to the next session.
#[must_use]
pub struct Departure {
    _door: OwnedMutexGuard<()>,
}

struct Occupant {
    session: Session,
    subscribers: Vec<Arc<dyn Subscriber>>,
    /// The session before it, whose work may not have ended yet.
    leaving: Option<Session>,
}

enum Input {
    Line(String, Delivery),
    Cancel,
    Withdraw,
}

impl Seat {
    pub fn new(session: Session) -> Self {
        let (inputs, receiver) = mpsc::unbounded_channel();
        let runtime = session.0.host.runtime.clone();
        let occupant = Mutex::new(Occupant { session, subscribers: Vec::new(), leaving: None });
        let seat = Arc::new(SeatCore {
            occupant,
            inputs,
            work: Workload::default(),
            closings: Workload::default(),
            door: Arc::default(),
        });
        runtime.spawn(serve(Arc::downgrade(&seat), receiver));
        Self(seat)
    }

    /// The session that is in the seat now.
    pub fn session(&self) -> Session {
        self.0.occupant.lock().session.clone()
    }

    /// Subscribes to this session and to each that takes its place. One that is closing may still
    /// send events after the next has opened.
    pub fn subscribe(&self, subscriber: Arc<dyn Subscriber>) {
        let mut occupant = self.0.occupant.lock();
        occupant.session.subscribe(subscriber.clone());
        occupant.subscribers.push(subscriber);
    }

    /// Hears the hooks, any of which may refuse. Keep the result until after [`Seat::replace`].
    pub async fn prepare_to_leave(&self, switch: Switch) -> Result<Departure> {
        let session = self.session();
        let idle = session.claim()?;
        let prepare = async {
            let departure = Departure { _door: self.0.door.clone().lock_owned().await };
            for hooks in session.hooks() {
                hooks.before_switch(switch, &session).await?;
            }
            // It may be one that is still closing, whose lock must be free.
            if switch == Switch::Resume {
                self.0.closings.finished().await;
            }
            Ok(departure)
        };
        idle.cancel.run_until_cancelled(prepare).await.unwrap_or_else(|| Err("Cancelled.".into()))
    }

    /// Opens a session with the model and no more than the mode of this one, seats it, and closes
    /// this one, whose work ends with it. It is refused during a turn or a compaction.
    pub fn replace(&self, files: Opened) -> Result<Session> {
        let old = self.session();
        let _idle = old.claim()?;
        let new = Session::open(&old.0.host, files, old.setup(), None)?;
        old.begin_to_close();
        let mut occupant = self.0.occupant.lock();
        for subscriber in &occupant.subscribers {
            new.subscribe(subscriber.clone());
        }
        occupant.session = new.clone();
        occupant.leaving = Some(old.clone());
        let unfinished = [self.0.closings.begin(), self.0.work.begin()];
        new.0.host.runtime.spawn(async move {
            old.close().await;
            drop(unfinished);
        });
        Ok(new)
    }

    /// Takes a line as the user typed it: a `/command`, a `!shell` line, or a prompt, in which
    /// `@picture.png` attaches an image.
    pub fn enter(&self, line: impl Into<String>, delivery: Delivery) {
        self.input(Input::Line(line.into(), delivery));
    }

    /// As [`Session::cancel`], for the work of a line entered just before too.
    pub fn cancel(&self) {
        if !self.session().cancel_activity() {
            self.input(Input::Cancel);
        }
    }

    /// Takes the user's waiting prompts back. They return to the editor as a `ui/draft`.
    pub fn withdraw(&self) {
        self.input(Input::Withdraw);
    }

    /// Returns once everything entered so far, and all the work that it started, is finished.
    pub async fn idle(&self) {
        loop {
            self.0.work.finished().await;
            let session = self.session();
            session.idle().await;
            if self.0.work.is_empty() && self.session() == session {
                return;
            }
        }
    }

    fn input(&self, input: Input) {
        // The receiver outlives every handle, unless the runtime is shutting down.
        drop(self.0.inputs.send((input, self.0.work.begin())));
    }

    async fn handle(&self, input: Input) {
        if matches!(input, Input::Line(..)) {
            drop(self.0.door.lock().await);
        }
        // Its jobs must be gone before new ones start. Its hooks need not have finished.
        let leaving = self.0.occupant.lock().leaving.take();
        if let Some(leaving) = leaving {
            leaving.end_work().await;
        }
        let session = self.session();
        match input {
            Input::Line(line, _) if line.trim().is_empty() => {}
            Input::Line(line, delivery) if Line::parse(&line) == Line::Prompt => {
                session.prompt(line, delivery);
            }
            Input::Line(line, delivery) => {
                let running = self.start_command(session, line, delivery);
                drop(tokio::time::timeout(COMMAND_HEAD_START, running).await);
            }
            Input::Cancel => session.cancel(),
            Input::Withdraw => session.hand_back(|queued| {
                queued.delivery != Delivery::Context && queued.message.source == Source::User
            }),
        }
    }
}

async fn serve(seat: Weak<SeatCore>, mut inputs: UnboundedReceiver<(Input, Work)>) {
    while let Some((input, _work)) = inputs.recv().await {
        let Some(seat) = seat.upgrade().map(Seat) else { return };
        if let Err(bug) = contained(seat.handle(input)).await {
            seat.session().notice(tellin_events::Level::Error, bug);
        }
    }
}
