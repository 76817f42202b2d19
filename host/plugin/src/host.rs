//! The entry point: finds the plugins, starts a supervisor for each, and keeps that set current.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tellin_agent::{Agent, Owner};
use tellin_events::{Event, Level};
use tellin_tools::Toolbox;
use tokio_util::sync::CancellationToken;

use crate::discovery::{Found, Origin, discover};
use crate::grants::Grants;
use crate::plugin::{Interrupt, Plugin, Request};
use crate::report::Report;
use crate::roster::Roster;
use crate::settings::Options;
use crate::supervisor::{Launch, Supervisor};
use crate::{commands, watch};

/// How long an exit waits for subscribers.
const LAST_EVENTS: Duration = Duration::from_millis(500);

/// A cheap handle to one agent's plugins.
#[derive(Clone)]
pub struct PluginHost {
    pub(crate) services: Arc<Services>,
}

pub(crate) struct Services {
    pub agent: Agent,
    pub toolbox: Toolbox,
    pub options: Options,
    pub roster: Arc<Roster>,
    pub closed: CancellationToken,
    /// The problems that discovery has reported. Holding it keeps scans apart.
    reported: tokio::sync::Mutex<BTreeSet<String>>,
}

impl PluginHost {
    /// Returns at once. Plugins load in the background, and commands and requests wait for them.
    ///
    /// `toolbox` must protect `options.folders`: they hold native code and the user's grants.
    pub fn start(agent: &Agent, toolbox: &Toolbox, mut options: Options) -> Self {
        let (found, problems) = scan(&options);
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
        unknown.chain(problems.clone()).for_each(|text| agent.notice(Level::Warning, text));

        let services = Arc::new(Services {
            agent: agent.clone(),
            toolbox: toolbox.clone(),
            options,
            roster: Arc::default(),
            closed: CancellationToken::new(),
            reported: BTreeSet::from_iter(problems).into(),
        });
        let host = Self { services };
        let enrolled: Vec<_> = found.into_iter().map(|found| host.enrol(found)).collect();
        // The session's state must be there before any plugin starts.
        agent.subscribe(host.services.roster.clone());
        agent.set_commands(Owner::Host("plugins"), commands::all(&host));
        for (plugin, inbox) in enrolled {
            Supervisor::spawn(host.services.clone(), plugin, inbox, Launch::Unread);
        }
        if host.services.options.interactive {
            tokio::spawn(watch::reload_on_save(host.clone()));
        }
        host
    }

    fn enrol(&self, found: Found) -> (Arc<Plugin>, crate::plugin::Inbox) {
        let mut settings =
            self.services.options.settings.get(&found.name).cloned().unwrap_or_default();
        settings.enabled |= found.origin == Origin::Flag;
        let (plugin, inbox) = Plugin::new(found, settings);
        self.services.roster.plugins.write().push(plugin.clone());
        (plugin, inbox)
    }

    /// Adds and removes plugins as the folders now have them, and has the others load again what
    /// has changed, or everything if `force` is set. The result waits for them to finish.
    pub(crate) async fn rescan(&self, force: bool) -> impl Future<Output = ()> + use<> {
        let Services { agent, options, roster, .. } = &*self.services;
        let mut reported = self.services.reported.lock().await;
        let (found, problems) = scan(options);
        for problem in problems.iter().filter(|problem| force || !reported.contains(*problem)) {
            agent.notice(Level::Warning, problem);
        }
        *reported = BTreeSet::from_iter(problems);

        // No call may slip through while one plugin takes another's place.
        let _loading = agent.loading("plugins");
        for plugin in roster.all().into_iter().filter(|plugin| !found.contains(&plugin.found)) {
            if plugin.found.origin == Origin::Project && !plugin.status.lock().safeguards.is_empty()
            {
                continue;
            }
            plugin.interrupt(Interrupt::Remove).await.ok();
            roster.plugins.write().retain(|other| !Arc::ptr_eq(other, &plugin));
            agent.notice(Level::Info, format!("Plugin {} was removed.", plugin.name()));
        }
        let known = roster.all();
        for found in found {
            if known.iter().all(|plugin| plugin.name() != found.name) {
                let (plugin, inbox) = self.enrol(found);
                Supervisor::spawn(self.services.clone(), plugin, inbox, Launch::Absent);
            }
        }
        let loads = roster.all().into_iter().map(|plugin| {
            let force = force && known.iter().any(|old| Arc::ptr_eq(old, &plugin));
            plugin.request(|done| Request::Load { force, done })
        });
        let loads = join_all(loads.collect::<Vec<_>>());
        async { drop(loads.await) }
    }

    /// Each plugin as it is now, in order of precedence.
    pub fn reports(&self) -> Vec<Report> {
        let mut reports: Vec<_> =
            self.services.roster.all().iter().map(|it| Report::of(it)).collect();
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
    pub async fn idle(&self) {
        loop {
            self.services.agent.idle().await;
            let before = self.services.agent.snapshot().turns;
            self.flush_running().await;
            let agent = &self.services.agent;
            if !agent.is_busy() && agent.snapshot().turns == before {
                return;
            }
        }
    }

    /// A plugin that is still loading is not worth holding an exit up for.
    async fn flush_running(&self) {
        let mut plugins = self.services.roster.all();
        plugins.retain(|plugin| plugin.status.lock().state == crate::State::Running);
        join_all(plugins.iter().map(|plugin| plugin.request(Request::Flush))).await;
    }

    /// Gives subscribers a moment to see the last events, then stops every plugin and saves its
    /// state.
    pub async fn shutdown(&self) {
        self.services.closed.cancel();
        tokio::time::timeout(LAST_EVENTS, self.flush_running()).await.ok();
        let plugins = self.services.roster.all();
        join_all(plugins.iter().map(|plugin| plugin.interrupt(Interrupt::Close))).await;
        self.services.roster.plugins.write().clear();
    }

    /// Announces changed panels and footer items without the usual delay, for testing a plugin.
    pub fn show_displays(&self) {
        let Services { agent, roster, .. } = &*self.services;
        roster.all().iter().for_each(|plugin| plugin.show_display(agent));
    }

    /// Hands events to the subscribers as if they had just happened, for testing a plugin.
    pub async fn deliver(&self, events: &[Event]) {
        for some in events.chunks(crate::limits::MAILBOX_EVENTS / 2) {
            some.iter().for_each(|event| self.services.roster.post(event));
            self.flush().await;
        }
    }
}

/// A grants file that cannot be read is reported by each plugin that needs it.
fn scan(options: &Options) -> (Vec<Found>, Vec<String>) {
    discover(options, &Grants::read(&options.folders).unwrap_or_default())
}
