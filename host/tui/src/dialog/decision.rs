//! An approval or a confirmation: something to read in full, and a few answers.
//!
//! No answer is selected at first, only the arrow keys select one, and any typing unselects it
//! and goes to the draft. The one shortcut is a chord. So nothing that a person types can answer.

use tellin_events::{Answer, Approval, Card};

use super::Reaction;
use crate::editor::Block;
use crate::keys::{Action, Keymap};
use crate::text::{Row, wrap_within};
use crate::theme::{self, Role};
use crate::transcript::{Cell, CellId, Cells, Presentation, Viewport, margin};

pub(super) struct Decision {
    cells: Cells,
    viewport: Viewport,
    /// An option without an answer asks for a reason.
    options: Vec<(String, Option<Answer>)>,
    selected: Option<usize>,
    /// Some of the details were on screen in the last frame.
    legible: bool,
    is_placed: bool,
}

impl Decision {
    pub(super) fn approval(approval: &Approval, shown: Presentation) -> Self {
        let mut options = vec![("Yes".into(), Some(Answer::Yes))];
        for (answer, words) in approval.wider_answers() {
            options.push((format!("Yes, {words}"), Some(answer)));
        }
        options.push(("No".into(), Some(Answer::No(None))));
        if approval.call.is_some() {
            options.push(("No, and tell the model why".into(), None));
        }
        Self::new(&approval.title, &approval.reason, &approval.detail, options, shown)
    }

    pub(super) fn confirmation(title: &str, detail: &[Card], shown: Presentation) -> Self {
        let options = [("Yes".into(), Some(Answer::Yes)), ("No".into(), Some(Answer::No(None)))];
        Self::new(title, "", detail, options.into(), shown)
    }

    fn new(
        title: &str,
        reason: &str,
        detail: &[Card],
        options: Vec<(String, Option<Answer>)>,
        shown: Presentation,
    ) -> Self {
        let mut cells = Cells::new(shown);
        cells.push(Cell::Words(title.into(), theme::BOLD), None);
        cells.push(Cell::Words(reason.into(), theme::PLAIN), None);
        for card in detail.iter().cloned() {
            cells.push(Cell::Card { plugin: None, title: String::new(), card }, None);
        }
        let viewport = Viewport::default();
        Self { cells, viewport, options, selected: None, legible: false, is_placed: false }
    }

    pub(super) fn unselect(&mut self) {
        self.selected = None;
    }

    pub(super) fn scroll(&mut self, rows: isize) {
        self.viewport.scroll(&mut self.cells, rows);
    }

    pub(super) fn act(&mut self, action: Action) -> Reaction {
        let count = self.options.len();
        match (action, self.selected) {
            (Action::Down | Action::Up | Action::Approve, _) if !self.legible => {}
            (Action::Approve, _) => return Reaction::Answer(Answer::Yes),
            (Action::Down, selected) => {
                self.selected = Some(selected.map_or(0, |s| (s + 1) % count))
            }
            (Action::Up, selected) => {
                self.selected = Some((selected.unwrap_or(0) + count - 1) % count)
            }
            (Action::Submit, Some(selected)) => {
                return self.options[selected].1.clone().map_or(Reaction::AskWhy, Reaction::Answer);
            }
            (Action::Submit | Action::FollowUp, _) => {}
            _ if self.viewport.act(&mut self.cells, action) => {}
            _ => {
                self.unselect();
                return Reaction::Passed;
            }
        }
        Reaction::Taken
    }

    pub(super) fn view(
        &mut self,
        width: usize,
        height: usize,
        keys: &Keymap,
        armed: bool,
    ) -> Block {
        let options = self.options.iter().enumerate().flat_map(|(index, (label, _))| {
            answer_rows(label, self.selected == Some(index), width)
        });
        let options: Vec<_> = options.collect();
        let room = height.saturating_sub(options.len() + 2);
        let mut block = Block::default();
        self.legible = room > 0;
        if !self.legible {
            self.unselect();
            block.push(Row::new("Enlarge the window to answer.", theme::WARNING));
            return block;
        }

        self.cells.set_width(width);
        if !self.is_placed {
            self.viewport.jump_to(&mut self.cells, CellId::default());
        }
        block.rows.extend(self.viewport.render(&mut self.cells, room).iter().map(|r| r.1.clone()));
        let (above, below) = self.viewport.overflow(&mut self.cells);
        // Details that fit now must show from their start if a smaller window cuts them.
        self.is_placed = above || below;
        let more =
            [(above, "↑ more above", Action::PageUp), (below, "↓ more below", Action::PageDown)];
        let more = more.iter().filter(|more| more.0);
        let more: Vec<_> =
            more.map(|(_, text, key)| format!("{text} ({})", keys.name(*key))).collect();
        block.push(margin().with(&more.join("  "), theme::WARNING.patch(theme::BOLD)));
        options.into_iter().for_each(|row| block.push(row));

        let named = [Action::Down, Action::Up, Action::Submit, Action::Approve, Action::Cancel];
        let [down, up, submit, yes, no] = named.map(|key| keys.name(key));
        let hint = format!("  {down}/{up} to choose, then {submit} · {yes} yes · {no} no");
        block.push(Row::new(if armed { &hint } else { "" }, theme::DIM));
        block
    }
}

/// Each answer has one button, and any further row of it hangs under its words.
fn answer_rows(label: &str, is_selected: bool, width: usize) -> Vec<Row> {
    let (button, style) =
        if is_selected { ("› ● ", theme::HEADING) } else { ("  ○ ", theme::PLAIN) };
    // A scope may quote the whole command, which the details show in full.
    let rows = wrap_within(&label.replace('\n', " ⏎ "), style, width.saturating_sub(4).max(1), 2);
    let rows = rows.iter().enumerate().map(|(index, row)| {
        let row = Row::new(if index == 0 { button } else { "    " }, style).before(row);
        if is_selected { row.on(Role::Band) } else { row }
    });
    rows.collect()
}
