//! Who else has a say in when a turn ends: a tool may end it, and a hook may send the model on.

use std::sync::atomic::{AtomicBool, Ordering};

use tellin_events::{AssistantMessage, Delivery, Level};

use crate::Session;

/// How often hooks may send the model on in one turn.
const MAX_ROUNDS: u32 = 10;

#[derive(Default)]
struct WishToEnd(AtomicBool);

impl Session {
    /// For a running tool: once this step's calls have their results, the turn ends with no
    /// further request, unless a prompt is waiting.
    pub fn end_turn(&self) {
        self.local::<WishToEnd>().0.store(true, Ordering::Relaxed);
    }

    pub(super) fn take_wish_to_end(&self) -> bool {
        self.local::<WishToEnd>().0.swap(false, Ordering::Relaxed)
    }
}

#[derive(Default)]
pub(super) struct Ending {
    rounds: u32,
}

impl Ending {
    /// Whether any hook answers the model's last word with a prompt. Those are then in the queue.
    pub(super) async fn sends_on(&mut self, session: &Session, answer: &AssistantMessage) -> bool {
        let mut prompts = Vec::new();
        for (owner, hooks) in session.hooks_by_owner() {
            match hooks.before_stop(answer, self.rounds, session).await {
                Some(prompt) if self.rounds < MAX_ROUNDS => prompts.push(prompt),
                Some(_) => session.notice(
                    Level::Warning,
                    format!(
                        "The turn ends although {owner} wants more: the model has been sent on \
                         {MAX_ROUNDS} times. Send a prompt to go on."
                    ),
                ),
                None => {}
            }
        }
        if prompts.is_empty() {
            return false;
        }
        self.rounds += 1;
        for prompt in prompts {
            session.send(prompt, Delivery::Steer);
        }
        true
    }
}
