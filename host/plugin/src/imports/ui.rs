//! `ui`: data for the front end to draw. Every event names the plugin, and none is an approval.

use tellin_events::{Answer, Card, Choice, Question, UiCard, UiNotice};

use super::{Guest, Link};
use crate::contract::api::ui;
use crate::contract::convert::card_in;
use crate::contract::limits::{
    CARD_BYTES, CHOICES, FIXTURES, MESSAGE_BYTES, PANEL_BYTES, clip, label,
};
use crate::contract::wit::{self, Error};
use crate::live::display::Slot;

const DIALOG_CARDS: usize = 8;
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
        if !self.plugin.display(self.session(), slot, card) {
            return Err(self.over_limit(&format!("panels and footer items, which is {FIXTURES}")));
        }
        Ok(())
    }

    /// A plugin that is turned down again and again cannot keep the user from the editor.
    pub(super) async fn dialog(
        &self,
        answer: impl Future<Output = Answer>,
    ) -> Result<Answer, Error> {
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
}

impl ui::Host for Guest {
    fn notice(&mut self, level: wit::Level, text: String) -> Result<(), Error> {
        let link = self.link()?;
        link.spend_message()?;
        let text = clip(text, MESSAGE_BYTES);
        link.session().emit(UiNotice { plugin: link.name(), level: level.into(), text });
        Ok(())
    }

    fn show(&mut self, title: String, card: wit::Card) -> Result<(), Error> {
        let link = self.link()?;
        link.spend_message()?;
        let card =
            UiCard { plugin: link.name(), title: label(title), card: card_in(card, CARD_BYTES) };
        link.spend_bytes(serde_json::to_string(&card).map_or(0, |json| json.len()))?;
        link.session().emit(card);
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
        let (link, count) = (self.link()?, choices.len());
        if !(1..=CHOICES).contains(&count) {
            return Err(Error::Invalid(format!("A menu has from 1 to {CHOICES} choices.")));
        }
        let choice =
            |given: wit::Choice| Choice { label: label(given.label), detail: label(given.detail) };
        let choices = choices.into_iter().map(choice).collect();
        Ok(
            match link.ask(Question::Select { title: label(title), choices, current: None }).await?
            {
                Answer::Choice(index) if index < count => Some(index as u32),
                _ => None,
            },
        )
    }

    async fn confirm(&mut self, title: String, detail: Vec<wit::Card>) -> Result<bool, Error> {
        if detail.len() > DIALOG_CARDS {
            return Err(Error::Invalid(format!("A dialog has at most {DIALOG_CARDS} cards.")));
        }
        let detail = detail.into_iter().map(|card| card_in(card, CARD_BYTES)).collect();
        Ok(self.link()?.ask(Question::Confirm { title: label(title), detail }).await?
            == Answer::Yes)
    }

    async fn input(&mut self, title: String) -> Result<Option<String>, Error> {
        Ok(match self.link()?.ask(Question::Input { title: label(title), secret: false }).await? {
            Answer::Text(text) => Some(text),
            _ => None,
        })
    }
}
