//! The providers that plugins offer. They come and go, and never take a name of the user's.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_events::AssistantMessage;

use super::{CUSTOM, Known, Providers};
use crate::dialect::Dialect;
use crate::remote::Remote;
use crate::{HeaderSource, Model, ModelError, ModelInfo, OnDelta, ProviderSettings, Request, demo};

pub struct PluginProvider {
    /// In lower case.
    pub name: String,
    pub settings: ProviderSettings,
    /// Their ids. The first is the default; with none, the server is asked.
    pub models: Vec<String>,
    pub headers: Arc<dyn HeaderSource>,
}

/// By the plugin's name.
pub(super) type FromPlugins = Arc<Mutex<BTreeMap<String, Vec<Arc<PluginProvider>>>>>;

impl Known {
    fn is_users(&self, name: &str) -> bool {
        [CUSTOM, demo::PROVIDER].contains(&name)
            || Dialect::named(name).is_some()
            || self.settings.contains_key(name)
            || self.keys.contains_key(name)
    }

    /// Of the plugins that offer one name, the first in the alphabet has it.
    pub(super) fn offered_by_plugin(&self, name: &str) -> Option<Arc<PluginProvider>> {
        let plugins = self.plugins.lock();
        let mut offered = plugins.values().flatten();
        offered.find(|provider| provider.name == name).filter(|_| !self.is_users(name)).cloned()
    }

    pub(super) fn plugin_names(&self) -> Vec<String> {
        let plugins = self.plugins.lock();
        let names = plugins.values().flatten().map(|provider| provider.name.clone());
        let names: BTreeSet<_> = names.filter(|name| !self.is_users(name)).collect();
        names.into_iter().collect()
    }
}

fn split(model: &str) -> (String, &str) {
    let (provider, id) = model.trim().split_once('/').unwrap_or((model.trim(), ""));
    (provider.to_lowercase(), id)
}

/// The provider in a model's name, as plugins name theirs.
pub fn provider_of(model: &str) -> String {
    split(model).0
}

impl Providers {
    /// Replaces all that `plugin` offers. Gives a sentence for each clash of names.
    pub fn set_from_plugin(&self, plugin: &str, offered: Vec<PluginProvider>) -> Vec<String> {
        let known = self.known.lock();
        let mut plugins = known.plugins.lock();
        plugins.remove(plugin);
        let mut clashes = Vec::new();
        for PluginProvider { name, .. } in &offered {
            let mut rivals = plugins.iter();
            let rival = rivals.find(|(_, theirs)| theirs.iter().any(|it| it.name == *name));
            let (loser, why) = match rival.map(|(rival, _)| rival.as_str()) {
                _ if known.is_users(name) => (plugin, "tellin or your settings have".to_owned()),
                Some(rival) => (rival.max(plugin), format!("the plugin {} has", rival.min(plugin))),
                None => continue,
            };
            clashes.push(format!(
                "The provider {name} of the plugin {loser} is left out: {why} that name."
            ));
        }
        plugins.insert(plugin.to_owned(), offered.into_iter().map(Arc::new).collect());
        clashes
    }

    /// From now on these have what plugins offer to `other`, as when they serve one host.
    pub fn share_plugins_of(&self, other: &Providers) {
        let plugins = other.known.lock().plugins.clone();
        self.known.lock().plugins = plugins;
    }

    /// Whether only a plugin could have this model's provider.
    pub fn needs_plugin(&self, model: &str) -> bool {
        !self.known.lock().is_users(&split(model).0)
    }

    /// Opens a plugin's model, which need not be offered yet. Its requests fail while it is not.
    pub fn open_from_plugin(&self, model: &str) -> Arc<dyn Model> {
        let (provider, id) = split(model);
        Arc::new(PluginModel {
            providers: self.clone(),
            provider,
            id: id.into(),
            opened: Mutex::default(),
        })
    }
}

/// It follows the plugin's latest offer, so that new headers never go to an old address.
struct PluginModel {
    providers: Providers,
    provider: String,
    /// Empty for the provider's default.
    id: String,
    opened: Mutex<Option<(Arc<PluginProvider>, Arc<Remote>)>>,
}

impl PluginModel {
    fn remote(&self) -> Result<Arc<Remote>, ModelError> {
        let provider = &self.provider;
        let offer = self.providers.known.lock().offered_by_plugin(provider).ok_or_else(|| {
            ModelError::permanent(format!(
                "No running plugin offers the provider {provider}. See /plugins, or switch with /model."
            ))
        })?;
        let mut opened = self.opened.lock();
        if let Some((_, remote)) = opened.as_ref().filter(|(old, _)| Arc::ptr_eq(old, &offer)) {
            return Ok(remote.clone());
        }
        let id = Some(&self.id).filter(|id| !id.is_empty()).or(offer.models.first());
        let remote =
            Arc::new(Remote::new(self.providers.endpoint(provider)?, id.map(String::as_str)));
        *opened = Some((offer, remote.clone()));
        Ok(remote)
    }
}

#[async_trait]
impl Model for PluginModel {
    fn info(&self) -> ModelInfo {
        let name = || format!("{}/{}", self.provider, self.id);
        self.remote()
            .map_or_else(|_| ModelInfo { name: name(), ..ModelInfo::default() }, |it| it.info())
    }

    async fn discover(&self) {
        if let Ok(remote) = self.remote() {
            remote.discover().await;
        }
    }

    async fn stream(
        &self,
        request: Request<'_>,
        on_delta: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        self.remote()?.stream(request, on_delta).await
    }
}
