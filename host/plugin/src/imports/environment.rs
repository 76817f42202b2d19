//! `environment`: the variables that the grant names.

use std::ffi::OsStr;

use super::Guest;
use crate::contract::api::environment;
use crate::contract::permission::Permission;

impl environment::Host for Guest {
    fn variables(&mut self) -> Vec<(String, String)> {
        let Some(granted) = &self.files.granted else { return Vec::new() };
        let set = granted.sandbox().inherited();
        let variable = |permission: &Permission| {
            let Permission::Env(name) = permission else { return None };
            Some((name.clone(), set.get(OsStr::new(name))?.to_string_lossy().into_owned()))
        };
        granted.manifest.permissions.iter().filter_map(variable).collect()
    }
}
