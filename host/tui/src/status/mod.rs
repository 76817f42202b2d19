//! The one status controller. It alone decides the indicator cell, the status line, the activity
//! row and the terminal's progress bit, as a pure function of live events and the time.

mod children;
mod glyph;
mod turn;

use std::sync::Arc;

use tellin_events::{Body, ChildStart, CommandRun, Delivery, Event, tenths};

use children::Children;
pub(crate) use glyph::Motion;
use turn::Turn;

use crate::settings::StatusLine;
use crate::text::{Row, first_line};
use crate::theme;

/// A command that ends sooner shows nothing.
const COMMAND_PATIENCE_MS: i64 = 500;
/// Step headers and the activity row count in tenths of a second.
const TICK_MS: i64 = 100;

/// A glyph, and since when the cell has been lit.
#[derive(Clone, Copy)]
struct Lit {
    glyph: char,
    since: i64,
}

pub(crate) struct Status {
    motion: Motion,
    form: StatusLine,
    turn: Option<Turn>,
    children: Children,
    steering: Vec<u64>,
    compacting_since: Option<i64>,
    commands: Vec<(Arc<CommandRun>, i64)>,
    /// The host's latest command. Those wait for the user, and show only once they restore files.
    host_command: Option<Arc<CommandRun>>,
    /// The plugins that are awaited outside a turn, as before `/new`.
    plugins: Vec<(String, i64)>,
    /// Carries the animation across a change of glyph.
    lit_since: Option<i64>,
    /// The last glyph shown, and when it began to fade.
    fading: Option<(Lit, i64)>,
}

impl Status {
    pub(crate) fn new(motion: Motion, form: StatusLine) -> Self {
        Self {
            motion,
            form,
            turn: None,
            children: Children::default(),
            steering: Vec::new(),
            compacting_since: None,
            commands: Vec::new(),
            host_command: None,
            plugins: Vec::new(),
            lit_since: None,
            fading: None,
        }
    }

    pub(crate) fn clear(&mut self) {
        *self = Self::new(self.motion, self.form);
    }

    /// Takes in a live event. A replayed one must never come here.
    pub(crate) fn apply(&mut self, event: &Event) {
        let (time, before) = (event.time, self.lit(event.time));
        self.children.apply(event);
        match &event.body {
            Body::TurnStart(_) => self.turn = Some(Turn::start(time)),
            Body::TurnEnd(_) => self.turn = None,
            Body::CompactStart(start) if start.turn.is_none() => {
                self.compacting_since.get_or_insert(time);
            }
            Body::CompactEnd(end) if end.turn.is_none() => self.compacting_since = None,
            Body::CommandRun(run) if run.plugin.is_some() || run.is_shell() => {
                self.commands.push((run.clone(), time));
            }
            Body::CommandRun(run) => self.host_command = Some(run.clone()),
            Body::UndoStart(_) => self.commands.extend(self.host_command.take().zip(Some(time))),
            Body::CommandDone(done) => {
                self.host_command.take_if(|run| run.id == done.id);
                self.commands.retain(|(run, _)| run.id != done.id);
            }
            Body::UserQueued(queued) if queued.delivery == Delivery::Steer => {
                self.steering.push(queued.id);
            }
            Body::UserMessage(message) => self.steering.retain(|id| Some(*id) != message.queued),
            Body::UserWithdrawn(withdrawn) => {
                self.steering.retain(|id| !withdrawn.ids.contains(id))
            }
            Body::PluginWait(wait) if wait.waiting && self.turn.is_none() => {
                self.plugins.push((wait.plugin.clone(), time));
            }
            Body::PluginWait(wait)
                if !wait.waiting
                    && let Some(index) = self.plugins.iter().position(|it| it.0 == wait.plugin) =>
            {
                self.plugins.remove(index);
            }
            // A dialog of the user's own command holds no turn up.
            Body::AskOpen(ask)
                if ask.child.is_none()
                    && ask.plugin.is_some()
                    && self.commands.iter().any(|(run, _)| run.plugin == ask.plugin) => {}
            _ => self.turn.iter_mut().for_each(|turn| turn.apply(event)),
        }
        self.lit_since = Some(before.map_or(time, |lit| lit.since));
        if self.lit(time).is_none() {
            self.lit_since = None;
            self.fading = before.map(|lit| (lit, time)).or(self.fading);
        }
    }

    fn lit(&self, now: i64) -> Option<Lit> {
        let (glyph, since) = match (&self.turn, self.compacting_since) {
            (Some(turn), _) => (turn.glyph(), now),
            (None, Some(_)) => ('⊙', now),
            (None, None) => ('○', self.slow_from().filter(|from| now >= *from)?),
        };
        Some(Lit { glyph, since: self.lit_since.unwrap_or(since) })
    }

