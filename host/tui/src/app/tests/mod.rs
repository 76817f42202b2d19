//! Drives the whole front end on a manual clock, and reads its output through an emulator.

mod cards;
mod children;
mod colours;
mod dialogs;
mod forms;
mod headers;
mod inline;
mod paging;
mod prompting;
mod reading;
mod robustness;
mod status;
mod turns;
mod welcome;

use std::num::NonZeroU16;
use std::os::fd::AsFd;
use std::time::Duration;

use serde_json::{Value, json};
use tellin_events::Event;
use tellin_session::{Clock, Log, ManualClock, Pages, Store};

use super::{App, Effect, Surroundings};
use crate::display::Display;
use crate::mailbox::{Mailbox, Message, Opening};
use crate::settings::Settings;
use crate::terminal::{self, Size};
use crate::theme::Colours;

const HINT: &str = "Enter sends steering, Esc cancels";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const ESC: &str = "\x1b";
const DARK: &str = "\x1b]11;rgb:0000/0000/0000\x1b\\";
const LIGHT: &str = "\x1b]11;rgb:ffff/ffff/ffff\x07";
const PAGE_UP: &str = "\x1b[5~";
const PAGE_DOWN: &str = "\x1b[6~";

struct Rig {
    app: App,
    display: Display,
    mailbox: Mailbox,
    clock: ManualClock,
    terminal: vt100::Parser,
    /// Every event that was delivered, and the log of them.
    events: Vec<Event>,
    log: Log,
    folder: tempfile::TempDir,
    /// Everything sent to the terminal.
    output: String,
}

fn nonzero(count: usize) -> NonZeroU16 {
    NonZeroU16::new(count as u16).unwrap()
}

fn surroundings() -> Surroundings {
    let (cwd, home) = ("/home/you/app".into(), Some("/home/you".into()));
    Surroundings { cwd, home, history: None, colours: Colours::True }
}

fn opening(pages: &Pages, seq: u64) -> Message {
    Message::Replay(Opening { id: "id".into(), name: None, pages: pages.clone(), seq })
}

impl Rig {
    fn new() -> Self {
        Self::sized(120, 24)
    }

    fn sized(columns: usize, rows: usize) -> Self {
        Self::with(columns, rows, json!({}), surroundings())
    }

    fn inline(columns: usize, rows: usize) -> Self {
        Self::with(columns, rows, json!({"inline": true}), surroundings())
    }

    fn with(columns: usize, rows: usize, settings: Value, around: Surroundings) -> Self {
        let settings: Settings = serde_json::from_value(settings).unwrap();
        let mailbox = Mailbox::new().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut rig = Self {
            display: Display::new(&settings, &around, Size { columns, rows }),
            app: App::new(&settings, around, &mailbox),
            mailbox,
            clock: ManualClock::default(),
            terminal: vt100::Parser::new(nonzero(rows), nonzero(columns), 100_000),
            events: Vec::new(),
            log: Store::at(folder.path().into()).create().log,
            folder,
            output: String::new(),
        };
        rig.app.receive(opening(rig.log.pages(), 1));
        rig.clock.advance(1_798_882_860_000);
        rig.emit("model/select", json!({"model": "deepseek/deepseek-flash", "effort": "high"}));
        rig
    }

    /// Draws, and gives what that sent to the terminal.
    fn draw(&mut self) -> String {
        while self.display.draw(&mut self.app, self.clock.now()) {}
        let output = self.display.take_output();
        self.terminal.process(output.as_bytes());
        self.output.push_str(&output);
        output
    }

    /// Delivers an event without drawing.
    fn post(&mut self, kind: &str, data: Value) {
        let event = json!({"seq": 0, "time": self.clock.now(), "type": kind, "data": data});
        let event: Event = serde_json::from_value(event).unwrap();
        let event = self.record(event);
        self.app.receive(Message::Live(event));
    }

    /// Numbers an event, and logs it if its kind is logged.
    fn record(&mut self, event: Event) -> Event {
        let event = Event { seq: self.events.len() as u64 + 1, ..event };
        if event.body.is_logged() {
            self.log.append(&event).unwrap();
        }
        self.events.push(event.clone());
        event
    }

    fn emit(&mut self, kind: &str, data: Value) -> String {
        self.post(kind, data);
        self.draw()
    }

