//! From a provider's name to its address, its dialect and its way in.

use std::sync::Arc;

use url::Url;

use super::{CUSTOM, CUSTOM_KEY, Known, Providers, variables};
use crate::access::{Access, Configured, Key, KeyCommand};
use crate::dialect::{DIALECTS, Dialect, PLAIN};
use crate::endpoint::{Endpoint, parse_base};
use crate::{Api, ChatGpt, ModelError, ProviderSettings};

impl Providers {
    pub(super) fn endpoint(&self, name: &str) -> Result<Endpoint, ModelError> {
        self.endpoint_for(name, None)
    }

    pub(super) fn endpoint_for(
        &self,
        name: &str,
        model: Option<&str>,
    ) -> Result<Endpoint, ModelError> {
        let name = name.to_lowercase();
        let mut known = self.known.lock();
        let from_plugin = known.offered_by_plugin(&name);
        let settings =
            known.settings.get(&name).or(from_plugin.as_ref().map(|it| &it.settings)).cloned();
        // With an address of its own, `chatgpt` is a name like any other, and gets no token.
        let has_address = settings.as_ref().is_some_and(|table| table.base_url.is_some());
        let built_in = Dialect::named(&name).filter(|own| !(own.is_plan && has_address));
        let Some(mut settings) = settings.or(built_in.map(|_| ProviderSettings::default())) else {
            let configured = known.settings.keys().filter(|name| Dialect::named(name).is_none());
            let of_plugins = known.plugin_names();
            let names: Vec<&str> =
                configured.chain(&of_plugins).map(|name| &**name).chain(dialect_names()).collect();
            return Err(ModelError::permanent(format!(
                "There is no provider \"{name}\". Write a model as PROVIDER/ID, with one of {}, \
                 or add [providers.{name}] to config.toml.",
                names.join(", ")
            )));
        };
        let plan = built_in
            .filter(|own| own.is_plan)
            .map(|_| signed_in(&known, &mut settings))
            .transpose()?;
        let variable = built_in
            .and_then(|own| variables::apply(&mut settings, own, model, &*self.environment));
        let (base, api) = address(&settings, built_in).ok_or_else(|| {
            let origin = variable.map_or(format!("The provider \"{name}\""), str::to_owned);
            ModelError::permanent(format!(
                "{origin} needs a base URL that starts with http:// or https://, \
                 such as http://127.0.0.1:8080/v1."
            ))
        })?;
        let dialect = dialect(&name, built_in, &settings, &base)?;
        let api = api.unwrap_or(dialect.api);
        let access = match (plan, from_plugin) {
            (Some(plan), _) => Access {
                source: Arc::new(plan),
                secrets: self.secrets.clone(),
                hint: ChatGpt::HINT.to_owned(),
            },
            (_, Some(offer)) => {
                let hint =
                    format!("The plugin that offers {name} gives its headers. See /plugins.");
                Access { source: offer.headers.clone(), secrets: self.secrets.clone(), hint }
            }
            _ => self.access(&mut known, &name, &settings, &base, api)?,
        };
        Ok(Endpoint { name, base, api, dialect, access, settings })
    }

    fn access(
        &self,
        known: &mut Known,
        name: &str,
        settings: &ProviderSettings,
        base: &Url,
        api: Api,
    ) -> Result<Access, ModelError> {
        let secrets = self.secrets.clone();
        let (key, hint) = match &settings.api_key_command {
            Some(_) if settings.api_key_env.is_some() => {
                return Err(ModelError::permanent(format!(
                    "[providers.{name}] has both api_key_env and api_key_command. Remove one."
                )));
            }
            Some(words) => {
                let command = known.commands.entry(name.to_owned()).or_insert_with(|| {
                    let home = (self.environment)("HOME").unwrap_or_else(|| "/".to_owned());
                    Arc::new(KeyCommand::new(name, words, home))
                });
                let hint = format!("Check what api_key_command in [providers.{name}] prints.");
                (Key::Command(command.clone()), hint)
            }
            None => self.fixed_key(known, name, settings, base)?,
        };
        let source = Configured {
            provider: name.to_owned(),
            api,
            key,
            templates: settings.headers.clone().into_iter().collect(),
            environment: self.environment.clone(),
            secrets: secrets.clone(),
        };
        source.check()?;
        Ok(Access { source: Arc::new(source), secrets, hint })
    }

