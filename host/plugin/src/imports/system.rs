//! `tellin:script/system`: what `process` and `os` say of the machine.

use std::env;

use super::Guest;
use crate::contract::script::system;

impl system::Host for Guest {
    fn facts(&mut self) -> Vec<(String, String)> {
        let home = env::home_dir().unwrap_or_default();
        let facts = [
            ("os", env::consts::OS.into()),
            ("arch", env::consts::ARCH.into()),
            ("pid", std::process::id().to_string().into()),
            ("home", home.to_string_lossy()),
            ("workspace", self.plugin.workspace.to_string_lossy()),
        ];
        facts.map(|(name, value)| (name.to_owned(), value.into_owned())).into()
    }
}
