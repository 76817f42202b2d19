//! What a call has handed on, as rows on its card: inner calls, and child agents.

use std::collections::VecDeque;
use std::sync::Arc;

use tellin_base::text::counted;
use tellin_events::{Body, ChildEnd, ChildStart, Event, InnerCall, Outcome, ToolResult};

use super::cell::{Cell, margin};
use super::tool::{Call, State};
use super::{CellId, Cells, Transcript};
use crate::text::{Row, first_line};
use crate::theme;

/// The latest inner calls that a card keeps, and that it shows while it is closed.
const KEPT_CALLS: usize = 500;
const CLOSED_CALLS: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Handed {
    calls: VecDeque<Call>,
    total: usize,
    failed: usize,
    children: Vec<Child>,
}

#[derive(Clone)]
struct Child {
    start: Arc<ChildStart>,
    /// The status controller's words while it runs. Replay gives none.
    doing: String,
    end: Option<Arc<ChildEnd>>,
}

impl Handed {
    pub(super) fn rows(&self, width: usize, is_open: bool) -> Vec<Row> {
        let shown = self.calls.len().min(if is_open { KEPT_CALLS } else { CLOSED_CALLS });
        let mut rows = Vec::new();
        if self.total > shown {
            let earlier = format!("… {} before these", counted(self.total - shown, "call"));
            let mut row = margin().with(&earlier, theme::DIM);
            if self.failed > 0 {
                row.push(&format!(" · {} failed in all", self.failed), theme::BAD);
            }
            rows.push(row.shortened(width));
        }
        let inner_width = width.saturating_sub(margin().width()).max(1);
        for call in self.calls.iter().skip(self.calls.len() - shown) {
            let own = call.look(inner_width, false).head;
            rows.extend(
                own.iter().map(|row| margin().before(&row.without_source()).shortened(width)),
            );
        }
        for Child { start, doing, end } in &self.children {
            let state = end.as_deref().map_or_else(|| doing.clone(), ending);
            rows.push(margin().before(&child_row(start, &state)).shortened(width));
        }
        rows
    }

    fn child(&mut self, id: &str) -> Option<&mut Child> {
        self.children.iter_mut().find(|child| child.start.id == id)
    }
}

pub(crate) fn child_row(start: &ChildStart, state: &str) -> Row {
    Row::new("↳ ", theme::DIM)
        .with(&start.name, theme::ACCENT)
        .with("  ", theme::PLAIN)
        .with(state, theme::DIM)
}

fn ending(end: &ChildEnd) -> String {
    let word = match end.outcome {
        Outcome::Completed => "done",
        Outcome::Cancelled => "cancelled",
        Outcome::Interrupted => return "interrupted".into(),
        Outcome::Failed | Outcome::MaxSteps => "failed",
    };
    let cost = end.usage.cost.map(|dollars| format!(" · ${dollars:.2}")).unwrap_or_default();
    format!("{word} · {}{cost}", counted(end.steps as usize, "step"))
}

fn handed_of(cells: &mut Cells, card: CellId) -> Option<&mut Handed> {
    let Cell::Call(call) = cells.change(card)? else { return None };
    Some(call.handed.get_or_insert_default())
}

impl Transcript {
    pub(super) fn hand_on(&mut self, event: &Event) {
        match &event.body {
            Body::InnerCall(inner) => self.inner_call(inner),
            Body::InnerResult(inner) => self.inner_result(Arc::new(inner.result.clone())),
            Body::ChildStart(start) => {
                let Some(card) = self.card_of(start.within.as_ref()).filter(|_| !start.background)
                else {
                    let text =
                        format!("Subagent {} began: {}", start.name, first_line(&start.task));
                    return self.push(Cell::Aside(text));
                };
                self.hosts.insert(start.id.clone(), card);
                if let Some(handed) = handed_of(&mut self.cells, card) {
                    handed.children.push(Child {
                        start: start.clone(),
                        doing: String::new(),
                        end: None,
                    });
                }
            }
            Body::ChildEnd(end) => {
                let card = self.hosts.remove(&end.id);
                let handed = card.and_then(|card| handed_of(&mut self.cells, card));
                if let Some(child) = handed.and_then(|handed| handed.child(&end.id)) {
                    child.end = Some(end.clone());
                }
            }
            _ => {}
        }
    }

    /// The running card on which a call is shown, as its head or as an inner call.
    fn card_of(&self, call: Option<&String>) -> Option<CellId> {
        self.calls.get(call?).or_else(|| self.hosts.get(call?)).copied()
    }

    fn inner_call(&mut self, inner: &InnerCall) {
        let call = Arc::new(inner.call.clone());
        let Some(card) = self.card_of(inner.within.as_ref()) else { return self.call(call) };
        self.hosts.insert(call.id.clone(), card);
        if let Some(handed) = handed_of(&mut self.cells, card) {
            if handed.calls.len() == KEPT_CALLS {
                handed.calls.pop_front();
            }
            handed.calls.push_back(Call::running(call));
            handed.total += 1;
        }
    }

    fn inner_result(&mut self, result: Arc<ToolResult>) {
        let Some(card) = self.hosts.remove(&result.id) else { return self.result(&result) };
        let Some(handed) = handed_of(&mut self.cells, card) else { return };
        handed.failed += usize::from(result.is_error);
        if let Some(inner) = handed.calls.iter_mut().rfind(|inner| inner.call.id == result.id) {
            // The row shows only how it ended.
            let brief =
                ToolResult { content: Vec::new(), card: None, ..Arc::unwrap_or_clone(result) };
            inner.state = State::Done(Arc::new(brief));
        }
    }

    /// Puts what a running child is doing on its card. False if it has none.
    pub(crate) fn show_child(&mut self, id: &str, doing: &str) -> bool {
        let Some(&card) = self.hosts.get(id) else { return false };
        let is_shown = |handed: &Handed| {
            handed.children.iter().any(|it| it.start.id == id && it.doing == doing)
        };
        if !matches!(self.cells.get(card), Some(Cell::Call(call)) if call.handed.as_deref().is_some_and(is_shown))
            && let Some(child) =
                handed_of(&mut self.cells, card).and_then(|handed| handed.child(id))
        {
            child.doing = doing.into();
        }
        true
    }

    /// Adds the finished steps of another transcript, for inline mode, which can show no other.
    pub(crate) fn quote(&mut self, events: &[Event]) {
        let is_boundary = |event: &Event| matches!(event.body, Body::StepEnd(_) | Body::TurnEnd(_));
        let finished = events.iter().rposition(is_boundary).map_or(0, |last| last + 1);
        let mut other = Transcript::new(self.cells.shown().clone());
        for event in &events[..finished] {
            other.apply(event);
        }
        for slot in other.cells.slots.into_values() {
            self.show(slot.cell);
        }
    }
}
