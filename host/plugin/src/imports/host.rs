//! `host`: the plugin's name, settings and log.

use std::hash::{BuildHasher, RandomState};

use super::{Guest, Link};
use crate::contract::limits::{MESSAGE_BYTES, clip};
use crate::contract::{api::host, wit::Level};

impl host::Host for Guest {
    fn name(&mut self) -> String {
        self.plugin.name().into()
    }

    fn settings(&mut self) -> String {
        let mut settings = self.plugin.settings.settings.clone();
        settings.extend(self.plugin.configuration.lock().settings.clone());
        serde_json::Value::from(settings).to_string()
    }

    fn log(&mut self, level: Level, text: String) {
        let text = clip(text, MESSAGE_BYTES);
        self.plugin.log.lock().push(match level {
            Level::Info => text,
            Level::Warning => format!("warning: {text}"),
            Level::Error => format!("error: {text}"),
        });
    }

    fn panicking(&mut self, message: String) {
        self.panic = Some(clip(message, MESSAGE_BYTES));
    }

    fn cancelled(&mut self) -> bool {
        self.link.as_ref().is_some_and(Link::is_cancelled)
    }

    /// The standard library keys its hasher from the operating system's generator.
    fn random(&mut self) -> u64 {
        RandomState::new().hash_one(())
    }
}
