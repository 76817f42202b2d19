//! Questions, drawn as a stack of layers above the editor. The top one takes a key or passes it on.

mod decision;
mod field;
mod fields;

use std::rc::Rc;

use tellin_events::{Answer, AskOpen, Choice, Question};

use crate::editor::{Block, Editor};
use crate::keys::{Action, Keymap};
use crate::list::List;
use crate::text::{Row, wrap_within};
use crate::theme;
use crate::transcript::{Presentation, plugin_bar};
use decision::Decision;
use fields::Fields;

/// A question that appears over a draft leaves the keys to the draft for this long.
const ARMING_MS: i64 = 600;
const LIST_ROWS: usize = 12;

/// What a layer made of a key.
pub(crate) enum Reaction {
    Passed,
    Taken,
    AskWhy,
    Answer(Answer),
}

/// Who gets the answer.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Asker {
    Agent(u64),
    History,
}

enum Form {
    Decision(Box<Decision>),
    Select { title: String, query: Editor, list: List },
    Input { title: String, text: Editor, secret: bool },
    Fields(Box<Fields>),
}

struct Layer {
    asker: Asker,
    plugin: Option<String>,
    is_approval: bool,
    form: Form,
    /// When it starts to take keys. That is unknown until it has been drawn.
    armed_at: Option<i64>,
    /// When it closes by itself.
    deadline: Option<i64>,
}

#[derive(Default)]
pub(crate) struct Dialogs {
    layers: Vec<Layer>,
}

impl Dialogs {
    pub(crate) fn is_open(&self) -> bool {
        !self.layers.is_empty()
    }

    pub(crate) fn open(&mut self, ask: &AskOpen, shown: &Presentation) {
        let form = match &ask.question {
            Question::Approval(approval) => {
                Form::Decision(Box::new(Decision::approval(approval, shown.clone())))
            }
            Question::Confirm { title, detail } => {
                Form::Decision(Box::new(Decision::confirmation(title, detail, shown.clone())))
            }
            Question::Select { title, choices, current } => {
                Form::select(title, List::new(choices.clone()).starting_on(*current))
            }
            Question::Input { title, secret } => Form::input(title, *secret),
            Question::Form(form) => match Fields::new(form) {
                Some(fields) => Form::Fields(Box::new(fields)),
                None => return,
            },
        };
        let (asker, plugin) = (Asker::Agent(ask.id), ask.plugin.clone());
        let is_approval = plugin.is_none() && matches!(ask.question, Question::Approval(_));
        // Nothing covers an approval, and a plugin covers nothing: those wait their turn.
        let waits = |above: &Layer| above.is_approval || plugin.is_some();
        let depth = self.layers.iter().position(waits).unwrap_or(self.layers.len());
        self.layers.insert(
            depth,
            Layer { asker, plugin, is_approval, form, armed_at: None, deadline: ask.deadline },
        );
    }

    /// Opens a search that the user asked for, so it takes keys at once.
    pub(crate) fn search_history(&mut self, choices: Vec<Choice>) {
        let (asker, form) = (Asker::History, Form::select("Earlier prompts", List::new(choices)));
        let armed_at = Some(i64::MIN);
        self.layers.push(Layer {
            asker,
            plugin: None,
            is_approval: false,
            form,
            armed_at,
            deadline: None,
        });
    }

    pub(crate) fn close(&mut self, asker: Asker) {
        self.layers.retain(|layer| layer.asker != asker);
    }

    /// When the top layer will start to take keys, or its countdown will move.
    pub(crate) fn next_frame(&self, now: i64) -> Option<i64> {
        let layer = self.layers.last()?;
        let tick =
            layer.deadline.map(|deadline| deadline - (deadline - now - 1).max(0) / 1000 * 1000);
        layer.armed_at.into_iter().chain(tick).filter(|at| *at > now).min()
    }

