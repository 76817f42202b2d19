//! A plugin's one task. It alone enters the guest, so calls never overlap and each sees the events
//! that came before it.

mod consent;
mod faults;
mod loading;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use tellin_agent::{Agent, Loading};
use tellin_events::Level;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use crate::host::Services;
use crate::imports::{Scope, state_path};
use crate::manifest::Manifest;
use crate::plugin::{Done, Failure, Inbox, Interrupt, Job, Plugin, Request};
use crate::runtime::{Call, Instance, Program, Reply};
use faults::Record;

pub struct Supervisor {
    services: Arc<Services>,
    plugin: Arc<Plugin>,
    requests: UnboundedReceiver<Request>,
    /// The version that may run.
    version: Option<Version>,
    /// Taken for the length of a call, so that a call that is dropped takes it along.
    instance: Option<Instance>,
    /// A load to do before anything else.
    pending: Option<(Loading, Option<Done>)>,
    /// The digest of the code that was read last, or why it could not be read.
    last_read: Option<Result<String, String>>,
    /// The code that `--grant` and `--trust-project` were given for.
    launch: Launch,
    /// What the agent has been told that the plugin offers.
    published: Arc<Manifest>,
    record: Record,
}

struct Version {
    program: Program,
    manifest: Arc<Manifest>,
}

#[derive(PartialEq)]
pub enum Launch {
    /// The plugin was there at launch, and has not been read yet.
    Unread,
    Digest(String),
    /// It appeared later.
    Absent,
}

impl Supervisor {
    /// Starts the task. From this moment, commands and requests wait for the plugin to load.
    pub fn spawn(services: Arc<Services>, plugin: Arc<Plugin>, inbox: Inbox, launch: Launch) {
        let supervisor = Self {
            pending: Some((services.agent.loading(plugin.name()), None)),
            record: Record::new(&plugin.settings),
            requests: inbox.requests,
            version: None,
            instance: None,
            last_read: None,
            published: Arc::default(),
            launch,
            services,
            plugin,
        };
        tokio::spawn(supervisor.run(inbox.interrupts));
    }

    async fn run(mut self, mut interrupts: UnboundedReceiver<Interrupt>) {
        loop {
            let interrupt = tokio::select! {
                biased;
                interrupt = interrupts.recv() => interrupt,
                () = self.step() => continue,
            };
            self.plugin.excused.send_replace(false);
            self.save_state().await;
            match interrupt {
                Some(Interrupt::Reconsider(done)) => {
                    self.pending = Some((self.agent().loading(self.plugin.name()), Some(done)));
                    self.stop();
                }
                Some(Interrupt::Remove(_done)) => return self.withdraw(),
                Some(Interrupt::Close(_done)) => return,
                None => return,
            }
        }
    }

    fn agent(&self) -> &Agent {
        &self.services.agent
    }

    /// Does the next piece of work, waiting for one if need be.
    async fn step(&mut self) {
        if let Some((_loading, _done)) = self.pending.take() {
            return self.load(true).await;
        }
        self.revive().await;
        let timer = self.instance.as_mut().and_then(|it| it.guest().link.as_ref()?.timers.next());
        let due = async {
            let (due, id) = timer?;
            tokio::time::sleep_until(due).await;
            Some(id)
        };
        let plugin = self.plugin.clone();
        tokio::select! {
            Some(request) = self.requests.recv() => self.handle(request).await,
            () = plugin.wake.notified() => self.deliver().await,
            Some(id) = due => {
                if let Some(link) = self.instance.as_mut().and_then(|it| it.guest().link.as_mut()) {
                    link.timers.fire(id);
                }
                self.in_background(Call::Timer(id)).await;
            }
        }
    }

    async fn handle(&mut self, request: Request) {
        self.deliver().await;
        match request {
            Request::Call(job) => self.serve(*job).await,
            Request::Load { force, done: _done } => self.load(force).await,
            Request::Flush(_done) => self.plugin.show_display(self.agent()),
        }
    }

