//! Child agents: sessions that work for another, from one prompt to one answer.

mod definitions;
mod relay;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tellin_base::text::shorten;
use tellin_base::{Error, Result, error};
use tellin_events::{
    ChildEnd, ChildShow, ChildStart, Delivery, Message, Mode, Outcome, Source, UserMessage,
};
use tellin_session::{Opened, Pages};
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::definitions::{AgentDefinition, AgentSource, ToolRules};
use self::relay::Relay;
use crate::{CallContext, Owner, Session};

/// A child may have children, and those may not.
const MAX_DEPTH: usize = 2;
/// For one of the user's sessions, at any depth.
const MAX_RUNNING: usize = 32;
const USUAL_STEPS: u32 = 100;
const MAX_STEPS: u32 = 1000;
const TASK_BYTES: usize = 200;

/// What a child is to do, and with what. None of it can give it more than its parent has.
#[derive(Clone, Default)]
pub struct Assignment {
    pub plugin: String,
    pub name: String,
    /// The user's definition that it follows.
    pub definition: Option<AgentDefinition>,
    pub prompt: String,
    /// Follows the usual system prompt.
    pub system: Option<String>,
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
    /// It has `read-only` mode, and only the tools that can keep to that.
    pub read_only: bool,
    pub max_steps: Option<u32>,
    pub max_cost: Option<f64>,
    /// It outlasts the call that starts it.
    pub background: bool,
}

/// What a session knows of itself as a child.
pub(crate) struct Brief {
    pub name: String,
    /// The parent's call that started it.
    pub within: Option<String>,
    pub system: Option<String>,
    pub max_steps: u32,
    pub max_cost: Option<f64>,
    rules: Option<Arc<dyn ToolRules>>,
    /// No call of the parent's waits for it.
    background: bool,
}

/// A running child. Dropping this cancels it.
pub struct Child {
    pub id: String,
    report: oneshot::Receiver<ChildReport>,
    _stop: DropGuard,
}

pub struct ChildReport {
    /// Its last words, which are its answer if it completed.
    pub text: String,
    pub end: ChildEnd,
}

impl Child {
    /// `None` if tellin is exiting.
    pub async fn report(self) -> Option<ChildReport> {
        let Self { report, _stop, .. } = self;
        report.await.ok()
    }
}

/// Held from counting a family until its new member has joined.
#[derive(Default)]
struct Admission(Mutex<()>);

impl Session {
    /// Starts a child, from `within` a call of the plugin's tool if one is running.
    pub fn start_child(&self, task: Assignment, within: Option<&CallContext>) -> Result<Child> {
        let handed = within.filter(|_| !task.background).map(|call| call.handed.clone());
        let stop = handed.as_ref().map_or_else(|| self.closing(), |it| it.cancel.child_token());
        if stop.is_cancelled() {
            return Err(error!("The work that wanted a child agent is over."));
        }
        let child = self.admit_child(&task, within)?;
        let id = child.id().to_owned();
        let relay = Arc::new(Relay::new(self, &task.plugin));
        self.emit(ChildStart {
            id: id.clone(),
            plugin: task.plugin.clone(),
            within: within.map(|call| call.id.clone()),
            name: task.name,
            task: shorten(&self.mask(task.prompt.trim()), TASK_BYTES).into(),
            model: child.model().unwrap_or_default().name,
            background: task.background,
        });
        child.subscribe(relay.clone());
        let prompt = UserMessage::text(task.prompt);
        child.send(UserMessage { source: Source::Plugin(task.plugin), ..prompt }, Delivery::Steer);

        // A cancel that came before its turn began has not reached it.
        if within.is_some_and(|call| call.cancel.is_cancelled()) {
            child.cancel();
        }

        let (done, report) = oneshot::channel();
        let watched = self.clone().see_out(child, relay, stop.clone());
        let watched = async move { drop(done.send(watched.await)) };
        match handed {
            Some(handed) => self.spawn(handed.tasks.track_future(watched)),
            None => self.spawn(watched),
        }
        Ok(Child { id, report, _stop: stop.drop_guard() })
    }