    /// The text of several lines that the user is writing in the top layer.
    pub(crate) fn long_text(&mut self) -> Option<&mut Editor> {
        match &mut self.layers.last_mut()?.form {
            Form::Fields(fields) => fields.long_text(),
            _ => None,
        }
    }

    fn armed(&mut self, now: i64) -> Option<&mut Form> {
        let layer = self.layers.last_mut()?;
        layer.armed_at.is_some_and(|at| at <= now).then_some(&mut layer.form)
    }

    /// Takes typed or pasted text, or leaves it for the draft.
    pub(crate) fn type_text(&mut self, typed: &str, now: i64) -> bool {
        match self.armed(now) {
            None => {
                // The user is still writing, and has yet to notice.
                if let Some(at) = self.layers.last_mut().and_then(|layer| layer.armed_at.as_mut()) {
                    *at = now + ARMING_MS;
                }
                return false;
            }
            Some(Form::Decision(decision)) => {
                decision.unselect();
                return false;
            }
            Some(Form::Select { query, list, .. }) => {
                query.type_text(&typed.replace(['\r', '\n'], " "));
                list.filter(query.text(), true);
            }
            Some(Form::Fields(fields)) => fields.type_text(typed),
            Some(Form::Input { text, .. }) => text.type_text(typed.trim_matches(['\r', '\n'])),
        }
        true
    }

    pub(crate) fn scroll(&mut self, rows: isize) -> bool {
        match self.layers.last_mut().map(|layer| &mut layer.form) {
            Some(Form::Decision(decision)) => decision.scroll(rows),
            Some(Form::Select { list, .. }) => {
                list.act(if rows < 0 { Action::Up } else { Action::Down });
            }
            _ => return false,
        }
        true
    }

    /// Offers a key to the top layer. Gives whether it was taken, and the answer if it gave one.
    pub(crate) fn act(&mut self, action: Action, now: i64) -> (bool, Option<(Asker, Answer)>) {
        let Some(&Layer { asker, is_approval, .. }) = self.layers.last() else {
            return (false, None);
        };
        let reaction = match (self.armed(now), action) {
            (_, Action::Cancel) => Reaction::Answer(Answer::No(None)),
            (_, Action::Interrupt) if !is_approval => Reaction::Answer(Answer::No(None)),
            (Some(form), _) => form.act(action),
            (None, Action::Submit | Action::FollowUp | Action::Up | Action::Down) => {
                Reaction::Taken
            }
            (None, _) => Reaction::Passed,
        };
        match reaction {
            Reaction::Passed => (false, None),
            Reaction::Taken => (true, None),
            Reaction::AskWhy => {
                if let Some(form) = self.armed(now) {
                    *form = Form::input("What should the model do instead?", false);
                }
                (true, None)
            }
            Reaction::Answer(answer) => {
                self.layers.pop();
                let answer = match answer {
                    Answer::Text(why) if is_approval => {
                        Answer::No((!why.is_empty()).then_some(why))
                    }
                    answer => answer,
                };
                (true, Some((asker, answer)))
            }
        }
    }

