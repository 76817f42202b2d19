//! The front end's whole state. Messages and keys go in; frames and effects come out.
//! It touches neither the terminal nor the agent, and is told the time, so tests drive it directly.

mod frame;
mod input;
mod reading;
mod session;
mod visit;
mod welcome;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use tellin_base::text::counted;
use tellin_events::{Answer, Body, CommandSpec, Delivery, Event, Level, UiPanel, UserQueued};

use crate::commands::{self, ScreenCommand};
use crate::completion::{Completion, Request};
use crate::dialog::{Asker, Dialogs};
use crate::document::{Highlighter, Rows};
use crate::editor::{Editor, History};
use crate::footer::Footer;
use crate::keys::{Action, Keymap};
use crate::mailbox::{Mailbox, Message};
use crate::settings::{Settings, ToolOutput};
use crate::status::{Motion, Status};
use crate::text::Row;
use crate::theme::{self, Colours};
use crate::transcript::{Cell, CellId, Cells, Ledger, Presentation, Transcript};
use crate::{Exit, Overview};
use reading::Reading;
use visit::Visit;

/// The end of a shorter turn is not worth a notice.
const LONG_TURN_MS: i64 = 10_000;

/// Something for the loop to do to the agent or the terminal.
#[derive(Debug, PartialEq)]
pub(crate) enum Effect {
    Enter(String, Delivery),
    Cancel,
    Withdraw,
    Answer(u64, Answer),
    /// Show the transcript of the child with this id.
    Visit(String),
    CycleEffort,
    Complete(Request),
    Copy(String),
    PasteImage,
    Notify(&'static str),
    /// A plugin's desktop notice.
    Announce(String),
    EditExternally,
    Suspend,
    Redraw,
    Clear,
    Exit(Exit),
}

/// Where the front end runs.
pub(crate) struct Surroundings {
    pub cwd: PathBuf,
    pub home: Option<PathBuf>,
    pub history: Option<PathBuf>,
    pub colours: Colours,
}

pub(crate) struct App {
    pub effects: Vec<Effect>,
    pub editor: Editor,
    inline: bool,
    keymap: Keymap,
    status: Status,
    transcript: Transcript,
    reading: Reading,
    visit: Option<Visit>,
    ledger: Ledger,
    history: History,
    completion: Completion,
    dialogs: Dialogs,
    footer: Footer,
    commands: Vec<CommandSpec>,
    /// Prompts that the model has yet to see.
    waiting: Vec<Arc<UserQueued>>,
    /// By plugin and key.
    panels: BTreeMap<(String, String), Cells>,
    /// A remark that lasts until the next key.
    remark: Option<String>,
    /// The last key was an interrupt, so another exits.
    leaving: bool,
    focused: bool,
    turn_started: i64,
    folder: String,
    /// The session's name, or else its first prompt.
    subject: Option<String>,
    /// For the start screen, once it is known.
    overview: Option<Overview>,
    /// The start screen's rows, and the width that they were laid out for.
    welcome: Option<(usize, Rows)>,
    /// Fills the screen. An unchanged row is known by its address.
    blank: Rc<Row>,
    /// What the key for tool output goes on to from `Expanded`.
    tersest: ToolOutput,
    /// The card that the last key opened.
    opened_card: Option<CellId>,
    /// Images from the clipboard. Their files last as long as this does.
    pasted_images: Vec<tempfile::TempPath>,
}

impl App {
    pub(crate) fn new(settings: &Settings, around: Surroundings, mailbox: &Mailbox) -> Self {
        let keymap = Keymap::new(&settings.keys);
        let shown = Presentation {
            width: 80,
            now: 0,
            tool_output: settings.tool_output,
            fold_reasoning: settings.fold_reasoning,
            expand_key: keymap.name(Action::ToolOutput),
            is_inline: settings.inline,
            has_colour: around.colours != Colours::None,
            highlighter: Rc::new(RefCell::new(Highlighter::new(mailbox.clone()))),
        };
        let folder = around.cwd.file_name().map_or(&*around.cwd, Path::new).display().to_string();
        Self {
            effects: Vec::new(),
            editor: Editor::default(),
            inline: settings.inline,
            keymap,
            status: Status::new(
                Motion::new(around.colours, settings.animation),
                settings.status_line,
            ),
            transcript: Transcript::new(shown),
            reading: Reading::default(),
            visit: None,
            ledger: Ledger::default(),
            history: History::new(around.history),
            footer: Footer::new(&around.cwd, around.home.as_deref(), settings.inline),
            completion: Completion::new(around.cwd, mailbox.clone()),
            dialogs: Dialogs::default(),
            commands: Vec::new(),
            waiting: Vec::new(),
            panels: BTreeMap::new(),
            remark: None,
            leaving: false,
            focused: true,
            turn_started: 0,
            folder,
            subject: None,
            overview: None,
            welcome: None,
            blank: Rc::default(),
            tersest: match settings.inline || settings.tool_output == ToolOutput::Hidden {
                true => ToolOutput::Hidden,
                false => ToolOutput::Turns,
            },
            opened_card: None,
            pasted_images: Vec::new(),
        }
    }

