//! One of Claude Code's permission rules, such as `Bash(git log:*)` or `Edit(src/**)`.

use std::fmt;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use serde_json::Value;
use tellin_base::path::resolve;
use tellin_events::claude::{our_tool, their_tools};

use super::call::{Access, Call};

/// Its names for parameters, beside ours.
const PARAMETERS: [(&str, &str); 3] = [
    ("run_in_background", "background"),
    ("dangerouslyDisableSandbox", "unsandboxed"),
    ("subagent_type", "agent"),
];

const LONGEST_PATH: usize = 1024;

/// Where a rule's paths start.
#[derive(Clone, Copy)]
pub struct Anchors<'a> {
    /// For `path` and `./path`.
    pub current: &'a Path,
    /// For `/path`.
    pub source: &'a Path,
    pub home: &'a Path,
}

#[derive(Clone, Debug)]
pub struct Rule {
    text: String,
    /// As it is written, in lower case.
    pub(super) name: String,
    /// Our name, in lower case. It may hold `*`.
    pub(super) tool: String,
    pub(super) subject: Subject,
}

#[derive(Clone, Debug)]
pub(super) enum Subject {
    Anything,
    /// These four may hold `*`.
    Command(String),
    Domain(String),
    Agent(String),
    Skill(String),
    Path(Access, Box<Paths>),
    Parameter {
        name: String,
        value: String,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Paths {
    /// The deepest folder that holds every match, with its links followed.
    pub base: PathBuf,
    /// How far below that a match can be, unless there is no limit.
    pub depth: Option<usize>,
    /// As regular expressions, from the base as it is written and from where its links lead.
    pub patterns: Vec<String>,
    exact: GlobSet,
    /// What it restricts: `src/**` at any depth, and where the base's links lead.
    wide: GlobSet,
}

impl Rule {
    /// The rules of a list that commas or spaces separate.
    pub fn split(list: &str) -> impl Iterator<Item = &str> {
        let mut depth = 0usize;
        let is_gap = move |letter: char| {
            depth = (depth + usize::from(letter == '(')).saturating_sub((letter == ')').into());
            depth == 0 && (letter == ',' || letter.is_whitespace())
        };
        list.split(is_gap).filter(|rule| !rule.is_empty())
    }

    /// The error says what is wrong with it, without quoting it.
    pub fn parse(text: &str, anchors: Anchors) -> Result<Self, String> {
        let text = text.trim();
        let (name, specifier) = match text.split_once('(') {
            Some((name, rest)) => {
                (name.trim(), rest.strip_suffix(')').ok_or("it does not end in `)`")?.trim())
            }
            None => (text, ""),
        };
        if name.is_empty() || name.contains(char::is_whitespace) {
            return Err("it is not of the form `Tool` or `Tool(specifier)`".into());
        }
        let name = name.to_lowercase();
        let tool = if name == "mcp__*" { "*__*".into() } else { our_tool(&name) };
        let pair = specifier.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
        let parameter = |(name, value): (&str, &str)| {
            let ours = PARAMETERS.iter().find(|(theirs, _)| *theirs == name);
            let name = ours.map_or(name, |(_, ours)| ours).into();
            Subject::Parameter { name, value: value.into() }
        };
        let paths =
            |access| Paths::new(specifier, anchors).map(|it| Subject::Path(access, it.into()));
        let subject = match (&*tool, pair) {
            _ if matches!(specifier, "" | "*") => Subject::Anything,
            (_, Some(pair)) if PARAMETERS.iter().any(|(name, _)| *name == pair.0) => {
                parameter(pair)
            }
            ("bash", _) => {
                let words = specifier.split_whitespace().collect::<Vec<_>>().join(" ");
                let prefix = words.strip_suffix(":*").map(|prefix| format!("{} *", prefix.trim()));
                Subject::Command(prefix.unwrap_or(words))
            }
            ("read" | "grep" | "find", _) => paths(Access::Read)?,
            ("edit" | "write", _) => paths(Access::Write)?,
            ("fetch", Some((key, domain))) if key.eq_ignore_ascii_case("domain") => {
                let ascii = url::Host::parse(domain).map(|host| host.to_string());
                Subject::Domain(ascii.unwrap_or(domain.to_lowercase()).trim_end_matches('.').into())
            }
            ("fetch", _) => return Err("it must be of the form `WebFetch(domain:HOST)`".into()),
            ("task", Some(("model" | "isolation", _))) => {
                return Err("a subagent's call has no such parameter here".into());
            }
            ("task", _) => Subject::Agent(agent(specifier)),
            ("skill", _) => Subject::Skill(
                specifier.trim_start_matches('/').trim_end_matches(" *").to_lowercase(),
            ),
            (_, Some(pair)) => parameter(pair),
            (_, None) => return Err("this tool takes only `parameter:value` in brackets".into()),
        };
        Ok(Self { text: text.into(), name, tool, subject })
    }

    /// Whether it is about the tool with this name of ours, whatever its specifier says.
    pub fn is_about(&self, tool: &str) -> bool {
        let is_glob = self.name.contains('*');
        wildcard(&self.tool, &tool.to_lowercase())
            || is_glob && wildcard(&self.name, &their_tools(tool)[0].to_lowercase())
            || self.name == "edit" && tool == "write"
    }

    /// Whether it looks like the name of a tool that only Claude Code has.
    pub(super) fn is_foreign(&self) -> bool {
        let is_unknown = their_tools(&self.tool)[0] == self.tool;
        let is_theirs = self.text.starts_with(char::is_uppercase) && !self.name.contains('*');
        is_unknown && is_theirs || self.name == "multiedit" && self.is_bare()
    }

    /// Whether it takes in every call of its tools.
    pub fn is_bare(&self) -> bool {
        matches!(self.subject, Subject::Anything)
    }

    /// As a `deny` or an `ask` rule: whether any part of the call matches.
    pub fn restricts(&self, call: &Call) -> bool {
        match &self.subject {
            // Tools that are part of `read` and `edit` here. Doing without them is no reason to lose those.
            Subject::Anything if self.name == "multiedit" => false,
            Subject::Anything if self.name.starts_with("notebook") => {
                let is_notebook = |path: &str| path.to_lowercase().ends_with(".ipynb");
                self.is_about(call.tool) && call.input["path"].as_str().is_some_and(is_notebook)
            }
            Subject::Anything if self.name == "read" => matches!(call.tool, "read" | "grep"),
            Subject::Command(_) | Subject::Path(..) if call.is_too_involved() => true,
            Subject::Command(pattern) => call.line().is_some_and(|line| {
                line.commands.iter().chain(&line.readings).any(|text| is_command(pattern, text))
            }),
            Subject::Path(access, paths) => call.paths(*access).iter().any(|it| paths.restrict(it)),
            _ => self.matches_whole(call),
        }
    }

    /// As `allow` rules: whether each part of the call matches one of them.
    pub fn cover(rules: &[Rule], call: &Call) -> bool {
        let about: Vec<_> = rules.iter().filter(|rule| rule.is_about(call.tool)).collect();
        let is_covered = |text: &String| {
            about
                .iter()
                .any(|rule| matches!(&rule.subject, Subject::Command(it) if is_command(it, text)))
        };
        about.iter().any(|rule| rule.matches_whole(call))
            || call.line().is_some_and(|line| {
                !line.is_more && !line.commands.is_empty() && line.commands.iter().all(is_covered)
            })
    }

    fn matches_whole(&self, call: &Call) -> bool {
        self.is_about(call.tool)
            && match &self.subject {
                Subject::Anything => true,
                Subject::Command(pattern) => call.input["command"].as_str() == Some(pattern),
                Subject::Domain(pattern) => call.host().is_some_and(|it| is_domain(pattern, &it)),
                Subject::Agent(pattern) => {
                    wildcard(pattern, &agent(call.input["agent"].as_str().unwrap_or_default()))
                }
                // The library has put the skill's whole name in the call.
                Subject::Skill(pattern) => call.input["name"].as_str().is_some_and(|whole| {
                    let last = whole.rsplit(':').next().unwrap_or(whole);
                    let is_named =
                        |name| wildcard(pattern, name) || pattern.strip_suffix(":*") == Some(name);
                    is_named(whole) || is_named(last)
                }),
                Subject::Path(access, paths) => {
                    let named = call.paths(*access);
                    let is_within =
                        |path: &PathBuf| path.ancestors().any(|it| paths.exact.is_match(it));
                    !named.is_empty() && named.iter().all(is_within)
                }
                Subject::Parameter { name, value } => match &call.input[name] {
                    Value::String(text) => wildcard(value, text),
                    given @ (Value::Bool(_) | Value::Number(_)) => {
                        wildcard(value, &given.to_string())
                    }
                    _ => false,
                },
            }
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.text)
    }
}

impl Paths {
    fn new(specifier: &str, anchors: Anchors) -> Result<Self, String> {
        if specifier.starts_with('!') {
            return Err("a rule cannot make an exception".into());
        }
        if specifier.len() > LONGEST_PATH {
            return Err(format!("its path is over {LONGEST_PATH} bytes"));
        }
        let starts = [("//", Path::new("/")), ("~/", anchors.home), ("/", anchors.source)];
        let fixed = starts.iter().find_map(|(sign, at)| Some((*at, specifier.strip_prefix(sign)?)));
        let (anchor, pattern) = fixed.unwrap_or((anchors.current, specifier));
        let mut names: Vec<_> = pattern.split('/').filter(|it| !matches!(*it, "" | ".")).collect();
        // A folder stands for all that is in it.
        let is_folder = names.pop_if(|last| *last == "**").is_some();
        let floats = fixed.is_none() && names.len() == 1 && names[0] != "..";
        let is_literal = |name: &&&str| !name.contains(['*', '?', '[', '{', '\\']);
        let literal = if floats { 0 } else { names.iter().take_while(is_literal).count() };
        let mut base = anchor.to_owned();
        for name in names.drain(..literal) {
            if name == ".." {
                base.pop();
            } else {
                base.push(name);
            }
        }
        let fault = |error: globset::Error| error.kind().to_string();
        let glob = |base: &Path, floats: bool| {
            let mut pattern = globset::escape(&base.to_string_lossy());
            for name in floats.then_some(&"**").into_iter().chain(&names) {
                pattern = format!("{}/{name}", pattern.trim_end_matches('/'));
            }
            let mut glob = GlobBuilder::new(&pattern);
            glob.literal_separator(true).case_insensitive(true).build().map_err(fault)
        };
        let real = resolve(&base).unwrap_or_else(|_| base.clone());
        let mut globs = vec![glob(&base, floats)?];
        if real != base {
            globs.push(glob(&real, floats)?);
        }
        // Unlike a single glob's matcher, a set does not panic at a pattern that is too complex.
        let wide = GlobSet::new(&globs).map_err(fault)?;
        if floats && is_folder {
            globs = vec![glob(&base, false)?];
        }
        let is_same = real == base && !(floats && is_folder);
        let exact =
            if is_same { wide.clone() } else { GlobSet::new(&globs[..1]).map_err(fault)? };
        let patterns = globs.iter().map(|glob| glob.regex().into()).collect();
        let depth = (!floats && !names.contains(&"**")).then_some(names.len());
        Ok(Self { base: real, depth, patterns, exact, wide })
    }

