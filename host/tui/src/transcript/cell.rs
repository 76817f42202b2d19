//! The kinds of transcript cell. A cell shares its event's data, and derives its text and its look
//! only when it is in view or searched, which keeps a replay cheap.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use ratatui::style::Style;
use tellin_base::text::counted;
use tellin_events::{
    AssistantMessage, Block, Card, Content, Level, SHELL, Source, UiNotice, UserMessage,
};

use super::cells::Presentation;
use super::header::Header;
use super::summary::Summary;
use super::thought;
use super::tool::Call;
use crate::document::{Format, Setting};
use crate::settings::ToolOutput;
use crate::text::{Row, first_line, hang};
use crate::theme::{self, Role};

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
    /// A question's own words, with no blank row before them.
    Words(String, Style),
    Summary(Summary),
}

pub(crate) enum Speech {
    Streaming(String),
    /// No more will come, though the reply is not whole.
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
    /// Shows only this many rows of it.
    pub fold: Option<usize>,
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
            | Self::Aside(text)
            | Self::Words(text, _) => text.into(),
            Self::Summary(summary) => summary.text().into(),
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

    /// Whether a finished turn that is folded does without it.
    pub(super) fn is_detail(&self) -> bool {
        match self {
            Self::Speech { reasoning: false, text: Speech::Logged(reply, _) } => {
                reply.calls().next().is_some()
            }
            Self::Speech { reasoning, .. } => *reasoning,
            Self::Header(_) | Self::Call(_) | Self::Output(_) => true,
            Self::User(message) => !matches!(message.source, Source::User | Source::Plugin(_)),
            _ => false,
        }
    }

    /// `is_expanded` shows all of the cell. A header gives its date unless it is that of `earlier`.
    pub(super) fn look(&self, shown: &Presentation, is_expanded: bool, earlier: i64) -> Look {
        let width = shown.width;
        let head = |head| Look { head, ..Look::default() };
        match self {
            Self::User(message) => user_look(message, width, is_expanded),
            Self::Header(header) => Look { gap: true, ..head(header.rows(shown, earlier)) },
            Self::Speech { reasoning: true, .. } if !is_expanded => {
                head(thought::rows(&self.text(), self.is_open(), width))
            }
            Self::Speech { reasoning, .. } => {
                let style = if *reasoning { theme::THOUGHT } else { theme::PLAIN };
                let body =
                    Setting { has_bare_code: shown.is_inline, ..setting(Format::Markdown, style) };
                Look { body: Some(body), ..Look::default() }
            }
            Self::Call(call) => call.look(width, is_expanded),
            Self::Output(_) if shown.tool_output == ToolOutput::Hidden && !is_expanded => {
                Look::default()
            }
            Self::Output(call) => call.output_look(width, is_expanded),
            Self::Notice(notice) => notice_look(notice),
            Self::Card { plugin, title, card } => card_look(plugin.as_deref(), title, card, width),
            Self::Aside(_) => Look::apart(setting(Format::Words, theme::DIM)),
            Self::Words(_, style) => {
                Look { body: Some(setting(Format::Words, *style)), ..Look::default() }
            }
            Self::Summary(summary) => Look { gap: true, ..head(summary.rows(shown, is_expanded)) },
        }
    }
}

impl Look {
    fn apart(body: Setting) -> Self {
        Self { gap: true, body: Some(body), ..Self::default() }
    }
}

fn setting(format: Format, style: Style) -> Setting {
    Setting { format, style, gutter: margin(), ..Setting::default() }
}

/// Text starts here. What stands to the left of it says whose the row is, and no text can.
pub(crate) fn margin() -> Row {
    Row::blank(2)
}

/// What a program or a tool has printed stands behind this.
pub(super) fn output_gutter() -> Row {
    margin().with("│ ", theme::DIM)
}

/// Marks a row as a plugin's, so that it cannot pass for the host's or the model's.
pub(crate) fn plugin_bar() -> Row {
    Row::new("│ ", theme::PLUGIN)
}

