//! Puts a frame together: the transcript, and under it everything that stays put.

use std::rc::Rc;

use tellin_events::{Content, Delivery, Source, UserQueued};

use super::App;
use super::welcome::PLACEHOLDER;
use crate::document::{Document, Format, Setting};
use crate::editor::Block;
use crate::keys::Action;
use crate::terminal::Size;
use crate::text::{Row, first_line};
use crate::theme::{self, Role};
use crate::transcript::{Page, child_row, plugin_bar};

const EDITOR_ROWS: usize = 12;
const COMPLETION_ROWS: usize = 9;
const CHILD_ROWS: usize = 5;
const WAITING_ROWS: usize = 3;

impl App {
    /// Exactly `size.rows` rows.
    pub(crate) fn full_frame(&mut self, size: Size, now: i64) -> Block {
        self.reading.advance(&mut self.transcript.cells);
        let chrome = self.chrome(size, now);
        let height = size.rows - chrome.rows.len();
        let mut rows = self.reading.rows(&mut self.transcript.cells, height);
        rows.extend(self.start_screen(size.columns, height - rows.len(), now));
        self.trim();
        rows.resize(height, self.blank.clone());
        let mut frame = Block { rows, caret: None };
        frame.append(chrome);
        frame
    }

    /// The rows to write for good, then a live area shorter than the screen.
    pub(crate) fn inline_frame(&mut self, size: Size, now: i64) -> (Block, Page) {
        let live = Size { rows: (size.rows - 1).max(1), ..size };
        let chrome = self.chrome(live, now);
        let room = live.rows - chrome.rows.len();
        let mut page = self.ledger.page(&mut self.transcript, room);
        let mut frame = Block { rows: std::mem::take(&mut page.rows), caret: None };
        let free = room.saturating_sub(frame.rows.len() - page.written);
        frame.rows.extend(self.start_screen(size.columns, free, now));
        frame.append(chrome);
        self.trim();
        (frame, page)
    }

    /// The next of the rows that inline mode leaves behind on exit. They all stay for good.
    pub(crate) fn closing_page(&mut self) -> Page {
        self.transcript.stop();
        self.trim();
        self.ledger.page(&mut self.transcript, 0)
    }

    /// Lets go of old cells. The step that inline mode is writing stays: its cells may differ from
    /// those that the log would give.
    pub(super) fn trim(&mut self) {
        if self.inline {
            self.transcript.cells.get(self.ledger.position());
        }
        self.transcript.cells.trim();
    }

    /// See [`crate::transcript::Ledger::release`].
    pub(crate) fn release_live_rows(&mut self) -> usize {
        self.ledger.release(&mut self.transcript)
    }

    /// The last answer, to print when the full screen goes.
    pub(crate) fn last_answer(&mut self, width: usize) -> Vec<Rc<Row>> {
        let answer = self.own_transcript().last_answer().unwrap_or_default();
        let setting =
            Setting { format: Format::Markdown, has_bare_code: true, ..Setting::default() };
        let highlighter = &mut self.shown().highlighter.borrow_mut();
        Document::new(&answer, setting, width).excerpt(usize::MAX, highlighter).0
    }

    /// The editor on its band.
    fn editor_rows(&mut self, width: usize, height: usize, now: i64) -> Block {
        let mut block = self.editor.view(&self.status.prompt(now), width, height);
        let invites = self.editor.is_empty() && !self.has_conversation() && !self.dialogs.is_open();
        for row in &mut block.rows {
            let mut banded = Rc::unwrap_or_clone(std::mem::take(row));
            if invites && !self.status.is_busy() {
                banded = banded.with(PLACEHOLDER, theme::DIM).shortened(width);
            }
            *row = Rc::new(banded.on(Role::Band));
        }
        block
    }

    /// Everything under the transcript, in at most `size.rows` rows. Each part takes its rows in
    /// order of need, so on a tiny screen the editor is the last to go.
    fn chrome(&mut self, size: Size, now: i64) -> Block {
        let (width, height) = (size.columns, size.rows);
        self.transcript.cells.set_width(width);
        self.transcript.tick(now);
        let asking = self.dialogs.is_open();
        let editor_rows = (height / if asking { 8 } else { 3 }).clamp(1, EDITOR_ROWS);
        let editor = self.editor_rows(width, editor_rows, now);

        let mut room = Room(height - editor.rows.len());
        let status = room.fit(self.status_rows(width, now));
        let children = self.child_rows(width, now);
        let search = room.fit(self.reading.search_view(width, &self.keymap));
        let footer = room.fit(Block { rows: self.footer.rows(width).to_vec(), caret: None });
        let gap = room.fit(Block::of([self.gap_row(width)]));
        let layer = room.fit(match asking {
            true => self.dialogs.view(width, room.0, &self.keymap, now, !self.editor.is_empty()),
            false if self.shows_keys() => Block::of(self.key_rows(width)),
            false => Block::of(self.completion.rows(width, COMPLETION_ROWS.min(room.0))),
        });
        let children = room.fit(children);
        let waiting = room.fit(self.waiting_rows(width));
        let panels = room.fit(self.panel_rows(width, (height / 3).min(room.0)));

        let mut chrome = Block::default();
        for part in [gap, panels, waiting, layer, search, children, status, editor, footer] {
            chrome.append(part);
        }
        chrome.caret = chrome.caret.map(|(column, row)| (column.min(width - 1), row));
        chrome
    }

