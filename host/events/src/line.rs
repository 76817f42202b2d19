//! The three forms of a line that the user enters, and how events name the shell's.

use crate::CommandRun;

/// What a shell line begins with, and its `name` in `command/run`.
pub const SHELL: &str = "!";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line<'a> {
    /// `!command`, without its mark.
    Shell(&'a str),
    /// `/name args`.
    Command {
        name: &'a str,
        args: &'a str,
    },
    Prompt,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a str) -> Self {
        let line = line.trim();
        if let Some(command) = line.strip_prefix(SHELL) {
            return Line::Shell(command.trim_start());
        }
        let Some(rest) = line.strip_prefix('/') else { return Line::Prompt };
        let (name, args) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
        match name.starts_with(char::is_alphanumeric) && !name.contains('/') {
            true => Line::Command { name, args: args.trim_start() },
            false => Line::Prompt,
        }
    }
}

impl CommandRun {
    pub fn of_shell(id: u64, command: &str) -> Self {
        Self { id, name: SHELL.into(), args: command.into(), plugin: None }
    }

    pub fn is_shell(&self) -> bool {
        self.name == SHELL
    }

    /// The line that ran it.
    pub fn line(&self) -> String {
        match self.is_shell() {
            true => format!("{SHELL}{}", self.args),
            false => format!("/{} {}", self.name, self.args).trim_end().into(),
        }
    }

    /// The `id` of the `tool/output` events in which a shell line's output streams.
    pub fn output_id(&self) -> String {
        format!("{SHELL}{}", self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn a_path_is_not_a_command() {
        let command = |name, args| Line::Command { name, args };
        assert_eq!(Line::parse(" /compact  the plan\n"), command("compact", "the plan"));
        assert_eq!(Line::parse("/skill:pdf"), command("skill:pdf", ""));
        assert_eq!(Line::parse("! ls -l"), Line::Shell("ls -l"));
        for prompt in ["/usr/bin is full", "// a comment", "/ alone"] {
            assert_eq!(Line::parse(prompt), Line::Prompt);
        }
    }
}
