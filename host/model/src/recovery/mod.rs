//! The one way from a refusal to a request that passes. Otherwise one stale signature, unknown
//! field or bad schema would block a conversation for good.
//!
//! An attempt works on a copy of the [`Lessons`], which replaces them only once the server has
//! taken a request. So a wrong guess costs a refused request, which is not billed, and no more.

mod fields;
mod size;
mod tools;

use serde_json::Value;
use tellin_events::{Block, Message, ToolSpec};

use fields::Optional;
pub(crate) use fields::remove as remove_field;
pub(crate) use size::FEWEST_OUTPUT_TOKENS;
use size::{LIMIT_FIELDS, Lower, Sizes};
use tools::ToolLessons;

use crate::failure::{Failure, Kind};
use crate::images::Selection;
use crate::protocol::{Offered, Target};
use crate::{Api, Request};

const SIGNATURE_WORDS: [&str; 4] =
    ["signature", "different conversation", "encrypted", "cannot be modified"];

const ALTERNATION_WORDS: [&str; 2] = ["must alternate", "after role"];

/// What a server's refusals have taught.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Lessons {
    fields: Vec<RefusedField>,
    /// It wants the other of Chat Completions' two names for the output limit.
    renames_limit: bool,
    /// The highest output limit, and the most tokens of it and the input together.
    most_output: Option<u64>,
    most_total: Option<u64>,
    /// Holds for one attempt.
    trial_output: Option<u64>,
    tools: ToolLessons,
    pub takes_no_cache_marks: bool,
    /// Its chat template demands that prompts and answers take turns.
    pub alternates: bool,
    /// How many leading messages go without their reasoning and signatures.
    unsigned: usize,
    /// The history whose messages `unsigned` counts: its cache key, and how much was rewritten.
    history: (String, usize),
    /// What the user has yet to be told.
    news: Vec<String>,
}

#[derive(Clone, PartialEq)]
struct RefusedField {
    field: &'static Optional,
    /// For the effort's field, the level that was refused.
    effort: Option<String>,
}

/// A request that has been sent.
pub(crate) struct Sent<'a> {
    pub api: Api,
    pub target: &'a Target,
    pub request: &'a Request<'a>,
    /// All but the history.
    pub fields: &'a Value,
    pub has_cache_marks: bool,
    pub bytes: usize,
}

