//! Colours code on a thread of its own, which starts with the first code block in view.
//!
//! Layout never waits: it uses what is known, and is done again when more is. One job runs at a
//! time, so code that has left the view is never coloured.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc;

use ratatui::style::Style;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use crate::mailbox::{Mailbox, Message};
use crate::text::Row;
use crate::theme;

const REMEMBERED: usize = 16;
/// Grammars can take very long over one line of minified code.
const LONGEST_LINE: usize = 1000;

/// The first entry that matches the innermost scope decides.
const STYLES: [(&str, Style); 13] = [
    ("comment", theme::DIM),
    ("string", theme::GOOD),
    ("constant", theme::ACCENT),
    ("keyword.operator", theme::PLAIN),
    ("keyword", theme::KEYWORD),
    ("storage", theme::KEYWORD),
    ("entity.name", theme::FUNCTION),
    ("support.function", theme::FUNCTION),
    ("support.macro", theme::FUNCTION),
    ("variable.function", theme::FUNCTION),
    ("support.type", theme::ACCENT),
    ("markup.inserted", theme::GOOD),
    ("markup.deleted", theme::BAD),
];

pub(super) type Span = (Range<usize>, Style);

/// How a text is read.
#[derive(Clone, PartialEq)]
pub(crate) struct Language {
    /// A name or a file extension.
    pub name: String,
    /// Each line follows a sign, and is read by itself: a hunk may begin inside a string.
    pub is_diff: bool,
}

impl Language {
    pub(super) fn named(name: &str) -> Self {
        Self { name: name.into(), is_diff: false }
    }
}

/// Code, and the styles of its parts in order.
#[derive(Clone)]
pub(crate) struct Coloured {
    language: Language,
    code: String,
    spans: Vec<Span>,
}

impl Coloured {
    fn begins(&self, language: &Language, code: &str) -> bool {
        self.language == *language && code.starts_with(&self.code)
    }
}

pub(crate) struct Highlighter {
    mailbox: Mailbox,
    jobs: Option<mpsc::Sender<Coloured>>,
    busy: bool,
    known: VecDeque<Coloured>,
    generation: u64,
}

impl Highlighter {
    pub(crate) fn new(mailbox: Mailbox) -> Self {
        Self { mailbox, jobs: None, busy: false, known: VecDeque::new(), generation: 0 }
    }

    /// Changes whenever more is known.
    pub(crate) fn generation(&self) -> u64 {
        self.generation
    }

    pub(crate) fn learn(&mut self, coloured: Coloured) {
        self.known.retain(|known| !known.begins(&coloured.language, &coloured.code));
        self.known.truncate(REMEMBERED);
        self.known.push_front(coloured);
        (self.busy, self.generation) = (false, self.generation + 1);
    }

    /// What is known of `code`'s colours, and whether that is all of them.
    pub(crate) fn colours(&mut self, language: &Language, code: &str) -> (&[Span], bool) {
        if language.name.is_empty() {
            return (&[], true);
        }
        let covers = |known: &Coloured| known.language == *language && known.code.starts_with(code);
        if let Some(index) = self.known.iter().position(covers) {
            return (&self.known[index].spans, true);
        }
        if !std::mem::replace(&mut self.busy, true) {
            let jobs = self.jobs.get_or_insert_with(|| start(self.mailbox.clone()));
            let job = Coloured { language: language.clone(), code: code.into(), spans: vec![] };
            let _ = jobs.send(job);
        }
        let start = self.known.iter().find(|known| known.begins(language, code));
        (start.map_or(&[], |known| &known.spans), false)
    }
}

/// The line at offset `at` of a document, in which the code that `spans` describe is at `origin`.
pub(super) fn paint(line: &str, at: usize, base: Style, spans: &[Span], origin: usize) -> Row {
    if line.is_empty() {
        return Row::of_line(line, base, at);
    }
    let (mut row, mut done, start) = (Row::default(), 0, at - origin);
    let mut paint_until = |end: usize, style| {
        let end = end.saturating_sub(start).min(line.len());
        row.push_source(&line[done..end], style, at + done..at + end);
        done = end;
    };
    let first = spans.partition_point(|(range, _)| range.end <= start);
    for (range, style) in spans[first..].iter().take_while(|(r, _)| r.start < start + line.len()) {
        paint_until(range.start, base);
        paint_until(range.end, base.patch(*style));
    }
    paint_until(start + line.len(), base);
    row
}

fn start(mailbox: Mailbox) -> mpsc::Sender<Coloured> {
    let (sender, jobs) = mpsc::channel::<Coloured>();
    std::thread::spawn(move || {
        let scopes = STYLES.iter().filter_map(|(name, s)| Some((Scope::new(name).ok()?, *s)));
        let syntaxes = two_face::syntax::extra_newlines();
        let mut worker = Worker { syntaxes, styles: scopes.collect(), progress: None };
        for mut job in jobs {
            job.spans = worker.spans(&job.language, &job.code).unwrap_or_default();
            mailbox.post(Message::Coloured(job));
        }
    });
    sender
}

struct Worker {
    syntaxes: SyntaxSet,
    styles: Vec<(Scope, Style)>,
    /// The whole lines of the last job, from which a growing block carries on.
    progress: Option<Progress>,
}

#[derive(Clone)]
struct Progress {
    done: Coloured,
    parser: ParseState,
    scopes: ScopeStack,
}

impl Worker {
    fn spans(&mut self, language: &Language, code: &str) -> Option<Vec<Span>> {
        let mut progress = match self.progress.take() {
            Some(progress) if progress.done.begins(language, code) => progress,
            _ => Progress {
                done: Coloured { language: language.clone(), code: String::new(), spans: vec![] },
                parser: self.parser(language)?,
                scopes: ScopeStack::new(),
            },
        };
        let rest = &code[progress.done.code.len()..];
        let (whole, unfinished) = rest.split_at(rest.rfind('\n').map_or(0, |at| at + 1));
        for line in whole.split_inclusive('\n') {
            self.read(&mut progress, line)?;
        }
        self.progress = Some(progress.clone());
        self.read(&mut progress, unfinished)?;
        Some(progress.done.spans)
    }

    fn parser(&self, language: &Language) -> Option<ParseState> {
        self.syntaxes.find_syntax_by_token(&language.name).map(ParseState::new)
    }

    fn read(&self, progress: &mut Progress, mut line: &str) -> Option<()> {
        progress.done.code.push_str(line);
        if progress.done.language.is_diff {
            line = line.strip_prefix(['+', '-', ' ']).unwrap_or_default();
            progress.parser = self.parser(&progress.done.language)?;
            progress.scopes = ScopeStack::new();
        }
        let start = progress.done.code.len() - line.len();
        if line.len() > LONGEST_LINE {
            return Some(());
        }
        let changes = progress.parser.parse_line(line, &self.syntaxes).ok()?;
        let changes = changes.into_iter().map(|(at, change)| (at, Some(change)));
        let mut from = 0;
        for (until, change) in changes.chain([(line.len(), None)]) {
            if until > from {
                let span = self.style(&progress.scopes).map(|s| (start + from..start + until, s));
                progress.done.spans.extend(span);
                from = until;
            }
            if let Some(change) = change {
                progress.scopes.apply(&change).ok()?;
            }
        }
        Some(())
    }

    fn style(&self, scopes: &ScopeStack) -> Option<Style> {
        scopes.as_slice().iter().rev().find_map(|scope| {
            let entry = self.styles.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
            entry.map(|(_, style)| *style)
        })
    }
}
