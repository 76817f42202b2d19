//! Subagents that users define in Markdown, in tellin's form or Claude Code's.

use std::sync::Arc;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use tellin_agent::{AgentDefinition, Hooks, Owner, Registrar, Session};
use tellin_base::text::shorten;

use super::front_matter::Document;

const MAX_SYSTEM_BYTES: usize = 60 << 10;
/// What the list of agents may add to each request. Descriptions shrink to fit.
const LIST_BYTES: usize = 8 << 10;
const DESCRIPTION_BYTES: usize = 400;

pub(super) fn definition(
    name: String,
    Document { mut fields, body }: Document,
) -> anyhow::Result<AgentDefinition> {
    let description = fields.remove("description").context(
        "it has no `description` in its front matter. Add one that says when to use the agent.",
    )?;
    ensure!(
        body.len() <= MAX_SYSTEM_BYTES,
        "it is over {} KB. Shorten it.",
        MAX_SYSTEM_BYTES >> 10
    );
    // Ignoring it would give the agent what it is meant not to have.
    ensure!(
        !fields.contains_key("disallowedtools") && !fields.contains_key("disallowed-tools"),
        "tellin has no `disallowedTools`. List what the agent may use as `tools`."
    );
    // `sonnet` and `inherit` name no model of ours, and the parent's does the job.
    let model = fields.remove("model").filter(|model| model.contains('/'));
    let tools = fields.remove("tools").map(|listed| tool_names(&listed));
    Ok(AgentDefinition { name, description, system: body, tools, model })
}

/// From `Read, Grep`, or a YAML list in either form. A tool that is listed for some uses only, as
/// in `Bash(git log:*)`, is left out, since giving it whole would give more.
fn tool_names(listed: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let is_gap = |c: char| {
        depth = (depth + usize::from(c == '(')).saturating_sub(usize::from(c == ')'));
        depth == 0 && (c.is_whitespace() || ",[]\"'".contains(c))
    };
    let names =
        listed.split(is_gap).filter(|name| !matches!(*name, "" | "-") && !name.contains('('));
    names.map(tellin_events::claude::our_tool).collect()
}

pub(super) fn offer(registrar: &Registrar, agents: Vec<AgentDefinition>) {
    let list = (!agents.is_empty()).then(|| Arc::new(AgentList(list(&agents))) as Arc<dyn Hooks>);
    registrar.of(Owner::Host("agents")).set_hooks(list);
    registrar.set_agent_definitions(agents);
}

fn list(agents: &[AgentDefinition]) -> String {
    let names: usize = agents.iter().map(|agent| agent.name.len() + "\n- : …".len()).sum();
    let each = (LIST_BYTES.saturating_sub(names) / agents.len()).min(DESCRIPTION_BYTES);
    let line = |agent: &AgentDefinition| {
        format!("\n- {}: {}", agent.name, shorten(&agent.description, each))
    };
    let lines: String = agents.iter().map(line).collect();
    format!(
        "# Agents\n\nThese subagents can be given a task too, by name.\n{}",
        shorten(&lines, LIST_BYTES)
    )
}

struct AgentList(String);

#[async_trait]
impl Hooks for AgentList {
    async fn prompt_section(&self, session: &Session) -> Option<String> {
        session.can_delegate().then(|| self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::super::front_matter::parse;
    use super::*;

    fn defined(front: &str) -> anyhow::Result<AgentDefinition> {
        definition("a".into(), parse(&format!("---\ndescription: d\n{front}\n---\nBody"))?)
    }

    #[test]
    fn tools_are_read_however_they_are_listed() {
        for listed in
            ["Read, Glob", "[\"read\", 'find']", "\n  - Read\n  - LS", "Read Bash(git log:*) Glob"]
        {
            assert_eq!(
                defined(&format!("tools: {listed}")).unwrap().tools.unwrap(),
                ["read", "find"]
            );
        }
        assert_eq!(defined("tools: []").unwrap().tools, Some(Vec::new()));
        assert_eq!(defined("").unwrap().tools, None);
    }

    #[test]
    fn only_a_whole_name_chooses_a_model() {
        assert_eq!(defined("model: sonnet").unwrap().model, None);
        assert_eq!(defined("model: local/small").unwrap().model.unwrap(), "local/small");
    }

    #[test]
    fn a_restriction_that_cannot_be_kept_is_not_ignored() {
        assert!(defined("disallowedTools: Write").unwrap_err().to_string().contains("`tools`"));
    }

    #[test]
    fn many_agents_take_a_bounded_share_of_the_request() {
        let agent = |number| AgentDefinition {
            name: format!("agent-{number}"),
            description: "word ".repeat(200),
            ..defined("").unwrap()
        };
        let list = list(&(0..170).map(agent).collect::<Vec<_>>());
        assert!(list.len() < LIST_BYTES + 100 && list.contains("agent-169: word"), "{list}");
    }
}