    /// When the oldest command, child or wait for a plugin begins to show.
    fn slow_from(&self) -> Option<i64> {
        let command = self.commands.first().map(|(_, since)| *since);
        let plugin = self.plugins.first().map(|(_, since)| *since);
        Some(
            command.into_iter().chain(plugin).chain(self.children.since()).min()?
                + COMMAND_PATIENCE_MS,
        )
    }

    fn slow_command(&self, now: i64) -> Option<&(Arc<CommandRun>, i64)> {
        self.commands.first().filter(|(_, since)| now - since >= COMMAND_PATIENCE_MS)
    }

    fn fading(&self, now: i64) -> Option<(Lit, i64)> {
        self.fading.filter(|(_, at)| self.motion == Motion::Throbbing && now - at < glyph::FADE_MS)
    }

    /// Whether there is work that a cancel would stop.
    pub(crate) fn is_busy(&self) -> bool {
        self.turn.is_some() || self.compacting_since.is_some() || self.slow_from().is_some()
    }

    /// The terminal's progress bit.
    pub(crate) fn progress(&self, now: i64) -> bool {
        self.lit(now).is_some()
    }

    /// The prompt, with the indicator cell in it.
    pub(crate) fn prompt(&self, now: i64) -> Row {
        let (glyph, style) = match (self.lit(now), self.fading(now)) {
            (Some(lit), _) => (lit.glyph, self.motion.style(glyph::strength(now - lit.since))),
            (None, Some((lit, at))) => {
                let strength = glyph::strength(at - lit.since) * (1.0 - glyph::faded(now - at));
                (lit.glyph, self.motion.style(strength))
            }
            (None, None) => ('>', theme::PLAIN),
        };
        let name = Row::new("tellin ", theme::ACCENT.patch(theme::BOLD));
        name.with(glyph.encode_utf8(&mut [0; 4]), style).with(" ", theme::PLAIN)
    }

    /// The status line, while a turn runs. `hint` says what the keys do now.
    pub(crate) fn line(&self, now: i64, hint: Option<&str>, width: usize) -> Option<Row> {
        let turn = self.turn.as_ref()?;
        let (mut row, mut joint) = (Row::default(), "");
        if self.form == StatusLine::Full {
            let (label, clocks) = turn.describe(now, self.children.asking());
            (row, joint) = (Row::new(&label, theme::PLAIN).with(&clocks, theme::DIM), " — ");
        }
        if !self.steering.is_empty() {
            row.push(joint, theme::DIM);
            row.push(&format!("{} queued", self.steering.len()), theme::ACCENT);
            joint = " · ";
        }
        let hint = hint.map(|hint| Row::new(&[joint, hint].concat(), theme::DIM));
        if let Some(hint) = hint.filter(|hint| row.width() + hint.width() <= width) {
            row.append(&hint);
        }
        Some(row.shortened(width))
    }

    /// Each running child, with its own phase and clocks.
    pub(crate) fn children(&self, now: i64) -> impl Iterator<Item = (&ChildStart, String)> {
        self.children.describe(now)
    }

    /// The row for work outside a turn.
    pub(crate) fn activity(&self, now: i64) -> Option<Row> {
        let (label, since) = match self.compacting_since {
            Some(since) => (Row::new("Context being compacted", theme::PLAIN), since),
            None if let Some((name, since)) = self.plugins.first()
                && now - since >= COMMAND_PATIENCE_MS
                && self.turn.is_none() =>
            {
                (Row::new(&format!("Waiting for plugin {name}"), theme::PLAIN), *since)
            }
            None => {
                let (run, since) = self.slow_command(now)?;
                let label = match run.is_shell() {
                    true => format!("Running {}", first_line(&run.line())),
                    false => format!("Running /{}", run.name),
                };
                (Row::new(&label, theme::PLAIN).shortened(60), *since)
            }
        };
        Some(label.with(&format!(" {}", tenths((now - since).max(0) as u64)), theme::DIM))
    }

    /// When the screen next changes without an event. Idle, that is never.
    pub(crate) fn next_frame(&self, now: i64) -> Option<i64> {
        if self.lit(now).is_none() && self.fading(now).is_none() {
            return self.slow_from();
        }
        // One grid for all clocks, so that they share their wake-ups.
        let period = if self.motion == Motion::Throbbing { glyph::FRAME_MS } else { TICK_MS };
        Some(now - now.rem_euclid(period) + period)
    }
}
