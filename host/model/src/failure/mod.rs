//! Turns what went wrong into a fault to act on and a message for a person.

mod classify;

use std::error::Error;
use std::io;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use self::classify::classify;
use crate::{ChatGpt, Fault, ModelError};

const LONGEST_QUOTE: usize = 600;

/// Why an attempt failed. The endpoint that knows the provider's name makes it a [`ModelError`].
#[derive(Debug)]
pub(crate) struct Failure {
    pub kind: Kind,
    /// The provider's or the system's own words.
    pub words: String,
    pub status: Option<u16>,
    /// The error's code and type, in lower case.
    pub code: Box<str>,
    /// The part of the request that it names, such as `reasoning.summary` or `tools.2.name`.
    pub param: Box<str>,
    pub retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Key,
    Quota,
    /// A subscription's allowance is used up.
    PlanLimit,
    /// The account has no subscription that covers the request.
    NoPlan,
    NotFound,
    Overflow,
    Rejected,
    /// The model or the provider's filter objects to the content.
    Declined,
    /// The server checks the model's calls itself, and one was invalid.
    BadCall,
    /// A refusal that came after part of the reply, and that the next request gets round.
    Mended,
    Redirected,
    RateLimited,
    Overloaded,
    Server,
    /// Nothing listens at the address.
    Refused,
    Unreachable,
    Certificate,
    TimedOut,
    Broken,
    NotAStream,
    Empty,
    Unusable,
    /// The request's headers could not be had. The words are a whole message.
    Unsent(Fault),
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Failure {
        Failure::new(Kind::Unsent(error.fault), error.message)
    }
}

impl Failure {
    pub(crate) fn new(kind: Kind, words: impl Into<String>) -> Failure {
        Failure {
            kind,
            words: words.into(),
            status: None,
            code: Box::default(),
            param: Box::default(),
            retry_after: None,
        }
    }

