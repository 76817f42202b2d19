//! What a plugin offers: each method registers with the host and keeps the handler.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;

use crate::bindings::tellin::plugin::calls::Reply;
use crate::bindings::tellin::plugin::register::{self, CommandSpec, ToolKind};
use crate::{Card, Choice, Event, Message, Output, Result, ToolCall, ToolOutput, Verdict, later};

type Run = Box<dyn FnMut(&str) -> Result<Option<Card>>>;
type Complete = Box<dyn FnMut(&str) -> Vec<Choice>>;

/// A slash command's description.
pub struct Command {
    spec: CommandSpec,
    sign: Option<char>,
    complete: Option<Complete>,
}

impl Command {
    pub fn new(name: &str, description: &str) -> Self {
        let (name, description) = (name.into(), description.into());
        Command {
            spec: CommandSpec { name, description, hint: None, key: None },
            sign: None,
            complete: None,
        }
    }

    /// How to write the arguments, such as `[what to keep]`.
    pub fn hint(mut self, hint: &str) -> Self {
        self.spec.hint = Some(hint.into());
        self
    }

    /// A chord with `ctrl` or `alt` that runs the command, where it is otherwise unbound.
    pub fn key(mut self, chord: &str) -> Self {
        self.spec.key = Some(chord.into());
        self
    }

    /// Suggests whole argument strings, given what is typed so far.
    pub fn complete(mut self, suggest: impl FnMut(&str) -> Vec<Choice> + 'static) -> Self {
        self.complete = Some(Box::new(suggest));
        self
    }

    /// Has it also complete the words of a prompt that begin with `sign`, one of `#$%&+:~`.
    pub fn sign(mut self, sign: char) -> Self {
        self.sign = Some(sign);
        self
    }

    /// Suggests those of these `(argument, detail)` pairs that begin with what is typed.
    pub fn choices(self, choices: &'static [(&str, &str)]) -> Self {
        self.complete(move |typed| {
            let fitting = choices.iter().filter(|(label, _)| label.starts_with(typed));
            fitting.map(|(label, detail)| Choice::new(label, detail)).collect()
        })
    }
}

/// A tool's description.
pub struct Tool {
    name: String,
    description: String,
    read_only: bool,
    needs_user: bool,
    subject: Option<(ToolKind, Vec<String>)>,
    side_by_side: Option<bool>,
}

impl Tool {
    pub fn new(name: &str, description: &str) -> Self {
        Tool {
            name: name.into(),
            description: description.into(),
            read_only: false,
            needs_user: false,
            subject: None,
            side_by_side: None,
        }
    }

    /// Declares that the tool changes nothing but the plugin's own state and display.
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Declares that the tool is read-only itself, and changes things only through tool calls,
    /// children and scripts. With `side_by_side`, neighbouring calls of such tools run at once.
    pub fn delegates(mut self, side_by_side: bool) -> Self {
        self.side_by_side = Some(side_by_side);
        self
    }

    /// Has the tool offered only where the user can answer: not headless, and not to a child agent.
    pub fn needs_user(mut self) -> Self {
        self.needs_user = true;
        self
    }

    /// Has calls shown by the string parameter that says what each is about, then any that says where.
    pub fn subject(mut self, kind: ToolKind, parameters: &[&str]) -> Self {
        self.subject = Some((kind, parameters.iter().map(|name| (*name).into()).collect()));
        self
    }
}

pub(crate) struct CommandHandler {
    pub name: String,
    pub run: Run,
    pub complete: Option<Complete>,
}

/// The handlers of a plugin. Of each kind but commands, tools, providers and events there is at most one.
#[derive(Default)]
#[expect(clippy::type_complexity, reason = "each type is named once, beside its field")]
pub struct Plugin {
    pub(crate) commands: Vec<CommandHandler>,
    pub(crate) tools: Vec<(String, Box<dyn FnMut(&ToolCall) -> Result<ToolOutput>>)>,
    pub(crate) subscribers: Vec<(String, Box<dyn FnMut(&Event) -> Result>)>,
    pub(crate) providers: Vec<(String, Box<dyn FnMut(bool) -> Result>)>,
    pub(crate) start: Option<Box<dyn FnMut() -> Result>>,
    pub(crate) missed: Option<Box<dyn FnMut(u64) -> Result>>,
    pub(crate) timer: Option<Box<dyn FnMut(u32) -> Result>>,
    pub(crate) guard: Option<Box<dyn FnMut(&ToolCall, bool) -> Result<Verdict>>>,
    pub(crate) input: Option<Box<dyn FnMut(&str) -> Result<Option<String>>>>,
    pub(crate) result: Option<Box<dyn FnMut(&ToolCall, ToolOutput) -> Result<Option<ToolOutput>>>>,
    pub(crate) section: Option<Box<dyn FnMut() -> Result<Option<String>>>>,
    pub(crate) hooks: crate::hooks::Handlers,
    pub(crate) summarizer:
        Option<Box<dyn FnMut(&[Message], Option<&str>) -> Result<Option<String>>>>,
}

impl Plugin {
    /// Adds a slash command. The handler is given the text after its name.
    pub fn command<O: Output>(
        &mut self,
        command: Command,
        mut run: impl FnMut(&str) -> Result<O> + 'static,
    ) {
        register::command(&command.spec);
        let run = Box::new(move |args: &str| run(args).map(O::into_card));
        let Command { spec, sign, complete } = command;
        if let Some(sign) = sign {
            register::command_sign(&spec.name, &sign.to_string());
        }
        self.commands.push(CommandHandler { name: spec.name, run, complete });
    }

