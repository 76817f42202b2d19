//! A Markdown file as a slash command: its body, with the arguments filled in, is the prompt.

use async_trait::async_trait;
use tellin_agent::{Command, CommandContext, CommandResult};
use tellin_events::{CommandSpec, Delivery, UserMessage};

use super::front_matter::Document;

pub struct PromptCommand {
    pub spec: CommandSpec,
    pub template: Template,
}

pub enum Template {
    /// Has placeholders for the arguments.
    Filled(String),
    /// The arguments follow it.
    Literal(String),
}

impl PromptCommand {
    pub fn new(name: String, mut document: Document) -> anyhow::Result<Self> {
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
        Ok(Self { spec, template: Template::Filled(document.body) })
    }
}

#[async_trait]
impl Command for PromptCommand {
    fn spec(&self) -> CommandSpec {
        self.spec.clone()
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let text = match &self.template {
            Template::Filled(template) => fill(template, args),
            Template::Literal(text) => followed_by(text, args),
        };
        let display = Some(format!("/{} {args}", self.spec.name).trim_end().to_owned());
        context.agent.send(UserMessage { display, ..UserMessage::text(text) }, Delivery::Steer);
        Ok(None)
    }
}

/// Replaces `$ARGUMENTS`, `$@` and `$1`… in one pass, so that arguments are never expanded again.
fn fill(template: &str, args: &str) -> String {
    let words = words(args);
    let (mut filled, mut rest, mut used_args) = (String::new(), template, false);
    while let Some((before, after)) = rest.split_once('$') {
        filled.push_str(before);
        let digits = after.len() - after.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        let (value, tail) = match (
            after.strip_prefix("ARGUMENTS").or(after.strip_prefix('@')),
            after[..digits].parse::<usize>(),
        ) {
            (Some(tail), _) => (args, tail),
            (None, Ok(number @ 1..=9)) => {
                (words.get(number - 1).copied().unwrap_or_default(), &after[digits..])
            }
            _ => {
                filled.push('$');
                rest = after;
                continue;
            }
        };
        filled.push_str(value);
        (rest, used_args) = (tail, true);
    }
    filled.push_str(rest);
    if used_args { filled } else { followed_by(&filled, args) }
}

fn followed_by(text: &str, args: &str) -> String {
    format!("{text}\n\n{args}").trim_end().to_owned()
}

/// Splits at spaces. Quotes group only where they enclose whole words: arguments are prose, in
/// which apostrophes, backslashes and `#` are ordinary text.
fn words(args: &str) -> Vec<&str> {
    let (mut words, mut rest) = (Vec::new(), args.trim());
    while words.len() < 9 && !rest.is_empty() {
        let quoted =
            ['"', '\''].into_iter().find_map(|quote| rest.strip_prefix(quote)?.split_once(quote));
        let quoted =
            quoted.filter(|(_, after)| after.chars().next().is_none_or(char::is_whitespace));
        let (word, after) =
            quoted.or_else(|| rest.split_once(char::is_whitespace)).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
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
        assert_eq!(fill("$1|$2|$3|$4", "don't #12 C:\\x"), "don't|#12|C:\\x|");
    }

    #[test]
    fn other_dollars_stay_and_unused_arguments_follow() {
        assert_eq!(fill("Costs $100 in $HOME, $", "x"), "Costs $100 in $HOME, $\n\nx");
        assert_eq!(fill("Review", ""), "Review");
    }
}
