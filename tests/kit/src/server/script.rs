//! What the scripted server is to answer, whatever the protocol.

use std::time::Duration;

use serde_json::{Value, json};

/// One response, built step by step. Neighbouring steps of text, or of reasoning, are deltas of
/// one block.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(super) steps: Vec<Step>,
    /// A whole response in place of a stream: its status and body.
    pub(super) fixed: Option<(u16, String)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) ending: Ending,
    /// Input, output and cached tokens. Otherwise four bytes count as a token.
    pub(super) usage: Option<[u64; 3]>,
}

#[derive(Clone, Debug)]
pub(super) enum Step {
    Reasoning(String),
    Text(String),
    Call(String),
    Arguments(String),
    Raw(Vec<u8>),
    Hold,
    Pause(Duration),
    KeepAlive,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Ending {
    #[default]
    Complete,
    Length,
    /// With the explanation that Anthropic gives.
    Refusal(Option<String>),
    /// A code, if any, and a message.
    Error(Option<String>, String),
    /// At the end of the context window.
    WindowFull,
    Early,
    Drop,
}

impl Reply {
    pub fn new() -> Self {
        Self::default()
    }

    /// An HTTP error, with a body of the usual shape.
    pub fn error(status: u16, message: &str) -> Self {
        Self::status(status, &json!({ "error": { "message": message } }).to_string())
    }

    /// Any status and body, in place of a stream.
    pub fn status(status: u16, body: &str) -> Self {
        Self { fixed: Some((status, body.to_owned())), ..Self::default() }
    }

    /// Exactly these bytes as the stream, such as a captured one.
    pub fn raw(stream: impl Into<Vec<u8>>) -> Self {
        Self::new().step(Step::Raw(stream.into())).end_early()
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn reasoning(self, text: impl Into<String>) -> Self {
        self.step(Step::Reasoning(text.into()))
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.step(Step::Text(text.into()))
    }

    /// Text in deltas of `size` characters.
    pub fn text_in_deltas(self, text: &str, size: usize) -> Self {
        let characters: Vec<char> = text.chars().collect();
        characters.chunks(size).fold(self, |reply, delta| reply.text(String::from_iter(delta)))
    }

    pub fn call(self, tool: &str, input: Value) -> Self {
        let arguments = input.to_string();
        let (first, second) =
            arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2));
        self.begin_call(tool).arguments(first).arguments(second)
    }

    /// A call whose arguments follow as steps of their own.
    pub fn begin_call(self, tool: &str) -> Self {
        self.step(Step::Call(tool.to_owned()))
    }

    pub fn arguments(self, piece: &str) -> Self {
        self.step(Step::Arguments(piece.to_owned()))
    }

    /// Waits here for `ModelServer::release`. As the first step, it holds back the headers too.
    pub fn hold(self) -> Self {
        self.step(Step::Hold)
    }

    /// Paces a reply for a recording or a benchmark. Tests use `hold`.
    pub fn pause(self, time: Duration) -> Self {
        self.step(Step::Pause(time))
    }

    /// Sends bytes that carry no content.
    pub fn keep_alive(self) -> Self {
        self.step(Step::KeepAlive)
    }

    pub fn usage(self, input: u64, output: u64, cached: u64) -> Self {
        Self { usage: Some([input, output, cached]), ..self }
    }

    /// Ends as the output limit would.
    pub fn cut_by_length(self) -> Self {
        Self { ending: Ending::Length, ..self }
    }

    pub fn refuse(self) -> Self {
        Self { ending: Ending::Refusal(None), ..self }
    }

    pub fn refuse_because(self, explanation: &str) -> Self {
        Self { ending: Ending::Refusal(Some(explanation.to_owned())), ..self }
    }

    /// Ends with an error event inside the successful response.
    pub fn fail(self, message: &str) -> Self {
        Self { ending: Ending::Error(None, message.to_owned()), ..self }
    }

    pub fn fail_with(self, code: &str, message: &str) -> Self {
        Self { ending: Ending::Error(Some(code.to_owned()), message.to_owned()), ..self }
    }

    /// Ends the body properly, but without the protocol's last events.
    pub fn end_early(self) -> Self {
        Self { ending: Ending::Early, ..self }
    }

    /// Ends by closing the connection.
    pub fn drop_connection(self) -> Self {
        Self { ending: Ending::Drop, ..self }
    }

    fn step(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }
}