    pub(crate) fn receive(&mut self, message: Message) {
        self.welcome = None;
        match message {
            Message::Replay(opening) => self.replay(opening),
            Message::Backlog(backlog) => self.catch_up(backlog),
            Message::Live(event) => self.live(&event),
            Message::Visited(number, news) => self.visited(number, news),
            Message::Coloured(coloured) => self.shown().highlighter.borrow_mut().learn(coloured),
            Message::Candidates(request, found) => self.completion.receive(&request, found),
            Message::Command(command, args) => self.command(command, &args),
            Message::Overview(overview) => self.overview = Some(overview),
            Message::Image(Ok(file)) => {
                self.attach(&file, "from the clipboard");
                self.pasted_images.push(file);
            }
            Message::Image(Err(why)) => self.remark = Some(why.into()),
            Message::Exit(exit) => self.effects.push(Effect::Exit(exit)),
            Message::Panic(report) => self.notice(report),
        }
    }

    /// Shows an error that belongs to the screen and not to the session.
    pub(crate) fn notice(&mut self, text: String) {
        self.own_transcript().show(Cell::notice(Level::Error, text));
    }

    /// When the screen next changes by itself, if ever.
    pub(crate) fn next_frame(&self, now: i64) -> Option<i64> {
        self.status.next_frame(now).into_iter().chain(self.dialogs.next_frame(now)).min()
    }

    /// Whether a search needs another frame at once.
    pub(crate) fn is_reading_log(&self) -> bool {
        self.reading.is_hunting()
    }

    pub(crate) fn progress(&self, now: i64) -> bool {
        self.status.progress(now)
    }

    pub(crate) fn title(&self) -> Row {
        let subject = self.subject.as_ref().unwrap_or(&self.folder);
        Row::new("tellin · ", theme::PLAIN).with(subject, theme::PLAIN).shortened(60)
    }

    /// Whether the session has anything in it to come back to.
    pub(crate) fn has_conversation(&self) -> bool {
        self.subject.is_some()
    }

    /// What `$EDITOR` is opened on: a dialog's text, or else the draft.
    pub(crate) fn text_to_edit(&mut self) -> &mut Editor {
        self.dialogs.long_text().unwrap_or(&mut self.editor)
    }

    fn shown(&self) -> &Presentation {
        self.transcript.cells.shown()
    }