    /// A response whose status is not success.
    pub(crate) fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> Failure {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if let (300..400, Some(target)) = (status, header("location")) {
            return Failure::new(Kind::Redirected, target);
        }
        let error = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::String(page_words(&String::from_utf8_lossy(body))));
        let mut failure = classify(Some(status), &error);
        let millis = header("retry-after-ms").and_then(|text| seconds(text, 1e-3));
        let told = millis.or_else(|| header("retry-after").and_then(retry_after));
        failure.retry_after = told.or(failure.retry_after);
        match (header("x-should-retry"), failure.kind) {
            (Some("true"), Kind::Rejected) => failure.kind = Kind::Server,
            (Some("false"), Kind::RateLimited | Kind::Overloaded | Kind::Server) => {
                failure.kind = Kind::Rejected;
            }
            _ => {}
        }
        failure
    }

    /// An error inside a successful response.
    pub(crate) fn from_event(error: &Value) -> Failure {
        classify(None, error)
    }

    pub(crate) fn from_transport(error: reqwest::Error) -> Failure {
        let connecting = error.is_connect() || error.is_builder();
        let error = error.without_url();
        let causes: Vec<&(dyn Error + 'static)> =
            std::iter::successors(Some(&error as &dyn Error), |&cause| cause.source()).collect();
        let words = causes.last().map(ToString::to_string).unwrap_or_default();
        let mut io_errors = causes.iter().filter_map(|cause| cause.downcast_ref::<io::Error>());
        let kind = if !connecting {
            Kind::Broken
        } else if io_errors.any(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            Kind::Refused
        } else if words.contains("certificate") {
            Kind::Certificate
        } else {
            Kind::Unreachable
        };
        Failure::new(kind, words)
    }

    /// Whether its words hold any of these, in whatever case.
    pub(crate) fn says(&self, phrases: &[&str]) -> bool {
        let words = self.words.to_lowercase();
        phrases.iter().any(|phrase| words.contains(phrase))
    }

    /// Whether a newer key might pass. AWS answers an expired one with 403.
    pub(crate) fn may_be_stale_key(&self) -> bool {
        self.status == Some(401) || self.status == Some(403) && self.words.contains("expired")
    }

    /// Whether the server may be objecting to some part of the request.
    pub(crate) fn may_be_refusal(&self) -> bool {
        // llama.cpp refuses images with a 500, and OpenRouter with a 404.
        matches!(self.kind, Kind::Rejected | Kind::NotFound | Kind::Server)
            && matches!(self.status, None | Some(400 | 404 | 415 | 422 | 500))
    }

    pub(crate) fn fault(&self) -> Fault {
        let reason = match self.kind {
            Kind::RateLimited => "rate limited",
            Kind::Overloaded => "overloaded",
            Kind::Server => "server error",
            Kind::Unreachable => "unreachable",
            Kind::TimedOut => "timed out",
            Kind::Broken => "connection lost",
            Kind::Empty => "empty reply",
            Kind::BadCall => "invalid tool call",
            Kind::Mended => "request adjusted",
            Kind::Overflow => return Fault::Overflow,
            Kind::Unsent(fault) => return fault,
            _ => return Fault::Permanent,
        };
        Fault::Transient { reason, retry_after: self.retry_after }
    }

    /// `who` is the provider, `place` its address and `key_hint` how to give it a key.
    pub(crate) fn explain(&self, who: &str, place: &str, key_hint: &str) -> ModelError {
        const AGAIN: &str = "Try again, or choose another model with /model.";
        let usage_hint;
        let (what, next) = match self.kind {
            Kind::Unsent(fault) => return ModelError { fault, message: self.words.clone() },
            Kind::Key => (format!("{who} refused access"), key_hint),
            Kind::Quota => (format!("{who} has no credit left"), "Add credit, or use /model."),
            Kind::PlanLimit => {
                usage_hint = format!(
                    "It is shared with other apps, and tellin may have a cap of its own: see both \
                     at {}. Use /retry once it has reset, or switch with /model.",
                    ChatGpt::USAGE_PAGE
                );
                ("Your ChatGPT plan's usage limit is reached".to_owned(), &*usage_hint)
            }
            Kind::NoPlan => (
                "This ChatGPT account or workspace cannot use its plan in tellin".to_owned(),
                "Run `tellin login chatgpt --new-account` with one that can, or use /model.",
            ),
            Kind::Declined => {
                (format!("{who} declined to answer"), "Use /rewind, and try other words.")
            }
            Kind::BadCall => (format!("The model at {who} made an invalid tool call"), AGAIN),
            Kind::NotFound => (
                format!("{who} at {place} has no such model or path"),
                "Check the model's id, base_url and api.",
            ),
            Kind::Overflow => (
                format!("The request is too large for {who}"),
                "Use /compact, /new or a model with a larger window.",
            ),
            Kind::Rejected | Kind::Mended => (
                format!("{who} rejected the request"),
                "Check the provider's settings, or choose another model with /model.",
            ),
            Kind::Redirected => (
                format!("{who} at {place} redirects elsewhere, and tellin does not follow"),
                "If you trust that address, make it the base_url.",
            ),
            Kind::RateLimited => (format!("{who} is limiting requests"), "Wait and try again."),
            Kind::Overloaded => (format!("{who} is overloaded"), AGAIN),
            Kind::Server => (format!("{who} failed"), AGAIN),
            Kind::Refused | Kind::Unreachable => (
                format!("Cannot reach {who} at {place}"),
                "Check that the server runs, and the address, network and proxy.",
            ),
            Kind::Certificate => (
                format!("Cannot trust {who} at {place}"),
                "Add its authority to the system's certificates, or name it in SSL_CERT_FILE.",
            ),
            Kind::TimedOut => (format!("{who} timed out"), AGAIN),
            Kind::Broken => (format!("The reply from {who} broke off"), AGAIN),
            Kind::NotAStream => (
                format!("{who} at {place} did not answer as a model server does"),
                "Check base_url and api.",
            ),
            Kind::Empty => (format!("{who} sent an empty reply"), AGAIN),
            Kind::Unusable => (format!("{who} gave no usable reply"), AGAIN),
        };
        let status = self.status.map(|status| format!(" (HTTP {status})")).unwrap_or_default();
        let message = format!("{what}{status}{} {next}", self.quote());
        ModelError { fault: self.fault(), message }
    }

    /// Its words on one line, as the end of a sentence.
    pub(crate) fn quote(&self) -> String {
        let words = self.words.split_whitespace().collect::<Vec<_>>().join(" ");
        match words.char_indices().nth(LONGEST_QUOTE) {
            Some((end, _)) => format!(": {}…", &words[..end]),
            None if words.is_empty() => ".".to_owned(),
            None if words.ends_with(['.', '!', '?']) => format!(": {words}"),
            None => format!(": {words}."),
        }
    }
}

