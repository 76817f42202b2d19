//! Whether a refusal is about size, judged by what was sent and by the numbers in its message.

use crate::failure::{Failure, Kind};

/// A lower output limit would cut off most replies.
pub(crate) const FEWEST_OUTPUT_TOKENS: u64 = 1024;
/// Tried once where an overflow has no telling numbers, and most of it may be the output limit.
const MODEST_OUTPUT_TOKENS: u64 = 8192;
/// Smaller numbers are statuses, indices and counts.
const SMALLEST_SIZE: u64 = 1000;

pub(super) const LIMIT_FIELDS: [&str; 3] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens"];

const SUBJECTS: [&str; 4] = ["prompt", "input", "messages", "conversation"];
const EXCESSES: [&str; 8] = [
    "exceed",
    "too long",
    "too large",
    "too many",
    "longer than",
    "greater than",
    "reduce",
    "overflow",
];

/// A request's sizes in tokens.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    /// An estimate, which may be off by a factor of two.
    pub input: u64,
    pub output_limit: Option<u64>,
    pub window: Option<u64>,
}

/// An output limit that may pass.
#[derive(Debug, PartialEq)]
pub(super) enum Lower {
    /// No request may ask for more.
    Always(u64),
    /// Input and output limit together may not pass `total`.
    Within {
        total: u64,
        limit: u64,
    },
    Once(u64),
}

impl Sizes {
    fn is_input(&self, number: u64) -> bool {
        (self.input / 2..=self.input.saturating_mul(2).max(SMALLEST_SIZE)).contains(&number)
    }

    /// A lower output limit, if the failure is about that and enough of it would be left.
    pub(super) fn lower_limit(&self, failure: &Failure) -> Option<Lower> {
        let mut numbers = sizes_in(&failure.words);
        // Without a limit, credit is checked against the model's own, which the message quotes.
        let asked = self
            .output_limit
            .or(numbers.last().copied().filter(|_| failure.status == Some(402)))?;
        numbers.retain(|number| *number != asked);
        let names_limit = failure.says(&LIMIT_FIELDS) || LIMIT_FIELDS.contains(&&*failure.param);
        let is_overflow = self.is_overflow(failure);
        let lower = match numbers[..] {
            [.., total, sum] if is_overflow && sum > asked && self.is_input(sum - asked) => {
                let input = sum - asked;
                // The message may give the input apart as well.
                let total = if total == input { *numbers.iter().rev().nth(2)? } else { total };
                let room = total.checked_sub(input).filter(|room| *room >= FEWEST_OUTPUT_TOKENS)?;
                Lower::Within { total, limit: (room / 2).max(FEWEST_OUTPUT_TOKENS) }
            }
            [.., most] if names_limit && most < asked && !failure.says(&["context"]) => {
                Lower::Always(most)
            }
            _ if names_limit && (is_overflow || failure.says(&EXCESSES)) => Lower::Once(asked / 2),
            [] if is_overflow && asked > self.input => Lower::Once(MODEST_OUTPUT_TOKENS),
            _ => return None,
        };
        (FEWEST_OUTPUT_TOKENS..asked).contains(&lower.limit()).then_some(lower)
    }

    /// Whether the failure says that the input, or it and the output limit, do not fit.
    pub(super) fn is_overflow(&self, failure: &Failure) -> bool {
        if failure.kind == Kind::Overflow {
            return true;
        }
        if !failure.may_be_refusal() || !is_about_all(failure) {
            return false;
        }
        let sent =
            self.input.saturating_mul(2).saturating_add(self.output_limit.unwrap_or_default());
        // A server's own fault may hold any number, so there it must be the input's.
        let is_passed = |number| match failure.kind {
            Kind::Server => self.is_input(number),
            _ => number <= sent,
        };
        let has_passed_a_number = sizes_in(&failure.words).into_iter().any(is_passed);
        let words = LIMIT_FIELDS
            .iter()
            .fold(failure.words.to_lowercase(), |words, field| words.replace(field, ""));
        let is_of_context = words.contains("context") && !words.contains("context deadline");
        (is_of_context || words.contains("token"))
            && (has_passed_a_number || failure.says(&EXCESSES))
    }

    /// Whether an overflow is the likely cause of a refusal that nothing else explains.
    pub(super) fn may_be_overflow(&self, failure: &Failure) -> bool {
        let is_full = self.window.is_some_and(|window| self.input > window - window / 10);
        let is_passed_limit = |number: &u64| {
            let is_round = number.is_multiple_of(1000) || number.is_multiple_of(1024);
            is_round
                && (self.input / 4..=self.input.saturating_add(self.input / 2)).contains(number)
        };
        failure.kind == Kind::Rejected
            && is_about_all(failure)
            && (is_full
                || sizes_in(&failure.words).iter().any(is_passed_limit)
                || failure.says(&SUBJECTS) && failure.says(&EXCESSES) && !failure.says(&["image"]))
    }
}

