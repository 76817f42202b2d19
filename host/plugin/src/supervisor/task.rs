//! A plugin's one task. It alone enters the guest, so each call sees the events that came before it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use tellin_agent::{Loading, Registrar, Session};
use tellin_base::Result;
use tellin_events::Level;
use tokio::runtime::Handle;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use super::faults::Record;
use crate::contract::Call;
use crate::contract::manifest::Manifest;
use crate::imports::{Signal, Task};
use crate::live::Services;
use crate::live::packs::Batch;
use crate::live::plugin::{Done, Inbox, Interrupt, Plugin, Request};
use crate::runtime::{Instance, Program};
use crate::store::discovery::Origin;
use crate::store::grants::Grant;
use crate::store::settings::Configuration;
use crate::store::state::{Values, state_path};

/// How long calls that await nothing wait for another call to settle them.
const STRANDED: Duration = Duration::from_secs(10);

pub(super) struct Supervisor {
    pub(super) services: Arc<Services>,
    pub(super) registrar: Registrar,
    pub(super) plugin: Arc<Plugin>,
    requests: UnboundedReceiver<Request>,
    /// The version that may run.
    pub(super) version: Option<Version>,
    /// Taken for the length of a call, so that a call that is dropped takes it along.
    pub(super) instance: Option<Instance>,
    /// A load to do before anything else.
    pending: Option<(Loading, Option<Done>)>,
    /// What the first load is given, so that many plugins cost little more than one.
    pub(super) head_start: Option<(Option<Grant>, Batch)>,
    /// Loads that wait for open calls, and flushes that wait for tasks, each with when it came.
    postponed: Vec<(Request, Instant)>,
    /// The digest of the code that was read last, or why it could not be read.
    pub(super) last_read: Option<Result<String>>,
    /// The code that `--grant` and `--trust-project` were given for.
    pub(super) launch: Launch,
    /// What the version was loaded with.
    pub(super) configuration: Arc<Configuration>,
    pub(super) record: Record,
}

pub(super) struct Version {
    pub(super) program: Program,
    pub(super) manifest: Arc<Manifest>,
}

#[derive(PartialEq)]
pub(super) enum Launch {
    /// The plugin was there at launch, and has not been read yet.
    Unread,
    Digest(String),
    /// It appeared later.
    Absent,
}

impl Supervisor {
    /// Starts the task. From this moment, commands and requests wait for the plugin to load.
    pub(super) fn spawn(
        services: Arc<Services>,
        plugin: Arc<Plugin>,
        inbox: Inbox,
        launch: Launch,
        grant: Option<Grant>,
    ) {
        let supervisor = Self {
            pending: Some((services.registrar.loading(plugin.name()), None)),
            head_start: Some((grant, services.packs.batch(&services.registrar))),
            registrar: services.registrar.of(plugin.owner()),
            record: Record::new(plugin.budget()),
            requests: inbox.requests,
            version: None,
            instance: None,
            postponed: Vec::new(),
            last_read: None,
            configuration: Arc::default(),
            launch,
            services,
            plugin,
        };
        // Bundled code is known to be brief.
        let runtime = match supervisor.plugin.found.origin {
            Origin::Bundled => Handle::current(),
            _ => (supervisor.services.options.runtime)(),
        };
        runtime.spawn(supervisor.run(inbox.interrupts));
    }

    async fn run(mut self, mut interrupts: UnboundedReceiver<Interrupt>) {
        loop {
            let interrupt = tokio::select! {
                biased;
                interrupt = interrupts.recv() => interrupt,
                () = self.step() => continue,
            };
            self.save_state().await;
            match interrupt {
                Some(Interrupt::Reconsider(done)) => {
                    self.pending = Some((self.registrar.loading(self.plugin.name()), Some(done)));
                    self.stop();
                }
                Some(Interrupt::Remove(_done)) => return self.withdraw(),
                Some(Interrupt::Close(_done)) => return,
                None => return,
            }
        }
    }

    /// Does the next piece of work, waiting for one if need be.
    async fn step(&mut self) {
        if let Some((_loading, _done)) = self.pending.take() {
            return self.load(true).await;
        }
        self.start_all().await;
        if let Some(due) = self.postponed.iter().position(|(it, since)| self.is_due(it, *since)) {
            let (request, _) = self.postponed.remove(due);
            return self.carry_out(request).await;
        }
        let timer = self.instance.as_mut().and_then(|instance| instance.guest().timers.next());
        let due = async {
            let (due, id) = timer?;
            tokio::time::sleep_until(due).await;
            Some(id)
        };
        let plugin = self.plugin.clone();
        let patience = self.postponed.iter().map(|(_, since)| *since + plugin.settings.timeout());
        let patience = patience.filter(|until| *until > Instant::now()).min();
        let stranded = self.is_stranded().then(|| plugin.settings.timeout().min(STRANDED));
        tokio::select! {
            Some(()) = OptionFuture::from(stranded.map(tokio::time::sleep)) => self.fail_stranded(),
            Some(request) = self.requests.recv() => self.handle(request).await,
            () = plugin.wake.notified() => self.deliver().await,
            Some(signal) = next_signal(&mut self.instance) => self.heed(signal).await,
            Some(id) = due => self.fire(id).await,
            Some(()) = OptionFuture::from(patience.map(tokio::time::sleep_until)) => {}
        }
    }

