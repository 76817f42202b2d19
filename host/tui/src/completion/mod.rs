//! Completion for `/commands`, their arguments, `@files` and the words that plugins know.

mod files;

use std::path::PathBuf;

use tellin_events::{Choice, CommandSpec};

use crate::commands::describe;
use crate::editor::Editor;
use crate::keys::Action;
use crate::list::List;
use crate::mailbox::Mailbox;
use crate::text::Row;
use files::Finder;

/// Nothing longer is taken for the start of a name.
const LONGEST: usize = 512;
/// The commands that lead the list.
const COMMON: [&str; 8] = ["model", "new", "resume", "compact", "diff", "undo", "mode", "help"];

/// What the text before the caret asks to have completed.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Request {
    Command(String),
    Arguments {
        command: String,
        typed: String,
    },
    File(String),
    /// A word that begins with this command's sign, which is part of `typed`.
    Word {
        command: String,
        typed: String,
    },
}

impl Request {
    fn of(editor: &Editor, commands: &[CommandSpec]) -> Option<Self> {
        let before = editor.before_caret();
        let near = &before[before.ceil_char_boundary(before.len().saturating_sub(LONGEST))..];
        let word = near.rsplit(char::is_whitespace).next()?;
        if let Some(path) = word.strip_prefix('@') {
            return Some(Self::File(path.into()));
        }
        let is_whole = near.len() == editor.text().len() && !near.contains('\n');
        let Some(line) = near.strip_prefix('/').filter(|_| is_whole) else {
            let has_sign =
                |it: &&CommandSpec| it.sign.as_ref().is_some_and(|it| word.starts_with(it));
            let command = commands.iter().find(has_sign)?.name.clone();
            return Some(Self::Word { command, typed: word.into() });
        };
        Some(match line.split_once(' ') {
            Some((name, typed)) => Self::Arguments { command: name.into(), typed: typed.into() },
            None => Self::Command(line.into()),
        })
    }

    fn typed(&self) -> &str {
        let (Self::Command(typed)
        | Self::Arguments { typed, .. }
        | Self::File(typed)
        | Self::Word { typed, .. }) = self;
        typed
    }
}

pub(crate) struct Completion {
    root: PathBuf,
    mailbox: Mailbox,
    finder: Option<Finder>,
    request: Option<Request>,
    list: List,
    /// The list answers `request`, not an earlier one.
    current: bool,
    /// The user has seen the list, and has moved within it.
    seen: bool,
    moved: bool,
}

impl Completion {
    pub(crate) fn new(root: PathBuf, mailbox: Mailbox) -> Self {
        let (finder, request, list) = (None, None, List::default());
        Self { root, mailbox, finder, request, list, current: false, seen: false, moved: false }
    }

    /// Follows the editor. Gives the request if only the agent can answer it.
    pub(crate) fn update(&mut self, editor: &Editor, commands: &[CommandSpec]) -> Option<Request> {
        let request = Request::of(editor, commands);
        if request == self.request {
            return None;
        }
        let kind = |request: &Option<Request>| request.as_ref().map(std::mem::discriminant);
        if kind(&request) != kind(&self.request) {
            (self.list, self.finder) = (List::default(), None);
        }
        (self.request, self.current, self.seen, self.moved) = (request, false, false, false);
        match self.request.as_ref()? {
            Request::Command(_) => self.list_commands(commands),
            Request::File(typed) => {
                let start = || Finder::start(self.root.clone(), self.mailbox.clone());
                self.finder.get_or_insert_with(start).find(typed);
            }
            Request::Arguments { .. } | Request::Word { .. } => return self.request.clone(),
        }
        None
    }

    /// Brings an open list of commands up to date.
    pub(crate) fn list_commands(&mut self, commands: &[CommandSpec]) {
        let Some(Request::Command(typed)) = &self.request else { return };
        let mut named: Vec<_> = commands.iter().collect();
        named.sort_by_key(|command| {
            COMMON.iter().position(|name| *name == command.name).unwrap_or(COMMON.len())
        });
        let choices = named
            .into_iter()
            .map(|c| Choice { label: format!("/{}", c.name), detail: describe(c) });
        self.list = List::new(choices.collect());
        self.list.filter(&format!("/{typed}"), false);
        self.current = true;
    }

    pub(crate) fn receive(&mut self, request: &Request, candidates: Vec<String>) {
        if self.request.as_ref() != Some(request) || self.moved {
            return;
        }
        let choices = candidates.into_iter().map(|label| Choice { label, detail: String::new() });
        (self.list, self.current) = (List::new(choices.collect()), true);
        if let Request::Arguments { typed, .. } = request {
            self.list.filter(typed, false);
        }
    }

    /// Closes the list until the text changes.
    pub(crate) fn dismiss(&mut self) {
        (self.list, self.moved) = (List::default(), true);
    }

    /// Takes a key while the list is open. Submitting is passed on, unless it picks a word of a prompt.
    pub(crate) fn act(&mut self, action: Action, editor: &mut Editor) -> bool {
        let Some((request, (_, choice))) = self.request.as_ref().zip(self.list.selected()) else {
            return false;
        };
        let (typed, is_file) = (request.typed(), matches!(request, Request::File(_)));
        let is_word = matches!(request, Request::Word { .. });
        let is_command = matches!(request, Request::Command(_));
        let name = match request {
            Request::Command(_) => &choice.label[1..],
            Request::Word { .. } => choice.label.split(' ').next().unwrap_or_default(),
            _ => &choice.label,
        };
        let is_in_prompt = is_file || is_word;
        let space = if name.ends_with('/') { "" } else { " " };
        let end = editor.before_caret().len();
        match action {
            Action::Complete if self.current => {
                let space = if is_in_prompt || is_command { space } else { "" };
                editor.replace(end - typed.len()..end, &[name, space].concat());
                true
            }
            Action::Submit => {
                // Enter only ever picks what the user has seen and evidently means.
                let evident = is_file || is_command && !typed.is_empty() && name.starts_with(typed);
                let picks = self.current && name != typed && (self.moved || self.seen && evident);
                if picks {
                    let space = if is_in_prompt { space } else { "" };
                    editor.replace(end - typed.len()..end, &[name, space].concat());
                }
                picks && is_in_prompt
            }
            Action::Cancel => {
                self.dismiss();
                true
            }
            _ => {
                let moves = self.list.act(action);
                self.moved |= moves;
                moves
            }
        }
    }

    pub(crate) fn rows(&mut self, width: usize, height: usize) -> Vec<Row> {
        let rows = self.list.rows(width, height);
        self.seen = self.current && !rows.is_empty();
        rows
    }
}
