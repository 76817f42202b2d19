//! The kinds of transcript cell. A cell shares its event's data, and derives its text and its look
//! only when it is in view or searched, which keeps a replay cheap.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use tellin_events::{AssistantMessage, Block, Card, Level, Source, UiNotice, UserMessage};

use super::cells::Presentation;
use super::header::Header;
use super::tool::Call;
use crate::document::{Format, Setting};
use crate::settings::ToolOutput;
use crate::text::Row;
use crate::theme;

/// A longer prompt is folded, as tool output is.
const PROMPT_ROWS: usize = 24;

pub(crate) enum Cell {
    User(Arc<UserMessage>),
    Header(Header),
    Speech {
        reasoning: bool,
        text: Speech,
    },
    Call(Call),
    Output(Call),
    Notice(Arc<UiNotice>),
    Card {
        plugin: Option<String>,
        title: String,
        card: Card,
    },
    /// A dim line from tellin itself.
    Aside(String),
}

pub(crate) enum Speech {
    Streaming(String),
    /// Cut off by the user's leaving.
    Stopped(String),
    Logged(Arc<AssistantMessage>, Range<usize>),
}

/// How a cell is drawn.
#[derive(Default)]
pub(crate) struct Look {
    /// A blank row goes first.
    pub gap: bool,
    pub head: Vec<Row>,
    /// How to draw the cell's text, if it shows.
    pub body: Option<Setting>,
    pub fold: Option<Fold>,
}

/// Shows only this many rows of a long text.
#[derive(Clone, Copy)]
pub(crate) struct Fold {
    pub rows: usize,
    pub from_end: bool,
}

impl Cell {
    pub(crate) fn notice(level: Level, text: String) -> Self {
        Self::Notice(Arc::new(UiNotice { plugin: None, level, text }))
    }

    /// Stands for a part of the log that could not be read.
    pub(crate) fn unreadable(error: &std::io::Error) -> Self {
        let text = format!("Part of the session's log cannot be read: {error}. Check its disk.");
        Self::notice(Level::Error, text)
    }

    /// The source text: what is searched and copied.
    pub(crate) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Header(_) => "".into(),
            Self::User(message) => match &message.source {
                Source::Instructions(path) => format!("Following {path}").into(),
                _ => message.shown().into(),
            },
            Self::Speech { text: Speech::Streaming(text) | Speech::Stopped(text), .. }
            | Self::Aside(text) => text.into(),
            Self::Speech { text: Speech::Logged(message, blocks), .. } => {
                let texts = message.blocks[blocks.clone()].iter().filter_map(speech_of);
                texts.map(|(_, text)| Cow::from(text)).reduce(|a, b| a + b).unwrap_or_default()
            }
            Self::Call(call) => call.summary(),
            Self::Output(call) => call.output(),
            Self::Notice(notice) => (&notice.text).into(),
            Self::Card { card, .. } => card_text(card),
        }
    }

    /// Whether anything about the cell may still change.
    pub(crate) fn is_open(&self) -> bool {
        match self {
            Self::Speech { text, .. } => matches!(text, Speech::Streaming(_)),
            Self::Call(call) | Self::Output(call) => call.is_running(),
            _ => false,
        }
    }

    /// `unfolded` shows the whole of a cell that would be folded or hidden.
    pub(crate) fn look(&self, shown: &Presentation, unfolded: bool) -> Look {
        let detail = if unfolded { ToolOutput::Expanded } else { shown.tool_output };
        let mut look = match self {
            Self::User(message) => user_look(message),
            Self::Header(header) => {
                Look { gap: true, head: header.rows(shown.now, shown.width), ..Look::default() }
            }
            Self::Speech { reasoning: false, .. } => Look::of(Format::Markdown, theme::PLAIN),
            Self::Speech { .. } if shown.fold_reasoning && !unfolded => {
                let note = format!("Reasoning is folded · {} shows it", shown.reasoning_key);
                let head = (!self.text().is_empty()).then(|| Row::new(&note, theme::DIM));
                Look { head: head.into_iter().collect(), ..Look::default() }
            }
            Self::Speech { .. } => Look::of(Format::Markdown, theme::DIM.patch(theme::ITALIC)),
            Self::Call(call) => call.look(),
            Self::Output(_) if detail == ToolOutput::Hidden => Look::default(),
            Self::Output(call) => call.output_look(),
            Self::Notice(notice) => notice_look(notice),
            Self::Card { plugin, title, card } => {
                let format = match card_format(card) {
                    // A slash command answers in sentences.
                    Format::Verbatim if title.starts_with('/') => Format::Words,
                    format => format,
                };
                let mut look = Look::of(format, theme::PLAIN);
                look.head.extend((!title.is_empty()).then(|| Row::new(title, theme::BOLD)));
                if let Card::Diff { path, .. } = card {
                    look.head.push(Row::new(path, theme::BOLD));
                }
                Look { gap: true, ..look }.under(plugin.as_deref())
            }
            Self::Aside(_) => Look { gap: true, ..Look::of(Format::Words, theme::DIM) },
        };
        look.fold.take_if(|_| detail == ToolOutput::Expanded);
        look
    }
}

