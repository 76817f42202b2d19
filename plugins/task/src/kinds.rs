//! The kinds of subagent: the two that are built in, and those that the user has defined.

use tellin_sdk::children::{self, Assignment};
use tellin_sdk::{Result, agent};

const EXPLORER: &str = "Find the answer by searching and reading; change nothing. Make independent \
    calls in one reply. Report what you found, with paths and line numbers, and what you did not find.";
const WORKER: &str = "Do the job and check it. Others may be working in the same files, so change \
    only what it needs. Report what you changed, and what is left.";
const AS_SUBAGENT: &str = "You are a subagent. Another agent gave you this job, and will read \
    only your last message, so make that complete and brief. Nobody can answer a question.";
/// The task list is the user's agent's.
const NEVER_GIVEN: [&str; 1] = ["todo"];
/// One that is not told to could spend its budget on handing the job on.
const GIVEN_ONLY_BY_NAME: [&str; 1] = ["task"];

/// An assignment with no prompt yet. The user's own definition of a name wins.
pub fn named(name: &str) -> Result<Assignment> {
    let name = name.trim().to_lowercase();
    let name = if name.is_empty() { "worker" } else { &name };
    let defined = children::definitions()?;
    if let Some(own) = defined.iter().find(|definition| definition.name == name) {
        let model = own.model.clone();
        return Ok(Assignment { model, ..assignment(name, &own.system, own.tools.as_deref())? });
    }
    match name {
        "explorer" | "explore" => {
            Ok(Assignment { read_only: true, ..assignment("explorer", EXPLORER, None)? })
        }
        "worker" | "general" | "general-purpose" => assignment("worker", WORKER, None),
        _ => {
            let others: String = defined.iter().map(|it| format!(", {}", it.name)).collect();
            Err(format!("There is no agent {name}. The agents are: explorer, worker{others}.")
                .into())
        }
    }
}

fn assignment(name: &str, system: &str, tools: Option<&[String]>) -> Result<Assignment> {
    let is_given = |tool: &String| {
        let listed = |names: &[String]| names.iter().any(|name| covers(name, tool));
        !NEVER_GIVEN.contains(&&**tool)
            && tools.map_or(!GIVEN_ONLY_BY_NAME.contains(&&**tool), listed)
    };
    let offered = agent::tools()?.into_iter().map(|tool| tool.name);
    Ok(Assignment {
        name: name.into(),
        prompt: String::new(),
        system: Some(format!("{AS_SUBAGENT}\n\n{system}")),
        tools: Some(offered.filter(is_given).collect()),
        model: None,
        read_only: false,
        max_steps: None,
        max_cost: None,
        background: false,
    })
}

fn covers(pattern: &str, tool: &str) -> bool {
    let tool = tool.to_lowercase();
    pattern.strip_suffix('*').map_or(pattern == tool, |start| tool.starts_with(start))
}
