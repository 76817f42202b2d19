//! The entry point: finds the plugins, starts a supervisor for each, and keeps that set current.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tellin_agent::{Registrar, Seat, Session, Subscriber};
use tellin_events::{Event, Level};
use tellin_tools::Toolbox;
use tokio_util::sync::CancellationToken;

use super::task::{Launch, Supervisor};
use super::{commands, extension, watch};
use crate::live::Services;
use crate::live::ledger::Ledger;
use crate::live::packs::Packs;
use crate::live::plugin::{Interrupt, Plugin, Request, State};
use crate::store::discovery::{Discovery, Found, Origin};
use crate::store::settings::Options;
use crate::supervisor::report::Report;

/// How long an exit waits for subscribers.
const LAST_EVENTS: Duration = Duration::from_millis(500);

/// A cheap handle to one host's plugins.
#[derive(Clone)]
pub struct PluginHost {
    pub(crate) services: Arc<Services>,
    /// The problems that discovery has reported. Holding it keeps scans apart.
    reported: Arc<tokio::sync::Mutex<BTreeSet<String>>>,
}

impl PluginHost {
    /// Returns at once. Plugins load in the background, and commands and requests wait for them.
    ///
    /// `toolbox` must protect `options.folders`: they hold native code and the user's grants.
    pub fn start(registrar: &Registrar, toolbox: &Toolbox, mut options: Options) -> Self {
        let discovered = options.discovered.take().unwrap_or_else(|| options.discover().into());
        let Discovery { found, problems, grants } = &*discovered;
        // `--grant` takes the same path as `--plugin` in place of the name.
        for grant in &mut options.grant {
            let path = std::path::absolute(&*grant).unwrap_or_default();
            if let Some(plugin) =
                found.iter().find(|it| it.origin == Origin::Flag && it.path == path)
            {
                grant.clone_from(&plugin.name);
            }
        }
        let unknown = options.grant.iter().filter(|name| found.iter().all(|it| it.name != **name));
        let unknown = unknown.map(|name| {
            format!("--grant {name} names no plugin. `tellin plugin list` shows their names.")
        });
        for text in unknown.chain(problems.iter().cloned()) {
            registrar.notice(Level::Warning, text);
        }

        let services = Arc::new(Services {
            registrar: registrar.clone(),
            toolbox: toolbox.clone(),
            options,
            roster: Arc::default(),
            packs: Packs::default(),
            closed: CancellationToken::new(),
            reload: Default::default(),
            publish: extension::publish,
        });
        let reported = Arc::new(BTreeSet::from_iter(problems.iter().cloned()).into());
        let host = Self { services, reported };
        let enrolled: Vec<_> = found.iter().map(|found| host.enrol(found.clone())).collect();
        registrar.add_fold::<Ledger>();
        registrar.subscribe(host.services.roster.clone());
        registrar.set_commands(commands::all(&host));
        let _until_all_are_started = host.services.packs.batch(registrar);
        for (plugin, inbox) in enrolled {
            let grant = grants.as_ref().map(|grants| grants.of(&plugin.found));
            Supervisor::spawn(host.services.clone(), plugin, inbox, Launch::Unread, grant);
        }
        tokio::spawn(host.clone().reload_when_asked());
        if host.services.options.interactive {
            tokio::spawn(watch::reload_on_save(host.clone()));
        }
        host
    }

    async fn reload_when_asked(self) {
        let Services { closed, reload, .. } = &*self.services;
        while closed.run_until_cancelled(reload.notified()).await.is_some() {
            self.rescan(true).await.await;
        }
    }

    fn enrol(&self, found: Found) -> (Arc<Plugin>, crate::live::plugin::Inbox) {
        let mut settings = self.services.options.settings_of(&found);
        settings.enabled |= found.origin == Origin::Flag;
        let (plugin, inbox) =
            Plugin::new(found, settings, &self.services.options.folders.workspace);
        self.services.roster.plugins.write().push(plugin.clone());
        (plugin, inbox)
    }

