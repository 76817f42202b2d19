//! A Markdown file as a slash command: its body, with the arguments filled in, is the prompt.

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult};
use tellin_events::{CommandSpec, Delivery, UserMessage};

use super::front_matter::Document;

pub struct PromptCommand {
    pub spec: CommandSpec,
    pub template: Template,
    pub file: String,
}

pub enum Template {
    /// Has placeholders for the arguments.
    Filled(String),
    /// The arguments follow it.
    Literal(String),
}

impl PromptCommand {
    pub fn new(name: String, file: String, mut document: Document) -> anyhow::Result<Self> {
        anyhow::ensure!(
            !document.body.is_empty(),
            "it has no text to send. Write the prompt in it."
        );
        let first_line = || {
            document
                .body
                .lines()
                .next()
                .unwrap_or_default()
                .trim_start_matches(['#', ' '])
                .chars()
                .take(80)
                .collect()
        };
        let description = document.fields.remove("description").unwrap_or_else(first_line);
        let hint = document.fields.remove("argument-hint");
        let spec = CommandSpec { name, description, hint, ..CommandSpec::default() };
        Ok(Self { spec, file, template: Template::Filled(document.body) })
    }
}

#[async_trait]
impl Command for PromptCommand {
    fn spec(&self) -> CommandSpec {
        self.spec.clone()
    }

    fn file(&self) -> Option<String> {
        Some(self.file.clone())
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let text = match &self.template {
            Template::Filled(template) => fill(template, args),
            Template::Literal(text) => followed_by(text, args),
        };
        let display = Some(format!("/{} {args}", self.spec.name).trim_end().to_owned());
        context.send(UserMessage { display, ..UserMessage::text(text) }, Delivery::Steer)?;
        Ok(None)
    }
}

/// Replaces `$ARGUMENTS`, `$@` and `$1`… in one pass, so that arguments are never expanded again.
/// A placeholder with no argument stays as typed, and arguments with no placeholder follow the text.
fn fill(template: &str, args: &str) -> String {
    let words = words(args);
    let mut is_used = vec![false; words.len()];
    let mut filled = String::new();
    let mut copied = 0;
    for (at, _) in template.match_indices('$') {
        let (value, length) = match placeholder(&template[..at], &template[at + 1..]) {
            Some(Placeholder::All { length }) if !words.is_empty() => {
                is_used.fill(true);
                (args, length)
            }
            Some(Placeholder::Word(index)) if index < words.len() => {
                is_used[index] = true;
                (words[index].text, "$1".len())
            }
            _ => continue,
        };
        filled.extend([&template[copied..at], value]);
        copied = at + length;
    }
    filled.push_str(&template[copied..]);
    let unused = words.iter().zip(is_used).filter(|(_, is_used)| !is_used);
    followed_by(&filled, &unused.map(|(word, _)| word.typed).collect::<String>())
}

enum Placeholder {
    All { length: usize },
    Word(usize),
}

/// What the `$` between two stretches of a template stands for, unless it belongs to the text.
fn placeholder(before: &str, after: &str) -> Option<Placeholder> {
    let placeholder = match after.as_bytes() {
        [b'@', ..] => Placeholder::All { length: "$@".len() },
        _ if after.starts_with("ARGUMENTS") => Placeholder::All { length: "$ARGUMENTS".len() },
        // An amount: $10, $5.00, $1,000.
        [_, b'0'..=b'9', ..] | [_, b'.' | b',', b'0'..=b'9', ..] => return None,
        [digit @ b'1'..=b'9', ..] if !before.ends_with('\\') && !is_in_awk_program(before) => {
            Placeholder::Word((digit - b'1').into())
        }
        _ => return None,
    };
    Some(placeholder)
}

/// Whether the text ends inside the quoted program of an `awk` command, where `$1` is a field.
fn is_in_awk_program(text: &str) -> bool {
    let Some((_, command)) = text.rsplit_once("awk ") else { return false };
    // Around its quoted parts a command has only options, where prose has words.
    let is_option = |word: &str| word.contains(['-', '=']) || !word.contains(char::is_alphabetic);
    let has_only_options =
        |text: &str| !text.contains(['`', '\n']) && text.split_whitespace().all(is_option);
    command.matches('\'').count() % 2 == 1 && command.split('\'').step_by(2).all(has_only_options)
}

fn followed_by(text: &str, args: &str) -> String {
    format!("{text}\n\n{args}").trim_end().to_owned()
}

struct Word<'a> {
    text: &'a str,
    /// With its quotes, and the space after it.
    typed: &'a str,
}

/// Splits at spaces. Quotes group only where they enclose whole words: arguments are prose, in
/// which apostrophes, backslashes and `#` are ordinary text.
fn words(args: &str) -> Vec<Word<'_>> {
    let mut words = Vec::new();
    let mut rest = args.trim();
    while !rest.is_empty() {
        let quoted =
            ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let quoted =
            quoted.filter(|(_, after)| after.chars().next().is_none_or(char::is_whitespace));
        let (text, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        let after = after.trim_start();
        words.push(Word { text, typed: &rest[..rest.len() - after.len()] });
        rest = after;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::fill;

    #[test]
    fn arguments_are_inserted_as_text() {
        assert_eq!(fill("$2 then $1: $ARGUMENTS", "a \"b c\""), "b c then a: a \"b c\"");
        assert_eq!(fill("[$1] [$2]", "$2 $ARGUMENTS"), "[$2] [$ARGUMENTS]");
        assert_eq!(fill("$1|$2|$3|$4", "don't #12 C:\\x"), "don't|#12|C:\\x|$4");
    }

    #[test]
    fn other_dollars_stay_and_unused_arguments_follow() {
        assert_eq!(fill("Costs $100 in $HOME, $", "x"), "Costs $100 in $HOME, $\n\nx");
        assert_eq!(fill("Review", ""), "Review");
        assert_eq!(fill("Fix $2.", "now #12 'and  so'\non"), "Fix #12.\n\nnow 'and  so'\non");
    }

    #[test]
    fn a_placeholder_with_no_argument_stays_as_typed() {
        let text = "Run f() { echo \"$@\" $1 $ARGUMENTS; } and awk '{print $1}' for $5.00";
        assert_eq!(fill(text, ""), text);
        assert_eq!(fill("[$1] [$2] [$3]", "a \"\""), "[a] [] [$3]");
    }

    #[test]
    fn amounts_awk_fields_and_escaped_dollars_are_never_placeholders() {
        let kept = [
            "awk '{print $1}' costs $5.00, $1,000 or $10",
            "gawk -F ':' -v n=2 '\n$3 > n { print $1, $2 }\n'",
            r#"awk "{print \$1}" $0 $01"#,
        ];
        for text in kept {
            assert_eq!(fill(text, "a b c d e"), format!("{text}\n\na b c d e"));
        }
        assert_eq!(fill("awk '{print $1}' $1 | grep '$2'", "a b"), "awk '{print $1}' a | grep 'b'");
        assert_eq!(
            fill("Use awk if it's in $1. Then $2, $1.", "a b"),
            "Use awk if it's in a. Then b, a."
        );
    }
}
