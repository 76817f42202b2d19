//! Drops old, large tool output from the model's context, and leaves a stub that says how to get
//! it back. A batch costs the prompt cache from its first result on, so batches are large and rare.

use tellin_sdk::results::{self, OldResult, Replacement};
use tellin_sdk::{Plugin, Result, session};

tellin_sdk::plugin!(init);

/// The end of the context that is never touched.
const VERBATIM_TOKENS: u64 = 40_000;
/// At a tenth of the price or less for cached input, the total cost is flat around this size.
const BATCH_TOKENS: u64 = 70_000;
/// A stub would save too little of a smaller result.
const LARGE_TOKENS: u64 = 400;
/// How far the context moves before its results are listed again.
const LOOK_EVERY_TOKENS: u64 = 5_000;

fn init(plugin: &mut Plugin) {
    let mut last_look = (String::new(), 0);
    plugin.before_step(move || {
        let session = session::info()?;
        let has_looked =
            last_look.0 == session.id && session.context.abs_diff(last_look.1) < LOOK_EVERY_TOKENS;
        if session.context < VERBATIM_TOKENS + BATCH_TOKENS || has_looked {
            return Ok(());
        }
        last_look = (session.id, session.context);
        prune()
    });
}

fn prune() -> Result {
    let mut batch = results::old()?;
    batch.retain(is_dispensable);
    let Some(first) = batch.first() else { return Ok(()) };
    let freed: u64 = batch.iter().map(|result| result.tokens).sum();
    let to_cache_again = first.tokens + first.tokens_after - freed;
    // Where most of the context is something else, a batch must be larger to pay for itself.
    if freed >= BATCH_TOKENS.max(to_cache_again / 2) {
        results::replace(&batch.iter().filter_map(stub).collect::<Vec<_>>())?;
    }
    Ok(())
}

fn is_dispensable(result: &OldResult) -> bool {
    result.tokens >= LARGE_TOKENS
        && result.tokens_after >= VERBATIM_TOKENS
        && result.path.is_some()
        && !is_skill(result)
}

/// A skill is instructions, which the model goes on following without looking at them again.
fn is_skill(result: &OldResult) -> bool {
    let call = &result.call;
    call.name == "skill"
        || call.name == "read" && call.input.to_ascii_lowercase().contains("skill.md\"")
}

fn stub(result: &OldResult) -> Option<Replacement> {
    let path = result.path.as_ref()?;
    let text = format!("[Old output, removed to save context. To see it again, read {path}]");
    Some(Replacement { seq: result.seq, text })
}
