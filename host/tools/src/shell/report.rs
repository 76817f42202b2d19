//! A command's output and our notes on it, as one text that fits its room.

use tellin_base::text::shorten;
use tellin_sandbox::Capture;

/// Kept for the output's ends, and the words on where the rest is, however long the notes are.
const LEAST_OUTPUT: usize = 256;

/// Each note gets a line of its own, in brackets. `if_empty` stands for no output.
pub(super) fn report(
    output: &mut Capture,
    if_empty: &str,
    notes: &[String],
    room: usize,
) -> String {
    let notes: String = notes.iter().map(|note| format!("\n[{note}]")).collect();
    let notes = shorten(&notes, room.saturating_sub(LEAST_OUTPUT));
    let output = output.take(room.saturating_sub(notes.len()));
    match output.trim_end() {
        "" => format!("{if_empty}{notes}").trim_start().to_owned(),
        output => format!("{output}{notes}"),
    }
}
