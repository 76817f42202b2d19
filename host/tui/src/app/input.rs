//! Routes input through the layers: a dialog, the search, completion, then the editor.

use std::path::Path;

use tellin_events::{Answer, Choice, CommandSpec, Delivery};

use super::reading::WHEEL_ROWS;
use super::{App, Effect};
use crate::dialog::Asker;
use crate::keys::{Action, Chord};
use crate::settings::ToolOutput;
use crate::terminal::{Input, Mouse};
use crate::{Exit, images};

impl App {
    pub(crate) fn input(&mut self, input: Input, now: i64) {
        let was_leaving = self.leaving;
        if matches!(input, Input::Key(_) | Input::Text(_) | Input::Paste(_)) {
            (self.remark, self.leaving) = (None, false);
            self.reading.unselect();
        }
        match input {
            Input::Text(text) | Input::Paste(text) if self.dialogs.type_text(&text, now) => {}
            Input::Text(text) | Input::Paste(text) if self.reading.is_searching() => {
                self.search(&text)
            }
            // Some terminals paste an image as nothing.
            Input::Paste(text) if text.is_empty() => self.effects.push(Effect::PasteImage),
            Input::Text(text) | Input::Paste(text) if self.attach_dropped(&text) => {}
            Input::Text(text) => self.editor.type_text(&text),
            Input::Paste(text) => {
                self.editor.paste(&text);
                let key = self.keymap.name(Action::ExpandPaste);
                self.remark =
                    self.editor.follows_paste().then(|| format!("{key} expands the paste"));
            }
            Input::Key(chord) => match self.keymap.action(chord) {
                Some(action) => self.key(action, was_leaving, now),
                None => self.command_key(chord),
            },
            Input::EitherKey { exact, usual } => {
                let is_bound = self.keymap.action(exact).is_some() || self.bound(exact).is_some();
                return self.input(Input::Key(if is_bound { exact } else { usual }), now);
            }
            Input::Mouse { event, column, row } => return self.mouse(event, column, row),
            Input::Focus(focused) => {
                self.focused = focused;
                self.footer.read_branch();
            }
            Input::Enhanced => {
                self.keymap.enhanced = true;
                self.welcome = None;
            }
            Input::Identified | Input::Background(_) | Input::NewScheme => {}
        }
        let request = self.completion.update(&self.editor, &self.commands);
        self.effects.extend(request.map(Effect::Complete));
        // While the arrows walk through earlier prompts, a list must not take them over.
        if self.history.shows(self.editor.text()) {
            self.completion.dismiss();
        }
    }

    pub(crate) fn is_interrupt(&self, input: &Input) -> bool {
        let (Input::Key(chord) | Input::EitherKey { usual: chord, .. }) = input else {
            return false;
        };
        self.keymap.action(*chord) == Some(Action::Interrupt)
    }

    fn key(&mut self, action: Action, was_leaving: bool, now: i64) {
        self.opened_card.take_if(|_| action != Action::OpenCard);
        let (taken, answer) = self.dialogs.act(action, now);
        match answer {
            Some((Asker::Agent(id), answer)) => self.effects.push(Effect::Answer(id, answer)),
            Some((Asker::History, Answer::Choice(index))) => {
                let entries = self.history.entries();
                self.editor.set(&entries[entries.len() - 1 - index]);
            }
            _ => {}
        }
        let taken = taken
            || self.reading.act_in_search(&mut self.transcript.cells, action)
            || !self.dialogs.is_open() && self.completion.act(action, &mut self.editor)
            || !self.inline && self.reading.scroll(&mut self.transcript.cells, action);
        if !taken {
            self.act(action, was_leaving);
        }
    }

    fn act(&mut self, action: Action, was_leaving: bool) {
        match action {
            Action::Submit => self.submit(Delivery::Steer),
            Action::FollowUp => self.submit(Delivery::FollowUp),
            Action::Newline => self.editor.type_text("\n"),
            Action::TakeBack => self.effects.push(Effect::Withdraw),
            Action::Cancel if self.shows_keys() => self.editor.set(""),
            Action::Cancel if self.visit.is_some() => self.end_visit(),
            Action::Cancel if !self.status.is_busy() && !self.reading.is_following() => {
                self.reading.follow();
            }
            Action::Cancel => self.effects.push(Effect::Cancel),
            Action::Interrupt => self.interrupt(was_leaving),
            Action::Exit if self.editor.is_empty() => self.effects.push(Effect::Exit(Exit::Done)),
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Redraw => self.effects.push(Effect::Redraw),
            Action::Effort => self.effects.push(Effect::CycleEffort),
            Action::ExternalEditor => self.effects.push(Effect::EditExternally),
            Action::Search => self.search(""),
            Action::SearchHistory if !self.dialogs.is_open() => {
                let choices = self.history.entries().iter().rev().map(|entry| {
                    let start = &entry[..entry.floor_char_boundary(1024)];
                    Choice { label: start.replace('\n', " "), detail: String::new() }
                });
                self.dialogs.search_history(choices.collect());
            }
            Action::PasteImage => self.effects.push(Effect::PasteImage),
            Action::OpenCard => self.open_card(),
            Action::ToolOutput => self.cycle_tool_output(),
            Action::Reasoning => {
                self.transcript.cells.refold();
                self.transcript.cells.present(|shown| shown.fold_reasoning ^= true);
                let state = if self.shown().fold_reasoning { "folded" } else { "shown" };
                self.remark = Some(format!("Reasoning: {state}"));
            }
            Action::Up | Action::Down => self.move_or_recall(action),
            _ => drop(self.editor.act(action)),
        }
    }

