//! The headers that the settings describe: the key's own, and the `headers` table.

use std::sync::Arc;

use async_trait::async_trait;
use tellin_base::variables::expand;

use super::{HeaderSource, Headers, KeyCommand, SentSecrets, is_secret_header};
use crate::providers::Environment;
use crate::{Api, ModelError, ProviderSettings};

/// In a header's value, `${key}` puts the key there, and not in the protocol's own header.
const KEY_PLACE: &str = "key";

pub(crate) enum Key {
    None,
    Fixed(String),
    Command(Arc<KeyCommand>),
}

pub(crate) struct Configured {
    pub provider: String,
    pub api: Api,
    pub key: Key,
    /// As they are written.
    pub templates: Headers,
    pub environment: Arc<Environment>,
    pub secrets: Arc<SentSecrets>,
}

impl Configured {
    /// Finds what would keep every request from being made.
    pub(crate) fn check(&self) -> Result<(), ModelError> {
        self.with_key((!matches!(self.key, Key::None)).then_some("")).map(drop)
    }

    fn with_key(&self, key: Option<&str>) -> Result<Headers, ModelError> {
        let provider = &self.provider;
        let mut headers = Headers::new();
        let mut is_placed = false;
        for (name, template) in &self.templates {
            let value = expand(template, |variable| match variable {
                KEY_PLACE => {
                    is_placed = true;
                    key.map(str::to_owned)
                }
                variable => (self.environment)(variable),
            });
            let value = value.map_err(|error| {
                let cause = match is_placed && key.is_none() {
                    true => "there is no key. Set api_key_env or api_key_command".to_owned(),
                    false => error.to_string(),
                };
                ModelError::permanent(format!(
                    "For the header {name} in [providers.{provider}], {cause}."
                ))
            })?;
            headers.push((name.clone(), value));
        }
        if let Some(key) = key.filter(|_| !is_placed) {
            let own = match self.api {
                Api::Anthropic => ("x-api-key".to_owned(), key.to_owned()),
                _ => ("authorization".to_owned(), format!("Bearer {key}")),
            };
            // A later header replaces an earlier namesake.
            headers.insert(0, own);
        }
        Ok(headers)
    }
}

#[async_trait]
impl HeaderSource for Configured {
    async fn headers(&self, refused: Option<&Headers>) -> Result<Headers, ModelError> {
        let is_refused = |key: &str| refused.is_some_and(|refused| carries(refused, key));
        let key = match &self.key {
            Key::None => return self.with_key(None),
            Key::Fixed(key) => key.clone(),
            Key::Command(command) => command.key(is_refused).await?,
        };
        self.secrets.add(&self.provider, &key);
        self.with_key(Some(&key))
    }
}

fn carries(headers: &Headers, key: &str) -> bool {
    headers.iter().any(|(_, value)| value.contains(key))
}

/// The environment variables that hold a provider's secrets.
pub(crate) fn secret_variables(settings: &ProviderSettings) -> Vec<String> {
    let mut variables = Vec::from_iter(settings.api_key_env.clone());
    for (_, template) in settings.headers.iter().filter(|(name, _)| is_secret_header(name)) {
        let _ = expand(template, |variable| {
            variables.extend((variable != KEY_PLACE).then(|| variable.to_owned()));
            Some(String::new())
        });
    }
    variables
}
