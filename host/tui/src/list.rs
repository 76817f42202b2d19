//! The one filterable list. It serves pickers, history search and completion.

use nucleo_matcher::pattern::{AtomKind, CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};
use tellin_events::Choice;

use crate::keys::Action;
use crate::text::{Row, first_line};
use crate::theme::{self, Role};

/// Scores texts against a query whose words may each match loosely, in any order.
pub(crate) struct Fuzzy {
    pattern: Pattern,
    matcher: Matcher,
    scratch: Vec<char>,
}

impl Fuzzy {
    pub(crate) fn new(query: &str, config: Config) -> Self {
        let query = &query[..query.floor_char_boundary(256)];
        let pattern =
            Pattern::new(query, CaseMatching::Ignore, Normalization::Smart, AtomKind::Fuzzy);
        Self { pattern, matcher: Matcher::new(config), scratch: Vec::new() }
    }

    pub(crate) fn score(&mut self, text: &str) -> Option<u32> {
        self.pattern.score(Utf32Str::new(text, &mut self.scratch), &mut self.matcher)
    }
}

#[derive(Default)]
pub(crate) struct List {
    choices: Vec<Choice>,
    /// Indices into `choices`, best first.
    matches: Vec<usize>,
    selected: usize,
    top: usize,
    /// The choice that holds now.
    current: Option<usize>,
}

impl List {
    pub(crate) fn new(choices: Vec<Choice>) -> Self {
        Self { matches: (0..choices.len()).collect(), choices, selected: 0, top: 0, current: None }
    }

    /// Marks the choice that holds now, and starts on it.
    pub(crate) fn starting_on(self, current: Option<usize>) -> Self {
        let current = current.filter(|index| *index < self.total());
        Self { selected: current.unwrap_or(0), current, ..self }
    }

    /// Keeps the choices that match. Those whose label matches come first, an exact one foremost.
    pub(crate) fn filter(&mut self, query: &str, search_details: bool) {
        let mut fuzzy = Fuzzy::new(query, Config::DEFAULT);
        let rank = |Choice { label, detail }: &Choice| match fuzzy.score(label) {
            Some(score) => Some((1 + u8::from(label == query), score)),
            None if search_details => Some((0, fuzzy.score(&format!("{label} {detail}"))?)),
            None => None,
        };
        let ranks = self.choices.iter().map(rank).enumerate();
        let mut ranked: Vec<_> = ranks.filter_map(|(index, rank)| Some((index, rank?))).collect();
        ranked.sort_by_key(|(_, rank)| std::cmp::Reverse(*rank));
        self.matches = ranked.into_iter().map(|(index, _)| index).collect();
        self.selected = self.current.filter(|_| query.is_empty()).unwrap_or(0);
        self.top = 0;
    }

    pub(crate) fn len(&self) -> usize {
        self.matches.len()
    }

    pub(crate) fn total(&self) -> usize {
        self.choices.len()
    }

    /// The selected choice, and its index among all of them.
    pub(crate) fn selected(&self) -> Option<(usize, &Choice)> {
        self.matches.get(self.selected).map(|&index| (index, &self.choices[index]))
    }

    pub(crate) fn select_last(&mut self) {
        self.selected = self.len().saturating_sub(1);
    }

    pub(crate) fn relabel(&mut self, index: usize, label: String) {
        self.choices[index].label = label;
    }

    /// Moves the selection, if that is what `action` does.
    pub(crate) fn act(&mut self, action: Action) -> bool {
        let count = self.len().max(1);
        self.selected = match action {
            Action::Up => (self.selected + count - 1) % count,
            Action::Down => (self.selected + 1) % count,
            Action::PageUp => self.selected.saturating_sub(10),
            Action::PageDown => (self.selected + 10).min(count - 1),
            _ => return false,
        };
        true
    }

    /// At most `height` rows, the selected one among them. The last tells of any that do not fit.
    pub(crate) fn rows(&mut self, width: usize, height: usize) -> Vec<Row> {
        let overflows = self.len() > height && height > 2;
        let height = height - usize::from(overflows);
        self.top = self.top.clamp((self.selected + 1).saturating_sub(height.max(1)), self.selected);
        let shown = self.matches.iter().enumerate().skip(self.top).take(height);
        let labelled: Vec<_> = shown
            .map(|(position, &index)| {
                let Choice { label, detail } = &self.choices[index];
                let room = if detail.is_empty() { width } else { width * 2 / 3 };
                let is_selected = position == self.selected;
                let mark =
                    Row::new(if self.current == Some(index) { " ✓" } else { "" }, theme::GOOD);
                let label = option(first_line(label), is_selected)
                    .shortened(room.saturating_sub(mark.width()));
                (label.before(&mark), detail, is_selected)
            })
            .collect();
        let column = labelled.iter().map(|(label, ..)| label.width()).max().unwrap_or(0) + 2;
        let rows = labelled.into_iter().map(|(mut row, detail, is_selected)| {
            if !detail.is_empty() {
                row.pad_to(column);
                row.push(first_line(detail), if is_selected { theme::PLAIN } else { theme::DIM });
            }
            let row = if is_selected { row.on(Role::Band) } else { row };
            row.shortened(width)
        });
        let beyond = [("↑", self.top), ("↓", self.len().saturating_sub(self.top + height))];
        let beyond = beyond.into_iter().filter(|(_, count)| *count > 0);
        let beyond: String =
            beyond.map(|(arrow, count)| format!("  {arrow} {count} more")).collect();
        rows.chain(overflows.then(|| Row::new(&beyond, theme::DIM))).collect()
    }
}

/// One of several things to choose from.
pub(crate) fn option(label: &str, selected: bool) -> Row {
    let (pointer, style) = if selected { ("› ", theme::HEADING) } else { ("  ", theme::PLAIN) };
    Row::new(pointer, style).with(label, style)
}
