//! The providers that the user has: built-in ones, those in the settings, and their keys.

mod from_plugins;
mod resolve;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;

pub use self::from_plugins::{PluginProvider, provider_of};
use crate::access::{KeyCommand, SentSecrets, secret_variables};
use crate::catalogue::Facts;
use crate::endpoint::Endpoint;
use crate::failure::Kind;
use crate::remote::Remote;
use crate::{
    Api, ChatGpt, Model, ModelError, Offer, ProviderSettings, demo, discovery, hosted_providers,
};

/// The provider that `--base-url` makes, and the variable for its key.
const CUSTOM: &str = "custom";
const CUSTOM_KEY: &str = "TELLIN_API_KEY";

pub(crate) type Environment = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A cheap handle: clones share their providers and keys.
#[derive(Clone)]
pub struct Providers {
    environment: Arc<Environment>,
    known: Arc<Mutex<Known>>,
    secrets: Arc<SentSecrets>,
}

#[derive(Default)]
struct Known {
    settings: BTreeMap<String, ProviderSettings>,
    keys: BTreeMap<String, String>,
    commands: BTreeMap<String, Arc<KeyCommand>>,
    chatgpt: Option<ChatGpt>,
    plugins: from_plugins::FromPlugins,
}

impl Providers {
    /// `stored_keys` maps a provider's name to its key. A key in the environment comes first.
    pub fn new(
        settings: BTreeMap<String, ProviderSettings>,
        environment: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
        stored_keys: BTreeMap<String, String>,
    ) -> Providers {
        let known = Known {
            settings: lower_names(settings),
            keys: lower_names(stored_keys),
            ..Known::default()
        };
        Providers {
            environment: Arc::new(environment),
            known: Arc::new(Mutex::new(known)),
            secrets: Arc::default(),
        }
    }

    /// Gives the provider `chatgpt` its sign-in.
    pub fn with_chatgpt(self, chatgpt: ChatGpt) -> Providers {
        self.known.lock().chatgpt = Some(chatgpt);
        self
    }

    /// Opens `provider/id`, without a request. A provider's name alone means its default model, or
    /// the one that its server offers.
    pub fn open(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let (provider, id) = name.trim().split_once('/').unwrap_or((name.trim(), ""));
        if provider == demo::PROVIDER {
            return Ok(demo());
        }
        let id = Some(id).filter(|id| !id.is_empty());
        let endpoint = self.endpoint_for(provider, id)?;
        if self.needs_plugin(name) {
            return Ok(self.open_from_plugin(name));
        }
        let id = id.or(endpoint.dialect.hosted.map(|(_, model)| model));
        Ok(Arc::new(Remote::new(endpoint, id)))
    }

    /// Opens a model at `url`, without I/O, as the provider `custom`. Without an id, it is the
    /// one that the server offers.
    pub fn open_url(
        &self,
        url: &str,
        api: Option<Api>,
        id: Option<&str>,
    ) -> Result<Arc<dyn Model>, ModelError> {
        let settings =
            ProviderSettings { base_url: Some(url.to_owned()), api, ..Default::default() };
        self.set_provider(CUSTOM, settings);
        // It was stored for whichever address had this name then.
        self.known.lock().keys.remove(CUSTOM);
        let id = id.unwrap_or_default();
        self.open(&format!("{CUSTOM}/{}", id.strip_prefix("custom/").unwrap_or(id)))
    }

    /// Adds or replaces a provider, as when the user has just entered its address.
    pub fn set_provider(&self, name: &str, settings: ProviderSettings) {
        let name = name.to_lowercase();
        let mut known = self.known.lock();
        known.commands.remove(&name);
        known.settings.insert(name, settings);
    }

    /// Tells `watcher` a name and the value of each key or token before it is first sent. Only
    /// the first watcher counts.
    pub fn watch_secrets(&self, watcher: impl Fn(&str, &str) + Send + Sync + 'static) {
        self.secrets.watch(Box::new(watcher));
    }

    /// Uses a key that the user has just entered, for the models opened from now on.
    pub fn set_key(&self, provider: &str, key: &str) {
        self.known.lock().keys.insert(provider.to_lowercase(), key.to_owned());
    }

    /// The model to use when none is named: that of a provider in the settings, of the ChatGPT
    /// plan, or else of the first hosted provider that has a key.
    pub fn default_model(&self) -> Option<String> {
        let provider = self.usable().into_iter().find(|name| !self.needs_plugin(name))?;
        let endpoint = self.endpoint(&provider).ok()?;
        let described = endpoint.settings.models.keys().next().map(String::as_str);
        Some(match endpoint.dialect.hosted.map(|(_, model)| model).or(described) {
            Some(id) => format!("{provider}/{id}"),
            None => provider,
        })
    }

