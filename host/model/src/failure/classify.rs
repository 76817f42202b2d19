//! Reads a provider's error, whether it came with a status or inside a stream. Its code counts
//! first, then its status, and its words last.

use serde_json::Value;

use super::{Failure, Kind, wait_in_prose};

/// Parts of an error's `code` or `type`. The first that fits decides.
const CODES: [(&[&str], Kind); 10] = [
    (&["insufficient_quota", "billing_"], Kind::Quota),
    (&["usage_limit_exceeded"], Kind::PlanLimit),
    (&["user_not_eligible", "chatpass_", "route_not_supported"], Kind::NoPlan),
    (&["context_length", "context_size", "context_window", "request_too_large"], Kind::Overflow),
    (&["image"], Kind::Rejected),
    (&["policy", "invalid_prompt", "content_filter"], Kind::Declined),
    (&["tool_use_failed", "output_parse_failed"], Kind::BadCall),
    (&["rate_limit", "slow_down"], Kind::RateLimited),
    (&["overloaded", "unavailable"], Kind::Overloaded),
    (&["authentication_error", "invalid_api_key", "invalid_user"], Kind::Key),
];

/// Parts of the codes of faults that pass. Inside a stream, any other code is a refusal.
const PASSING: [&str; 7] = ["error", "fail", "server", "internal", "timeout", "capacity", "busy"];

pub(super) fn classify(status: Option<u16>, body: &Value) -> Failure {
    let body = body.get(0).unwrap_or(body);
    let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
    let stated = [error, &error["message"], &error["detail"]].into_iter().find_map(Value::as_str);
    let mut words = stated.map_or_else(|| error.to_string(), str::to_owned);
    // OpenRouter keeps the words of the vendor behind it here.
    if let Some(upstream) = error["metadata"]["raw"].as_str() {
        words = format!("{words}: {upstream}");
    }
    let code = crate::protocol::spelled(&error["code"]).to_lowercase();
    let status = status.or(code.parse().ok().filter(|status| (400..600).contains(status)));
    let mut failure = Failure {
        status,
        code: format!("{code} {}", crate::protocol::text(&error["type"]).to_lowercase()).into(),
        param: param(error).into(),
        retry_after: wait_in_prose(&words.to_lowercase()),
        ..Failure::new(Kind::Server, words)
    };
    failure.kind = by_code(&failure)
        .or_else(|| by_status(&failure))
        .or_else(|| by_words(&failure))
        .unwrap_or_else(|| by_default(&failure, &code));
    // A request that is larger than a whole minute's allowance never passes, however long we wait.
    let never_fits = failure.status == Some(413) || failure.says(&["request too large"]);
    if failure.kind == Kind::RateLimited && never_fits {
        failure.kind = Kind::Overflow;
    }
    failure
}

/// The part of the request that the error is about, with dots between its steps.
fn param(error: &Value) -> String {
    // Servers built on pydantic list the place of each fault.
    let fault = [&error["detail"][0], &error["message"]["detail"][0]];
    let path = match fault.into_iter().find_map(|fault| fault["loc"].as_array()) {
        Some(steps) => {
            let steps = steps.iter().skip_while(|step| *step == "body");
            steps.map(crate::protocol::spelled).collect::<Vec<_>>().join(".")
        }
        None => crate::protocol::text(&error["param"]).replace('[', ".").replace(']', ""),
    };
    // LiteLLM writes Python's word for no value.
    if path == "None" { String::new() } else { path }
}

fn by_code(failure: &Failure) -> Option<Kind> {
    let fits = |parts: &[&str]| parts.iter().any(|part| failure.code.contains(part));
    CODES.iter().find(|(parts, _)| fits(parts)).map(|(_, kind)| *kind)
}

/// The statuses that leave no doubt.
fn by_status(failure: &Failure) -> Option<Kind> {
    Some(match failure.status? {
        401 | 403 => Kind::Key,
        402 => Kind::Quota,
        413 => Kind::Overflow,
        429 => Kind::RateLimited,
        503 | 529 => Kind::Overloaded,
        _ => return None,
    })
}