impl Look {
    pub(crate) fn of(format: Format, style: ratatui::style::Style) -> Self {
        Self { body: Some(Setting { format, style, ..Setting::default() }), ..Self::default() }
    }

    /// Marks every row as a plugin's, so that none can pass for the host's or the model's.
    fn under(mut self, plugin: Option<&str>) -> Self {
        let (Some(plugin), Some(body)) = (plugin, &mut self.body) else { return self };
        body.gutter = plugin_bar();
        let name = plugin_bar().with(&format!("plugin {plugin}"), theme::PLUGIN);
        match self.head.first_mut() {
            Some(title) => *title = name.with(" · ", theme::DIM).before(title),
            None => self.head.push(name),
        }
        self.head[1..].iter_mut().for_each(|row| *row = plugin_bar().before(row));
        self
    }
}

pub(crate) fn plugin_bar() -> Row {
    Row::new("│ ", theme::PLUGIN)
}

fn user_look(message: &UserMessage) -> Look {
    let fold = Some(Fold { rows: PROMPT_ROWS, from_end: false });
    let style = if message.source == Source::User { theme::PLAIN } else { theme::DIM };
    let mut look = Look { gap: true, fold, ..Look::of(Format::Words, style) };
    match &message.source {
        Source::User => look.head.push(Row::new("You", theme::ACCENT.patch(theme::BOLD))),
        Source::Plugin(plugin) => {
            look.head.push(Row::new("to the model", theme::DIM));
            return look.under(Some(plugin));
        }
        Source::Shell | Source::Host | Source::Other(_) => {
            look.head.push(Row::new("Told to the model", theme::DIM));
            look.fold = Some(Fold { rows: 2, from_end: false });
        }
        Source::Instructions(_) => {}
    }
    look
}

fn notice_look(notice: &UiNotice) -> Look {
    let (mark, style) = match notice.level {
        Level::Info => ("", theme::PLAIN),
        Level::Warning => ("! ", theme::WARNING),
        Level::Error => ("✗ ", theme::BAD),
    };
    let look = Look { gap: true, ..Look::of(Format::Words, style) };
    let mut look = look.under(notice.plugin.as_deref());
    if let Some(body) = &mut look.body {
        body.lead = Some(body.gutter.clone().with(mark, style.patch(theme::BOLD)));
        body.gutter.push(&" ".repeat(mark.chars().count()), theme::PLAIN);
    }
    look
}

/// Whether a block is reasoning, and its text, unless it is a call.
pub(super) fn speech_of(block: &Block) -> Option<(bool, &str)> {
    match block {
        Block::Reasoning { text, .. } => Some((true, text)),
        Block::Text { text, .. } => Some((false, text)),
        Block::ToolCall { .. } | Block::Other(_) => None,
    }
}

pub(super) fn card_text(card: &Card) -> Cow<'_, str> {
    match card {
        Card::Text(text) | Card::Markdown(text) | Card::Diff { unified: text, .. } => text.into(),
        Card::Other(_) => Card::UNKNOWN.into(),
        Card::Table { header, rows } => {
            let record = |cells: &Vec<String>| {
                let cells = cells.iter().map(|cell| cell.replace(['\t', '\n'], " "));
                cells.collect::<Vec<_>>().join("\t") + "\n"
            };
            std::iter::once(header).chain(rows).map(record).collect::<String>().into()
        }
    }
}

pub(super) fn card_format(card: &Card) -> Format {
    match card {
        Card::Text(_) | Card::Other(_) => Format::Verbatim,
        Card::Markdown(_) => Format::Markdown,
        Card::Diff { .. } => Format::Diff,
        Card::Table { .. } => Format::Table,
    }
}
