//! Environment variables in settings.

use crate::{Result, error};

/// Fills in `${NAME}` and `${NAME:-default}`. A variable's value is never expanded again.
pub fn expand(text: &str, mut value_of: impl FnMut(&str) -> Option<String>) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${")
        && let Some((inside, after)) = after.split_once('}')
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, default)| (name, Some(default)));
        let value = value_of(name).filter(|value| default.is_none() || !value.is_empty());
        expanded += before;
        expanded += value.as_deref().or(default).ok_or_else(
            || error!("the variable {name} is not set."; "Set it, or write ${{{name}:-default}}"),
        )?;
        rest = after;
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_are_filled_in_once() {
        let value_of = |name: &str| (name == "A").then(|| "${B}".to_owned());
        assert_eq!(expand("${A} ${B:-b} $A ${", value_of).unwrap(), "${B} b $A ${");
        assert!(expand("${B}", value_of).unwrap_err().to_string().contains("B is not set"));
    }
}