fn by_words(failure: &Failure) -> Option<Kind> {
    let meanings: [(&[&str], Kind); 4] = [
        (&["insufficient_quota", "credit balance is too low"], Kind::Quota),
        (&["rate limit", "rate_limit", "too many requests", "throttl"], Kind::RateLimited),
        (&["valid api key", "api key not valid"], Kind::Key),
        (&["overloaded"], Kind::Overloaded),
    ];
    meanings.into_iter().find(|(phrases, _)| failure.says(phrases)).map(|(_, kind)| kind)
}

fn by_default(failure: &Failure, code: &str) -> Kind {
    let is_named = code.contains(|c: char| c.is_ascii_alphabetic());
    match failure.status {
        Some(404 | 405) => Kind::NotFound,
        Some(408 | 409) => Kind::Server,
        Some(300..=499 | 501) => Kind::Rejected,
        None if failure.code.contains("invalid_") => Kind::Rejected,
        None if is_named && !PASSING.iter().any(|part| code.contains(part)) => Kind::Rejected,
        _ => Kind::Server,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(status: Option<u16>, body: &str) -> Failure {
        classify(status, &body.parse().unwrap())
    }

    #[test]
    fn each_providers_errors_are_told_apart() {
        let cases = [
            (400, r#"{"error":{"message":"x","code":"context_length_exceeded"}}"#, Kind::Overflow),
            (400, r#"{"error":{"code":400,"type":"exceed_context_size_error"}}"#, Kind::Overflow),
            (413, r#"{"error":{"message":"x","code":"rate_limit_exceeded"}}"#, Kind::Overflow),
            (429, r#"{"error":{"message":"Request too large for gpt-4o"}}"#, Kind::Overflow),
            (429, r#"{"error":{"message":"Rate limit: reduce the length"}}"#, Kind::RateLimited),
            (429, r#"{"error":{"message":"x","code":"insufficient_quota"}}"#, Kind::Quota),
            (402, r#"{"error":{"message":"Insufficient Balance","code":null}}"#, Kind::Quota),
            (400, r#"[{"error":{"code":400,"message":"API key not valid"}}]"#, Kind::Key),
            (401, r#"{"detail":"Unauthorized"}"#, Kind::Key),
            (404, r#"{"error":"model 'x' not found"}"#, Kind::NotFound),
            (422, r#"{"detail":[{"msg":"extra"}]}"#, Kind::Rejected),
            (400, r#"{"error":{"message":"x","code":"tool_use_failed"}}"#, Kind::BadCall),
        ];
        for (status, body, kind) in cases {
            assert_eq!(read(Some(status), body).kind, kind, "{body}");
        }
    }

    #[test]
    fn inside_a_stream_the_code_decides_whatever_the_words() {
        for (code, kind) in [
            ("misalignment_policy_violation", Kind::Declined),
            ("image_content_policy_violation", Kind::Rejected),
            ("image_parse_error", Kind::Rejected),
            ("subscription_sharing_usage_limit_exceeded", Kind::PlanLimit),
            ("subscription_sharing_usage_unavailable", Kind::Overloaded),
            ("rate_limit_exceeded", Kind::RateLimited),
            ("server_error", Kind::Server),
            ("vector_store_timeout", Kind::Server),
            ("data_residency_mismatch", Kind::Rejected),
            ("400", Kind::Rejected),
            ("1234", Kind::Server),
        ] {
            let body = format!(r#"{{"code":"{code}","message":"Something happened"}}"#);
            assert_eq!(read(None, &body).kind, kind, "{code}");
        }
    }

    #[test]
    fn the_part_at_fault_is_read_from_each_form() {
        for (body, param) in [
            (r#"{"error":{"param":"tools[2].parameters"}}"#, "tools.2.parameters"),
            (r#"{"message":{"detail":[{"loc":["body","tools",2]}]}}"#, "tools.2"),
            (r#"{"error":{"param":"None"}}"#, ""),
        ] {
            assert_eq!(&*read(Some(400), body).param, param);
        }
    }
}
