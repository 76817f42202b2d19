//! Sets a model right that has lost its way, and ends the turn where that does not help.

use tellin_base::{Result, error};
use tellin_events::{
    Answer, AssistantMessage, Card, Delivery, Level, Question, Source, Stop, UserMessage,
};

use crate::repetition::{Progress, Repetition, Trace};
use crate::{Session, misplaced_call};

const REPEATING: &str = "You have made these calls before, and their results have not changed. \
Repeating them will not help. Try something else, or say what is in your way. If you are waiting for \
something, wait longer in each call.";

#[derive(Default)]
pub(super) struct Course {
    repetition: Repetition,
    /// The last reply was a call written as text.
    has_asked_again: bool,
}

impl Course {
    /// Fails if the turn must end.
    pub(super) async fn after_calls(
        &mut self,
        session: &Session,
        traces: Vec<Trace>,
        took_ms: i64,
    ) -> Result<()> {
        self.has_asked_again = false;
        match self.repetition.step(traces, took_ms) {
            Progress::Fine => {}
            Progress::Doubtful => tell(session, REPEATING.into()),
            Progress::Stuck => {
                let title = "The model is repeating itself. Let it go on?".into();
                let detail = vec![Card::Text(
                    "Its latest calls gave nothing new, and it has been told so.".into(),
                )];
                if session.ask(None, Question::Confirm { title, detail }).await != Answer::Yes {
                    return Err(error!(
                        "Stopped: the model kept repeating calls that gave nothing new.";
                        "Tell it what to try, or choose another with /model."
                    ));
                }
                self.repetition.reprieve();
            }
        }
        Ok(())
    }

    /// Whether a reply without calls holds one as text, and the model is asked to make it properly.
    pub(super) fn asks_again(&mut self, session: &Session, reply: &AssistantMessage) -> bool {
        let prefix = session.journal().state.history.prefix().clone();
        let tools: Vec<_> = prefix.tools.iter().map(|tool| tool.name.as_str()).collect();
        let written =
            misplaced_call::tool(&reply.text(), &tools).filter(|_| reply.stop == Stop::Done);
        let Some(tool) = written else { return false };
        if std::mem::replace(&mut self.has_asked_again, true) {
            let warning = format!(
                "The model wrote a call to {tool} as text, twice, so it was not run. Check that the \
                 server parses this model's tool calls, or choose another with /model."
            );
            session.notice(Level::Warning, warning);
            return false;
        }
        let words = "as text, so it was not run. Make it as a real tool call, or give your answer.";
        tell(session, format!("You wrote a call to {tool} {words}"));
        true
    }
}

fn tell(session: &Session, text: String) {
    session
        .send(UserMessage { source: Source::Host, ..UserMessage::text(text) }, Delivery::Context);
}