impl Lessons {
    pub(crate) fn offer<'a>(&self, tools: &'a [ToolSpec], target: &Target) -> Vec<Offered<'a>> {
        self.tools.offer(tools, target)
    }

    /// The highest output limit that is expected to pass.
    pub(crate) fn output_ceiling(&self, request: &Request) -> Option<u64> {
        // Half, since a quota that is asked for whole keeps the next request waiting.
        let room = self.most_total.map(|total| total.saturating_sub(request.input_tokens) / 2);
        let room = room.map(|room| room.max(FEWEST_OUTPUT_TOKENS));
        [self.most_output, room, self.trial_output].into_iter().flatten().min()
    }

    /// Takes out of a request's fields what the server has refused.
    pub(crate) fn apply(&self, fields: &mut Value, request: &Request) {
        if self.renames_limit
            && let Some((name, other)) = limit_names(fields)
        {
            fields[other] = fields[name].take();
            fields::remove(fields, name);
        }
        for RefusedField { field, effort } in &self.fields {
            if effort.is_none() || effort.as_deref() == request.effort {
                fields::remove(fields, field.path);
            }
        }
    }

    pub(crate) fn unsigned(&self, request: &Request) -> usize {
        let (cache_key, rewritten) = &self.history;
        if cache_key == request.cache_key && *rewritten == request.rewritten {
            self.unsigned
        } else {
            0
        }
    }

    /// Leaves out the signatures in all of this request's messages.
    pub(crate) fn unsign(&mut self, request: &Request) {
        self.unsigned = request.messages.len();
        self.history = (request.cache_key.to_owned(), request.rewritten);
    }

    /// The server has taken a request. Gives what the user should know of how it was changed.
    pub(crate) fn settle(&mut self, target: &Target, request: &Request) -> Vec<String> {
        self.trial_output = None;
        self.tools.settle();
        let mut news = std::mem::take(&mut self.news);
        news.extend(self.tools.losses(&request.prefix.tools, target));
        news
    }

    /// Changes the next request so that it may pass, or else gives the failure back, as an
    /// overflow if it is one. The surer signs come first.
    pub(crate) async fn mend(
        &mut self,
        mut failure: Failure,
        sent: &Sent<'_>,
        images: &mut Selection<'_>,
    ) -> Result<(), Failure> {
        let sizes = Sizes {
            input: sent.request.input_tokens,
            output_limit: LIMIT_FIELDS.iter().find_map(|field| sent.fields[field].as_u64()),
            window: sent.target.facts.window,
        };
        let is_refusal = failure.may_be_refusal();
        // A template's error quotes its source, in which any other sign may occur.
        if is_refusal && failure.says(&ALTERNATION_WORDS) && !self.alternates {
            self.alternates = true;
            return Ok(());
        }
        let is_of_size = matches!(failure.kind, Kind::Overflow | Kind::Quota);
        // A body with too many bytes may pass with smaller images.
        if failure.kind == Kind::Overflow && images.refused(&failure, sent.bytes).await {
            return Ok(());
        }
        if (is_refusal || is_of_size) && self.lower_limit(&failure, sizes, sent.target) {
            return Ok(());
        }
        let is_overflow = sizes.is_overflow(&failure);
        if is_refusal && !is_overflow {
            let tools = &sent.request.prefix.tools;
            let is_mended = self.rename_limit(&failure, sent)
                || self.leave_out(Optional::at_fault(&failure, sent.fields), &failure, sent)
                || failure.code.contains("image") && images.refused(&failure, sent.bytes).await
                || self.drop_signatures(&failure, sent.request)
                || !failure.says(&["eager_input_streaming"])
                    && self.tools.learn(&failure, tools, sent.target)
                || self.leave_out(Optional::mentioned(&failure, sent.fields), &failure, sent)
                || self.drop_cache_marks(&failure, sent)
                || images.refused(&failure, sent.bytes).await
                || self.tools.search(&failure, tools);
            if is_mended {
                return Ok(());
            }
        }
        if is_overflow || sizes.may_be_overflow(&failure) {
            failure.kind = Kind::Overflow;
        }
        Err(failure)
    }

    fn lower_limit(&mut self, failure: &Failure, sizes: Sizes, target: &Target) -> bool {
        let is_untried = |lower: &Lower| self.trial_output.is_none_or(|last| lower.limit() < last);
        let Some(lower) = sizes.lower_limit(failure).filter(is_untried) else { return false };
        let model = &target.name;
        self.trial_output = Some(lower.limit());
        match lower {
            Lower::Always(most) => {
                self.most_output = Some(most);
                self.news.push(match failure.kind {
                    Kind::Quota => format!(
                        "Your credit allows replies of only {most} tokens from {model}. After adding more, choose it again with /model."
                    ),
                    _ => format!("{model} allows replies of only {most} tokens."),
                });
            }
            Lower::Within { total, .. } => {
                self.most_total = Some(total);
                self.news.push(format!(
                    "{model} allows only {total} tokens for a request and its reply, so replies are limited to fit."
                ));
            }
            Lower::Once(_) => {}
        }
        true
    }

    fn rename_limit(&mut self, failure: &Failure, sent: &Sent) -> bool {
        let is_named = |(name, _): (&str, &str)| *failure.param == *name || failure.says(&[name]);
        sent.api == Api::Chat
            && limit_names(sent.fields).is_some_and(is_named)
            && !std::mem::replace(&mut self.renames_limit, true)
    }

    fn leave_out(
        &mut self,
        field: Option<&'static Optional>,
        failure: &Failure,
        sent: &Sent,
    ) -> bool {
        let is_optional =
            |field: &&Optional| sent.api != Api::Anthropic || field.path != "max_tokens";
        let Some(field) = field.filter(is_optional) else { return false };
        let effort = sent.request.effort.filter(|_| field.is_effort()).map(str::to_owned);
        self.fields.push(RefusedField { field, effort });
        let (model, path) = (&sent.target.name, field.path);
        self.news.extend(
            field.loss.map(|loss| format!("{model} refuses {path}, {loss}{}", failure.quote())),
        );
        true
    }

    fn drop_cache_marks(&mut self, failure: &Failure, sent: &Sent) -> bool {
        let is_blamed = sent.has_cache_marks && failure.says(&["cache_control"]);
        if is_blamed {
            self.takes_no_cache_marks = true;
            let model = &sent.target.name;
            self.news.push(format!(
                "{model} refuses cache_control, so each request pays for the whole history."
            ));
        }
        is_blamed
    }

    fn drop_signatures(&mut self, failure: &Failure, request: &Request) -> bool {
        let is_blamed = (failure.says(&SIGNATURE_WORDS) || failure.code.contains("encrypted"))
            && request.messages.iter().skip(self.unsigned(request)).any(has_signature);
        if is_blamed {
            self.unsign(request);
        }
        is_blamed
    }
}

/// The name that the fields have for the output limit on Chat Completions, and its other name.
fn limit_names(fields: &Value) -> Option<(&'static str, &'static str)> {
    let [old, new, _] = LIMIT_FIELDS;
    [(old, new), (new, old)].into_iter().find(|(name, _)| fields.get(name).is_some())
}

fn has_signature(message: &Message) -> bool {
    let Message::Assistant(reply) = message else { return false };
    reply.blocks.iter().any(|block| {
        matches!(
            block,
            Block::Reasoning { opaque: Some(_), .. } | Block::ToolCall { opaque: Some(_), .. }
        )
    })
}