    /// Adds and removes plugins as the folders now have them, and has the others load again what
    /// has changed, or everything if `force` is set. The result waits for them to finish.
    pub(crate) async fn rescan(&self, force: bool) -> impl Future<Output = ()> + use<> {
        let Services { registrar, options, roster, .. } = &*self.services;
        let mut reported = self.reported.lock().await;
        let Discovery { found, problems, .. } = options.discover();
        for problem in problems.iter().filter(|problem| force || !reported.contains(*problem)) {
            registrar.notice(Level::Warning, problem);
        }
        *reported = BTreeSet::from_iter(problems);

        // No call may slip through while one plugin takes another's place.
        let _loading = registrar.loading("plugins");
        for plugin in roster.all().into_iter().filter(|plugin| !found.contains(&plugin.found)) {
            if plugin.found.origin == Origin::Project && !plugin.status.lock().safeguards.is_empty()
            {
                continue;
            }
            plugin.interrupt(Interrupt::Remove).await.ok();
            roster.plugins.write().retain(|other| !Arc::ptr_eq(other, &plugin));
            if plugin.found.origin != Origin::Bundled {
                registrar.notice(Level::Info, format!("Plugin {} was removed.", plugin.name()));
            }
        }
        let known = roster.all();
        for found in found {
            let holds_its_place =
                |other: &Found| other.name == found.name && other.gives_way() == found.gives_way();
            if !known.iter().any(|plugin| holds_its_place(&plugin.found)) {
                let (plugin, inbox) = self.enrol(found);
                Supervisor::spawn(self.services.clone(), plugin, inbox, Launch::Absent, None);
            }
        }
        let loads = roster.all().into_iter().map(|plugin| {
            let force = force && known.iter().any(|old| Arc::ptr_eq(old, &plugin));
            plugin.request(|done| Request::Load { force, done })
        });
        let loads = join_all(loads.collect::<Vec<_>>());
        async { drop(loads.await) }
    }

    pub fn packs(&self) -> Packs {
        self.services.packs.clone()
    }

    /// Each plugin as it is now, in order of precedence.
    pub fn reports(&self, session: &Session) -> Vec<Report> {
        let mut reports: Vec<_> =
            self.services.roster.all().iter().map(|it| Report::of(it, session)).collect();
        reports.sort_by(|a, b| a.found.cmp(&b.found));
        reports
    }

    /// Returns once every plugin has loaded or failed to, and has handled the events so far.
    pub async fn flush(&self) {
        join_all(self.services.roster.all().iter().map(|plugin| plugin.request(Request::Flush)))
            .await;
    }

    /// For the end of a headless run: returns once the agent is idle and has stayed so after the
    /// subscribers saw its last events, since one may answer them by starting more work.
    pub async fn idle(&self, seat: &Seat) {
        loop {
            seat.idle().await;
            let session = seat.session();
            let before = session.snapshot().turns;
            self.flush_running().await;
            if !session.is_busy() && session.snapshot().turns == before {
                return;
            }
        }
    }

    /// A plugin that is still loading is not worth holding an exit up for.
    async fn flush_running(&self) {
        let mut plugins = self.services.roster.all();
        plugins.retain(|plugin| plugin.status.lock().state == State::Running);
        join_all(plugins.iter().map(|plugin| plugin.request(Request::Flush))).await;
    }

    /// Gives subscribers a moment to see the last events of a session that is about to close.
    pub async fn linger(&self) {
        tokio::time::timeout(LAST_EVENTS, self.flush_running()).await.ok();
    }

    /// Lingers, then stops every plugin and saves its
    /// state.
    pub async fn shutdown(&self) {
        self.services.closed.cancel();
        self.linger().await;
        let plugins = self.services.roster.all();
        join_all(plugins.iter().map(|plugin| plugin.interrupt(Interrupt::Close))).await;
        self.services.roster.plugins.write().clear();
    }

    /// Announces changed panels and footer items without the usual delay, for testing a plugin.
    pub fn show_displays(&self, session: &Session) {
        for plugin in self.services.roster.all() {
            plugin.show_display(session);
        }
    }

    /// Hands events to the subscribers as if they had just happened, for testing a plugin.
    pub async fn deliver(&self, session: &Session, events: &[Event]) {
        for some in events.chunks(crate::contract::limits::MAILBOX_EVENTS / 2) {
            for event in some {
                self.services.roster.event(session, event);
            }
            self.flush().await;
        }
    }
}
