//! A server's prompts as commands.

use async_trait::async_trait;
use rmcp::ServiceError;
use rmcp::model::{self, GetPromptRequest, GetPromptRequestParams, JsonObject, Role, ServerResult};
use tellin_agent::{Command, CommandContext, CommandResult};
use tellin_base::text::shorten;
use tellin_base::{Result, error};
use tellin_events::{CommandSpec, Content, Delivery, UserMessage};

use crate::link::Link;

pub(crate) struct McpPrompt {
    link: Link,
    prompt: model::Prompt,
}

impl McpPrompt {
    pub(crate) fn new(link: &Link, prompt: model::Prompt) -> Self {
        Self { link: link.clone(), prompt }
    }

    fn parameters(&self) -> &[model::PromptArgument] {
        self.prompt.arguments.as_deref().unwrap_or_default()
    }

    /// Words fill the parameters in order, and the last parameter takes the rest.
    fn arguments(&self, args: &str) -> Result<JsonObject> {
        let words = match self.parameters() {
            [_] if !args.is_empty() && !args.starts_with(['"', '\'']) => vec![args.to_owned()],
            _ => shlex::split(args)
                .unwrap_or_else(|| args.split_whitespace().map(String::from).collect()),
        };
        let mut arguments = JsonObject::new();
        for (index, parameter) in self.parameters().iter().enumerate() {
            let end = if index + 1 == self.parameters().len() { words.len() } else { index + 1 };
            match words.get(index..end).filter(|words| !words.is_empty()) {
                Some(words) => {
                    drop(arguments.insert(parameter.name.clone(), words.join(" ").into()))
                }
                None if parameter.required == Some(true) => {
                    let CommandSpec { name, hint, .. } = self.spec();
                    return Err(error!(
                        "{} is missing. Use /{name} {}.",
                        parameter.name,
                        hint.unwrap_or_default()
                    ));
                }
                None => {}
            }
        }
        Ok(arguments)
    }
}

#[async_trait]
impl Command for McpPrompt {
    fn spec(&self) -> CommandSpec {
        let hints = self.parameters().iter().map(|parameter| match parameter.required {
            Some(true) => format!("<{}>", parameter.name),
            _ => format!("[{}]", parameter.name),
        });
        let typable =
            |name: &str| name.replace(|letter: char| letter.is_whitespace() || letter == '/', "-");
        let description = self.prompt.description.as_deref().and_then(|text| text.lines().next());
        CommandSpec {
            name: format!("{}:{}", typable(&self.link.server.name), typable(&self.prompt.name)),
            description: shorten(description.unwrap_or("An MCP prompt"), 200).into(),
            hint: hints.reduce(|hint, next| hint + " " + &next),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let mut params = GetPromptRequestParams::new(&self.prompt.name);
        params.arguments = Some(self.arguments(args)?);
        let request = GetPromptRequest::new(params).into();
        let answer = self.link.request(request, &context.session, None, &context.cancel).await?;
        let ServerResult::GetPromptResult(prompt) = answer else {
            return Err(self.link.failed(ServiceError::UnexpectedResponse));
        };
        if prompt.messages.is_empty() {
            return Err(error!("The MCP server {} gave an empty prompt.", self.link.server.name));
        }
        // The history holds only what the model really said, so an example reply is quoted.
        let blocks = prompt.messages.into_iter().flat_map(|message| {
            let label = (message.role == Role::Assistant)
                .then(|| model::ContentBlock::text("[Example reply]"));
            label.into_iter().chain([message.content])
        });
        let mut content = self.link.convert(blocks.collect(), &context.session, usize::MAX);
        if self.parameters().is_empty() && !args.is_empty() {
            content.push(Content::Text(args.into()));
        }
        let display = Some(format!("/{} {args}", self.spec().name).trim_end().to_owned());
        context
            .send(UserMessage { content, display, ..UserMessage::default() }, Delivery::Steer)?;
        Ok(None)
    }
}
