//! A front end's place at the host. What the user enters there is handled in order, and goes to the
//! session that is in the seat by then.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tellin_base::Result;
use tellin_events::{Delivery, Line, Source};
use tellin_session::Opened;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinHandle;

use crate::work::{Work, Workload, contained};
use crate::{Session, Subscriber};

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
}

struct Occupant {
    session: Session,
    subscribers: Vec<Arc<dyn Subscriber>>,
    /// The closing of the session before it.
    leaving: Option<JoinHandle<()>>,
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
        let seat = Arc::new(SeatCore { occupant, inputs, work: Workload::default() });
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
        let work = self.0.work.begin();
        occupant.leaving = Some(new.0.host.runtime.spawn(async move {
            old.close().await;
            drop(work);
        }));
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
        // The next line may ask for the session that is closing, whose lock must be free by then.
        let leaving = self.0.occupant.lock().leaving.take();
        if let Some(leaving) = leaving {
            leaving.await.ok();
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