    /// Hands over the events that are waiting now. Those that come meanwhile wait for the next
    /// round, so that a busy stream cannot starve a request.
    async fn deliver(&mut self) {
        let mut left = self.plugin.mailbox.lock().len();
        loop {
            self.revive().await;
            if left == 0 {
                return;
            }
            let batch = self.plugin.mailbox.lock().take();
            left = left.saturating_sub(batch.len().max(1));
            for (batch, missed) in batch {
                self.in_background(Call::Events { batch, missed }).await;
            }
        }
    }

    async fn serve(&mut self, Job { call, cancel, reply }: Job) {
        if cancel.is_cancelled() {
            return;
        }
        // The user or the agent wants something of it, so its dialogs are expected.
        self.plugin.rates.lock().dismissals.refill();
        let outcome = self.call(call, Some(cancel)).await;
        reply.send(outcome).ok();
        self.save_state().await;
    }

    /// A call that nobody waits for.
    async fn in_background(&mut self, call: Call) {
        if self.instance.is_some() {
            let place = call.place();
            if let Err(Failure::Said(error)) = self.call(call, None).await {
                self.report_error(place, error);
            }
            self.save_state().await;
        }
    }

    async fn call(
        &mut self,
        call: Call,
        cancel: Option<CancellationToken>,
    ) -> Result<Reply, Failure> {
        let (Some(version), Some(mut instance)) = (&self.version, self.instance.take()) else {
            return Err(Failure::Broke(self.plugin.unavailable()));
        };
        // The call may have been queued for an earlier version.
        if call.hook().is_some_and(|hook| !version.manifest.hooks.contains(&hook)) {
            self.instance = Some(instance);
            return Ok(Reply::Nothing);
        }
        let (place, is_background) = (call.place(), cancel.is_none());
        let mut scope = Scope { cancel: cancel.clone(), ..Scope::default() };
        if let Call::Tool(call) = &call {
            let mut tools = version.manifest.tools.iter();
            scope.read_only = tools.any(|tool| tool.spec.name == call.name && tool.read_only);
            scope.tool_call = Some(call.id.clone());
        }
        let cpu =
            if is_background { self.record.background_cpu() } else { self.plugin.settings.cpu() };

        instance.guest().enter(scope);
        let outcome = instance.call(call, cpu, cancel).await;
        instance.guest().enter(Scope::default());
        match outcome {
            Ok(answer) => {
                self.record.survived(place, is_background.then_some(instance.spent));
                self.instance = Some(instance);
                if let Err(error) = &answer {
                    self.plugin.log.lock().push(format!("error in its {place}: {error}"));
                }
                answer.map_err(Failure::Said)
            }
            Err(fault) => Err(self.fault(place, &fault, is_background)),
        }
    }

    /// Rebuilds the instance after a fault, and calls `start` where it is due.
    async fn revive(&mut self) {
        while let Some(version) = &self.version {
            if self.instance.is_none() {
                match Instance::new(&version.program, &self.plugin).await {
                    Ok((instance, _)) => self.adopt(instance),
                    Err(cause) => drop(self.strike("init", cause, true)),
                }
            } else if self.plugin.switched.swap(false, Ordering::Relaxed) {
                self.reset_surroundings();
                self.in_background(Call::Start).await;
            } else {
                return;
            }
        }
    }

    /// Connects a fresh instance of the current version. Whatever its own `init` asked for, it
    /// gets what was granted.
    fn adopt(&mut self, mut instance: Instance) {
        if let Some(version) = &self.version {
            instance.guest().connect(self.services.clone(), version.manifest.clone());
            self.instance = Some(instance);
            self.plugin.switched.store(true, Ordering::Relaxed);
        }
    }

    /// Undoes what the plugin has set up outside its instance.
    fn reset_surroundings(&self) {
        self.plugin.clear_display(self.agent());
        if self.plugin.narrowed_tools.swap(false, Ordering::Relaxed) {
            self.agent().set_active_tools(None);
        }
    }

    async fn save_state(&mut self) {
        let Some(save) = self.plugin.state.lock().finish() else { return };
        let path = state_path(&self.services.options.folders, &self.plugin.found);
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || save(path)).await {
            self.report_error("state", error);
        }
    }

    fn notice(&self, level: Level, text: String) {
        self.plugin.log.lock().push(text.clone());
        self.agent().notice(level, text);
    }
}
