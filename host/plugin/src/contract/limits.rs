//! The limits that are the same for every plugin.

use std::time::Duration;

use tokio::time::Instant;

pub(crate) const KB: usize = 1024;
pub(crate) const MB: usize = 1024 * KB;

pub(crate) const FAULTS_IN_A_ROW: usize = 3;
/// How long a cancelled call has to return before its instance is stopped.
pub(crate) const CANCEL_GRACE: Duration = Duration::from_millis(500);
/// How long a closing session waits for a hook, whatever that is waiting for.
pub(crate) const CLOSING_HOOK: Duration = Duration::from_secs(15);

/// The most that a plugin can ask for.
pub(crate) const GRANTED_CPU_MS: u32 = 600_000;
pub(crate) const GRANTED_MEMORY_MB: u32 = 2048;

pub(crate) const COMPONENT_BYTES: usize = 64 * MB;
pub(crate) const SCRIPT_BYTES: usize = 128 * MB;
pub(crate) const SCRIPT_FILES: usize = 30_000;
pub(crate) const TYPESCRIPT_BYTES: usize = 4 * MB;
/// What one call may hand the host, in either an import's arguments or an export's result.
pub(crate) const TRANSFER_BYTES: usize = 32 * MB;

/// Of each of commands, tools and permissions.
pub(crate) const REGISTRATIONS: usize = 64;
pub(crate) const TOOL_SPEC_BYTES: usize = 32 * KB;
pub(crate) const PROMPT_SECTION_BYTES: usize = 32 * KB;
/// A prompt, a draft or a summary.
pub(crate) const PROMPT_BYTES: usize = MB;
pub(crate) const TOOL_TEXT_BYTES: usize = 100 * KB;
pub(crate) const IMAGE_BYTES: usize = tellin_agent::MAX_IMAGE_BYTES as usize;
pub(crate) const CONTENT_PARTS: usize = 32;
pub(crate) const CARD_BYTES: usize = 256 * KB;
pub(crate) const PANEL_BYTES: usize = 8 * KB;
/// A notice, an error, a reason or a line of the log.
pub(crate) const MESSAGE_BYTES: usize = 4 * KB;
/// A title, a label, a key or a footer item.
pub(crate) const LABEL_BYTES: usize = 256;
pub(crate) const CHOICES: usize = 1000;
pub(crate) const FIELDS: usize = 16;
/// What a provider's callback gives.
pub(crate) const HEADER_BYTES: usize = 32 * KB;
/// Panels and footer items together.
pub(crate) const FIXTURES: usize = 8;
pub(crate) const LOG_LINES: usize = 200;

/// Calls whose answers have been put off.
pub(crate) const OPEN_CALLS: usize = 256;
/// Started, and not yet finished.
pub(crate) const TASKS: usize = 1024;
pub(crate) const PIPES: usize = 256;
pub(crate) const CONNECTIONS: usize = 64;
pub(crate) const PROGRAMS: usize = 16;
pub(crate) const SCRIPTS: usize = 8;
/// What tasks hold in the host: what they were given, and what waits to be taken.
pub(crate) const HELD_BYTES: usize = 128 * MB;
/// A tool call counts once more for each of these in its input.
pub(crate) const CALL_BYTES: usize = 4 * KB;
pub(crate) const VARIABLES: usize = 1000;

pub(crate) const TIMERS: usize = 64;
pub(crate) const SHORTEST_TIMER: Duration = Duration::from_millis(10);
/// Of each scope.
pub(crate) const STATE_BYTES: usize = MB;
pub(crate) const MAILBOX_EVENTS: usize = 4096;
pub(crate) const MAILBOX_DELTA_BYTES: usize = 4 * MB;
/// A file, a response, or each of a program's outputs.
pub(crate) const BODY_BYTES: usize = 16 * MB;
pub(crate) const FOLDER_ENTRIES: usize = 100_000;
pub(crate) const REDIRECTS: usize = 10;
pub(crate) const IO_TIMEOUT: Duration = Duration::from_secs(60);