impl ModelError {
    pub fn permanent(message: impl Into<String>) -> ModelError {
        ModelError { fault: Fault::Permanent, message: message.into() }
    }
}

/// The title of a proxy's or portal's HTML page; any other text as it is.
pub(crate) fn page_words(body: &str) -> String {
    let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
    title.map_or(body, |(title, _)| title).to_owned()
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    const YEAR: f64 = 365.0 * 86_400.0;
    let seconds = number.trim().parse::<f64>().ok()? * unit;
    (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(YEAR)))
}

fn retry_after(header: &str) -> Option<Duration> {
    seconds(header, 1.0).or_else(|| {
        let time = httpdate::parse_http_date(header).ok()?;
        Some(time.duration_since(SystemTime::now()).unwrap_or_default())
    })
}

/// Reads `try again in 1m30.5s`, which is all that a rate limit inside a stream tells.
fn wait_in_prose(text: &str) -> Option<Duration> {
    let (_, mut rest) =
        text.split_once("try again in ").or_else(|| text.split_once("retry in "))?;
    let mut total: Option<Duration> = None;
    while rest.starts_with(|c: char| c.is_ascii_digit()) {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let units = [("ms", 1e-3), ("milli", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let tail = tail.trim_start();
        let (name, unit) = units.into_iter().find(|(name, _)| tail.starts_with(name))?;
        total = Some(total.unwrap_or_default() + seconds(number, unit)?);
        rest = &tail[name.len()..];
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure(status: u16, headers: &[(&'static str, &str)], body: &str) -> Failure {
        let headers = headers.iter().map(|(k, v)| (k.parse().unwrap(), v.parse().unwrap()));
        Failure::from_response(status, &headers.collect(), body.as_bytes())
    }

    #[test]
    fn the_wait_comes_from_headers_then_prose() {
        let wait = |headers, body| failure(429, headers, body).retry_after.map(|d| d.as_millis());
        assert_eq!(wait(&[("retry-after", "7"), ("retry-after-ms", "250")], ""), Some(250));
        assert_eq!(wait(&[("retry-after", "7")], "try again in 1s"), Some(7000));
        assert_eq!(wait(&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")], ""), Some(0));
        assert_eq!(wait(&[("retry-after", "-1")], ""), None);
        assert_eq!(wait(&[("retry-after", "NaN")], ""), None);
        assert_eq!(wait(&[], "Please try again in 1m1.5s."), Some(61_500));
        assert_eq!(wait(&[], "Try again in 20ms"), Some(20));
        assert_eq!(wait(&[], "Try again in 3 seconds"), Some(3000));
        assert_eq!(wait(&[], "try again in a while"), None);
    }

    #[test]
    fn the_server_may_overrule_the_status() {
        assert_eq!(failure(500, &[("x-should-retry", "false")], "").fault(), Fault::Permanent);
        assert_ne!(failure(400, &[("x-should-retry", "true")], "").fault(), Fault::Permanent);
    }

    #[test]
    fn a_message_has_the_providers_words_and_a_next_step() {
        let error =
            failure(502, &[], "<html><title>Bad\n Gateway</title><p>…").explain("groq", "", "");
        assert_eq!(
            error.message,
            "groq failed (HTTP 502): Bad Gateway. Try again, or choose another model with /model."
        );
    }
}
