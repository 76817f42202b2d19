//! The agents that the user has defined, for whichever plugin starts children.

use std::sync::Arc;

use tellin_events::ToolCall;

use crate::{CallContext, Delegation, Registrar, Session, Verdict};

#[derive(Clone)]
pub struct AgentDefinition {
    pub name: String,
    pub description: String,
    pub system: String,
    /// In lower case. One that ends in `*` stands for all that begin so.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
    /// The host holds a child of this name to these three, whoever starts it.
    pub rules: Arc<dyn ToolRules>,
    pub read_only: bool,
    pub max_steps: Option<u32>,
}

/// What a definition leaves of the tools that an agent would have.
pub trait ToolRules: Send + Sync {
    /// Whether any call of this tool could pass.
    fn offer(&self, tool: &str) -> bool;

    fn judge(&self, call: &ToolCall, context: &CallContext) -> Verdict;
}

/// Gives the definitions, whose files need not be read before an agent is wanted.
pub type AgentSource = Arc<dyn Fn() -> Arc<[AgentDefinition]> + Send + Sync>;

impl Registrar {
    pub fn set_agent_source(&self, source: AgentSource) {
        if let Some(host) = self.host.upgrade() {
            host.registry.lock().agents = Some(source);
        }
    }
}

impl Session {
    pub fn agent_definitions(&self) -> Arc<[AgentDefinition]> {
        let source = self.0.host.registry.lock().agents.clone();
        source.map(|source| source()).unwrap_or_default()
    }

    /// The first objection of this agent's definition, or of one above it.
    pub(crate) fn judge_by_definitions(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        let rules = self.lineage().filter_map(|session| session.brief()?.rules.clone());
        let mut verdicts = rules.map(|rules| rules.judge(call, context));
        verdicts.find(|verdict| !matches!(verdict, Verdict::Pass)).unwrap_or(Verdict::Pass)
    }

    /// Whether the model is offered a tool that hands work to agents.
    pub fn can_delegate(&self) -> bool {
        let tools = self.active_tools();
        tools.iter().any(|callable| callable.tool.delegation() == Some(Delegation::SideBySide))
    }
}
