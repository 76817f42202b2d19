//! Secrets that give themselves away by their form, in any text.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, Input, MatchKind};
use regex::bytes::{Regex, RegexBuilder};

use super::judge::{
    is_distinctive, is_harmless, is_password_name, is_random, is_secret_name, is_template,
};

/// A name, the ways in which such a token starts, and the pattern of its rest.
const TOKENS: [(&str, &[&str], &str); 21] = [
    ("age-key", &["AGE-SECRET-KEY-1"], "[0-9A-Z]{40,}"),
    ("api-key", &["sk-"], r"[\w-]{20,}"),
    ("aws-key", &["AKIA", "ASIA"], r"[0-9A-Z]{16}\b"),
    ("digitalocean-token", &["dop_v1_", "doo_v1_"], "[0-9a-f]{40,}"),
    ("docker-token", &["dckr_pat_"], r"[\w-]{20,}"),
    ("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], r"\w{20,}"),
    ("gitlab-token", &["glpat-", "glrt-"], r"[\w-]{20,}(\.[\w-]+)*"),
    ("google-key", &["AIza", "GOCSPX-", "ya29."], r"[\w-]{24,}"),
    ("groq-key", &["gsk_"], r"\w{40,}"),
    ("huggingface-token", &["hf_"], "[0-9A-Za-z]{30,}"),
    ("jwt", &["eyJ"], r"[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{16,}"),
    ("npm-token", &["npm_"], "[0-9A-Za-z]{36,}"),
    ("pypi-token", &["pypi-AgE"], r"[\w-]{40,}"),
    ("sendgrid-key", &["SG."], r"[\w-]{16,}\.[\w-]{32,}"),
    ("shopify-token", &["shpat_", "shpca_", "shpss_"], "[0-9a-fA-F]{32}"),
    ("slack-token", &["xoxa-", "xoxb-", "xoxp-", "xoxr-", "xoxs-", "xapp-"], r"[\w-]{20,}"),
    ("slack-webhook", &["hooks.slack.com/services/"], r"[\w/]{30,}"),
    ("stripe-key", &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"], "[0-9A-Za-z]{16,}"),
    ("supabase-key", &["sb_secret_", "sbp_"], r"[\w-]{24,}"),
    ("vault-token", &["hvs."], r"[\w-]{24,}"),
    ("xai-key", &["xai-"], "[0-9A-Za-z]{40,}"),
];

const KEY_START: &str = "-----BEGIN ";
const KEY_END: &str = "-----END ";
/// No private key is longer, with whatever stands before each of its lines.
const KEY_BYTES: usize = 16 << 10;

/// Every match begins and ends at an ASCII character, so at a character's boundary.
struct Patterns {
    token_start: AhoCorasick,
    url: Regex,
    parameter: Regex,
    assignment: Regex,
    key_start: Regex,
    key_line: Regex,
}

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are valid")
}

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let starts = TOKENS.iter().flat_map(|(_, starts, _)| *starts);
    let token_start = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(starts);
    Patterns {
        token_start: token_start.expect("they are few and short"),
        url: compile(r#"://[^\s/:"'`]*:([^\s/?#"'`]+)@"#),
        parameter: compile(
            r#"(?i)(?:[?&;](password|pwd|access_token|api_?key|token|sig)=|(bearer|authorization: basic) )([^\s&;"'`]+)"#,
        ),
        assignment: compile(r#"\b([A-Z][A-Z0-9_]{2,})=["']?([^\s"']{8,})"#),
        key_start: compile(&format!("{KEY_START}[A-Z ]*PRIVATE KEY[A-Z ]*-----")),
        key_line: compile(r"[0-9A-Za-z+/=]{40,}|([0-9A-Za-z+/=]{4,})(?:\s|\\n)[^\n]{0,80}$"),
    }
});

pub(super) struct Shape<'a> {
    pub range: Range<usize>,
    pub name: &'a str,
    /// Only its surroundings give it away, and it could be recognised without them.
    pub is_worth_learning: bool,
}

/// The token that begins with `start`, and its length after that. Its pattern is compiled only now,
/// since most runs meet none, and compiling all takes over a millisecond.
fn token(start: &str, after: &str) -> Option<(&'static str, usize)> {
    static RESTS: [OnceLock<Regex>; TOKENS.len()] = [const { OnceLock::new() }; TOKENS.len()];
    let mut kinds = TOKENS.iter().zip(&RESTS);
    let ((name, _, rest), regex) = kinds.find(|((_, starts, _), _)| starts.contains(&start))?;
    let length = regex.get_or_init(|| compile(&format!("^{rest}"))).find(after.as_bytes())?.end();
    is_real(name, &after[..length]).then_some((name, length))
}

