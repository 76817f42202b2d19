//! Events that show the user something or ask a question. The front end draws them; whatever
//! comes from a plugin is drawn under its name.

use crate::{Card, FieldValue, Form};

data! {
    /// A line in the transcript.
    pub struct UiNotice {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub plugin: Option<String>,
        pub level: Level,
        pub text: String,
    }

    #[derive(Copy, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum Level {
        Warning,
        Error,
        #[serde(other)]
        Info,
    }

    /// A card in the transcript.
    pub struct UiCard {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub plugin: Option<String>,
        pub title: String,
        pub card: Card,
    }

    /// Sets a plugin's panel above the editor; `null` removes it.
    pub struct UiPanel {
        pub plugin: String,
        pub key: String,
        pub card: Option<Card>,
    }

    /// Sets a plugin's footer item; `null` removes it.
    pub struct UiFooter {
        pub plugin: String,
        pub key: String,
        pub text: Option<String>,
    }

    /// Text for the editor, such as a prompt handed back by a cancel. What the user has typed
    /// is kept, after it.
    pub struct UiDraft {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub plugin: Option<String>,
        pub text: String,
    }

    /// A plugin's word for a user who may be in another window.
    pub struct UiNotify {
        pub plugin: String,
        pub text: String,
    }

    /// A plugin asked for the terminal to be left, and the session's work is done.
    pub struct UiExit {
        pub plugin: String,
    }

    /// Work waits for the user's answer, until the matching `ask/close`.
    pub struct AskOpen {
        pub id: u64,
        /// The plugin that asks. Plugins cannot ask for approvals.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub plugin: Option<String>,
        /// The id of the child agent that waits for the answer.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub child: Option<String>,
        pub question: Question,
        /// When it closes by itself, in epoch milliseconds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub deadline: Option<i64>,
    }

    pub struct AskClose {
        pub id: u64,
    }

    #[serde(rename_all = "snake_case")]
    pub enum Question {
        /// Only a deliberate action may answer this, never typing.
        Approval(Approval),
        /// Answered by `Choice`.
        Select {
            title: String,
            choices: Vec<Choice>,
            /// The index of the choice that holds now, on which the list opens.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            current: Option<usize>,
        },
        /// Answered by `Yes`.
        Confirm { title: String, detail: Vec<Card> },
        /// Answered by `Text`. A secret is masked.
        Input { title: String, secret: bool },
        /// Answered by `Form`.
        Form(Form),
    }

    /// A request for a right. Answered by `No`, or by a yes that it offers.
    #[derive(Default)]
    pub struct Approval {
        /// Such as `Run this command outside the sandbox?`
        pub title: String,
        /// Why it needs asking.
        pub reason: String,
        /// The exact command, diff or permissions.
        pub detail: Vec<Card>,
        /// What a yes for the session would cover. Without it, that answer is not offered.
        pub scope: Option<String>,
        /// `scope` can also be allowed for good: `YesForProject` and `YesEverywhere` are offered.
        #[serde(default)]
        pub lasting: bool,
        /// The tool call that waits, if any.
        pub call: Option<String>,
    }

    pub struct Choice {
        pub label: String,
        /// Shown dim beside the label, and searched with it.
        pub detail: String,
    }

    #[serde(rename_all = "snake_case")]
    pub enum Answer {
        Yes,
        YesForSession,
        YesForProject,
        YesEverywhere,
        /// Declined or dismissed, with a reason for the model if the user gave one.
        No(Option<String>),
        /// An index into the choices.
        Choice(usize),
        Text(String),
        /// A value for each field.
        Form(Vec<FieldValue>),
    }
}

impl Approval {
    /// The answers that allow more than this once, each with its words: `for this session: …`.
    pub fn wider_answers(&self) -> Vec<(Answer, String)> {
        let Some(scope) = &self.scope else { return Vec::new() };
        let mut answers = vec![(Answer::YesForSession, format!("for this session: {scope}"))];
        if self.lasting {
            answers.push((Answer::YesForProject, "the same, always in this project".into()));
            answers.push((Answer::YesEverywhere, "the same, always and everywhere".into()));
        }
        answers
    }
}
