//! How much of the context window a step's results may take.

use std::sync::atomic::{AtomicU64, Ordering};

use tellin_base::text::shorten;
use tellin_events::{Content, Message, Source};
use tellin_session::{State, TOKENS_PER_IMAGE, message_tokens};

use crate::Session;
use crate::compaction::{NEARLY_FULL_PERCENT, VERBATIM_PERCENT};

/// Assumed where the model's window is unknown.
pub(crate) const USUAL_WINDOW: u64 = 128_000;

/// The most that a tool is invited to return, however large the window.
const LARGEST_PAGE: usize = 100 << 10;
/// Enough to say what was left out, and where it is.
const SMALLEST_PAGE: usize = 400;
/// Code with line numbers is denser than the four bytes to a token of prose.
const BYTES_PER_TOKEN: u64 = 3;
/// The window's share that is kept for a summary.
const SUMMARY_PERCENT: u64 = 10;
/// The window's share that instructions in the system prompt may take.
const INSTRUCTIONS_PERCENT: u64 = 40;

/// Cuts a text down to a number of bytes, and says in it where the rest can be read.
pub type Cutter = std::sync::Arc<dyn Fn(&str, usize) -> String + Send + Sync>;

/// What the results of one step may take.
pub(crate) struct Room {
    bytes_each: usize,
    images_left: AtomicU64,
}

impl Room {
    /// Half of what a compaction can free. So the results fit beside all that must stay, even if
    /// they are denser than we think, and the next step's fit beside them.
    pub(crate) fn for_results(session: &Session, calls: usize) -> Self {
        let window = session.usable_window();
        let floor = floor(&session.journal().state, window);
        let free = (window / 100 * (NEARLY_FULL_PERCENT - SUMMARY_PERCENT)).saturating_sub(floor);
        let tokens = free / 2;
        let bytes = tokens.saturating_mul(BYTES_PER_TOKEN) as usize / calls.max(1);
        let images = (tokens / TOKENS_PER_IMAGE).max(1);
        Self { bytes_each: bytes.max(SMALLEST_PAGE), images_left: images.into() }
    }

    /// The bytes that a tool should keep to.
    pub(crate) fn page(&self) -> usize {
        self.bytes_each.min(LARGEST_PAGE)
    }

    /// Cuts down what a tool or a hook made too large.
    pub(crate) fn fit(&self, session: &Session, mut content: Vec<Content>) -> Vec<Content> {
        let bytes = |part: &Content| if let Content::Text(text) = part { text.len() } else { 0 };
        if content.iter().map(bytes).sum::<usize>() > self.bytes_each + SMALLEST_PAGE {
            let whole = Content::text_of(&content);
            let cutter = session.0.host.registry.lock().cutter.clone();
            let cut = match cutter {
                Some(cut) => cut(&whole, self.bytes_each),
                None => shorten(&whole, self.bytes_each).into(),
            };
            content.retain(|part| !matches!(part, Content::Text(_)));
            content.insert(0, Content::Text(cut));
        }
        let take_one = |left: u64| left.checked_sub(1);
        for image in content.iter_mut().filter(|part| matches!(part, Content::Image { .. })) {
            if self
                .images_left
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_one)
                .is_err()
            {
                let note = "[An image was left out: the context has no room for more in one step.]";
                *image = Content::Text(note.into());
            }
        }
        content
    }
}

impl Session {
    /// The bytes that instructions may add to the system prompt, which no compaction shortens.
    pub fn room_for_instructions(&self) -> usize {
        (self.usable_window() / 100 * INSTRUCTIONS_PERCENT).saturating_mul(4) as usize
    }
}

/// The tokens that no compaction in this turn can free.
fn floor(state: &State, window: u64) -> u64 {
    let (messages, seqs) = (state.history.messages(), state.history.seqs());
    let verbatim = messages.iter().zip(seqs).filter(|(message, seq)| match message {
        Message::User(message) => {
            **seq > state.turn_seq || matches!(message.source, Source::Instructions(_))
        }
        _ => false,
    });
    let verbatim: u64 = verbatim.map(|(message, _)| message_tokens(message)).sum();
    let reply = messages.last().filter(|last| matches!(last, Message::Assistant(_)));
    state.history.prefix_tokens()
        + verbatim.min(window / 100 * VERBATIM_PERCENT)
        + reply.map_or(0, message_tokens)
}
