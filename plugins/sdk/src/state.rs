//! Values that outlast the instance, stored as JSON.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::bindings::tellin::plugin::state;
pub use crate::bindings::tellin::plugin::state::{Scope, keys};

pub fn get<T: DeserializeOwned>(scope: Scope, key: &str) -> Result<Option<T>> {
    Ok(state::get(scope, key)?.map(|json| serde_json::from_str(&json)).transpose()?)
}

pub fn set(scope: Scope, key: &str, value: &impl Serialize) -> Result {
    Ok(state::set(scope, key, Some(&serde_json::to_string(value)?))?)
}

pub fn remove(scope: Scope, key: &str) -> Result {
    Ok(state::set(scope, key, None)?)
}

/// Changes a value without losing another running tellin's change to it, and gives the new one.
/// `change` runs again if that came first.
pub fn update<T: Serialize + DeserializeOwned>(
    scope: Scope,
    key: &str,
    mut change: impl FnMut(Option<T>) -> T,
) -> Result<T> {
    loop {
        let old = state::get(scope, key)?;
        let new = change(old.as_deref().map(serde_json::from_str).transpose()?);
        if state::swap(scope, key, old.as_deref(), Some(&serde_json::to_string(&new)?))? {
            return Ok(new);
        }
    }
}