    /// The top layer. `drafting` says that the user has been typing something else.
    pub(crate) fn view(
        &mut self,
        width: usize,
        height: usize,
        keys: &Keymap,
        now: i64,
        drafting: bool,
    ) -> Block {
        let Some((layer, covered)) = self.layers.split_last_mut() else { return Block::default() };
        for layer in covered.iter_mut() {
            layer.armed_at = None;
            if let Form::Decision(decision) = &mut layer.form {
                decision.unselect();
            }
        }
        let armed =
            *layer.armed_at.get_or_insert(now + if drafting { ARMING_MS } else { 0 }) <= now;
        // Only the host's rows start at the left edge, and only an approval has the heavy rule.
        let (opening, rule, style, gutter) = match &layer.plugin {
            Some(plugin) => (format!("╭─ plugin {plugin} asks "), "─", theme::PLUGIN, plugin_bar()),
            None if layer.is_approval => {
                ("━━ Approval needed ".into(), "━", theme::WARNING, Row::default())
            }
            None => (String::new(), "─", theme::DIM, Row::default()),
        };
        let waiting = match covered.len() {
            0 => String::new(),
            count => format!("{rule} {count} more waiting "),
        };
        let left = layer.deadline.map_or(String::new(), |deadline| {
            format!("{rule} closes in {}s ", ((deadline - now).max(0) + 999) / 1000)
        });
        let mut block = Block::default();
        block.push(
            Row::new(&[opening, left, waiting, rule.repeat(width)].concat(), style).clipped(width),
        );

        let inner = width.saturating_sub(gutter.width()).max(1);
        let mut body = layer.form.view(inner, height.saturating_sub(1), keys, armed);
        for row in body.rows.iter_mut().filter(|_| gutter.width() > 0) {
            *row = Rc::new(gutter.before(row));
        }
        body.caret = body.caret.filter(|_| armed).map(|(x, y)| (x + gutter.width(), y));
        block.append(body);
        block
    }
}

impl Form {
    fn select(title: &str, list: List) -> Self {
        Self::Select { title: title.into(), query: Editor::default(), list }
    }

    fn input(title: &str, secret: bool) -> Self {
        Self::Input { title: title.into(), text: Editor::default(), secret }
    }

    fn act(&mut self, action: Action) -> Reaction {
        match (self, action) {
            (Self::Decision(decision), _) => return decision.act(action),
            (_, Action::Suspend | Action::Redraw) => return Reaction::Passed,
            (Self::Fields(fields), _) => return fields.act(action),
            (Self::Select { list, .. }, Action::Submit) => {
                let choice = list.selected().map(|(index, _)| Answer::Choice(index));
                return choice.map_or(Reaction::Taken, Reaction::Answer);
            }
            (Self::Select { list, .. }, Action::SearchHistory) => drop(list.act(Action::Down)),
            (Self::Select { query, list, .. }, _) => {
                if !list.act(action) && query.act(action) {
                    list.filter(query.text(), true);
                }
            }
            (Self::Input { text, .. }, Action::Submit) => {
                return Reaction::Answer(Answer::Text(text.take()));
            }
            (Self::Input { text, .. }, _) => drop(text.act(action)),
        }
        Reaction::Taken
    }

    fn view(&mut self, width: usize, height: usize, keys: &Keymap, armed: bool) -> Block {
        let (submit, cancel) = (keys.name(Action::Submit), keys.name(Action::Cancel));
        let prompt = Row::new("> ", theme::DIM);
        let (mut block, hint) = match self {
            Self::Decision(decision) => return decision.view(width, height, keys, armed),
            Self::Fields(fields) => return fields.view(width, height, keys),
            Self::Select { title, query, list } => {
                let mut block = heading(title, width, height / 3);
                block.append(query.view(&prompt, width, 1));
                // The height stays as it is while the filter narrows the list.
                let room = height.saturating_sub(block.rows.len() + 1).min(LIST_ROWS);
                let mut rows = list.rows(width, room);
                rows.resize(room.min(list.total()), Row::default());
                rows.into_iter().for_each(|row| block.push(row));
                let count = format!("{} of {}", list.len(), list.total());
                (block, format!("{count} · type to filter · {submit} picks · {cancel} closes"))
            }
            Self::Input { title, text, secret } => {
                let mut block = heading(title, width, height / 2);
                block.append(match secret {
                    true => text.masked_view(&prompt, width),
                    false => text.view(&prompt, width, (height / 4).max(1)),
                });
                (block, format!("{submit} answers · {cancel} closes"))
            }
        };
        block.push(Row::new(&hint, theme::DIM));
        block
    }
}

fn heading(title: &str, width: usize, height: usize) -> Block {
    Block::of(wrap_within(title, theme::BOLD, width, height))
}
