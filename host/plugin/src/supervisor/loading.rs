//! Brings a plugin in line with its code on disk and the user's decisions.

use std::sync::Arc;

use tellin_base::Result;
use tellin_events::Level;
use tokio::sync::Semaphore;

use super::faults::Record;
use super::task::{Launch, Supervisor, Version};
use crate::contract::manifest::{Hook, KindSet, Manifest};
use crate::contract::permission::Permission;
use crate::imports::Granted;
use crate::live::packs::Pack;
use crate::live::plugin::State;
use crate::runtime::{Cache, Instance, Program};
use crate::store::code::Code;
use crate::store::discovery::Origin;
use crate::store::grants::Grants;
use crate::store::settings::Budget;
use crate::supervisor::extension;

impl Supervisor {
    pub(super) async fn load(&mut self, force: bool) {
        let (plugin, services) = (self.plugin.clone(), self.services.clone());
        self.reconfigure();
        let (grant, batch) = self.head_start.take().unzip();
        if !plugin.settings.enabled {
            return self.disable();
        }
        let read_grant = || Grants::read(&services.options.folders).map(|it| it.of(&plugin.found));
        let grant = match grant.flatten().map_or_else(read_grant, Ok) {
            Ok(grant) => grant,
            Err(_) if plugin.found.origin == Origin::Bundled => Default::default(),
            // Whether it guards is in the file that cannot be read.
            Err(error) => {
                plugin
                    .status
                    .lock()
                    .safeguards
                    .extend(self.version.is_none().then_some(Hook::Guard));
                if self.last_read.replace(Err(error.clone())) != Some(Err(error.clone())) || force {
                    self.reject(error.to_string());
                }
                return;
            }
        };
        if grant.disabled {
            let at_launch = plugin.status.lock().state == State::Loading;
            if at_launch && plugin.found.origin == Origin::Flag {
                let name = plugin.name();
                let text =
                    format!("Plugin {name} is disabled. /plugins enable {name} turns it on.");
                self.notice(Level::Warning, text);
            }
            return self.disable();
        }
        if self.has_nothing_to_do() {
            self.disable();
            plugin.status.lock().state = State::Idle;
            return;
        }
        if self.version.is_none() {
            plugin
                .status
                .lock()
                .safeguards
                .extend(&grant.safeguards | &self.configuration.safeguards);
        }

        let code = self.read().await.map(|code| grant.narrow(code));
        let read = code.as_ref().map(|code| code.digest.clone()).map_err(Clone::clone);
        let unchanged = self.last_read.as_ref() == Some(&read);
        if unchanged && !force {
            return;
        }
        if self.launch == Launch::Unread {
            self.launch = read.clone().map_or(Launch::Absent, Launch::Digest);
        }
        let is_reload = self.last_read.replace(read).is_some() || self.launch == Launch::Absent;
        let _loading = services.registrar.loading(plugin.name());
        let code = match code {
            Ok(code) => code,
            Err(error) => return self.reject(error.to_string()),
        };

        let digest = code.digest.clone();
        let standing = self.standing(&digest, &grant);
        if !grant.trusts(standing) && !services.options.interactive {
            return self.turn_off(State::Unapproved);
        }
        let mut pack = Pack::of(&plugin.found, &code, &services.options.folders);
        if let Some(pack) = pack.as_mut().filter(|_| grant.installed_from.is_some()) {
            // Installing has said it.
            pack.unused.clear();
        }
        let without_code = code.manifest_without_code().map(Arc::new);
        // No other pack is to wait for a compiler, or for the user.
        let is_quick = without_code.is_some() && grant.digest.as_ref() == Some(&digest);
        let _batch = batch.filter(|_| is_quick);
        if let Some(listing) = self.listing() {
            return self.lie_dormant(listing, &grant, standing).await;
        }
        if let Some(manifest) = without_code {
            if !self.obtain_grant(&grant, standing, &manifest).await {
                return;
            }
            if self.version.is_some() {
                self.stop();
            }
            self.announce(manifest);
        } else {
            let (program, instance, manifest) = match self.instantiate(code).await {
                Ok(loaded) => loaded,
                Err(error) => return self.reject(error.to_string()),
            };
            if !self.obtain_grant(&grant, standing, &manifest).await {
                return;
            }
            match self.with_grant(Version { program, manifest }, instance).await {
                Ok((version, instance)) => self.activate(version, instance),
                Err(error) => return self.reject(error.to_string()),
            }
        }
        self.offer(pack);
        if is_reload && !unchanged {
            self.notice(Level::Info, format!("Plugin {} is loaded.", plugin.name()));
        }
        self.start_all().await;
    }

    pub(super) async fn read(&mut self) -> Result<Code> {
        let found = self.plugin.found.clone();
        if found.origin == Origin::Bundled {
            return found.read();
        }
        let cache = Cache::new(&self.services.options.folders.cache);
        // Otherwise each of many plugins would start a thread.
        static READERS: Semaphore = Semaphore::const_new(2);
        let _turn = READERS.acquire().await;
        tokio::task::spawn_blocking(move || found.read_with(Some(&cache)))
            .await
            .map_err(|error| error.to_string())?
    }