    pub(super) fn restrict(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.names(path))
    }

    /// Whether it matches this very path, and not only a folder above it.
    pub(super) fn names(&self, path: &Path) -> bool {
        self.wide.is_match(path)
    }
}

/// The one name of a kind of subagent that has several.
fn agent(name: &str) -> String {
    match &*name.trim().to_lowercase() {
        "" | "general" | "general-purpose" => "worker".into(),
        "explore" => "explorer".into(),
        name => name.into(),
    }
}

/// A last ` *` also takes in the command without arguments.
fn is_command(pattern: &str, command: &str) -> bool {
    wildcard(pattern, command) || pattern.strip_suffix(" *").is_some_and(|it| wildcard(it, command))
}

/// Only a first `*` crosses dots.
pub(super) fn is_domain(pattern: &str, host: &str) -> bool {
    let wanted: Vec<_> = pattern.rsplit('.').collect();
    let labels: Vec<_> = host.trim_end_matches('.').rsplit('.').collect();
    let is_open = wanted.last() == Some(&"*") && labels.len() > wanted.len();
    (is_open || labels.len() == wanted.len())
        && wanted.iter().zip(labels).all(|(wanted, label)| wildcard(wanted, label))
}

/// `*` stands for any text, and nothing else is special.
fn wildcard(pattern: &str, text: &str) -> bool {
    let Some((first, more)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = more.rsplit_once('*').unwrap_or(("", more));
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.is_some_and(|inner| {
        middle.split('*').try_fold(inner, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
    })
}

#[cfg(test)]
mod tests;
