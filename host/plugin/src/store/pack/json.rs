//! Reads the JSON files of packs and marketplaces, however they were saved.

use std::path::{Component, Path};

use serde_json::Value;
use tellin_base::{Result, error};

use crate::contract::limits::{MB, size};

pub(crate) const MOST_BYTES: usize = 8 * MB;

/// The object that a file holds.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MOST_BYTES {
        return Err(error!("it is over the limit of {}", size(MOST_BYTES)));
    }
    match serde_json::from_str(&encoding_rs::UTF_8.decode(bytes).0) {
        Ok(object @ Value::Object(_)) => Ok(object),
        Ok(_) => Err(error!("it must hold one object, in braces")),
        Err(error) => Err(error!(
            "it is not valid JSON: {error}. JSON has no comments, trailing commas or ``` fences"
        )),
    }
}

/// A field in any letter case, or null.
pub(crate) fn field<'a>(object: &'a Value, name: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map_or(&Value::Null, |(_, value)| value)
}

pub(crate) fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    field(object, name).as_str().map(str::trim).filter(|text| !text.is_empty())
}

/// A list's items, or a lone value.
pub(crate) fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        lone => std::slice::from_ref(lone),
    }
}

/// A relative path as plain names, which is empty for the folder itself. `None` if it leads out.
pub(crate) fn inner_path(written: &str) -> Option<String> {
    let parts = Path::new(written.trim()).components().filter(|part| *part != Component::CurDir);
    let names = parts.map(|part| match part {
        Component::Normal(name) => name.to_str(),
        _ => None,
    });
    Some(names.collect::<Option<Vec<_>>>()?.join("/"))
}