pub(super) fn find(text: &str) -> Vec<Shape<'_>> {
    let bytes = text.as_bytes();
    let mut shapes = Vec::new();
    let mut from = 0;
    while let Some(found) = PATTERNS.token_start.find(Input::new(text).range(from..)) {
        from = found.start() + 1;
        if begins_a_word(&text[..found.start()])
            && let Some((name, length)) = token(&text[found.range()], &text[found.end()..])
        {
            from = found.end() + length;
            shapes.push(Shape { range: found.start()..from, name, is_worth_learning: false });
        }
    }
    let mut add = |range: Range<usize>, name| {
        let is_worth_learning = is_random(&text[range.clone()]);
        shapes.push(Shape { range, name, is_worth_learning });
    };
    for password in PATTERNS.url.captures_iter(bytes).filter_map(|found| found.get(1)) {
        let value = &text[password.range()];
        let is_word = ["pass", "password", "pwd", "secret"]
            .iter()
            .any(|word| value.eq_ignore_ascii_case(word));
        if !is_word && !is_template(value) {
            add(password.range(), "password");
        }
    }
    for found in PATTERNS.parameter.captures_iter(bytes) {
        let (Some(name), Some(value)) = (found.get(1).or(found.get(2)), found.get(3)) else {
            continue;
        };
        let is_password = name.as_bytes()[0].eq_ignore_ascii_case(&b'p');
        if is_password && !is_template(&text[value.range()]) {
            add(value.range(), "password");
        } else if is_random(&text[value.range()]) {
            add(value.range(), "token");
        }
    }
    for found in PATTERNS.assignment.captures_iter(bytes) {
        let (Some(name), Some(value)) = (found.get(1), found.get(2)) else { continue };
        let name = &text[name.range()];
        if is_assigned_secret(name, &text[value.range()]) {
            add(value.range(), name);
        }
    }
    for start in PATTERNS.key_start.find_iter(bytes) {
        for line in key_lines(text, start.range()) {
            let is_worth_learning = line.len() >= 12;
            shapes.push(Shape { range: line, name: "private-key", is_worth_learning });
        }
    }
    shapes
}

/// An escape such as `\n` or a colour code may stand right before a token.
pub(super) fn begins_a_word(before: &str) -> bool {
    match before.as_bytes() {
        [.., b'\\', _] | [.., b'0'..=b'9' | b'[', b'm'] | [.., b'%', _, _] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

/// Documentation is full of `ghp_xxxx…`, and `sk-` also begins ordinary names.
fn is_real(name: &str, rest: &str) -> bool {
    let is_filler = rest.bytes().all(|byte| b"xX0_-".contains(&byte));
    let is_name =
        name == "api-key" && !is_random(rest) && rest.split(['-', '_']).all(|word| word.len() < 20);
    !is_filler && !is_name && !rest.ends_with("EXAMPLE")
}

fn is_assigned_secret(name: &str, value: &str) -> bool {
    let is_chosen = is_password_name(name)
        && is_distinctive(value)
        && value.contains(|own: char| own.is_ascii_digit())
        && !value.contains(['$', '(', '[', '{']);
    is_secret_name(name)
        && !value.contains("://")
        && (is_chosen || is_random(value))
        && !is_harmless(name, value)
}

/// The Base64 lines of the key that begins at `heading`.
fn key_lines(text: &str, heading: Range<usize>) -> Vec<Range<usize>> {
    let is_diff = matches!(text.as_bytes()[..heading.start], [.., b'\n', b'+' | b'-' | b' ']);
    let start = heading.end;
    let reach = &text[start..text.floor_char_boundary(start + KEY_BYTES)];
    let end = reach.find(KEY_END);
    let body = &reach.as_bytes()[..end.unwrap_or(reach.len())];
    let mut lines = Vec::new();
    for found in PATTERNS.key_line.captures_iter(body) {
        let line = match found.get(1) {
            // The last line may be short.
            Some(last) if end.is_some() && !lines.is_empty() => last,
            Some(_) => continue,
            None => found.get_match(),
        };
        let is_added = is_diff && body[line.start().saturating_sub(1)..].starts_with(b"\n+");
        let is_escape = body[..line.start()].ends_with(b"\\");
        lines.push(start + line.start() + usize::from(is_added || is_escape)..start + line.end());
    }
    lines
}

/// Where the line, or the key, that `text` ends in begins.
pub(super) fn last_context(text: &str) -> usize {
    let key = text.rfind(KEY_START).filter(|at| !text[*at..].contains(KEY_END));
    let start = key.unwrap_or_else(|| text.rfind(['\n', '\r']).map_or(0, |at| at + 1));
    start.max(text.ceil_char_boundary(text.len().saturating_sub(KEY_BYTES)))
}