    fn submit(&mut self, delivery: Delivery) {
        self.end_visit();
        let text = self.editor.take();
        if !text.trim().is_empty() {
            self.history.add(&text);
            self.effects.push(Effect::Enter(text, delivery));
        }
        self.reading.follow();
    }

    fn interrupt(&mut self, was_leaving: bool) {
        if was_leaving {
            return self.effects.push(Effect::Exit(Exit::Interrupted));
        }
        if self.status.is_busy() {
            self.effects.push(Effect::Cancel);
        } else {
            self.editor.set("");
        }
        self.leaving = true;
        self.remark = Some(format!("{} again exits", self.keymap.name(Action::Interrupt)));
    }

    fn move_or_recall(&mut self, action: Action) {
        let is_browsing = self.history.shows(self.editor.text());
        if !is_browsing && self.editor.act(action) {
            return;
        }
        let draft = self.editor.text();
        let recalled = match action {
            Action::Up => self.history.older(draft).map(str::to_owned),
            _ => self.history.newer(draft),
        };
        if let Some(text) = recalled {
            self.editor.set(&text);
        }
    }

    fn cycle_tool_output(&mut self) {
        let (next, name) = match self.shown().tool_output {
            ToolOutput::Collapsed => (ToolOutput::Expanded, "expanded"),
            ToolOutput::Expanded if self.tersest == ToolOutput::Hidden => (self.tersest, "hidden"),
            ToolOutput::Expanded => (self.tersest, "finished turns folded"),
            ToolOutput::Hidden | ToolOutput::Turns => (ToolOutput::Collapsed, "collapsed"),
        };
        self.transcript.cells.refold();
        self.transcript.cells.present(|shown| shown.tool_output = next);
        self.remark = Some(format!("Tool output: {name}"));
    }

    /// Opens the last card in view. Pressed again, it closes that one and opens the one before.
    fn open_card(&mut self) {
        let cells = &mut self.transcript.cells;
        let last = self.opened_card.take();
        let end = last.or(self.reading.end_of_view()).unwrap_or(cells.end());
        if let Some(last) = last {
            cells.expand(last, false);
        }
        let Some(card) = cells.card_before(end) else {
            self.remark = Some("There is no card above".into());
            return;
        };
        if self.inline {
            self.transcript.repeat_in_full(card);
        } else if last.is_none() && cells.is_expanded(card) {
            cells.expand(card, false);
        } else {
            cells.expand(card, true);
            self.reading.bring_up(cells, card);
        }
        self.opened_card = Some(card);
    }

    /// Attaches the images that `text` names, if it is a drop of them.
    fn attach_dropped(&mut self, text: &str) -> bool {
        // A shell command wants the path itself.
        let is_for_shell = self.editor.text().starts_with(tellin_events::SHELL);
        let Some(paths) = (!is_for_shell).then(|| images::dropped(text)).flatten() else {
            return false;
        };
        for path in paths {
            self.attach(&path, &path.file_name().unwrap_or_default().to_string_lossy());
        }
        true
    }

    pub(super) fn attach(&mut self, image: &Path, name: &str) {
        self.editor.attach(&image.to_string_lossy(), name);
        self.remark = Some("The image is attached".into());
    }

    fn bound(&self, chord: Chord) -> Option<&CommandSpec> {
        self.commands.iter().find(|command| self.keymap.command_key(command) == Some(chord))
    }

    fn command_key(&mut self, chord: Chord) {
        let line = self.bound(chord).map(|command| format!("/{}", command.name));
        self.effects.extend(line.map(|line| Effect::Enter(line, Delivery::Steer)));
    }

    fn mouse(&mut self, event: Mouse, column: usize, row: usize) {
        let wheel = match event {
            Mouse::WheelUp => Some(-WHEEL_ROWS),
            Mouse::WheelDown => Some(WHEEL_ROWS),
            _ => None,
        };
        if wheel.is_some_and(|rows| !self.reading.covers(row) && self.dialogs.scroll(rows)) {
            return;
        }
        if let Some(text) = self.reading.mouse(&mut self.transcript.cells, event, column, row) {
            self.copy(text);
        }
    }
}