fn plugin_name(plugin: &str) -> Row {
    plugin_bar().with(&format!("plugin {plugin}"), theme::PLUGIN)
}

fn user_look(message: &UserMessage, width: usize, is_expanded: bool) -> Look {
    let mut body = setting(Format::Words, theme::DIM);
    let mut head = Vec::new();
    match &message.source {
        Source::User => {
            let lead = Row::new("You  ", theme::HEADING);
            let images =
                message.content.iter().filter(|it| matches!(it, Content::Image { .. })).count();
            let attached = format!("▣ {} attached", counted(images, "image"));
            body = Setting {
                gutter: Row::blank(lead.width()),
                lead: Some(lead),
                trailer: (images > 0).then(|| Row::new(&attached, theme::ACCENT)),
                tint: Some(Role::Band),
                ..Setting::default()
            };
        }
        Source::Plugin(plugin) => {
            head.push(plugin_name(plugin).with(" · to the model", theme::DIM));
            body.gutter = plugin_bar();
        }
        Source::Instructions(_) => {}
        Source::Shell | Source::Host | Source::Other(_) => {
            let title = margin().with("▸ Told to the model", theme::DIM);
            if !is_expanded {
                let title =
                    title.with(": ", theme::DIM).with(first_line(&message.shown()), theme::DIM);
                return Look { gap: true, head: vec![title.shortened(width)], ..Look::default() };
            }
            head.push(title);
        }
    }
    Look { head, fold: (!is_expanded).then_some(PROMPT_ROWS), ..Look::apart(body) }
}

fn card_look(plugin: Option<&str>, title: &str, card: &Card, width: usize) -> Look {
    let format = match card_format(card) {
        // A slash command answers in sentences, and so does the host in a question.
        Format::Verbatim if title.starts_with('/') || plugin.is_none() && title.is_empty() => {
            Format::Words
        }
        format => format,
    };
    let gutter = if plugin.is_some() { plugin_bar() } else { margin() };
    let mut head = Vec::new();
    match plugin.map(plugin_name) {
        Some(name) if title.is_empty() => head.push(name),
        Some(name) => head.push(name.with(" · ", theme::DIM).with(title, theme::BOLD)),
        None if title.is_empty() => {}
        None => head.extend(hang(&gutter, &gutter, Row::new(title, theme::BOLD), width)),
    }
    if let Card::Diff { path, .. } = card {
        head.extend(hang(&gutter, &gutter, Row::new(path, theme::HEADING).linked(path), width));
    }
    let is_shell = plugin.is_none() && title.starts_with(SHELL);
    let gutter = if is_shell { output_gutter() } else { gutter };
    Look { head, ..Look::apart(Setting { gutter, ..setting(format, theme::PLAIN) }) }
}

fn notice_look(notice: &UiNotice) -> Look {
    let (mark, style) = match notice.level {
        Level::Info => ("", theme::PLAIN),
        Level::Warning => ("! ", theme::WARNING),
        Level::Error => ("✗ ", theme::BAD),
    };
    let mut body = setting(Format::Words, style);
    let mark = Row::new(mark, style.patch(theme::BOLD));
    let Some(plugin) = &notice.plugin else {
        body.lead = Some(mark).filter(|mark| mark.width() > 0);
        return Look::apart(body);
    };
    body.gutter = plugin_bar().before(&Row::blank(mark.width()));
    body.lead = Some(plugin_bar().before(&mark));
    Look { head: vec![plugin_name(plugin)], ..Look::apart(body) }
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
        Card::Text(text)
        | Card::Markdown(text)
        | Card::Code { text, .. }
        | Card::Diff { unified: text, .. } => text.into(),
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
        Card::Code { language, .. } => Format::Code(language.clone()),
        Card::Diff { path, .. } => Format::Diff { path: path.clone(), is_brief: false },
        Card::Table { .. } => Format::Table,
    }
}