    /// The providers in the settings and the hosted ones, where they have the key that they need,
    /// and those of plugins.
    pub fn usable(&self) -> Vec<String> {
        let mut names: Vec<String> = self.known.lock().settings.keys().cloned().collect();
        let hosted = hosted_providers().into_iter().map(|hosted| hosted.name);
        for built_in in [ChatGpt::PROVIDER].into_iter().chain(hosted) {
            if !names.iter().any(|name| name == built_in) {
                names.push(built_in.to_owned());
            }
        }
        names.extend(self.known.lock().plugin_names());
        names.retain(|name| self.endpoint(name).is_ok());
        names
    }

    /// Asks a provider for its models, each as `provider/id`.
    pub async fn list_models(&self, provider: &str) -> Result<Vec<String>, ModelError> {
        let endpoint = self.endpoint(provider)?;
        let listed = discovery::list(&endpoint, discovery::PATIENCE).await;
        Ok(names(&endpoint, &listed.map_err(|failure| endpoint.explain(failure))?))
    }

    /// As [`Self::list_models`], but `None` from a server that answers and keeps no such list.
    pub async fn list_if_offered(&self, name: &str) -> Result<Option<Vec<String>>, ModelError> {
        let endpoint = self.endpoint(name)?;
        match discovery::list(&endpoint, discovery::PATIENCE).await {
            Ok(listed) => Ok(Some(names(&endpoint, &listed))),
            Err(failure) if failure.kind == Kind::NotFound => Ok(None),
            Err(failure) => Err(endpoint.explain(failure)),
        }
    }

    /// A provider's models. Where it keeps no list, those that the settings describe.
    pub async fn offers(&self, provider: &str) -> Result<Vec<Offer>, ModelError> {
        self.offers_within(provider, discovery::PATIENCE).await
    }

    /// The models of those of these providers that answer at once.
    /// [`local_servers`](crate::local_servers) names the well-known ones.
    pub async fn probe_local(&self, providers: &[String]) -> Vec<Offer> {
        let lists = providers.iter().map(|name| self.offers_within(name, Duration::from_secs(1)));
        join_all(lists).await.into_iter().flatten().flatten().collect()
    }

    /// What is known of `provider/id` without asking its server.
    pub fn offer(&self, name: &str) -> Option<Offer> {
        let (provider, id) = name.split_once('/')?;
        self.describe(provider, id, Facts::default()).ok()
    }

    /// Every environment variable that may hold a key, so that commands never inherit one.
    pub fn key_variables(&self) -> Vec<String> {
        let built_in = hosted_providers().into_iter().map(|hosted| hosted.key_variable);
        let mut names: BTreeSet<_> =
            built_in.chain([CUSTOM_KEY, variables::ANTHROPIC_TOKEN]).map(str::to_owned).collect();
        names.extend(self.known.lock().settings.values().flat_map(secret_variables));
        names.into_iter().collect()
    }

    async fn offers_within(&self, name: &str, limit: Duration) -> Result<Vec<Offer>, ModelError> {
        let from_plugin = self.known.lock().offered_by_plugin(name);
        if let Some(offer) = from_plugin.filter(|offer| !offer.models.is_empty()) {
            return offer
                .models
                .iter()
                .map(|id| self.describe(name, id, Facts::default()))
                .collect();
        }
        let endpoint = self.endpoint(name)?;
        match discovery::list(&endpoint, limit).await {
            Ok(all) => all.into_iter().map(|it| self.describe(name, &it.id, it.facts)).collect(),
            Err(failure) if failure.kind == Kind::NotFound => {
                let ids = endpoint.settings.models.keys();
                ids.map(|id| self.describe(name, id, Facts::default())).collect()
            }
            Err(failure) => Err(endpoint.explain(failure)),
        }
    }

    fn describe(&self, provider: &str, id: &str, listed: Facts) -> Result<Offer, ModelError> {
        Ok(Remote::new(self.endpoint(provider)?, Some(id)).into_offer(listed))
    }
}

fn lower_names<T>(map: BTreeMap<String, T>) -> BTreeMap<String, T> {
    map.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect()
}

fn names(endpoint: &Endpoint, listed: &[discovery::Listed]) -> Vec<String> {
    listed.iter().map(|model| format!("{}/{}", endpoint.name, model.id)).collect()
}
