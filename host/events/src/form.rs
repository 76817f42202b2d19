//! A question with fields. A multi-select and an editor are forms with one field.

use crate::Choice;

data! {
    pub struct Form {
        pub title: String,
        /// What the user should know before answering. It may be empty.
        pub text: String,
        pub fields: Vec<FormField>,
    }

    pub struct FormField {
        /// It may be empty where the title says enough.
        pub label: String,
        pub kind: FieldKind,
    }

    /// What a field takes, with what it holds at first.
    #[serde(rename_all = "snake_case")]
    pub enum FieldKind {
        /// Answered by `Text`, with no line break.
        Line(String),
        /// Answered by `Text`.
        Text(String),
        /// Answered by `Flag`.
        Toggle(bool),
        /// Answered by `Choice` or, with `other`, by a `Text` of the user's own.
        One { choices: Vec<Choice>, other: bool },
        /// Answered by `Choices`.
        Many { choices: Vec<Choice>, chosen: Vec<usize> },
    }

    #[serde(rename_all = "snake_case")]
    pub enum FieldValue {
        Text(String),
        Flag(bool),
        /// An index into the choices.
        Choice(usize),
        /// Indices into the choices, in rising order.
        Choices(Vec<usize>),
    }
}
