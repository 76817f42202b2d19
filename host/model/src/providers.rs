//! The providers that the user has: built-in ones, those in the settings, and their keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use url::Url;

use crate::catalogue::Facts;
use crate::dialect::{DIALECTS, Dialect, PLAIN};
use crate::endpoint::{Endpoint, parse_base};
use crate::failure::Kind;
use crate::remote::Remote;
use crate::{Api, Model, ModelError, Offer, ProviderSettings, demo, discovery, hosted_providers};

/// The provider that `--base-url` makes, and the variable for its key.
const CUSTOM: &str = "custom";
const CUSTOM_KEY: &str = "TELLIN_API_KEY";

type Environment = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A cheap handle: clones share their providers and keys.
#[derive(Clone)]
pub struct Providers {
    environment: Arc<Environment>,
    known: Arc<Mutex<Known>>,
}

struct Known {
    settings: BTreeMap<String, ProviderSettings>,
    keys: BTreeMap<String, String>,
}

impl Providers {
    /// `stored_keys` maps a provider's name to its key. A key in the environment comes first.
    pub fn new(
        settings: BTreeMap<String, ProviderSettings>,
        environment: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
        stored_keys: BTreeMap<String, String>,
    ) -> Providers {
        let known = Known { settings: lower_names(settings), keys: lower_names(stored_keys) };
        Providers { environment: Arc::new(environment), known: Arc::new(Mutex::new(known)) }
    }

    /// Opens `provider/id`, without I/O. A provider's name alone means its default model, or
    /// the one that its server offers.
    pub fn open(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        let (provider, id) = name.trim().split_once('/').unwrap_or((name.trim(), ""));
        if provider == demo::PROVIDER {
            return Ok(demo());
        }
        let endpoint = self.endpoint(provider)?;
        let default = endpoint.dialect.hosted.map(|(_, model)| model);
        let id = Some(id).filter(|id| !id.is_empty()).or(default);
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
        {
            let mut known = self.known.lock();
            known.settings.insert(CUSTOM.to_owned(), settings);
            // It was stored for whichever address had this name then.
            known.keys.remove(CUSTOM);
        }
        let id = id.unwrap_or_default();
        self.open(&format!("{CUSTOM}/{}", id.strip_prefix("custom/").unwrap_or(id)))
    }

    /// Adds or replaces a provider, as when the user has just entered its address.
    pub fn set_provider(&self, name: &str, settings: ProviderSettings) {
        self.known.lock().settings.insert(name.to_lowercase(), settings);
    }

    /// Uses a key that the user has just entered, for the models opened from now on.
    pub fn set_key(&self, provider: &str, key: &str) {
        self.known.lock().keys.insert(provider.to_lowercase(), key.to_owned());
    }

    /// The model to use when none is named: that of a provider in the settings, or else of the
    /// first hosted provider that has a key.
    pub fn default_model(&self) -> Option<String> {
        let provider = self.usable().into_iter().next()?;
        let endpoint = self.endpoint(&provider).ok()?;
        let described = endpoint.settings.models.keys().next().map(String::as_str);
        Some(match endpoint.dialect.hosted.map(|(_, model)| model).or(described) {
            Some(id) => format!("{provider}/{id}"),
            None => provider,
        })
    }

    /// The providers in the settings and the hosted ones, where they have the key that they need.
    pub fn usable(&self) -> Vec<String> {
        let mut names: Vec<String> = self.known.lock().settings.keys().cloned().collect();
        for hosted in hosted_providers() {
            if !names.iter().any(|name| name == hosted.name) {
                names.push(hosted.name.to_owned());
            }
        }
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
        let mut names: BTreeSet<_> = built_in.chain([CUSTOM_KEY]).map(str::to_owned).collect();
        names.extend(self.known.lock().settings.values().filter_map(|s| s.api_key_env.clone()));
        names.into_iter().collect()
    }

