//! Tells the user when a step missed the provider's prompt cache, and why: once for each cause.

use std::collections::HashSet;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_events::{Body, Event, Level, RequestPrefix, Usage};
use tellin_model::CacheLifetime;

use crate::{Fold, Session};

/// A smaller miss is not worth a word.
const NOTABLE_TOKENS: u64 = 10_000;
/// After this long, some providers' caches have expired.
const SHORTEST_LIFETIME_MINUTES: u64 = 5;

#[derive(Clone)]
enum Cause {
    Model,
    Tools,
    SystemPrompt,
    RewriteBy(String),
    Effort,
    Pause,
    Unknown,
}

/// Compares each step's usage with the one before.
#[derive(Default)]
pub(crate) struct CacheUse {
    prefix: Arc<RequestPrefix>,
    step_began: i64,
    previous: Option<Answered>,
    /// What tellin has changed in the request since then.
    change: Option<Cause>,
    /// Of the latest reply.
    miss: Option<Miss>,
}

struct Answered {
    model: String,
    began: i64,
    input: u64,
    /// This model has reported using a cache. Many servers never do, whatever they keep.
    reports_cache: bool,
}

#[derive(Clone)]
struct Miss {
    tokens: u64,
    pause_minutes: u64,
    change: Option<Cause>,
}

impl Fold for CacheUse {
    fn apply(&mut self, event: &Event) {
        match &event.body {
            Body::RequestPrefix(prefix) => {
                let has_same_tools = prefix.tools == self.prefix.tools;
                self.change = Some(if has_same_tools { Cause::SystemPrompt } else { Cause::Tools });
                self.prefix = prefix.clone();
            }
            Body::ContextRewrite(rewrite) => {
                self.change.get_or_insert(Cause::RewriteBy(rewrite.plugin.clone()));
            }
            // What follows is a new history, which no cache could hold.
            Body::CompactSummary(_) => self.previous = None,
            Body::StepStart(_) => self.step_began = event.time,
            Body::AssistantMessage(reply) => {
                self.miss = reply.usage.and_then(|usage| self.compare(&reply.model, usage));
            }
            _ => {}
        }
    }
}

impl CacheUse {
    fn compare(&mut self, model: &str, usage: Usage) -> Option<Miss> {
        let previous = self.previous.take();
        let change = self.change.take();
        self.previous = Some(Answered {
            model: model.into(),
            began: self.step_began,
            input: usage.input,
            reports_cache: usage.cache_read > 0
                || usage.cache_write > 0
                || previous.as_ref().is_some_and(|it| it.model == model && it.reports_cache),
        });
        let previous = previous.filter(|previous| previous.reports_cache)?;
        let missed = previous.input.min(usage.input).saturating_sub(usage.cache_read);
        (missed >= NOTABLE_TOKENS && missed > usage.cache_read).then(|| Miss {
            tokens: missed,
            pause_minutes: self.step_began.saturating_sub(previous.began).max(0) as u64 / 60_000,
            change: if previous.model == model { change } else { Some(Cause::Model) },
        })
    }
}

#[derive(Default)]
struct Told {
    causes: HashSet<Discriminant<Cause>>,
    /// That of the previous step, which no log holds.
    effort: Option<Option<String>>,
}

impl Session {
    /// Call it after each step's reply, with the effort that was asked for.
    pub(crate) fn report_cache_miss(
        &self,
        lifetime: Option<CacheLifetime>,
        effort: Option<String>,
    ) {
        let told = self.local::<Mutex<Told>>();
        let mut told = told.lock();
        let effort_changed = told.effort.replace(effort.clone()).is_some_and(|old| old != effort);
        let Some(miss) = self.fold(|cache: &CacheUse| cache.miss.clone()) else { return };
        let minutes = miss.pause_minutes;
        let cause = match miss.change {
            Some(change) => change,
            None if effort_changed => Cause::Effort,
            None if minutes
                >= lifetime.map_or(SHORTEST_LIFETIME_MINUTES, CacheLifetime::minutes) =>
            {
                Cause::Pause
            }
            None => Cause::Unknown,
        };
        if !told.causes.insert(discriminant(&cause)) {
            return;
        }
        let why = match cause {
            Cause::Model => "Each model has its own.".into(),
            Cause::Tools => "The tools had changed.".into(),
            Cause::SystemPrompt => "The system prompt had changed.".into(),
            Cause::RewriteBy(plugin) => format!("The plugin {plugin} had replaced old results."),
            Cause::Effort => "The reasoning effort had changed.".into(),
            Cause::Pause => explain_pause(minutes, lifetime),
            Cause::Unknown => "tellin knows of no cause.".into(),
        };
        let tokens = miss.tokens / 1000;
        self.notice(Level::Info, format!("{tokens}k tokens missed the prompt cache. {why}"));
    }
}

fn explain_pause(minutes: u64, lifetime: Option<CacheLifetime>) -> String {
    let pause = format!("The request before was {minutes} minutes earlier");
    let Some(lifetime) = lifetime else { return format!("{pause}, so it may have expired.") };
    let hint = match minutes < CacheLifetime::OneHour.minutes() {
        true => " With cache = \"1h\" in the provider's settings it lasts an hour.",
        false => "",
    };
    format!("{pause}, and it lasts {}.{hint}", lifetime.minutes())
}
