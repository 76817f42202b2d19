//! What helps a newcomer: the start screen, the editor's placeholder, and the keys behind `?`.

use std::rc::Rc;
use std::time::UNIX_EPOCH;

use tellin_base::text::tokens;
use tellin_events::{Mode, ModeSelect};

use super::App;
use crate::document::share;
use crate::keys::Action;
use crate::text::{Row, first_line, flow, hang};
use crate::theme;
use crate::transcript::margin;

pub(super) const PLACEHOLDER: &str = "Ask for a change, or about the code";
/// The keys show while the draft is just this, so a prompt can still begin with it.
const ASKS_FOR_KEYS: &str = "?";
const LABEL_WIDTH: usize = 11;
const KEY_COLUMN: usize = 38;

const KEYS: [(Action, &str); 13] = [
    (Action::Newline, "new line"),
    (Action::FollowUp, "queue for the next turn"),
    (Action::PasteImage, "paste an image"),
    (Action::ExternalEditor, "edit in $EDITOR"),
    (Action::SearchHistory, "earlier prompts"),
    (Action::Search, "search the transcript"),
    (Action::ToolOutput, "expand all, or fold turns"),
    (Action::OpenCard, "expand one card"),
    (Action::Reasoning, "show reasoning"),
    (Action::Effort, "reasoning effort"),
    (Action::Cancel, "cancel"),
    (Action::Exit, "exit"),
    (Action::Complete, "complete"),
];

impl App {
    /// At most `height` rows to follow the transcript, while that holds nothing but notices.
    pub(super) fn start_screen(&mut self, width: usize, height: usize, now: i64) -> Vec<Rc<Row>> {
        if self.has_conversation() || !self.transcript.cells.has_only_notices() {
            return Vec::new();
        }
        let laid = self.welcome.take().filter(|(then, _)| *then == width);
        let laid = laid.unwrap_or_else(|| (width, share(self.welcome_rows(width, now))));
        self.welcome.insert(laid).1.iter().take(height).cloned().collect()
    }

    fn welcome_rows(&self, width: usize, now: i64) -> Vec<Row> {
        let version = concat!(" ", env!("CARGO_PKG_VERSION"));
        let name = margin().with("tellin", theme::HEADING).with(version, theme::DIM);
        let mut rows = vec![Row::default(), name, Row::default()];
        let mut tell = |label: &str, words: Row| {
            let mut lead = margin().with(label, theme::DIM);
            lead.pad_to(LABEL_WIDTH);
            rows.extend(hang(&lead, &Row::blank(LABEL_WIDTH), words, width));
        };
        if let Some(model) = &self.footer.model {
            let effort = model.effort.iter().map(|effort| format!(" · {effort} effort"));
            let window = model.window.map(|window| format!(" · {} context", tokens(window)));
            let notes: String = effort.chain(window).collect();
            tell("Model", Row::new(&model.model, theme::PLAIN).with(&notes, theme::DIM));
        }
        if let Some(mode) = &self.footer.mode {
            tell("Sandbox", sandbox(mode));
        }
        if let Some(overview) = &self.overview {
            if !overview.loaded.is_empty() {
                tell("Loaded", Row::new(&overview.loaded.join(", "), theme::PLAIN));
            }
            for (index, (used, title)) in overview.recent.iter().enumerate() {
                let used = used.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
                let age = format!("  {}", ago(now - used));
                let room = width.saturating_sub(LABEL_WIDTH + age.len()).min(72);
                let title = Row::new(first_line(title), theme::PLAIN).shortened(room);
                tell(if index == 0 { "Recent" } else { "" }, title.with(&age, theme::DIM));
            }
            if !overview.recent.is_empty() {
                tell("", Row::new("/resume", theme::ACCENT).with(" picks one up", theme::DIM));
            }
        }
        let newline = self.keymap.name(Action::Newline);
        let tips = [("/", "commands"), ("@", "files"), ("!", "shell"), (&newline, "new line")];
        let tips = tips.map(|(key, does)| {
            margin().with(key, theme::ACCENT).with(&format!(" {does}"), theme::DIM)
        });
        rows.push(Row::default());
        rows.extend(flow(tips.into(), &Row::blank(1), &Row::default(), width));
        rows
    }

    pub(super) fn shows_keys(&self) -> bool {
        self.editor.text() == ASKS_FOR_KEYS && !self.dialogs.is_open()
    }

    /// The keys most worth knowing, as they are bound, in as many columns as fit.
    pub(super) fn key_rows(&self, width: usize) -> Vec<Row> {
        let typed = [("/", "commands"), ("@", "mention a file"), ("!", "run a shell command")];
        let typed = typed.map(|(key, does)| (key.to_owned(), does));
        let bound = KEYS.iter().filter_map(|(action, does)| {
            Some((self.keymap.keys(*action).next()?.to_string(), *does))
        });
        let entries: Vec<_> = typed.into_iter().chain(bound).collect();
        let height = entries.len().div_ceil((width / KEY_COLUMN).clamp(1, 4));
        let mut rows = vec![Row::default(); height];
        for (index, (key, does)) in entries.iter().enumerate() {
            let row = &mut rows[index % height];
            row.pad_to(index / height * KEY_COLUMN);
            row.push(&format!("  {key:<11} "), theme::ACCENT);
            row.push(does, theme::DIM);
        }
        rows.push(margin().with("/help lists every key and command", theme::DIM));
        rows
    }
}

fn sandbox(select: &ModeSelect) -> Row {
    let (words, style) = match (select.mode, select.sandboxed) {
        (Mode::Full, _) => ("Off: commands run with all of your rights, unasked", theme::WARNING),
        (_, false) => ("None on this system, so each command asks you first", theme::WARNING),
        (Mode::ReadOnly, true) => {
            ("Commands can read, and none of your files can change", theme::PLAIN)
        }
        (Mode::Workspace, true) => {
            ("Commands can change this folder, and ask you for anything more", theme::PLAIN)
        }
    };
    Row::new(words, style)
}

fn ago(ms: i64) -> String {
    match ms / 60_000 {
        ..1 => "just now".into(),
        minutes @ 1..60 => format!("{minutes} min ago"),
        minutes @ 60..2880 => format!("{} h ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
