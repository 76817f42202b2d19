//! How much of the context window a step's results may take.

/// Assumed where the model's window is unknown.
pub(crate) const USUAL_WINDOW: u64 = 128_000;

/// The most that a tool is invited to return, however large the window.
const LARGEST_PAGE: usize = 100 << 10;

/// Each of `calls` results' bytes, so that together they take about a quarter of the window.
pub(crate) fn per_call(window: Option<u64>, calls: usize) -> usize {
    (window.unwrap_or(USUAL_WINDOW) as usize / calls.max(1)).min(LARGEST_PAGE)
}