    fn status_rows(&self, width: usize, now: i64) -> Block {
        // In a dialog or a search these keys mean something else.
        let keys_are_free =
            !self.dialogs.is_open() && !self.reading.is_searching() && self.visit.is_none();
        let hint = (keys_are_free && self.status.is_busy()).then(|| {
            let [submit, cancel] =
                [Action::Submit, Action::Cancel].map(|key| self.keymap.name(key));
            format!("{submit} sends steering, {cancel} cancels")
        });
        let line = self.status.line(now, hint.as_deref(), width);
        Block::of(self.status.activity(now).into_iter().chain(line))
    }

    /// Brings the children on cards up to date, and gives a row to each that has no card.
    fn child_rows(&mut self, width: usize, now: i64) -> Block {
        let mut rows = Vec::new();
        for (child, doing) in self.status.children(now) {
            if !self.transcript.show_child(&child.id, &doing) {
                let task = format!(" — {}", first_line(&child.task));
                rows.push(child_row(child, &doing).with(&task, theme::DIM).shortened(width));
            }
        }
        if rows.len() > CHILD_ROWS {
            let more = rows.split_off(CHILD_ROWS - 1).len();
            rows.push(Row::new(&format!("↳ and {more} more"), theme::DIM));
        }
        Block::of(rows)
    }

    /// Parts the transcript from the rest, and holds a passing remark.
    fn gap_row(&self, width: usize) -> Row {
        let way_back =
            || format!("A subagent's transcript · {} returns", self.keymap.name(Action::Cancel));
        let note =
            self.remark.clone().or_else(|| self.visit.is_some().then(way_back)).or_else(|| {
                let is_held = !self.reading.is_following();
                let name = |action| self.keymap.name(action);
                is_held.then(|| {
                    format!(
                        "↓ {} · {} goes to the end",
                        name(Action::PageDown),
                        name(Action::Bottom)
                    )
                })
            });
        let Some(note) = note else { return Row::default() };
        let (note, mut row) = (Row::new(&note, theme::ACCENT).shortened(width), Row::default());
        // At the right edge it would rewrap with every resize of an inline screen.
        row.pad_to(if self.inline { 0 } else { width - note.width() });
        row.before(&note)
    }

    fn waiting_rows(&self, width: usize) -> Block {
        let shown = self.waiting.iter().take(WAITING_ROWS);
        let mut rows: Vec<_> = shown.map(|queued| waiting_row(queued).shortened(width)).collect();
        if self.waiting.len() > WAITING_ROWS {
            rows.push(Row::new(
                &format!("and {} more", self.waiting.len() - WAITING_ROWS),
                theme::DIM,
            ));
        }
        if let Some(last) = rows.last_mut() {
            let hint = format!("  {} takes back", self.keymap.name(Action::TakeBack));
            if last.width() + hint.len() <= width {
                last.push(&hint, theme::DIM);
            }
        }
        Block::of(rows)
    }

    /// The panels share `height` evenly. One that is cut ends in an ellipsis.
    fn panel_rows(&mut self, width: usize, height: usize) -> Block {
        let (mut all, count) = (Block::default(), self.panels.len());
        for (done, cells) in self.panels.values_mut().enumerate() {
            let free = height - all.rows.len();
            let share = (free / (count - done)).max(2);
            if share > free {
                break;
            }
            cells.set_width(width);
            let rows = cells.forward(Default::default(), share + 1);
            let shown = if rows.len() > share { share - 1 } else { share };
            all.rows.extend(rows.iter().take(shown).map(|(_, row)| row.clone()));
            if shown < share {
                all.push(plugin_bar().with("…", theme::DIM));
            }
        }
        all
    }
}

fn waiting_row(queued: &UserQueued) -> Row {
    let label = match queued.delivery {
        Delivery::FollowUp => "Waiting, for the next turn: ",
        _ => "Waiting: ",
    };
    let mut row = Row::new(label, theme::DIM);
    if let Source::Plugin(plugin) = &queued.message.source {
        row.push(&format!("plugin {plugin}: "), theme::PLUGIN);
    }
    let text = match (&queued.message.display, queued.message.content.first()) {
        (Some(text), _) | (None, Some(Content::Text(text))) => text,
        _ => "",
    };
    row.with(first_line(text), theme::PLAIN)
}

/// The rows that are still free.
struct Room(usize);

impl Room {
    fn fit(&mut self, mut block: Block) -> Block {
        block.rows.truncate(self.0);
        block.caret.take_if(|(_, row)| *row >= self.0);
        self.0 -= block.rows.len();
        block
    }
}