    async fn handle(&mut self, request: Request) {
        self.deliver().await;
        match self.is_due(&request, Instant::now()) {
            true => self.carry_out(request).await,
            false => self.postponed.push((request, Instant::now())),
        }
    }

    /// A load would end open calls and children, but bundled code never changes. A flush is for what the events so far have set going, but
    /// not for ever, since a response may never end.
    fn is_due(&self, request: &Request, since: Instant) -> bool {
        let Some(guest) = self.instance.as_ref().map(Instance::view) else { return true };
        match (request, guest.tasks.outstanding()) {
            (Request::Call(_) | Request::Ping(_), _) | (Request::Flush(_), Task::Idle) => true,
            (Request::Load { .. }, _) => {
                self.plugin.found.origin == Origin::Bundled || !self.is_at_work()
            }
            (Request::Flush(_), Task::Work) => since.elapsed() >= self.plugin.settings.timeout(),
            (Request::Flush(_), Task::Agent) => false,
        }
    }

    fn is_at_work(&self) -> bool {
        let guest = self.instance.as_ref().map(Instance::view);
        guest.is_some_and(|guest| {
            guest.calls.is_awaited() || guest.tasks.outstanding() == Task::Agent
        })
    }

    async fn carry_out(&mut self, request: Request) {
        match request {
            Request::Call(job) => {
                if self.is_dormant() {
                    self.awaken().await;
                    self.start_all().await;
                }
                self.serve(*job).await;
            }
            Request::Load { force, done: _done } => self.load(force && !self.is_at_work()).await,
            Request::Ping(_done) => {}
            Request::Flush(_done) => {
                for session in self.registrar.sessions() {
                    self.plugin.show_display(&session);
                }
            }
        }
    }

    /// Hands over the events that are waiting now. Those that come meanwhile wait for the next
    /// round, so that a busy stream cannot starve a request.
    async fn deliver(&mut self) {
        let mut left = self.plugin.mailbox.lock().len();
        while left > 0 {
            let Some((session, batch)) = self.plugin.mailbox.lock().take() else { break };
            left = left.saturating_sub(batch.len());
            for (batch, missed) in batch {
                while self.start(|due| *due == session).await {}
                self.in_background(Call::Events { batch, missed }, session.clone()).await;
            }
        }
        self.start_all().await;
    }

    async fn fire(&mut self, timer: u32) {
        let registrar = &self.registrar;
        let latest = || registrar.sessions().into_iter().rfind(|session| !session.is_closing());
        let timers = self.instance.as_mut().map(|instance| &mut instance.guest().timers);
        if let Some(session) = timers.and_then(|timers| timers.fire(timer, latest)) {
            self.in_background(Call::Timer(timer), session).await;
        }
    }

    pub(super) async fn start_all(&mut self) {
        while self.start(|_| true).await {}
    }

    /// Rebuilds the instance after a fault, then calls `start` for the first `chosen` session that
    /// is owed it. False if there is none.
    async fn start(&mut self, chosen: impl Fn(&Session) -> bool) -> bool {
        while let Some(version) = self.version.as_ref().filter(|_| self.instance.is_none()) {
            match Instance::new(&version.program, &self.plugin).await {
                Ok((instance, _)) => {
                    // What the last instance added to its offer has no handler in this one.
                    self.announce(version.manifest.clone());
                    self.adopt(instance);
                }
                Err(cause) => drop(self.strike("init", cause, true)),
            }
        }
        let due = self.plugin.starts.lock().extract_if(.., |start| chosen(&start.session)).next();
        let Some(start) = due else { return false };
        if self.is_dormant() {
            if self.plugin.has_state_in(&start.session) {
                self.awaken().await;
            }
            return true;
        }
        self.reset_surroundings(&start.session);
        self.call_start(start.session.clone()).await;
        true
    }

    /// Takes on a fresh instance of the current version. Whatever its own `init` asked for, it
    /// gets what was granted.
    pub(super) fn adopt(&mut self, instance: Instance) {
        self.instance = Some(instance);
        for session in self.registrar.sessions() {
            self.plugin.owe_start(&session);
        }
    }

    /// Undoes what the plugin has set up in a session, outside its instance.
    pub(super) fn reset_surroundings(&self, session: &Session) {
        self.plugin.clear_display(session);
        self.registrar.limit_tools(session, None);
    }

    pub(super) async fn save_state(&mut self) {
        let changes = std::mem::take(&mut *self.plugin.state.lock()).changes;
        if changes.is_empty() {
            return;
        }
        let path = state_path(&self.services.options.folders, &self.plugin.found);
        let save = move || Values::update(&path, changes, |_| {});
        if let Ok(Err(error)) = tokio::task::spawn_blocking(save).await {
            self.report_error("state", error.to_string());
        }
    }

    pub(super) fn notice(&self, level: Level, text: String) {
        self.plugin.log.lock().push(text.clone());
        self.registrar.notice(level, text);
    }
}

pub(super) async fn next_signal(instance: &mut Option<Instance>) -> Option<Signal> {
    Some(instance.as_mut()?.guest().tasks.next_signal().await)
}
