//! A hook's `matcher` and `if`, as regular expressions over bytes. The plugin has no parser of
//! commands, so an `if` goes by a line's text, as best it can.

use regex_syntax::ast::{ErrorKind, parse::Parser};

use super::command_line::WRAPPERS;
use super::rule::{Rule, Subject};

const KEYWORDS: &str = "if|elif|then|else|while|until|do|eval";
const COMMAND_END: &str = r#"\s*($|[;&|)`\n'"]|\d*>)"#;

pub(super) enum Matcher {
    All,
    Pattern(String),
    /// JavaScript has it and we do not, so its hook runs every time.
    Beyond,
}

pub(super) fn matcher(text: &str) -> Result<Matcher, String> {
    let is_list = text.chars().all(|it| it.is_ascii_alphanumeric() || "_- ,|".contains(it));
    match text.trim() {
        "" | "*" => Ok(Matcher::All),
        list if is_list => {
            let names: Vec<_> = list.split([',', '|']).map(str::trim).collect();
            Ok(Matcher::Pattern(format!("(?i)^({})$", names.join("|"))))
        }
        pattern => match Parser::new().parse(pattern) {
            Ok(_) => Ok(Matcher::Pattern(pattern.into())),
            Err(error) => match error.kind() {
                ErrorKind::UnsupportedLookAround | ErrorKind::UnsupportedBackreference => {
                    Ok(Matcher::Beyond)
                }
                fault => Err(format!("its matcher is no regular expression ({fault})")),
            },
        },
    }
}

/// For our name of the tool, and for what the call is about.
pub(super) fn condition(rule: &Rule) -> (String, Option<String>) {
    let also = match &*rule.name {
        "edit" => "|write",
        "bash" => "|job",
        _ => "",
    };
    let subject = match &rule.subject {
        Subject::Anything | Subject::Skill(_) | Subject::Parameter { .. } => None,
        Subject::Command(pattern) => Some(match pattern.strip_suffix(" *") {
            Some(start) => format!(r"(?s){}{}(\s|{COMMAND_END})", command_start(), wildcard(start)),
            None => format!("(?s){}{}{COMMAND_END}", command_start(), wildcard(pattern)),
        }),
        Subject::Domain(host) => Some(format!(r"(?i)(^|//|@){}\.?($|[:/?#])", wildcard(host))),
        Subject::Agent(name) => Some(match &**name {
            "worker" => "^general-purpose$".into(),
            "explorer" => "^Explore$".into(),
            name => format!("^{}$", wildcard(name)),
        }),
        Subject::Path(_, paths) => {
            let starts = paths.patterns.iter().filter_map(|path| path.strip_suffix('$'));
            Some(Vec::from_iter(starts.map(|path| format!("({path}($|/))"))).join("|"))
        }
    };
    (format!("(?i)^({}{also})$", wildcard(&rule.tool)), subject)
}

/// Where a command may begin in a line, with the variables and the folder before it. After a
/// wrapper, any word may.
fn command_start() -> String {
    let wrappers = WRAPPERS.join("|");
    let after = format!(
        r#"^|[;&|(`{{!\n]|\s-\w*c\s|\b({KEYWORDS})\s|(\b({wrappers})|-exec\w*)\s([^;&|\n]*\s)?"#
    );
    format!(r#"({after})\s*['"]?(\w+=\S*\s+)*(\S*/)?"#)
}

fn wildcard(pattern: &str) -> String {
    let piece = |byte: u8| match byte {
        b'*' => ".*".into(),
        b' ' => r"\s+".into(),
        _ if byte.is_ascii_alphanumeric() => char::from(byte).to_string(),
        _ => format!(r"\x{byte:02x}"),
    };
    pattern.bytes().map(piece).collect()
}
