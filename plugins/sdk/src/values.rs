//! Conveniences on the WIT's value types.

use serde::de::DeserializeOwned;

use crate::{Card, Choice, Content, Event, Message, Result, Role, ToolCall, ToolOutput, events};

/// What a command may return: nothing, text or a card.
pub trait Output {
    fn into_card(self) -> Option<Card>;
}

impl Output for () {
    fn into_card(self) -> Option<Card> {
        None
    }
}

impl Output for String {
    fn into_card(self) -> Option<Card> {
        Some(Card::Text(self))
    }
}

impl Output for &'static str {
    fn into_card(self) -> Option<Card> {
        Some(Card::Text(self.into()))
    }
}

impl Output for Card {
    fn into_card(self) -> Option<Card> {
        Some(self)
    }
}

impl Output for Option<Card> {
    fn into_card(self) -> Option<Card> {
        self
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        ToolOutput { content: vec![Content::Text(text)], is_error: false, card: None, status: None }
    }
}

impl Choice {
    pub fn new(label: &str, detail: &str) -> Self {
        Choice { label: label.into(), detail: detail.into() }
    }
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        let content = vec![Content::Text(text.into())];
        Message { role: Role::User, content, calls: Vec::new(), answers: None }
    }
}

impl ToolCall {
    pub fn input<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.input)?)
    }
}

impl Event {
    /// The data as one of the [`events`] types, or as a struct of just the fields that you need.
    pub fn data<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.data)?)
    }

    /// The event with its data typed by kind. This links the reader of every kind, where
    /// [`Event::data`] links one.
    pub fn typed(&self) -> Result<events::Event> {
        let Event { seq, time, kind, data } = self;
        let kind = serde_json::to_string(kind)?;
        let json = format!(r#"{{"seq":{seq},"time":{time},"type":{kind},"data":{data}}}"#);
        Ok(serde_json::from_str(&json)?)
    }
}
