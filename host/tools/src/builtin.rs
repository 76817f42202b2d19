//! Gives a built-in tool its input as a typed value.

use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tellin_agent::{CallContext, Tool, Verdict};
use tellin_base::{Result, error};
use tellin_events::{ToolKind, ToolResult, ToolSpec};

/// An error is the text of a failed result.
pub(crate) type Outcome = Result<ToolResult>;

#[async_trait]
pub(crate) trait Builtin: Send + Sync + Sized + 'static {
    type Input: DeserializeOwned + Send;
    const READ_ONLY: bool = false;
    const KIND: ToolKind = ToolKind::Other;
    /// The parameters that say what a call is about, the chief one first.
    const SUBJECT: &[&str] = &[];

    fn spec() -> ToolSpec;

    fn can_only_read(&self) -> bool {
        Self::READ_ONLY
    }

    fn as_meant(&self, _input: &Value) -> Option<Value> {
        None
    }

    async fn check(&self, _input: Self::Input, _context: &CallContext) -> Verdict {
        Verdict::Pass
    }

    async fn run(&self, input: Self::Input, context: &CallContext) -> Outcome;

    fn into_tool(self) -> Arc<dyn Tool> {
        let subject = Self::SUBJECT.iter().map(|name| name.to_string()).collect();
        Arc::new(Typed { tool: self, spec: ToolSpec { kind: Self::KIND, subject, ..Self::spec() } })
    }
}

pub(crate) fn spec(
    name: &str,
    description: &str,
    properties: Value,
    required: &[&str],
) -> ToolSpec {
    let mut parameters = json!({ "type": "object", "properties": properties });
    if !required.is_empty() {
        parameters["required"] = required.into();
    }
    ToolSpec { name: name.into(), description: description.into(), parameters, ..<_>::default() }
}

/// Runs file work off the runtime's threads.
pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error!("tellin failed: {error}."))?
}

struct Typed<T> {
    tool: T,
    spec: ToolSpec,
}

#[async_trait]
impl<T: Builtin> Tool for Typed<T> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn read_only(&self) -> bool {
        T::READ_ONLY
    }

    fn can_only_read(&self) -> bool {
        self.tool.can_only_read()
    }

    fn as_meant(&self, input: &Value) -> Option<Value> {
        self.tool.as_meant(input)
    }

    async fn check(&self, input: &Value, context: &CallContext) -> Verdict {
        match parse(input) {
            Ok(input) => self.tool.check(input, context).await,
            Err(error) => Verdict::Deny(error),
        }
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let run = async { self.tool.run(parse(&input)?, context).await };
        run.await.unwrap_or_else(ToolResult::error)
    }
}

fn parse<'a, T: Deserialize<'a>>(input: &'a Value) -> Result<T> {
    T::deserialize(input)
        .map_err(|error| error!("Invalid arguments: {error}."; "Correct them and call again."))
}