    /// Adds a tool whose JSON Schema, doc comments included, comes from the handler's argument.
    pub fn tool<I: DeserializeOwned + JsonSchema, O: Into<ToolOutput>>(
        &mut self,
        tool: Tool,
        run: impl FnMut(I) -> Result<O> + 'static,
    ) {
        // Not every provider follows references, and every byte is sent with every request.
        let settings = SchemaSettings::draft2020_12().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<I>();
        schema.remove("title");
        self.tool_with_schema(tool, &schema.as_value().to_string(), run);
    }

    /// Adds a tool with a JSON Schema that you wrote.
    pub fn tool_with_schema<I: DeserializeOwned, O: Into<ToolOutput>>(
        &mut self,
        Tool { name, description, read_only, needs_user, subject, side_by_side }: Tool,
        schema: &str,
        mut run: impl FnMut(I) -> Result<O> + 'static,
    ) {
        let spec = register::ToolSpec { name, description, parameters: schema.into(), read_only };
        register::tool(&spec);
        if needs_user {
            register::tool_needs_user(&spec.name);
        }
        if let Some((kind, parameters)) = subject {
            register::tool_subject(&spec.name, kind, &parameters);
        }
        if let Some(side_by_side) = side_by_side {
            register::tool_delegates(&spec.name, side_by_side);
        }
        self.tools.push((spec.name, Box::new(move |call| run(call.input()?).map(O::into))));
    }

    /// As [`Plugin::command`], with a handler that awaits what [`later`] has. Other calls enter meanwhile.
    pub fn async_command<O: Output, F: Future<Output = Result<O>> + 'static>(
        &mut self,
        command: Command,
        mut run: impl FnMut(String) -> F + 'static,
    ) {
        self.command(command, move |args| {
            let work = run(args.into());
            later::answer(async { Ok(work.await?.into_card().map_or(Reply::Nothing, Reply::Card)) })
        });
    }

    /// As [`Plugin::tool_with_schema`], with a handler that awaits what [`later`] has.
    pub fn async_tool<
        I: DeserializeOwned,
        O: Into<ToolOutput>,
        F: Future<Output = Result<O>> + 'static,
    >(
        &mut self,
        tool: Tool,
        schema: &str,
        mut run: impl FnMut(I) -> F + 'static,
    ) {
        self.tool_with_schema(tool, schema, move |input| {
            let work = run(input);
            later::answer(async { Ok(Reply::Output(work.await?.into())) }).map(|()| String::new())
        });
    }

    /// Offers a model provider. `headers` runs before each request, and is told whether the server
    /// has just rejected its last answer.
    pub fn provider<F: Future<Output = Result<Vec<(String, String)>>> + 'static>(
        &mut self,
        spec: crate::providers::ProviderSpec,
        mut headers: impl FnMut(bool) -> F + 'static,
    ) {
        crate::providers::offer(&spec);
        let answer = move |rejected| {
            let work = headers(rejected);
            later::answer(async { Ok(Reply::Headers(work.await?)) })
        };
        self.providers.push((spec.name, Box::new(answer)));
    }

    /// Subscribes to a kind such as `turn/end`, a family such as `turn/*`, or `*`.
    pub fn on(&mut self, pattern: &str, handle: impl FnMut(&Event) -> Result + 'static) {
        register::subscribe(pattern);
        self.subscribers.push((pattern.into(), Box::new(handle)));
    }

    /// Runs once the plugin has its permissions, and again whenever another session is opened.
    pub fn on_start(&mut self, handle: impl FnMut() -> Result + 'static) {
        self.start = Some(Box::new(handle));
    }

    /// Is told how many events were dropped because the plugin fell behind.
    pub fn on_missed(&mut self, handle: impl FnMut(u64) -> Result + 'static) {
        self.missed = Some(Box::new(handle));
    }

    /// Is given the id of each timer from [`clock::set_timer`](crate::clock::set_timer) when due.
    pub fn on_timer(&mut self, handle: impl FnMut(u32) -> Result + 'static) {
        self.timer = Some(Box::new(handle));
    }

    /// Checks each tool call, given whether the tool is read-only. An error denies the call.
    pub fn guard(&mut self, check: impl FnMut(&ToolCall, bool) -> Result<Verdict> + 'static) {
        register::guard();
        assert!(self.guard.replace(Box::new(check)).is_none(), "a plugin has one guard");
    }

    /// Rewrites each prompt; `None` keeps it.
    pub fn transform_input(&mut self, edit: impl FnMut(&str) -> Result<Option<String>> + 'static) {
        register::input_transform();
        self.input = Some(Box::new(edit));
    }

    /// Rewrites each tool result; `None` keeps it.
    pub fn transform_result(
        &mut self,
        edit: impl FnMut(&ToolCall, ToolOutput) -> Result<Option<ToolOutput>> + 'static,
    ) {
        register::result_transform();
        self.result = Some(Box::new(edit));
    }

    /// Adds a section to the system prompt. Each change of it costs the provider's prompt cache.
    pub fn prompt_section(&mut self, write: impl FnMut() -> Result<Option<String>> + 'static) {
        register::prompt_section();
        self.section = Some(Box::new(write));
    }

    /// Writes compaction's summary, given the messages and what to keep. `None` leaves it to tellin.
    pub fn summarizer(
        &mut self,
        write: impl FnMut(&[Message], Option<&str>) -> Result<Option<String>> + 'static,
    ) {
        register::summarizer();
        self.summarizer = Some(Box::new(write));
    }
}
