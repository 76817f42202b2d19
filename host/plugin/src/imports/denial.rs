//! How a plugin is told that it may not do something.

use crate::contract::permission::Permission;
use crate::contract::wit::Error;
use crate::live::plugin::Plugin;

impl Plugin {
    pub(super) fn ungranted(&self, action: &str, needed: &Permission) -> Error {
        let (name, request) = (self.name(), needed.as_written());
        let remedy = format!(
            "To allow it, add `{request}` to the plugin's permissions, then approve that when asked or pass --grant {name}."
        );
        self.denied(action, &remedy)
    }

    /// Logged as well, since the plugin may keep the error to itself.
    pub(super) fn denied(&self, action: &str, why: &str) -> Error {
        let message = format!("Plugin {} may not {action}. {why}", self.name());
        self.log.lock().push(format!("denied: {message}"));
        Error::Denied(message)
    }
}
