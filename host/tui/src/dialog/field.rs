//! One field of a form.

use tellin_events::{Choice, FieldKind, FieldValue};

use crate::editor::{Block, Editor};
use crate::keys::{Action, Keymap};
use crate::list::List;
use crate::text::{Row, first_line};
use crate::theme;

const OTHER: &str = "Something else";

pub(super) enum Field {
    Line(Editor),
    Text(Editor),
    Toggle(bool),
    /// Typing narrows the list.
    One {
        list: List,
        query: Editor,
    },
    /// The list's last entry stands for what the user types.
    OneOrOther {
        list: List,
        own: Editor,
    },
    Many {
        list: List,
        query: Editor,
        choices: Vec<(String, bool)>,
    },
}

fn editor_with(text: &str) -> Editor {
    let mut editor = Editor::default();
    editor.set(&text.replace("\r\n", "\n"));
    editor
}

fn marked(label: &str, is_chosen: bool) -> String {
    format!("{} {label}", if is_chosen { '●' } else { '○' })
}

fn one_line(text: &str) -> String {
    text.trim_matches(['\r', '\n']).replace("\r\n", " ").replace(['\r', '\n'], " ")
}

impl Field {
    pub(super) fn new(kind: &FieldKind) -> Self {
        match kind.clone() {
            FieldKind::Line(text) => Self::Line(editor_with(&one_line(&text))),
            FieldKind::Text(text) => Self::Text(editor_with(&text)),
            FieldKind::Toggle(is_on) => Self::Toggle(is_on),
            FieldKind::One { choices, other: false } => {
                Self::One { list: List::new(choices), query: Editor::default() }
            }
            FieldKind::One { mut choices, other: true } => {
                choices.push(Choice { label: OTHER.into(), detail: "type it".into() });
                Self::OneOrOther { list: List::new(choices), own: Editor::default() }
            }
            FieldKind::Many { choices: mut shown, chosen } => {
                let mut choices = Vec::new();
                for (index, choice) in shown.iter_mut().enumerate() {
                    let is_chosen = chosen.contains(&index);
                    choices.push((choice.label.clone(), is_chosen));
                    choice.label = marked(&choice.label, is_chosen);
                }
                Self::Many { list: List::new(shown), query: Editor::default(), choices }
            }
        }
    }

    /// `None` while it has no answer.
    pub(super) fn value(&self) -> Option<FieldValue> {
        Some(match self {
            Self::Line(text) | Self::Text(text) => FieldValue::Text(text.expanded()),
            Self::Toggle(is_on) => FieldValue::Flag(*is_on),
            Self::One { list, .. } => FieldValue::Choice(list.selected()?.0),
            Self::OneOrOther { list, own } => match list.selected()?.0 {
                index if index + 1 < list.total() => FieldValue::Choice(index),
                _ if own.text().trim().is_empty() => return None,
                _ => FieldValue::Text(own.expanded()),
            },
            Self::Many { choices, .. } => {
                FieldValue::Choices((0..choices.len()).filter(|index| choices[*index].1).collect())
            }
        })
    }

    pub(super) fn type_text(&mut self, typed: &str) {
        match self {
            Self::Line(text) => text.type_text(&one_line(typed)),
            Self::Text(text) => text.type_text(&typed.replace("\r\n", "\n").replace('\r', "\n")),
            Self::Toggle(is_on) => *is_on ^= typed == " ",
            Self::OneOrOther { list, own } => {
                own.type_text(&one_line(typed));
                list.select_last();
            }
            Self::Many { list, choices, .. } if typed == " " => {
                let Some((index, _)) = list.selected() else { return };
                let (label, is_chosen) = &mut choices[index];
                *is_chosen ^= true;
                list.relabel(index, marked(label, *is_chosen));
            }
            Self::One { list, query } | Self::Many { list, query, .. } => {
                query.type_text(&one_line(typed));
                list.filter(query.text(), true);
            }
        }
    }

    /// False if `action` means nothing here.
    pub(super) fn act(&mut self, action: Action) -> bool {
        match (self, action) {
            (Self::Text(text), Action::Newline) => text.type_text("\n"),
            (Self::Line(_), Action::Up | Action::Down) => return false,
            (Self::Line(text) | Self::Text(text), _) => return text.act(action),
            (Self::Toggle(is_on), Action::Left | Action::Right) => *is_on ^= true,
            (Self::Toggle(_), _) => return false,
            (Self::OneOrOther { list, own }, _) => return list.act(action) || own.act(action),
            (Self::One { list, query } | Self::Many { list, query, .. }, _) => {
                if !list.act(action) && query.act(action) {
                    list.filter(query.text(), true);
                }
            }
        }
        true
    }

    /// What it holds, while another field has the keys.
    pub(super) fn summary(&self) -> String {
        match (self, self.value()) {
            (_, Some(FieldValue::Text(text))) => first_line(&text).into(),
            (_, Some(FieldValue::Flag(is_on))) => if is_on { "yes" } else { "no" }.into(),
            (Self::One { list, .. } | Self::OneOrOther { list, .. }, Some(_)) => {
                list.selected().map(|(_, choice)| choice.label.clone()).unwrap_or_default()
            }
            (Self::Many { choices, .. }, _) => {
                let chosen = choices.iter().filter(|(_, is_chosen)| *is_chosen);
                chosen.map(|(label, _)| label.as_str()).collect::<Vec<_>>().join(", ")
            }
            _ => String::new(),
        }
    }

    /// The keys that are particular to it.
    pub(super) fn hint(&self, keys: &Keymap) -> Option<String> {
        Some(match self {
            Self::Line(_) | Self::OneOrOther { .. } => return None,
            Self::Text(_) => {
                let [newline, editor] =
                    [Action::Newline, Action::ExternalEditor].map(|key| keys.name(key));
                format!("{newline} new line · {editor} your editor")
            }
            Self::Toggle(_) => "Space switches".into(),
            Self::One { .. } => "type to filter".into(),
            Self::Many { choices, .. } => {
                let count = choices.iter().filter(|(_, is_chosen)| *is_chosen).count();
                format!("{count} chosen · Space marks · type to filter")
            }
        })
    }

    /// At least one row, and at most `height` if that is two or more.
    pub(super) fn view(&mut self, width: usize, height: usize) -> Block {
        let prompt = Row::new("> ", theme::DIM);
        let choices = |list: &mut List| {
            // The height stays as it is while a filter narrows the list.
            let room = height.saturating_sub(1).clamp(1, super::LIST_ROWS);
            let mut rows = list.rows(width, room);
            rows.resize(room.min(list.total()), Row::default());
            Block::of(rows)
        };
        match self {
            Self::Line(text) => text.view(&prompt, width, (height / 4).max(1)),
            Self::Text(text) => text.view(&prompt, width, height.max(1)),
            Self::Toggle(is_on) => {
                let state = format!("{}  {}", marked("yes", *is_on), marked("no", !*is_on));
                Block::of([prompt.with(&state, theme::PLAIN)])
            }
            Self::OneOrOther { list, own } => {
                let mut block = choices(list);
                block.append(own.view(&prompt, width, 1));
                block
            }
            Self::One { list, query } | Self::Many { list, query, .. } => {
                let mut block = query.view(&prompt, width, 1);
                block.append(choices(list));
                block
            }
        }
    }
}
