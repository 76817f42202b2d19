//! The `find` tool.

use async_trait::async_trait;
use ignore::DirEntry;
use serde::Deserialize;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Verdict};
use tellin_events::{ToolKind, ToolSpec};

use super::search::{Hit, Listing, Search};
use crate::Toolbox;
use crate::builtin::{Builtin, Outcome, blocking, spec};

pub(crate) struct Find(pub Toolbox);

#[derive(Deserialize)]
pub(crate) struct Input {
    pattern: String,
    #[serde(default)]
    path: String,
    #[serde(default)]
    offset: usize,
}

#[async_trait]
impl Builtin for Find {
    type Input = Input;
    const KIND: ToolKind = ToolKind::Search;
    const SUBJECT: &[&str] = &["pattern", "path"];
    const READ_ONLY: bool = true;

    fn spec() -> ToolSpec {
        spec(
            "find",
            "Find files and folders by name. Skips what git ignores.",
            json!({
                "pattern": { "type": "string", "description": "Glob: *.rs matches names at any depth, src/**/*.rs matches paths" },
                "path": { "type": "string", "description": "Folder, default the workspace" },
                "offset": { "type": "integer", "minimum": 0 },
            }),
            &["pattern"],
        )
    }

    fn as_meant(&self, input: &Value) -> Option<Value> {
        self.0.with_real_path(input)
    }

    async fn check(&self, input: Input, context: &CallContext) -> Verdict {
        self.0.check_read(&input.path, context)
    }

    async fn run(&self, input: Input, context: &CallContext) -> Outcome {
        let tools = self.0.clone();
        let context = context.clone();
        blocking(move || {
            let search = Search::new(&tools, &input.path, &context, Listing::PATHS, input.offset)?;
            let glob = search.glob(if input.pattern.is_empty() { "*" } else { &input.pattern })?;
            search.walk(|| {
                |entry: &DirEntry| {
                    let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
                    if !(is_folder && entry.depth() == 0) && glob.matches(entry.path(), is_folder) {
                        let line = search.name(entry.path()) + if is_folder { "/" } else { "" };
                        search.add(entry.path(), vec![Hit { line, ..Hit::default() }]);
                    }
                }
            });
            search.result("")
        })
        .await
    }
}