    /// Lets time pass, drawing only the frames that the app asks for.
    fn wait(&mut self, ms: i64) -> String {
        let (end, mut output) = (self.clock.now() + ms, String::new());
        while let Some(due) = self.app.next_frame(self.clock.now()).filter(|due| *due <= end) {
            self.clock.advance(due - self.clock.now());
            output += &self.draw();
        }
        self.clock.advance(end - self.clock.now());
        output
    }

    /// Types `bytes` in one burst, and gives what the app then asks for.
    fn keys(&mut self, bytes: &str) -> Vec<Effect> {
        for input in terminal::decode(bytes.as_bytes()) {
            self.display.hear(&input, &mut self.app);
            self.app.input(input, self.clock.now());
        }
        self.draw();
        std::mem::take(&mut self.app.effects)
    }

    /// Takes messages from the app's own threads until `done` holds.
    fn receive_until(&mut self, done: impl Fn(&mut Self) -> bool) {
        while !done(self) {
            let posted =
                terminal::wait([self.mailbox.bell().as_fd()], Some(Duration::from_secs(60)));
            assert_eq!(posted.unwrap(), [true], "nothing came:\n{}", self.screen());
            self.mailbox.take().into_iter().for_each(|message| self.app.receive(message));
            self.draw();
        }
    }

    fn resize(&mut self, columns: usize, rows: usize) {
        self.terminal.set_size(nonzero(rows), nonzero(columns));
        self.display.reset(&mut self.app, Size { columns, rows });
        self.draw();
    }