    /// The key in the environment or the store, and how the user gives another.
    fn fixed_key(
        &self,
        known: &Known,
        name: &str,
        settings: &ProviderSettings,
        base: &Url,
    ) -> Result<(Key, String), ModelError> {
        // A hosted provider's key goes to its own host only, whatever the table is called.
        let host = resident(base).and_then(|dialect| Some((dialect.name, dialect.hosted?.0)));
        let is_moved = Dialect::named(name).is_some_and(|own| {
            own.hosted.is_some() && host.map(|(name, _)| name) != Some(own.name)
        });
        let variable = settings.api_key_env.as_deref().or(host.map(|(_, variable)| variable));
        let variable = variable.or((name == CUSTOM).then_some(CUSTOM_KEY));
        let stored = known.keys.get(name).filter(|_| !is_moved);
        let stored = stored.or_else(|| known.keys.get(host?.0)).cloned();
        let candidates = [variable.and_then(|variable| (self.environment)(variable)), stored];
        let mut keys = candidates.into_iter().flatten().map(|key| key.trim().to_owned());
        let key = keys.find(|key| !key.is_empty());
        let hint = match variable {
            // A key pasted where its variable's name belongs must not be shown.
            Some(variable) if !is_variable_name(variable) => format!(
                "api_key_env in [providers.{name}] must name an environment variable, not hold a key."
            ),
            Some(variable) => format!("Set {variable} to a valid key."),
            None if !settings.headers.is_empty() => format!("Check headers in [providers.{name}]."),
            None => format!("Name the key's variable with api_key_env in [providers.{name}]."),
        };
        if key.is_none() && (host.is_some() || settings.api_key_env.is_some()) {
            return Err(ModelError::permanent(format!("There is no key for {name}. {hint}")));
        }
        Ok((key.map_or(Key::None, Key::Fixed), hint))
    }
}

/// The user's sign-in, whose address it puts in the settings.
fn signed_in(known: &Known, settings: &mut ProviderSettings) -> Result<ChatGpt, ModelError> {
    let has_key = settings.api_key_env.is_some() || settings.api_key_command.is_some();
    let chatgpt = known.chatgpt.clone().filter(|_| !has_key && settings.headers.is_empty());
    let chatgpt = chatgpt.ok_or_else(|| {
        ModelError::permanent(
            "chatgpt works only by sign-in. Keys and headers belong in [providers.openai].",
        )
    })?;
    settings.base_url = Some(chatgpt.base_url().map_err(ModelError::permanent)?);
    Ok(chatgpt)
}

fn address(settings: &ProviderSettings, built_in: Option<&Dialect>) -> Option<(Url, Option<Api>)> {
    match &settings.base_url {
        Some(text) => parse_base(text, settings.api),
        None => Some((Url::parse(built_in?.base_url).ok()?, settings.api)),
    }
}

fn dialect(
    name: &str,
    built_in: Option<&'static Dialect>,
    settings: &ProviderSettings,
    base: &Url,
) -> Result<&'static Dialect, ModelError> {
    let Some(wanted) = &settings.dialect else {
        let by_port = Dialect::named("ollama").filter(|_| base.port() == Some(11434));
        let by_host = resident(base).filter(|dialect| dialect.hosted.is_some());
        return Ok(by_port.or(built_in).or(by_host).unwrap_or(&PLAIN));
    };
    Dialect::named(wanted).ok_or_else(|| {
        ModelError::permanent(format!(
            "There is no dialect \"{wanted}\" for [providers.{name}]. Use one of {}.",
            dialect_names().collect::<Vec<_>>().join(", ")
        ))
    })
}

/// The built-in provider that lives at this address.
fn resident(base: &Url) -> Option<&'static Dialect> {
    let is_home = |url: &str| Url::parse(url).is_ok_and(|home| home.origin() == base.origin());
    DIALECTS.iter().find(|dialect| is_home(dialect.base_url))
}

fn dialect_names<'a>() -> impl Iterator<Item = &'a str> {
    DIALECTS.iter().map(|dialect| dialect.name)
}

fn is_variable_name(text: &str) -> bool {
    let is_mixed_case = text != text.to_uppercase() && text != text.to_lowercase();
    !is_mixed_case && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
