//! `ui`: data for the front end to draw. Every event names the plugin, and none is an approval.

use tellin_events::{Answer, Card, Choice, Question, UiCard, UiNotice};

use super::{Guest, Link, Task};
use crate::contract::api::ui;
use crate::contract::convert::card_in;
use crate::contract::limits::{
    CARD_BYTES, CHOICES, FIXTURES, MESSAGE_BYTES, PANEL_BYTES, clip, label,
};
use crate::contract::wit::{self, Error};
use crate::live::display::Slot;

const DIALOG_CARDS: usize = 8;
/// The most that a dialog holds.
pub(super) const DIALOG_BYTES: usize = DIALOG_CARDS * CARD_BYTES;
/// What an event's envelope adds to the log.
pub(super) const RECORD_BYTES: usize = 100;

impl Link {
    fn name(&self) -> Option<String> {
        Some(self.plugin.name().into())
    }

    fn spend_message(&self) -> Result<(), Error> {
        let allowed = self.plugin.rates.lock().messages.take(1.0);
        if allowed { Ok(()) } else { Err(self.over_limit("notices and cards; it must slow down")) }
    }

    pub(super) fn spend_bytes(&self, bytes: usize) -> Result<(), Error> {
        let allowed = self.plugin.rates.lock().logged_bytes.take((bytes + RECORD_BYTES) as f64);
        if allowed {
            Ok(())
        } else {
            Err(self.over_limit("writing to the session; it must slow down"))
        }
    }

    fn set(&self, slot: Slot, card: Option<Card>) -> Result<(), Error> {
        if !self.plugin.display(self.session().root(), slot, card) {
            return Err(self.over_limit(&format!("panels and footer items, which is {FIXTURES}")));
        }
        Ok(())
    }

    /// A plugin that is turned down again and again cannot keep the user from the editor.
    pub(super) async fn dialog(
        &self,
        answer: impl Future<Output = Answer>,
    ) -> Result<Answer, Error> {
        // Its other dialogs wait their turn, so that each that is declined counts before the next.
        let _turn = self.excused(self.shares.dialog.lock()).await?;
        if self.plugin.rates.lock().dismissals.left() < 1.0 {
            return Err(self.over_limit("dialogs that the user declines"));
        }
        let answer = self.excused(answer).await?;
        if matches!(answer, Answer::No(_)) && self.session().can_ask() {
            self.plugin.rates.lock().dismissals.take(1.0);
        }
        Ok(answer)
    }

    async fn ask(&self, question: Question) -> Result<Answer, Error> {
        self.dialog(self.session().ask(Some(self.plugin.name()), question)).await
    }

    async fn select(self, menu: Question) -> Result<Option<u32>, Error> {
        let count = if let Question::Select { choices, .. } = &menu { choices.len() } else { 0 };
        Ok(match self.ask(menu).await? {
            Answer::Choice(index) if index < count => Some(index as u32),
            _ => None,
        })
    }

    async fn confirm(self, question: Question) -> Result<bool, Error> {
        Ok(self.ask(question).await? == Answer::Yes)
    }

    async fn input(self, title: String) -> Result<Option<String>, Error> {
        Ok(match self.ask(Question::Input { title, secret: false }).await? {
            Answer::Text(text) => Some(text),
            _ => None,
        })
    }
}

pub(super) fn choices(given: Vec<wit::Choice>) -> Result<Vec<Choice>, Error> {
    if !(1..=CHOICES).contains(&given.len()) {
        return Err(Error::Invalid(format!("A menu has from 1 to {CHOICES} choices.")));
    }
    let choice =
        |given: wit::Choice| Choice { label: label(given.label), detail: label(given.detail) };
    Ok(given.into_iter().map(choice).collect())
}

fn menu(title: String, given: Vec<wit::Choice>) -> Result<Question, Error> {
    Ok(Question::Select { title: label(title), choices: choices(given)?, current: None })
}

fn confirmation(title: String, detail: Vec<wit::Card>) -> Result<Question, Error> {
    if detail.len() > DIALOG_CARDS {
        return Err(Error::Invalid(format!("A dialog has at most {DIALOG_CARDS} cards.")));
    }
    let detail = detail.into_iter().map(|card| card_in(card, CARD_BYTES)).collect();
    Ok(Question::Confirm { title: label(title), detail })
}

impl ui::Host for Guest {
    fn notice(&mut self, level: wit::Level, text: String) -> Result<(), Error> {
        let link = self.link()?;
        link.spend_message()?;
        let text = clip(text, MESSAGE_BYTES);
        link.session().root().emit(UiNotice { plugin: link.name(), level: level.into(), text });
        Ok(())
    }

    fn show(&mut self, title: String, card: wit::Card) -> Result<(), Error> {
        let link = self.link()?;
        link.spend_message()?;
        let card =
            UiCard { plugin: link.name(), title: label(title), card: card_in(card, CARD_BYTES) };
        link.spend_bytes(serde_json::to_string(&card).map_or(0, |json| json.len()))?;
        link.session().root().emit(card);
        Ok(())
    }

    fn panel(&mut self, key: String, card: Option<wit::Card>) -> Result<(), Error> {
        self.link()?.set(Slot::Panel(label(key)), card.map(|card| card_in(card, PANEL_BYTES)))
    }

    fn footer(&mut self, key: String, text: Option<String>) -> Result<(), Error> {
        self.link()?.set(Slot::Footer(label(key)), text.map(label).map(Card::Text))
    }

    fn progress(&mut self, text: String) -> Result<(), Error> {
        let link = self.link()?;
        let outside = || Error::Invalid("Progress can be shown only while a tool runs.".into());
        let id = link.scope.tool_call.clone().ok_or_else(outside)?;
        link.spend_bytes(text.len())?;
        link.session().stream_output(&id, text);
        Ok(())
    }

    async fn select(
        &mut self,
        title: String,
        choices: Vec<wit::Choice>,
    ) -> Result<Option<u32>, Error> {
        self.link()?.clone().select(menu(title, choices)?).await
    }

    fn start_select(&mut self, title: String, choices: Vec<wit::Choice>) -> Result<u32, Error> {
        self.link()?;
        let menu = menu(title, choices)?;
        self.start(Task::Work, DIALOG_BYTES, |link| link.select(menu))
    }

    async fn finish_select(&mut self, task: u32) -> Result<Option<u32>, Error> {
        self.finish(task).await
    }

    async fn confirm(&mut self, title: String, detail: Vec<wit::Card>) -> Result<bool, Error> {
        self.link()?.clone().confirm(confirmation(title, detail)?).await
    }

    fn start_confirm(&mut self, title: String, detail: Vec<wit::Card>) -> Result<u32, Error> {
        self.link()?;
        let question = confirmation(title, detail)?;
        self.start(Task::Work, DIALOG_BYTES, |link| link.confirm(question))
    }

    async fn finish_confirm(&mut self, task: u32) -> Result<bool, Error> {
        self.finish(task).await
    }

    async fn input(&mut self, title: String) -> Result<Option<String>, Error> {
        self.link()?.clone().input(label(title)).await
    }

    fn start_input(&mut self, title: String) -> Result<u32, Error> {
        self.link()?;
        self.start(Task::Work, DIALOG_BYTES, |link| link.input(label(title)))
    }

    async fn finish_input(&mut self, task: u32) -> Result<Option<String>, Error> {
        self.finish(task).await
    }
}