    fn live(&mut self, event: &Event) {
        self.status.apply(event);
        self.own_transcript().apply(event);
        self.footer.apply(&event.body);
        self.note(event);
        match &event.body {
            Body::TurnStart(_) => self.turn_started = event.time,
            Body::TurnEnd(_) if event.time - self.turn_started >= LONG_TURN_MS => {
                self.notify("The turn has ended");
            }
            Body::AskOpen(ask) => {
                self.dialogs.open(ask, self.transcript.cells.shown());
                self.notify("Waiting for you");
            }
            Body::AskClose(close) => self.dialogs.close(Asker::Agent(close.id)),
            Body::CommandList(list) => {
                self.commands.clone_from(&list.commands);
                self.completion.list_commands(&self.commands);
            }
            Body::ChildShow(child) => self.effects.push(Effect::Visit(child.id.clone())),
            Body::UiPanel(panel) => self.set_panel(panel),
            Body::UiDraft(draft) => {
                self.editor.prepend(&draft.text);
                if let Some(plugin) = &draft.plugin {
                    self.remark = Some(format!("Plugin {plugin} wrote in the draft"));
                }
            }
            Body::UiNotify(notice) => {
                let text = format!("Plugin {}: {}", notice.plugin, notice.text);
                self.effects.push(Effect::Announce(text.clone()));
                self.remark = Some(text);
            }
            // What the user is writing must not be lost.
            Body::UiExit(_) if !self.editor.is_empty() || self.dialogs.is_open() => {
                self.remark = Some("Not exiting, since you are writing. /exit leaves".into());
            }
            Body::UiExit(_) => self.effects.push(Effect::Exit(Exit::Done)),
            Body::SessionSaving(saving) => {
                if let Some(error) = &saving.error {
                    self.notice(format!("The session is not being saved: {error}"));
                }
            }
            _ => {}
        }
    }

    fn notify(&mut self, text: &'static str) {
        self.effects.extend((!self.focused).then_some(Effect::Notify(text)));
    }

    fn set_panel(&mut self, panel: &UiPanel) {
        let key = (panel.plugin.clone(), panel.key.clone());
        let Some(card) = panel.card.clone() else { return drop(self.panels.remove(&key)) };
        let mut cells = Cells::new(self.shown().clone());
        cells.push(Cell::Card { plugin: Some(key.0.clone()), title: String::new(), card }, None);
        self.panels.insert(key, cells);
    }

    fn command(&mut self, command: ScreenCommand, args: &str) {
        match command {
            ScreenCommand::Exit => self.effects.push(Effect::Exit(Exit::Done)),
            ScreenCommand::Help => {
                let first = self.transcript.cells.end();
                for card in commands::help(&self.keymap, &self.commands) {
                    self.transcript.show(Cell::Card { plugin: None, title: String::new(), card });
                }
                if !self.inline {
                    self.reading.jump_to(&mut self.transcript.cells, first);
                }
            }
            ScreenCommand::Copy => {
                let answer = self.transcript.last_answer();
                let (found, missing) = match args {
                    "" => (answer, "There is no answer to copy yet"),
                    "code" => (
                        answer.as_deref().and_then(commands::last_code_block),
                        "The last answer has no code block",
                    ),
                    _ => (None, "Write /copy for the last answer, or /copy code for its code"),
                };
                match found {
                    Some(text) => self.copy(text),
                    None => self.remark = Some(missing.into()),
                }
            }
            ScreenCommand::Clear => {
                let end = self.transcript.running_header().unwrap_or(self.transcript.cells.end());
                self.reading.clear_before(end);
                self.ledger.skip_to(end);
                self.effects.push(Effect::Clear);
            }
            ScreenCommand::Search => self.search(args),
        }
    }

    fn copy(&mut self, text: String) {
        let size = counted(text.chars().count(), "character");
        self.remark = Some(format!("Sent {size} to the clipboard"));
        self.effects.push(Effect::Copy(text));
    }

    fn search(&mut self, text: &str) {
        match self.inline {
            true => self.remark = Some("In inline mode, use the terminal's own search".into()),
            false => self.reading.search(&mut self.transcript.cells, text),
        }
    }
}

#[cfg(test)]
mod tests;
