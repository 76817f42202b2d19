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
