//! `tool-calls`, `children` and `scripts`: work that the agent does for a plugin.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use tellin_agent::{AgentDefinition, Assignment, ChildReport};
use tellin_events::Content;
use tokio::sync::OwnedSemaphorePermit;

use super::{Guest, Link, Scope, Task};
use crate::contract::api::{children, scripts, tool_calls};
use crate::contract::convert::result_out;
use crate::contract::limits::{
    CALL_BYTES, LABEL_BYTES, PROMPT_BYTES, PROMPT_SECTION_BYTES, SCRIPTS, label,
};
use crate::contract::permission::Permission;
use crate::contract::wit::{Error, ToolOutput};
use crate::live::Services;
use crate::live::plugin::Plugin;

const NAME_LENGTH: usize = 40;

/// Runs code in an instance of its own, for a plugin's call. The error is why it gave no output.
pub(crate) type Isolate =
    fn(Arc<Services>, Arc<Plugin>, Scope, String) -> BoxFuture<'static, Result<ToolOutput, String>>;

impl Guest {
    fn delegating(&mut self, action: &str) -> Result<&mut Link, Error> {
        let link = self.permitted(Permission::Agent, action)?;
        if link.scope.is_start {
            let why = format!(
                "A plugin cannot {action} while it starts, since the agent waits for that. Do it in another handler."
            );
            return Err(Error::Busy(why));
        }
        Ok(link)
    }
}

impl Link {
    async fn call_tool(
        self,
        name: String,
        input: String,
    ) -> Result<(ToolOutput, OwnedSemaphorePermit), Error> {
        let input = serde_json::from_str(&input)
            .map_err(|error| Error::Invalid(format!("The input is not JSON: {error}.")))?;
        let session = self.session();
        let call = session.call_for(self.plugin.name(), &name, input, self.scope.tool.as_ref());
        let result = self.excused(call).await?;
        let held = self.hold(Content::text_of(&result.content).len())?;
        Ok((result_out(&result, session.blobs()), held))
    }

    fn assignment(&self, given: children::Assignment) -> Result<Assignment, Error> {
        if given.prompt.trim().is_empty() {
            return Err(Error::Invalid("A child agent needs a prompt.".into()));
        }
        if given.max_cost.is_some_and(|dollars| dollars.is_nan() || dollars <= 0.0) {
            return Err(Error::Invalid("A child agent's budget must be more than 0.".into()));
        }
        self.within(given.prompt.len(), PROMPT_BYTES, "a prompt")?;
        let system = given.system.as_ref().map_or(0, String::len);
        self.within(system, 2 * PROMPT_SECTION_BYTES, "a child agent's system prompt")?;
        let tools = given.tools.as_ref().map_or(0, Vec::len);
        self.within(tools * LABEL_BYTES, PROMPT_BYTES, "a list of tools")?;
        let model = given.model.map(label);
        model.iter().try_for_each(|model| self.check_chosen(model))?;
        let definitions = self.session().agent_definitions();
        Ok(Assignment {
            plugin: self.plugin.name().into(),
            definition: definitions.iter().find(|it| it.name == given.name).cloned(),
            // It stands in the host's own questions, so it must not read as more than a name.
            name: given
                .name
                .chars()
                .take(NAME_LENGTH)
                .map(|c| if c.is_alphanumeric() { c } else { '-' })
                .collect(),
            prompt: given.prompt,
            system: given.system,
            tools: given.tools,
            model,
            read_only: given.read_only,
            max_steps: given.max_steps,
            max_cost: given.max_cost,
            background: given.background,
        })
    }
}

impl From<ChildReport> for children::Report {
    fn from(ChildReport { text, end }: ChildReport) -> Self {
        let outcome = serde_json::to_value(end.outcome).unwrap_or_default();
        Self {
            id: end.id,
            outcome: outcome.as_str().unwrap_or_default().into(),
            text,
            error: end.error,
            steps: end.steps,
            usage: end.usage.into(),
        }
    }
}

impl tool_calls::Host for Guest {
    fn start_call(&mut self, name: String, input: String) -> Result<u32, Error> {
        let name = label(name);
        if self.bare_link()?.isolate.is_some() {
            self.delegating(&format!("call the tool {name}"))?;
        }
        let link = self.bare_link()?;
        if !link.plugin.rates.lock().inner_calls.take(1.0 + (input.len() / CALL_BYTES) as f64) {
            return Err(link.over_limit("tool calls; it must slow down"));
        }
        self.start(Task::Agent, input.len(), |link| link.call_tool(name, input))
    }

    fn finish_call(&mut self, task: u32) -> Result<ToolOutput, Error> {
        Ok(self.take::<(ToolOutput, OwnedSemaphorePermit)>(task)?.0)
    }
}

impl children::Host for Guest {
    fn start_child(&mut self, assignment: children::Assignment) -> Result<u32, Error> {
        let link = self.delegating("start a child agent")?;
        let assignment = link.assignment(assignment)?;
        if !link.plugin.rates.lock().model_requests.take(1.0) {
            return Err(link.over_limit("child agents; it must slow down"));
        }
        let background = assignment.background;
        let child = link.session().start_child(assignment, link.scope.tool.as_ref());
        let child = child.map_err(|error| Error::Failed(error.into()))?;
        self.start(Task::Agent, 0, |link| async move {
            let report = match background {
                true => child.report().await,
                false => link.excused(child.report()).await?,
            };
            report.map(children::Report::from).ok_or(Error::Cancelled)
        })
    }

    fn finish_child(&mut self, task: u32) -> Result<children::Report, Error> {
        self.take(task)
    }

    fn definitions(&mut self) -> Result<Vec<children::Definition>, Error> {
        let defined =
            self.permitted(Permission::Agent, "list the agents")?.session().agent_definitions();
        let convert = |AgentDefinition { name, description, system, tools, model, .. }| {
            children::Definition { name, description, system, tools, model }
        };
        Ok(defined.iter().cloned().map(convert).collect())
    }

    fn show(&mut self, id: String) -> Result<(), Error> {
        let session = self.steering("show a child agent")?.session().root();
        session.show_child(&label(id)).map_err(|error| Error::NotFound(error.into()))
    }

    fn depth(&mut self) -> u32 {
        self.link().map_or(0, |link| link.session().depth() as u32)
    }
}

impl scripts::Host for Guest {
    fn start_script(&mut self, code: String) -> Result<u32, Error> {
        let link = self.delegating("run a script")?;
        link.within(code.len(), PROMPT_BYTES, "a script")?;
        let isolate = link.isolate.ok_or(Error::Cancelled)?;
        self.start(Task::Agent, code.len(), |link| async move {
            // Not for ever: those that run may be waiting for this one.
            let place =
                tokio::time::timeout(link.plugin.settings.timeout(), link.shares.scripts.acquire());
            let full = |_| link.over_limit(&format!("scripts at once, which is {SCRIPTS}"));
            let _place = link.excused(place).await?.map_err(full)?;
            let run = isolate(link.services.clone(), link.plugin.clone(), link.scope.clone(), code);
            link.excused(run).await?.map_err(Error::Failed)
        })
    }

    fn finish_script(&mut self, task: u32) -> Result<ToolOutput, Error> {
        self.take(task)
    }
}
