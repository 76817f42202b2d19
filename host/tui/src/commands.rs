//! The commands that concern only the screen. They live in the host's one registry.

use std::sync::Arc;

use tellin_agent::{Command, CommandContext, CommandResult, Registrar, Session};
use tellin_events::{Card, CommandSpec, SHELL};

use crate::keys::{ACTIONS, Keymap};
use crate::mailbox::{Mailbox, Message};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ScreenCommand {
    Help,
    Exit,
    Copy,
    Clear,
    Search,
}

const COMMANDS: [(ScreenCommand, &str, Option<&str>, &str); 6] = [
    (ScreenCommand::Help, "help", None, "List the keys and commands"),
    (ScreenCommand::Exit, "exit", None, "Leave tellin"),
    (ScreenCommand::Exit, "quit", None, "Leave tellin"),
    (ScreenCommand::Copy, "copy", Some("[code]"), "Copy the last answer, or its last code block"),
    (ScreenCommand::Clear, "clear", None, "Clear the screen; the model keeps the conversation"),
    (ScreenCommand::Search, "search", Some("[text]"), "Search the transcript"),
];

struct Forwarder {
    command: ScreenCommand,
    spec: CommandSpec,
    mailbox: Mailbox,
}

#[async_trait::async_trait]
impl Command for Forwarder {
    fn spec(&self) -> CommandSpec {
        self.spec.clone()
    }

    async fn run(&self, args: &str, _: &CommandContext) -> CommandResult {
        self.mailbox.post(Message::Command(self.command, args.into()));
        Ok(None)
    }

    async fn complete(&self, _args: &str, _: &Session) -> Vec<String> {
        matches!(self.command, ScreenCommand::Copy).then(|| "code".into()).into_iter().collect()
    }
}

pub(crate) fn register(registrar: &Registrar, mailbox: &Mailbox) {
    let commands = COMMANDS.map(|(command, name, hint, description)| {
        let (name, description, hint) = (name.into(), description.into(), hint.map(Into::into));
        let spec = CommandSpec { name, description, hint, ..CommandSpec::default() };
        Arc::new(Forwarder { command, spec, mailbox: mailbox.clone() }) as Arc<dyn Command>
    });
    registrar.set_commands(commands.into());
}

/// The commands as they are registered, then the keys as they are bound.
pub(crate) fn help(keymap: &Keymap, commands: &[CommandSpec]) -> [Card; 2] {
    let keys = ACTIONS.iter().filter_map(|(action, _, description)| {
        let names: Vec<_> = keymap.keys(*action).map(|chord| chord.to_string()).collect();
        (!names.is_empty()).then(|| vec![names.join(", "), (*description).into()])
    });
    let commands = commands.iter().map(|command| {
        let name = format!("/{}", command.name);
        let key = keymap.command_key(command).map(|chord| format!(", {chord}"));
        vec![name + &key.unwrap_or_default(), describe(command)]
    });
    let shell = vec![SHELL.into(), "Run a shell command and show its output to the model".into()];
    let table = |first: &str, rows| Card::Table { header: vec![first.into(), "Does".into()], rows };
    [table("Command", [shell].into_iter().chain(commands).collect()), table("Key", keys.collect())]
}

/// What a command does, how to write its arguments, and where it comes from.
pub(crate) fn describe(command: &CommandSpec) -> String {
    let hint = command.hint.iter().map(|hint| format!("  {hint}"));
    let plugin = command.plugin.iter().filter(|plugin| **plugin != command.name);
    let notes = hint.chain(plugin.map(|plugin| format!("  (plugin {plugin})")));
    command.description.clone() + &notes.collect::<String>()
}

/// The source of the last fenced block in `markdown`, without its final line break.
pub(crate) fn last_code_block(markdown: &str) -> Option<String> {
    use pulldown_cmark::{Event, Parser, Tag, TagEnd};
    let (mut last, mut inside) = (None::<String>, false);
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => (last, inside) = (Some(String::new()), true),
            Event::End(TagEnd::CodeBlock) => inside = false,
            Event::Text(text) if inside => last.as_mut()?.push_str(&text),
            _ => {}
        }
    }
    last.map(|code| code.strip_suffix('\n').unwrap_or(&code).into())
}