/// An allowance that is spent in bursts and comes back at a steady rate.
#[derive(Debug)]
pub(crate) struct Allowance {
    most: f64,
    per_second: f64,
    left: f64,
    counted: Instant,
}

impl Allowance {
    pub(crate) fn new(most: f64, per_second: f64) -> Self {
        Self { most, per_second, left: most, counted: Instant::now() }
    }

    pub(crate) fn left(&mut self) -> f64 {
        let now = Instant::now();
        let regained = (now - self.counted).as_secs_f64() * self.per_second;
        (self.left, self.counted) = ((self.left + regained).min(self.most), now);
        self.left
    }

    /// Takes `amount` if that much is left.
    pub(crate) fn take(&mut self, amount: f64) -> bool {
        let enough = self.left() >= amount;
        if enough {
            self.left -= amount;
        }
        enough
    }

    pub(crate) fn refill(&mut self) {
        self.left = self.most;
    }
}

/// How fast a plugin may do what the user sees or pays for. It outlasts the instance.
#[derive(Debug)]
pub(crate) struct Rates {
    /// Notices and cards.
    pub messages: Allowance,
    /// Prompts, compactions and other steering.
    pub steering: Allowance,
    pub model_requests: Allowance,
    pub desktop_notices: Allowance,
    /// Changes to its tools and commands.
    pub offers: Allowance,
    pub inner_calls: Allowance,
    /// Dialogs that the user dismisses or declines.
    pub dismissals: Allowance,
    /// Bytes added to the session's log or to a tool's live output.
    pub logged_bytes: Allowance,
}

impl Default for Rates {
    fn default() -> Self {
        Self {
            messages: Allowance::new(50.0, 2.0),
            steering: Allowance::new(50.0, 1.0),
            model_requests: Allowance::new(50.0, 0.5),
            inner_calls: Allowance::new(10_000.0, 10.0),
            desktop_notices: Allowance::new(3.0, 0.1),
            offers: Allowance::new(200.0, 1.0),
            dismissals: Allowance::new(5.0, 1.0 / 30.0),
            logged_bytes: Allowance::new(4.0 * MB as f64, 32.0 * KB as f64),
        }
    }
}

/// Cuts `text` to about `most` bytes, and says how much is left out.
pub(crate) fn clip(mut text: String, most: usize) -> String {
    if text.len() > most {
        let kept = text.floor_char_boundary(most);
        text = format!("{}… [{} more bytes]", &text[..kept], text.len() - kept);
    }
    text
}

/// Text that must stay on one short line, so that it cannot pose as more of the screen.
pub(crate) fn label(text: String) -> String {
    clip(text, LABEL_BYTES).replace(['\n', '\r', '\u{2028}', '\u{2029}'], " ")
}

