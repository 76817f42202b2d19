//! The headers that let a request in: a key, those in the settings, or those of a
//! [`HeaderSource`].

mod command;
mod configured;

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

pub(crate) use command::KeyCommand;
pub(crate) use configured::{Configured, Key, secret_variables};

use crate::ModelError;

/// Names and values.
pub type Headers = Vec<(String, String)>;

/// Gives a provider's headers. It is asked before every request, so it keeps what is slow to get.
#[async_trait]
pub trait HeaderSource: Send + Sync {
    /// `refused` is an earlier answer that the server has just met with 401. The request is made
    /// once more if the new answer differs. Requests overlap, so a source that has renewed its
    /// headers since need not do so again.
    async fn headers(&self, refused: Option<&Headers>) -> Result<Headers, ModelError>;
}

/// Shorter values are placeholders such as `none`, which would match ordinary words.
const SHORTEST_SECRET: usize = 8;
/// Tokens are renewed, and a server can only echo recent ones.
const MOST_REMEMBERED: usize = 64;

type Watcher = Box<dyn Fn(&str, &str) + Send + Sync>;

/// The secrets that requests have carried.
#[derive(Default)]
pub(crate) struct SentSecrets {
    /// Names and values.
    recent: Mutex<VecDeque<(String, String)>>,
    watcher: OnceLock<Watcher>,
}

impl SentSecrets {
    /// It hears of those that have been sent already too.
    pub(crate) fn watch(&self, watcher: Watcher) {
        let recent = self.recent.lock();
        recent.iter().for_each(|(name, secret)| watcher(name, secret));
        self.watcher.get_or_init(|| watcher);
    }

    pub(crate) fn add(&self, provider: &str, secret: &str) {
        let mut recent = self.recent.lock();
        if secret.len() < SHORTEST_SECRET || recent.iter().any(|(_, known)| known == secret) {
            return;
        }
        recent.truncate(MOST_REMEMBERED - 1);
        let name = format!("{provider}-key");
        self.watcher.get().inspect(|watcher| watcher(&name, secret));
        recent.push_front((name, secret.to_owned()));
    }

    /// Servers echo keys in their errors.
    pub(crate) fn remove_from(&self, text: &str) -> String {
        let recent = self.recent.lock();
        recent.iter().fold(text.to_owned(), |text, (_, secret)| text.replace(secret, "[key]"))
    }
}

/// One provider's way in.
pub(crate) struct Access {
    pub source: Arc<dyn HeaderSource>,
    pub secrets: Arc<SentSecrets>,
    /// What the user can do about a refusal.
    pub hint: String,
}

impl Access {
    /// The headers as they are sent. Their secrets are known from here on.
    pub(crate) fn encode(
        &self,
        provider: &str,
        headers: &Headers,
    ) -> Result<HeaderMap, ModelError> {
        let mut encoded = HeaderMap::new();
        for (name, value) in headers {
            let invalid = |what| {
                ModelError::permanent(format!("A header for {provider} has {what}. {}", self.hint))
            };
            let name = HeaderName::try_from(name.trim())
                .map_err(|_| invalid("a name that HTTP does not allow".to_owned()))?;
            let mut field = HeaderValue::try_from(value.trim())
                .map_err(|_| invalid(format!("a line break in its value ({name})")))?;
            if is_secret_header(name.as_str()) {
                field.set_sensitive(true);
                // Without a scheme such as `Bearer`.
                self.secrets.add(provider, value.split_whitespace().last().unwrap_or_default());
            }
            encoded.insert(name, field);
        }
        Ok(encoded)
    }
}

fn is_secret_header(name: &str) -> bool {
    let name = name.to_lowercase();
    ["auth", "key", "token", "secret", "cookie", "password"].iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watcher_hears_of_what_was_sent_before_it_came() {
        let (sent, heard) = (SentSecrets::default(), Arc::new(Mutex::new(Vec::new())));
        sent.add("a", "the-early-key");
        let list = heard.clone();
        sent.watch(Box::new(move |name, secret| list.lock().push(format!("{name} {secret}"))));
        sent.add("b", "the-later-key");
        assert_eq!(*heard.lock(), ["a-key the-early-key", "b-key the-later-key"]);
    }
}