    /// Switches to a session that has had these events.
    fn replay<'a>(&mut self, events: impl IntoIterator<Item = &'a Event>) {
        self.log = Store::at(self.folder.path().into()).create().log;
        self.events.clear();
        for event in events {
            self.record(event.clone());
        }
        self.app.receive(opening(self.log.pages(), self.events.len() as u64 + 1));
        self.draw();
    }

    /// Another process, resuming this one's log.
    fn resumed(&self) -> Self {
        self.resumed_with(json!({}))
    }

    fn resumed_with(&self, settings: Value) -> Self {
        let Size { columns, rows } = self.display.size;
        let mut rig = Self::with(columns, rows, settings, surroundings());
        rig.replay(&self.events);
        rig
    }

    fn prompt(&mut self, text: &str) {
        self.emit("turn/start", json!({"turn": 1}));
        self.emit("user/message", json!({"content": [{"text": text}]}));
        self.step();
    }

    fn step(&mut self) {
        self.emit("step/start", json!({"turn": 1, "step": 1, "model": "m/m"}));
    }

    /// A block start and its first delta.
    fn begin(&mut self, kind: &str, text: &str) {
        self.post("assistant/chunk", json!({"kind": kind}));
        self.delta(kind, text);
    }

    fn delta(&mut self, kind: &str, text: &str) -> String {
        self.emit("assistant/chunk", json!({"kind": kind, "delta": text}))
    }

    /// The whole reply, as kinds and texts.
    fn reply(&mut self, blocks: &[(&str, &str)]) {
        let blocks: Vec<_> =
            blocks.iter().map(|(kind, text)| json!({*kind: {"text": text}})).collect();
        self.emit("assistant/message", json!({"model": "m/m", "blocks": blocks, "stop": "done"}));
    }

    fn bash(&mut self, id: &str, command: &str) {
        let (subject, input) = (["command"], json!({"command": command}));
        let call = json!({"id": id, "name": "bash", "kind": "execute", "subject": subject, "input": input});
        self.emit("tool/call", call);
    }

    /// A finished call whose subject is its `path`.
    fn call(&mut self, name: &str, kind: &str, path: &str, mut result: Value) {
        let input = json!({"path": path});
        let call =
            json!({"id": "1", "name": name, "kind": kind, "subject": ["path"], "input": input});
        self.emit("tool/call", call);
        result["id"] = "1".into();
        self.emit("tool/result", result);
    }

    fn edit(&mut self, path: &str, unified: &str) {
        let card = json!({"diff": {"path": path, "unified": unified}});
        self.call("edit", "edit", path, json!({"content": [], "card": card, "status": "+1 -1"}));
    }

    fn result(&mut self, id: &str, text: &str) {
        self.emit("tool/result", json!({"id": id, "content": [{"text": text}]}));
    }

    fn end_step(&mut self) {
        self.emit("step/end", json!({"turn": 1, "step": 1, "outcome": "completed"}));
    }

    fn end_turn(&mut self) {
        self.emit("turn/end", json!({"turn": 1, "outcome": "completed"}));
    }

    fn retry(&mut self) {
        let (reason, error) = ("rate limited", "Slow down.");
        let data =
            json!({"attempt": 2, "max": 5, "delay_ms": 7000, "reason": reason, "error": error});
        self.emit("llm/retry", data);
    }

    fn queue(&mut self, id: u64, text: &str) {
        let message = json!({"content": [{"text": text}]});
        self.emit("user/queued", json!({"id": id, "delivery": "steer", "message": message}));
    }

    /// A whole turn of one step.
    fn exchange(&mut self, prompt: &str, answer: &str) {
        self.prompt(prompt);
        self.begin("text", answer);
        self.finish(answer);
    }

    fn finish(&mut self, answer: &str) {
        self.reply(&[("text", answer)]);
        self.end_step();
        self.end_turn();
        self.wait(300);
    }

    /// The visible rows. The local time, which differs between machines, is masked.
    fn rows(&self) -> Vec<String> {
        self.terminal.screen().rows(0, u16::MAX).map(|row| mask(&row)).collect()
    }

    fn screen(&self) -> String {
        self.rows().join("\n")
    }

    /// The rows that scrolled off, then the visible ones.
    fn history(&mut self) -> Vec<String> {
        let mut rows = Vec::new();
        for back in (1..=self.terminal.screen().scrollback_len()).rev() {
            self.terminal.screen_mut().set_scrollback(back);
            rows.extend(self.terminal.screen().rows(0, u16::MAX).next().map(|row| mask(&row)));
        }
        self.terminal.screen_mut().set_scrollback(0);
        [rows, self.rows()].concat()
    }

    fn prompt_row(&self) -> usize {
        self.rows().iter().rposition(|row| row.starts_with("tellin ")).unwrap()
    }

    /// The row above the prompt: the status line or the activity row.
    fn line(&self) -> String {
        self.rows()[self.prompt_row() - 1].clone()
    }

    /// The indicator cell.
    fn cell(&self) -> &vt100::Cell {
        self.terminal.screen().cell(self.prompt_row() as u16, 7).unwrap()
    }

    /// Where `text` first shows: its row and column.
    #[track_caller]
    fn place_of(&self, text: &str) -> (u16, u16) {
        self.shows(text);
        let mut rows = self.terminal.screen().rows(0, u16::MAX).enumerate();
        let found = rows.find_map(|(y, row)| Some((y, row[..row.find(text)?].chars().count())));
        found.map(|(y, x)| (y as u16, x as u16)).unwrap()
    }

    #[track_caller]
    fn cell_of(&self, text: &str) -> &vt100::Cell {
        let (row, column) = self.place_of(text);
        self.terminal.screen().cell(row, column).unwrap()
    }

    #[track_caller]
    fn click(&mut self, text: &str) -> Vec<Effect> {
        let (row, column) = self.place_of(text);
        let place = format!("\x1b[<0;{};{}", column + 1, row + 1);
        self.keys(&format!("{place}M{place}m"))
    }

    fn headers(&self) -> Vec<String> {
        beginning(self.rows(), "Assistant")
    }

    /// The terminal's progress bit.
    fn progress(&self) -> bool {
        self.output.rfind("\x1b]9;4;3") > self.output.rfind("\x1b]9;4;0")
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        assert!(self.screen().contains(text), "no {text:?} in:\n{}", self.screen());
    }

    #[track_caller]
    fn lacks(&self, text: &str) {
        assert!(!self.screen().contains(text), "{text:?} in:\n{}", self.screen());
    }
}

/// Writes the time in a header as `TIME`, after one joint whatever the width.
fn mask(row: &str) -> String {
    let row = row.trim_end();
    let ending = ["Completed ", "Interrupted"].into_iter().find_map(|word| row.rfind(word));
    let is_header = row.starts_with("  Assistant") || row.trim_start().starts_with("Completed ");
    match ending.filter(|_| is_header).map(|at| row.split_at(at)) {
        Some((figures, ending)) => {
            let ending = if ending == "Interrupted" { ending } else { "Completed TIME" };
            format!("{} · {ending}", figures.trim_end_matches([' ', '·']))
        }
        None => row.into(),
    }
}

/// The rows that begin with `start` behind any margin or gutter, without those.
fn beginning(rows: Vec<String>, start: &str) -> Vec<String> {
    let texts = rows.iter().map(|row| row.trim_start_matches([' ', '│']));
    texts.filter(|text| text.starts_with(start)).map(str::to_owned).collect()
}

/// `line 1` to `line N`, each with its line break.
fn numbered(count: usize) -> String {
    (1..=count).map(|number| format!("line {number}\n")).collect()
}
