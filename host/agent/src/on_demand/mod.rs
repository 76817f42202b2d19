//! Tools that would crowd the request wait outside it. Two stand in for them all: one gives their
//! definitions as a result, and one calls them. So loading a tool only adds to the history, and the
//! prompt cache holds with every provider.

mod search;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use serde_json::{Value, json};
use tellin_base::text::shorten;
use tellin_base::{Error, Result, error};
use tellin_events::{Stop, ToolKind, ToolResult, ToolSpec};
use tellin_session::call_input;

use crate::arguments::Callable;
use crate::{CallContext, Session, Tool, calls};

const SEARCH: &str = "search_tools";
const CALL: &str = "call_tool";
/// Tools that may wait are in the request while they take no more than this together.
const BUDGET_TOKENS: u64 = 2500;
/// The longest tool name that every provider takes.
const NAME_BYTES: usize = 64;
/// For the list of groups, and for the tools' names, in the search tool's description.
const GROUPS_BYTES: usize = 600;
const NAMES_BYTES: usize = 1400;

/// A session's active tools, and how the model comes by each.
pub(crate) struct ToolOffer {
    pub in_request: Vec<Arc<Callable>>,
    pub waiting: Vec<Arc<Callable>>,
}

impl Session {
    pub(crate) fn tool_offer(&self) -> ToolOffer {
        let mut in_request = self.active_tools();
        let may_wait = in_request.iter().filter(|callable| callable.tool.may_wait());
        let is_crowded = may_wait.map(|callable| callable.tokens()).sum::<u64>() > BUDGET_TOKENS;
        let must_wait = |callable: &Arc<Callable>| {
            is_crowded && callable.tool.may_wait() || callable.tool.spec().name.len() > NAME_BYTES
        };
        let is_namesake =
            |callable: &Arc<Callable>| [SEARCH, CALL].contains(&&*callable.tool.spec().name);
        if !in_request.iter().any(must_wait) || in_request.iter().any(is_namesake) {
            return ToolOffer { in_request, waiting: Vec::new() };
        }
        let waiting: Vec<_> = in_request.extract_if(.., |callable| must_wait(callable)).collect();
        in_request.extend([self.searcher(&waiting), CALLER.clone()]);
        ToolOffer { in_request, waiting }
    }

    /// Its description is kept while the groups are the same, so that a server which changes its
    /// list of tools costs no cache.
    fn searcher(&self, waiting: &[Arc<Callable>]) -> Arc<Callable> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for name in waiting.iter().map(|callable| &callable.tool.spec().name) {
            let (group, tool) = name.split_once("__").unwrap_or((name, ""));
            groups.entry(group).or_default().push(tool);
        }
        let lead = format!(
            "Gives the definitions of further tools, which {CALL} runs. Search before you decide \
             that something cannot be done. Each is named GROUP__TOOL, and the groups are: {}.\n",
            shorten(&groups.keys().copied().collect::<Vec<_>>().join(", "), GROUPS_BYTES)
        );
        let prefix = self.journal().state.history.prefix().clone();
        let is_current =
            |spec: &&ToolSpec| spec.name == SEARCH && spec.description.starts_with(&lead);
        let spec = prefix.tools.iter().find(is_current).cloned().unwrap_or_else(|| ToolSpec {
            name: SEARCH.into(),
            description: lead.clone() + &some_names(&groups),
            parameters: json!({
                "type": "object",
                "properties": { "query": {
                    "type": "string",
                    "description": "Keywords, or whole names. Empty lists all names."
                } },
                "required": ["query"]
            }),
            kind: ToolKind::Search,
            subject: vec!["query".into()],
        });
        Arc::new(Callable::new(Arc::new(search::Search(spec))))
    }

    /// A model that has guessed at a waiting tool's parameters is shown them.
    pub(crate) fn with_unseen_schema(&self, faults: Error, spec: &ToolSpec) -> Error {
        match self.tool_offer().waiting.iter().any(|it| it.tool.spec().name == spec.name) {
            true => error!("{faults} Its parameters are: {}", spec.parameters),
            false => faults,
        }
    }
}

/// Each group has an equal share of what the smaller ones leave.
fn some_names(groups: &BTreeMap<&str, Vec<&str>>) -> String {
    let line = |(group, tools): (&&str, &Vec<&str>)| format!("{group}: {}", tools.join(" "));
    let mut lines: Vec<_> = groups.iter().map(line).collect();
    lines.sort_by_key(String::len);
    let mut names = String::new();
    for (index, line) in lines.iter().enumerate() {
        let share = NAMES_BYTES.saturating_sub(names.len()) / (lines.len() - index);
        if line.len() <= share {
            names += &format!("{line}\n");
        } else if let Some((start, _)) = line[..line.floor_char_boundary(share)].rsplit_once(' ') {
            names += &format!("{start} …\n");
        }
    }
    names.trim_end().into()
}

static CALLER: LazyLock<Arc<Callable>> = LazyLock::new(|| {
    Arc::new(Callable::new(Arc::new(Caller(ToolSpec {
        name: CALL.into(),
        description: format!("Calls a tool that {SEARCH} has defined."),
        parameters: json!({
            "type": "object",
            "properties": {
                "name": { "type": "string", "description": "Its whole name" },
                "arguments": { "type": "object", "additionalProperties": true }
            },
            "required": ["name"]
        }),
        ..ToolSpec::default()
    }))))
});

/// The model's calls of it are unwrapped, so only a plugin's, or one within another, gets to run.
struct Caller(ToolSpec);

#[async_trait]
impl Tool for Caller {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn read_only(&self) -> bool {
        true
    }

    async fn run(&self, _: Value, _: &CallContext) -> ToolResult {
        ToolResult::error(format!("Not run. Name the tool itself, not {CALL}."))
    }
}

/// The tool and the arguments that a call of `call_tool` stands for, which then take the path of
/// any call. Other calls stay as they are.
pub(crate) fn unwrap<'a>(
    session: &Session,
    found: Result<Arc<Callable>>,
    arguments: &'a str,
) -> (Result<Arc<Callable>>, Cow<'a, str>) {
    let is_caller = |it: &Arc<Callable>| it.tool.spec().name == CALL && Arc::ptr_eq(it, &CALLER);
    if !found.as_ref().is_ok_and(is_caller) {
        return (found, arguments.into());
    }
    let mut input = call_input(arguments);
    let named = CALLER.accept(arguments, &mut input).and_then(|()| {
        calls::find(session, input["name"].as_str().unwrap_or_default(), Stop::Done)
    });
    match named {
        Ok(tool) => {
            (Ok(tool), input.get("arguments").map_or("{}".into(), |it| it.to_string().into()))
        }
        Err(reason) => (Err(reason), arguments.into()),
    }
}