/// A size as the documentation writes it.
pub(crate) fn size(bytes: usize) -> String {
    match bytes {
        MB.. => format!("{} MB", bytes / MB),
        KB.. => format!("{} KB", bytes / KB),
        _ => format!("{bytes} bytes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_allowance_comes_back_at_its_rate_up_to_its_burst() {
        let mut allowance = Allowance::new(3.0, 1.0);
        assert!(allowance.take(3.0) && !allowance.take(1.0));
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(allowance.take(1.0) && !allowance.take(1.0));
        tokio::time::advance(Duration::from_secs(60)).await;
        assert_eq!(allowance.left(), 3.0);
    }

    #[test]
    fn the_manual_has_the_current_limits() {
        let rates = Rates::default();
        let rate =
            |of: &Allowance| format!("{} at once, then {} a minute", of.most, of.per_second * 60.0);
        let bytes = &rates.logged_bytes;
        let rows = [
            ("A component", size(COMPONENT_BYTES), "not loaded"),
            (
                "A script, with its assets and dependencies",
                format!("{}, {SCRIPT_FILES} files", size(SCRIPT_BYTES)),
                "not loaded",
            ),
            ("A TypeScript file", size(TYPESCRIPT_BYTES), "not loaded"),
            (
                "Commands, tools, subscriptions, permissions",
                format!("{REGISTRATIONS} of each"),
                "not loaded",
            ),
            ("A tool's description and schema", size(TOOL_SPEC_BYTES), "not loaded"),
            ("Data handed to the host in one call", size(TRANSFER_BYTES), "fault"),
            ("Time to return after a cancel", format!("{CANCEL_GRACE:?}"), "restarted"),
            ("A closing hook, model requests included", format!("{CLOSING_HOOK:?}"), "cancelled"),
            ("A tool's text", size(TOOL_TEXT_BYTES), "cut"),
            ("A card", size(CARD_BYTES), "cut"),
            ("A panel", size(PANEL_BYTES), "cut"),
            ("A notice, an error, a line of the log", size(MESSAGE_BYTES), "cut"),
            ("A title, a label, a footer item", format!("{}, one line", size(LABEL_BYTES)), "cut"),
            ("The log", format!("{LOG_LINES} lines"), "oldest dropped"),
            (
                "Waiting events",
                format!("{MAILBOX_EVENTS}, or {} of deltas", size(MAILBOX_DELTA_BYTES)),
                "oldest dropped, and counted",
            ),
            ("Content", format!("{CONTENT_PARTS} parts, {} an image", size(IMAGE_BYTES)), "error"),
            ("A prompt, a draft, a summary", size(PROMPT_BYTES), "error"),
            ("A system-prompt section", size(PROMPT_SECTION_BYTES), "error"),
            ("A file read, a response, a program's output", size(BODY_BYTES), "error"),
            (
                "A request or a program, unless the plugin sets a time",
                format!("{IO_TIMEOUT:?}"),
                "error",
            ),
            ("Calls that wait for their answer", OPEN_CALLS.to_string(), "error"),
            ("Unfinished tasks", format!("{TASKS}, holding {}", size(HELD_BYTES)), "error"),
            ("Open pipes", PIPES.to_string(), "error"),
            ("Requests at once", CONNECTIONS.to_string(), "the next waits"),
            ("Programs at once", PROGRAMS.to_string(), "`exec` waits; `spawn` is an error"),
            ("Isolated scripts at once", SCRIPTS.to_string(), "the next waits"),
            ("Redirects", REDIRECTS.to_string(), "error"),
            ("A folder's entries", FOLDER_ENTRIES.to_string(), "error"),
            ("State, in each scope", size(STATE_BYTES), "error"),
            ("Host timers", format!("{TIMERS}, none sooner than {SHORTEST_TIMER:?}"), "error"),
            ("Panels and footer items", FIXTURES.to_string(), "error"),
            ("A menu's choices", CHOICES.to_string(), "error"),
            ("A form's fields", FIELDS.to_string(), "error"),
            ("A provider's headers", size(HEADER_BYTES), "error"),
            ("Desktop notices", rate(&rates.desktop_notices), "error"),
            ("Changes to tools and commands", rate(&rates.offers), "error"),
            ("Notices and cards", rate(&rates.messages), "error"),
            ("Prompts, rewrites of the context and other steering", rate(&rates.steering), "error"),
            ("Model requests and child agents", rate(&rates.model_requests), "error"),
            ("Tool calls, with one more for each 4 KB of input", rate(&rates.inner_calls), "error"),
            ("Declined dialogs, between commands and tool calls", rate(&rates.dismissals), "error"),
            (
                "Cards, prompts, progress, messages, rewrites and session state together",
                format!(
                    "{} at once, then {} a second",
                    size(bytes.most as usize),
                    size(bytes.per_second as usize)
                ),
                "error",
            ),
        ];
        let table =
            rows.map(|(what, limit, beyond)| format!("| {what} | {limit} | {beyond} |\n")).concat();
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/plugins.md");
        let manual = std::fs::read_to_string(manual).unwrap();
        assert!(manual.contains(&table), "Put this in docs/plugins.md:\n{table}");
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clip("山川".into(), 4), "山… [3 more bytes]");
        assert_eq!(clip("山川".into(), 6), "山川");
    }
}