impl Lower {
    pub(super) fn limit(&self) -> u64 {
        let (Lower::Always(limit) | Lower::Within { limit, .. } | Lower::Once(limit)) = self;
        *limit
    }
}

/// An error that names one part of the request is not about its size.
fn is_about_all(failure: &Failure) -> bool {
    ["", "messages", "input", "prompt", "input_tokens"].contains(&&*failure.param)
        || LIMIT_FIELDS.contains(&&*failure.param)
}

/// The whole numbers that stand alone in a text, so not those in names, paths and dates.
pub(super) fn numbers_in(text: &str) -> impl Iterator<Item = u64> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"_-./,".contains(c));
    words.filter_map(|word| word.trim_matches(['.', ',']).replace(',', "").parse().ok())
}

/// Each once, smallest first.
fn sizes_in(text: &str) -> Vec<u64> {
    let mut sizes: Vec<u64> = numbers_in(text).filter(|number| *number >= SMALLEST_SIZE).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(status: u16, words: &str) -> Failure {
        let body = serde_json::json!({ "error": { "message": words } }).to_string();
        Failure::from_response(status, &Default::default(), body.as_bytes())
    }

    fn overflows(input: u64, window: Option<u64>, words: &str) -> bool {
        let sizes = Sizes { input, output_limit: None, window };
        let failure = refusal(400, words);
        sizes.is_overflow(&failure) || sizes.may_be_overflow(&failure)
    }

    #[test]
    fn an_overflow_is_recognised_in_any_wording() {
        for words in [
            "prompt is too long: 140,211 tokens > 131072 maximum",
            "Your request exceeded model token limit: 131072",
            "Input length 140211 exceeds the maximum allowed input length of 131,072 tokens.",
            "The input (140211 tokens) is longer than the model's context length (131072 tokens).",
            "Range of input length should be [1, 129024]",
            "Prompt has 140211 tokens, but the configured context size is 131072 tokens",
            "prompt token count of 140211 exceeds the limit of 128000",
            "This model's maximum prompt length is 131072 but the request contains 140211 tokens.",
            "Please reduce the length of the messages or completion.",
            "Input is too long for requested model.",
            "Prompt exceeds max length",
            "invalid params, context window exceeds limit",
            "输入超过了上限131072，请缩短",
            "Die Anfrage ist zu groß: höchstens 128000",
        ] {
            assert!(overflows(135_000, None, words), "{words}");
        }
        assert!(overflows(125_000, Some(131_072), ""));
    }

    #[test]
    fn other_refusals_are_not_overflows() {
        for words in [
            "",
            "The model `qwen3-235b-2507` does not exist",
            "messages.131072.content: Field required",
            "Unsupported parameter: 'max_tokens' is not supported with this model.",
            "max_tokens: 128000 > 8000000 is no range",
            "Invalid JSON at line 1 column 540211",
            "Error code: 400 - invalid token",
            "This model was retired on 2026-11-30",
            "context deadline exceeded",
        ] {
            assert!(!overflows(30_000, Some(131_072), words), "{words}");
        }
        let sizes = Sizes { input: 30_000, output_limit: None, window: None };
        assert!(!sizes.is_overflow(&refusal(500, "No token came for 5000 ms")));
    }

    #[test]
    fn a_lower_output_limit_is_worked_out_from_the_numbers() {
        let within = |total, limit| Some(Lower::Within { total, limit });
        let cases = [
            (
                402,
                "Fewer max_tokens: you requested up to 65536, but can only afford 27342.",
                Some(Lower::Always(27_342)),
            ),
            (402, "Fewer max_tokens: you requested up to 65536, but can only afford 12.", None),
            (
                400,
                "`max_tokens` must be less than or equal to `16384`",
                Some(Lower::Always(16_384)),
            ),
            (
                400,
                "Invalid max_tokens value, the valid range is [1, 8192]",
                Some(Lower::Always(8192)),
            ),
            (413, "Request too large (TPM): Limit 8000, Requested 68536", within(8000, 2500)),
            (413, "Request too large (TPM): Limit 3500, Requested 68536", None),
            (
                400,
                "Maximum context length is 32768 tokens. You requested 68536 (3000 in the messages, 65536 in the completion).",
                within(32_768, 14_884),
            ),
            (
                400,
                "input length and `max_tokens` exceed context limit: 3000 + 65536 > 66000",
                Some(Lower::Once(32_768)),
            ),
            (400, "The context window is exceeded", Some(Lower::Once(8192))),
            (400, "prompt is too long: 3100 tokens > 2048 maximum", None),
        ];
        let sizes = Sizes { input: 2800, output_limit: Some(65_536), window: None };
        for (status, words, lower) in cases {
            assert_eq!(sizes.lower_limit(&refusal(status, words)), lower, "{words}");
        }
    }
}