    async fn offers_within(&self, name: &str, limit: Duration) -> Result<Vec<Offer>, ModelError> {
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

    fn endpoint(&self, name: &str) -> Result<Endpoint, ModelError> {
        let name = name.to_lowercase();
        let known = self.known.lock();
        let built_in = Dialect::named(&name);
        let settings = known.settings.get(&name).cloned();
        let Some(settings) = settings.or(built_in.map(|_| ProviderSettings::default())) else {
            let configured = known.settings.keys().filter(|name| Dialect::named(name).is_none());
            let names: Vec<&str> = configured.map(|name| &**name).chain(dialect_names()).collect();
            return Err(ModelError::permanent(format!(
                "There is no provider \"{name}\". Write a model as PROVIDER/ID, with one of {}, \
                 or add [providers.{name}] to config.toml.",
                names.join(", ")
            )));
        };
        let (base, api) = address(&name, &settings, built_in)?;
        let resident = DIALECTS.iter().find(|dialect| {
            Url::parse(dialect.base_url).is_ok_and(|home| home.origin() == base.origin())
        });
        let dialect = match &settings.dialect {
            Some(wanted) => Dialect::named(wanted).ok_or_else(|| {
                ModelError::permanent(format!(
                    "There is no dialect \"{wanted}\" for [providers.{name}]. Use one of {}.",
                    dialect_names().collect::<Vec<_>>().join(", ")
                ))
            })?,
            None if base.port() == Some(11434) => Dialect::named("ollama").unwrap_or(&PLAIN),
            None => built_in.or(resident.filter(|d| d.hosted.is_some())).unwrap_or(&PLAIN),
        };

        // A hosted provider's key goes to its own host only, whatever the table is called.
        let host = resident.and_then(|dialect| Some((dialect.name, dialect.hosted?.0)));
        let moved =
            built_in.is_some_and(|d| d.hosted.is_some() && host.map(|h| h.0) != Some(d.name));
        let variable = settings.api_key_env.as_deref().or(host.map(|(_, variable)| variable));
        let variable = variable.or((name == CUSTOM).then_some(CUSTOM_KEY));
        let stored = known.keys.get(&name).filter(|_| !moved);
        let stored = stored.or_else(|| known.keys.get(host?.0)).cloned();
        let candidates = [variable.and_then(|variable| (self.environment)(variable)), stored];
        let mut keys = candidates.into_iter().flatten().map(|key| key.trim().to_owned());
        let key = keys.find(|key| !key.is_empty());
        let key_hint = match variable {
            // A key pasted where its variable's name belongs must not be shown.
            Some(variable) if !is_variable_name(variable) => format!(
                "api_key_env in [providers.{name}] must name an environment variable, not hold a key."
            ),
            Some(variable) => format!("Set {variable} to a valid key."),
            None => format!("Name the key's variable with api_key_env in [providers.{name}]."),
        };
        if key.is_none() && (host.is_some() || settings.api_key_env.is_some()) {
            return Err(ModelError::permanent(format!("There is no key for {name}. {key_hint}")));
        }
        Ok(Endpoint {
            name,
            base,
            api: api.unwrap_or(dialect.api),
            dialect,
            key,
            key_hint,
            settings,
        })
    }
}

fn address(
    name: &str,
    settings: &ProviderSettings,
    built_in: Option<&Dialect>,
) -> Result<(Url, Option<Api>), ModelError> {
    let parsed = match (&settings.base_url, built_in) {
        (Some(text), _) => parse_base(text, settings.api),
        (None, Some(dialect)) => Url::parse(dialect.base_url).ok().map(|url| (url, settings.api)),
        (None, None) => None,
    };
    parsed.ok_or_else(|| {
        ModelError::permanent(format!(
            "The provider \"{name}\" needs a base URL that starts with http:// or https://, \
             such as http://127.0.0.1:8080/v1."
        ))
    })
}

fn dialect_names<'a>() -> impl Iterator<Item = &'a str> {
    DIALECTS.iter().map(|dialect| dialect.name)
}

fn is_variable_name(text: &str) -> bool {
    let is_mixed_case = text != text.to_uppercase() && text != text.to_lowercase();
    !is_mixed_case && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn lower_names<T>(map: BTreeMap<String, T>) -> BTreeMap<String, T> {
    map.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect()
}

fn names(endpoint: &Endpoint, listed: &[discovery::Listed]) -> Vec<String> {
    listed.iter().map(|model| format!("{}/{}", endpoint.name, model.id)).collect()
}