    pub(super) async fn instantiate(
        &mut self,
        code: Code,
    ) -> Result<(Program, Instance, Arc<Manifest>)> {
        let cache = Cache::new(&self.services.options.folders.cache);
        let program = Program::prepare(code, cache).await?;
        let (instance, manifest) = Instance::new(&program, &self.plugin).await?;
        Ok((program, instance, Arc::new(manifest)))
    }

    /// Lets a version read what it was granted. If its `init` has missed any of that, it runs again.
    pub(super) async fn with_grant(
        &mut self,
        mut version: Version,
        mut instance: Instance,
    ) -> Result<(Version, Instance)> {
        let approved = version.manifest.clone();
        version.program.granted = Some(Granted {
            services: self.services.clone(),
            plugin: self.plugin.clone(),
            manifest: approved.clone(),
        });
        let files = &mut instance.guest().files;
        let has_variables = approved.permissions.iter().any(|it| matches!(it, Permission::Env(_)));
        if !files.read_too_early && !has_variables {
            files.granted.clone_from(&version.program.granted);
            return Ok((version, instance));
        }
        drop(instance);
        let (instance, manifest) = Instance::new(&version.program, &self.plugin).await?;
        if manifest.permissions != approved.permissions || manifest.hooks != approved.hooks {
            return Err("once it can read its files and variables, it asks for other permissions \
                or hooks than were approved; make those depend on its settings alone"
                .into());
        }
        version.manifest = Arc::new(manifest);
        Ok((version, instance))
    }

    pub(super) fn activate(&mut self, version: Version, instance: Instance) {
        let manifest = version.manifest.clone();
        self.version = Some(version);
        *self.plugin.budget.lock() = Budget::of(&self.plugin.settings, &manifest.permissions);
        self.record = Record::new(self.plugin.budget());
        if let Some(warning) = manifest.warning(self.plugin.name()) {
            self.notice(Level::Warning, warning);
        }
        self.plugin.status.lock().manifest = manifest.clone();
        self.adopt(instance);
        self.announce(manifest);
    }

    /// Makes this what the plugin offers and hears of.
    pub(super) fn announce(&mut self, manifest: Arc<Manifest>) {
        let sees_content = manifest.permissions.contains(&Permission::Session);
        let is_awake = !self.is_dormant();
        let kinds = KindSet::matching(manifest.subscriptions.iter().filter(|_| is_awake));
        self.plugin.mailbox.lock().subscribe(kinds, sees_content);
        {
            let mut status = self.plugin.status.lock();
            status.safeguards = &manifest.safeguards() | &self.configuration.safeguards;
            (status.state, status.manifest) = (State::Running, manifest.clone());
        }
        self.publish(manifest);
    }

    /// A broken save leaves the old version running.
    pub(super) fn reject(&mut self, cause: String) {
        let cause = cause.trim_end().trim_end_matches('.').to_owned();
        if self.version.is_none() {
            return self.turn_off(State::Failed(cause));
        }
        let name = self.plugin.name();
        let text = format!("Plugin {name} was not reloaded, and its old version runs on: {cause}.");
        self.notice(Level::Warning, text);
    }

    /// A plugin's parts are there only while it may run. A bundled one has none to take away.
    fn offer(&self, pack: Option<Pack>) {
        if self.plugin.found.origin != Origin::Bundled {
            self.services.packs.set(self.plugin.name(), pack, &self.services.registrar);
        }
    }

    pub(super) fn stop(&mut self) {
        self.offer(None);
        (self.version, self.instance) = (None, None);
        self.plugin.status.lock().dormant = None;
        self.plugin.mailbox.lock().subscribe(KindSet::default(), false);
        self.plugin.status.lock().memory_bytes = 0;
        *self.plugin.budget.lock() = Budget::of(&self.plugin.settings, []);
        self.plugin.starts.lock().clear();
        for session in self.registrar.sessions() {
            self.reset_surroundings(&session);
        }
    }

    /// A warning, since an error would fail a headless run that went well without the plugin.
    pub(super) fn turn_off(&mut self, state: State) {
        self.suspend(state);
        self.notice(Level::Warning, self.plugin.unavailable());
    }

    /// Stops the plugin without the user's say. Its commands stay, to tell why they do not work,
    /// and so do its safeguards.
    pub(super) fn suspend(&mut self, state: State) {
        self.stop();
        self.plugin.status.lock().state = state;
        let hooks = self.plugin.status.lock().safeguards.clone();
        let commands = self.plugin.published.lock().commands.clone();
        self.publish(Arc::new(Manifest { commands, hooks, ..Manifest::default() }));
    }

    fn disable(&mut self) {
        self.withdraw();
        let mut status = self.plugin.status.lock();
        status.safeguards.clear();
        (status.state, self.last_read) = (State::Disabled, None);
    }

    pub(super) fn withdraw(&mut self) {
        self.stop();
        self.publish(Arc::default());
    }

    fn publish(&mut self, offer: Arc<Manifest>) {
        extension::publish(&self.services, &self.plugin, offer);
    }
}
