//! A call's arguments as models really send them: mended where nothing is lost, or else refused.

mod fit;
mod repeated;

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use tellin_base::{Result, error};

use crate::Tool;

const MOST_FAULTS_NAMED: usize = 5;

/// A tool with its schema, compiled on first use.
pub(crate) struct Callable {
    pub tool: Arc<dyn Tool>,
    /// `None` for a schema that cannot be compiled here. The tool then judges its input itself.
    validator: OnceLock<Option<jsonschema::Validator>>,
    tokens: OnceLock<u64>,
}

impl Callable {
    pub(crate) fn new(tool: Arc<dyn Tool>) -> Self {
        Self { tool, validator: OnceLock::new(), tokens: OnceLock::new() }
    }

    /// What its definition takes of a request.
    pub(crate) fn tokens(&self) -> u64 {
        *self.tokens.get_or_init(|| tellin_session::tool_tokens(self.tool.spec()))
    }

    /// Makes `input`, which was parsed from `written`, fit the tool's schema.
    pub(crate) fn accept(&self, written: &str, input: &mut Value) -> Result<()> {
        let schema = &self.tool.spec().parameters;
        let mut faults = fit::fit(schema, input);
        if !input.is_object() {
            return Err(error!(
                "Not run: the arguments are not a JSON object."; "Correct them and call again."
            ));
        }
        faults.extend(repeated::key(written).map(|key| format!("\"{key}\" is given twice")));
        // A format is a hint in JSON Schema, and servers differ in what they take for one.
        let compile = || jsonschema::options().should_validate_formats(false).build(schema).ok();
        let validator = self.validator.get_or_init(compile);
        if let Some(validator) = validator.as_ref().filter(|it| !it.is_valid(input)) {
            faults.extend(validator.iter_errors(input).take(MOST_FAULTS_NAMED).map(|error| {
                match error.instance_path().to_string().trim_start_matches('/') {
                    "" => error.masked_with("the input").to_string(),
                    path => error.masked_with(path.to_owned()).to_string(),
                }
            }));
        }
        faults.truncate(MOST_FAULTS_NAMED);
        match faults.join("; ") {
            faults if faults.is_empty() => Ok(()),
            faults => Err(error!("Invalid arguments: {faults}."; "Correct them and call again.")),
        }
    }
}

/// The one of `names` that `given` is, or that differs from it only in case, `_` and `-`.
pub(crate) fn respelled<'a>(
    given: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Option<&'a str> {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !matches!(c, '_' | '-')).flat_map(char::to_lowercase)
    }
    names.clone().find(|name| *name == given).or_else(|| {
        let mut alike = names.filter(|name| letters(name).eq(letters(given)));
        alike.next().filter(|_| alike.next().is_none())
    })
}
