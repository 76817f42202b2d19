//! The agents that the user has defined, for whichever plugin starts children.

use std::sync::Arc;

use crate::{Delegation, Registrar, Session};

#[derive(Clone, Debug, PartialEq)]
pub struct AgentDefinition {
    pub name: String,
    pub description: String,
    pub system: String,
    /// In lower case. One that ends in `*` stands for all that begin so.
    pub tools: Option<Vec<String>>,
    pub model: Option<String>,
}

impl Registrar {
    pub fn set_agent_definitions(&self, definitions: Vec<AgentDefinition>) {
        if let Some(host) = self.host.upgrade() {
            host.registry.lock().agents = definitions.into();
        }
    }
}

impl Session {
    pub fn agent_definitions(&self) -> Arc<[AgentDefinition]> {
        self.0.host.registry.lock().agents.clone()
    }

    /// Whether the model is offered a tool that hands work to agents.
    pub fn can_delegate(&self) -> bool {
        let tools = self.active_tools();
        tools.iter().any(|callable| callable.tool.delegation() == Some(Delegation::SideBySide))
    }
}