    fn admit_child(&self, task: &Assignment, within: Option<&CallContext>) -> Result<Session> {
        if self.depth() >= MAX_DEPTH {
            return Err(
                error!("Child agents may nest only {MAX_DEPTH} deep."; "Do the work here."),
            );
        }
        let root = self.root();
        let admission = root.local::<Admission>();
        let _admitting = admission.0.lock();
        let family = self.0.host.sessions().into_iter().filter(|it| it.root() == root);
        if family.count() > MAX_RUNNING {
            return Err(
                error!("{MAX_RUNNING} child agents are running, which is the limit."; "Wait for one."),
            );
        }
        let definition = task.definition.as_ref();
        let most_steps = definition.and_then(|it| it.max_steps).unwrap_or(MAX_STEPS);
        let read_only = task.read_only
            || definition.is_some_and(|it| it.read_only)
            || within.is_some_and(|it| it.hands_on_only_reading().is_some());
        let mut setup = self.setup();
        if read_only {
            setup.mode = Mode::ReadOnly;
        }
        if let Some(name) = &task.model {
            let model = (self.config().open_model)(name)?;
            setup.effort.take_if(|effort| !model.info().efforts.contains(effort));
            setup.model = Some(model);
        }
        let mut tools = self.active_tools();
        tools.retain(|callable| {
            let tool = &callable.tool;
            (!read_only || tool.can_only_read())
                && definition.is_none_or(|it| it.rules.offer(&tool.spec().name))
                && task.tools.as_ref().is_none_or(|names| names.contains(&tool.spec().name))
        });
        let tools = tools.iter().map(|callable| callable.tool.spec().name.clone()).collect();

        let files = Opened { blobs: self.blobs().clone(), ..self.blobs().children().create() };
        let child = Session::open(&self.0.host, files, setup, Some(self.clone()))?;
        child.0.tool_limits.lock().insert(Owner::Host("agent"), tools);
        child.local::<OnceLock<Arc<Brief>>>().get_or_init(|| {
            Arc::new(Brief {
                name: task.name.clone(),
                within: within.map(|call| call.id.clone()),
                system: task.system.clone(),
                max_steps: task
                    .max_steps
                    .unwrap_or(USUAL_STEPS)
                    .min(most_steps)
                    .clamp(1, MAX_STEPS),
                rules: definition.map(|it| it.rules.clone()),
                max_cost: task.max_cost,
                background: task.background || within.is_none(),
            })
        });
        Ok(child)
    }

    async fn see_out(
        self,
        child: Session,
        relay: Arc<Relay>,
        stop: CancellationToken,
    ) -> ChildReport {
        stop.run_until_cancelled(child.idle()).await;
        Box::pin(child.close()).await;
        let history = child.history();
        let last_words = history.messages().iter().rev().find_map(|message| match message {
            Message::Assistant(reply) => Some(reply.text()).filter(|text| !text.trim().is_empty()),
            _ => None,
        });
        let (steps, ending) = relay.progress();
        let end = ChildEnd {
            id: child.id().into(),
            outcome: ending.as_ref().map_or(Outcome::Cancelled, |end| end.outcome),
            error: ending.and_then(|end| end.error.clone()),
            steps,
            usage: child.snapshot().usage,
        };
        self.emit(end.clone());
        if child.brief().is_some_and(|brief| brief.background) {
            for hooks in self.hooks() {
                hooks.background_ended(&self).await;
            }
        }
        ChildReport { text: last_words.unwrap_or_default(), end }
    }

    /// This session, then each above it.
    pub(crate) fn lineage(&self) -> impl Iterator<Item = &Session> {
        std::iter::successors(Some(self), |session| session.parent())
    }

    /// The user's session for which this one works, or itself.
    pub fn root(&self) -> &Session {
        self.lineage().last().unwrap_or(self)
    }

    pub(crate) fn brief(&self) -> Option<Arc<Brief>> {
        self.parent()?;
        self.local::<OnceLock<Arc<Brief>>>().get().cloned()
    }

    /// How many sessions are above this one.
    pub fn depth(&self) -> usize {
        self.lineage().count() - 1
    }

    /// This session, and all that work for it.
    pub fn with_descendants(&self) -> Vec<Session> {
        let mut sessions = self.0.host.sessions();
        sessions.retain(|other| other != self && other.lineage().any(|above| above == self));
        sessions.push(self.clone());
        sessions
    }

    /// Whether a child may be changing files outside any call of this session's.
    pub fn has_background_writer(&self) -> bool {
        self.children().iter().any(|child| {
            child.mode() != Mode::ReadOnly && child.brief().is_some_and(|brief| brief.background)
        })
    }

    /// A child's log, and its session while that runs.
    pub fn child_log(&self, id: &str) -> Result<(Pages, Option<Session>)> {
        if let Some(child) = self.0.host.sessions().into_iter().find(|it| it.id() == id) {
            return Ok((child.pages().clone(), Some(child)));
        }
        let mut log = self.blobs().children().open(id).map_err(Error::new)?.log;
        log.replay(drop)
            .map_err(|cause| error!("Cannot read {}: {cause}.", log.path().display()))?;
        Ok((log.pages().clone(), None))
    }

    /// Has the front end show a child's transcript.
    pub fn show_child(&self, id: &str) -> Result<()> {
        let logs = self.blobs().children();
        let id = logs.resolve(id).map_err(|_| error!("This session has no such child agent."))?;
        self.emit(ChildShow { id });
        Ok(())
    }
}
