//! What the user enters: sorted into commands and prompts, and handled in order.

use std::io::Read;
use std::path::Path;
use std::sync::Weak;
use std::time::Duration;

use tellin_events::{Content, Delivery, Level, Source, UiDraft, UserMessage};
use tokio::sync::mpsc::UnboundedReceiver;

use crate::agent::{Agent, Shared, Work};

/// The largest image that is taken in. Each model's client scales it down to what its API takes.
pub const MAX_IMAGE_BYTES: u64 = 20 << 20;

/// How long the next line waits for a command, so that `/compact` and a prompt entered in one
/// burst take effect in that order, while a slow command blocks nothing.
const COMMAND_HEAD_START: Duration = Duration::from_millis(250);

pub(crate) enum Input {
    Line(String, Delivery),
    Cancel,
    Withdraw,
}

impl Agent {
    /// Takes a line as the user typed it: a `/command`, a `!shell` line, or a prompt, in which
    /// `@picture.png` attaches an image.
    pub fn enter(&self, line: impl Into<String>, delivery: Delivery) {
        self.input(Input::Line(line.into(), delivery));
    }

    pub(crate) fn input(&self, input: Input) {
        // The receiver outlives every handle, unless the runtime is shutting down.
        drop(self.0.inputs.send((input, self.begin_work())));
    }

    /// Sends the user's own text as a prompt, whatever it starts with.
    pub fn prompt(&self, text: String, delivery: Delivery) {
        match self.attachments(&text) {
            Ok(images) => {
                let mut message = UserMessage::text(text);
                message.content.extend(images);
                self.send(message, delivery);
            }
            Err(error) => {
                self.notice(Level::Error, error);
                self.emit(UiDraft { plugin: None, text });
            }
        }
    }

    /// The images that the user's text mentions as `@path`.
    pub fn attachments(&self, text: &str) -> Result<Vec<Content>, String> {
        let mentioned = text.split_whitespace().filter_map(|word| word.strip_prefix('@'));
        mentioned.filter_map(|path| self.attach(path)).collect()
    }

    /// The image that a mention names, if it names one.
    fn attach(&self, mention: &str) -> Option<Result<Content, String>> {
        let path = self.cwd().join(mention.trim_end_matches([',', '.', ';', ':', '?', '!', ')']));
        let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        let mut start = [0; 12];
        std::fs::File::open(&path).ok()?.read_exact(&mut start).ok()?;
        let media_type = image_type(&start)?.to_owned();
        if size > MAX_IMAGE_BYTES {
            let limit = MAX_IMAGE_BYTES >> 20;
            return Some(Err(format!(
                "{mention} is over {limit} MB. Scale it down and try again."
            )));
        }
        Some(match std::fs::read(&path).and_then(|bytes| self.blobs().put(&bytes)) {
            Ok(blob) => Ok(Content::Image { media_type, blob }),
            Err(error) => Err(format!("Cannot attach {mention}: {error}. Fix that and try again.")),
        })
    }
}

/// The media type of an image that models take, from its first twelve bytes.
pub fn image_type(start: &[u8]) -> Option<&'static str> {
    match start {
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Some("image/webp"),
        _ => None,
    }
}

pub(crate) async fn serve(shared: Weak<Shared>, mut inputs: UnboundedReceiver<(Input, Work)>) {
    while let Some((input, _work)) = inputs.recv().await {
        let Some(agent) = shared.upgrade().map(Agent) else { return };
        match input {
            Input::Line(line, _) if line.trim().is_empty() => {}
            Input::Line(line, delivery) => match as_command(&line) {
                Some((name, args)) => {
                    let running = agent.start_command(name, args, &line, delivery);
                    drop(tokio::time::timeout(COMMAND_HEAD_START, running).await);
                }
                None => agent.prompt(line, delivery),
            },
            Input::Cancel if agent.cancel_activity() => {}
            Input::Cancel => agent.cancel_commands(),
            Input::Withdraw => agent.hand_back(|queued| {
                queued.delivery != Delivery::Context && queued.message.source == Source::User
            }),
        }
    }
}

/// The name and arguments of a line that has a command's form.
fn as_command(line: &str) -> Option<(&str, &str)> {
    let line = line.trim();
    if let Some(shell) = line.strip_prefix('!') {
        return Some(("!", shell.trim_start()));
    }
    let rest = line.strip_prefix('/')?;
    let (name, args) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let is_name = name.starts_with(char::is_alphanumeric) && !name.contains('/');
    is_name.then_some((name, args.trim_start()))
}

/// Whether `/name` is a path, as in `/tmp is full`.
pub(crate) fn is_path(name: &str) -> bool {
    Path::new("/").join(name).exists()
}

#[cfg(test)]
mod tests {
    use super::as_command;

    #[test]
    fn a_path_is_not_a_command() {
        assert_eq!(as_command(" /compact  the plan\n"), Some(("compact", "the plan")));
        assert_eq!(as_command("/skill:pdf"), Some(("skill:pdf", "")));
        assert_eq!(as_command("! ls -l"), Some(("!", "ls -l")));
        assert_eq!(as_command("/usr/bin is full"), None);
        assert_eq!(as_command("// a comment"), None);
        assert_eq!(as_command("/ alone"), None);
    }
}
