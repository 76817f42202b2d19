//! Which tools a request offers, and in what form, so that one tool never fails it.

use serde_json::Value;
use tellin_events::ToolSpec;

use super::size::numbers_in;
use crate::failure::{Failure, Kind};
use crate::protocol::{Offered, Target};
use crate::schema;

/// How many tools are left out in turn for a refusal that names none.
const MOST_TRIES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Whole,
    /// With only the keywords that every server knows.
    Plain,
    LeftOut,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct ToolLessons {
    /// With the name and the schema that was refused, since a reloaded tool gets a new chance.
    forms: Vec<(String, Value, Form)>,
    are_all_plain: bool,
    most: Option<usize>,
    /// The tool that is left out on suspicion, and how many have been.
    suspect: Option<(String, usize)>,
}

impl ToolLessons {
    fn form(&self, tool: &ToolSpec) -> Form {
        let is_it =
            |(name, schema, _): &&(_, _, _)| *name == tool.name && *schema == tool.parameters;
        let usual = if self.are_all_plain { Form::Plain } else { Form::Whole };
        self.forms.iter().rfind(is_it).map_or(usual, |(.., form)| *form)
    }

    /// Those that are offered, and those that there is no room for. Tools of MCP servers, whose
    /// names have a double underscore, give way first.
    fn divide<'a>(&self, tools: &'a [ToolSpec], target: &Target) -> [Vec<&'a ToolSpec>; 2] {
        let mut kept: Vec<_> =
            tools.iter().filter(|tool| self.form(tool) != Form::LeftOut).collect();
        let most = self.most.unwrap_or(target.dialect.most_tools);
        let mut surplus = Vec::new();
        while kept.len() > most {
            let last = kept.iter().rposition(|tool| tool.name.contains("__"));
            surplus.insert(0, kept.remove(last.unwrap_or(kept.len() - 1)));
        }
        [kept, surplus]
    }

    pub(super) fn offer<'a>(&self, tools: &'a [ToolSpec], target: &Target) -> Vec<Offered<'a>> {
        let [kept, _] = self.divide(tools, target);
        let offered = kept.into_iter().map(|spec| {
            let is_plain = self.form(spec) == Form::Plain;
            let mut schema = schema::repaired(&spec.parameters, target.is_claude || is_plain);
            if is_plain {
                schema::make_plain(&mut schema);
            }
            Offered { spec, schema }
        });
        offered.collect()
    }

    /// Learns from an error that names a tool, or the most that there may be.
    pub(super) fn learn(&mut self, failure: &Failure, tools: &[ToolSpec], target: &Target) -> bool {
        let [sent, _] = self.divide(tools, target);
        if let Some(tool) = named(failure, &sent) {
            let form = if self.form(tool) == Form::Whole { Form::Plain } else { Form::LeftOut };
            self.set(tool, form);
            return true;
        }
        let is_count = (&*failure.param == "tools" || failure.says(&["tools", "functions"]))
            && failure.says(&["maximum", "at most", "too many", "too long", "limit"]);
        let counts =
            numbers_in(&failure.words).filter(|count| (8..sent.len() as u64).contains(count));
        let most = counts.min().filter(|_| is_count);
        self.most = most.map(|most| most as usize).or(self.most);
        most.is_some()
    }

    /// Tries the next way round an error about a schema that does not say which.
    pub(super) fn search(&mut self, failure: &Failure, tools: &[ToolSpec]) -> bool {
        if tools.is_empty() || !failure.says(&["schema", "grammar"]) {
            return false;
        }
        if !std::mem::replace(&mut self.are_all_plain, true) {
            return true;
        }
        let (cleared, tries) = self.suspect.take().unwrap_or_default();
        self.forms.retain(|(name, ..)| *name != cleared);
        let suspects = tools.iter().rev().filter(|tool| self.form(tool) != Form::LeftOut);
        let next = suspects.take(MOST_TRIES).nth(tries).filter(|_| failure.kind == Kind::Rejected);
        let Some(next) = next else { return false };
        self.set(next, Form::LeftOut);
        self.suspect = Some((next.name.clone(), tries + 1));
        true
    }

    fn set(&mut self, tool: &ToolSpec, form: Form) {
        self.forms.push((tool.name.clone(), tool.parameters.clone(), form));
    }

    /// The server took the request, so the suspect was at fault.
    pub(super) fn settle(&mut self) {
        self.suspect = None;
    }

    /// What the user should know about the tools of a request.
    pub(super) fn losses(&self, tools: &[ToolSpec], target: &Target) -> Vec<String> {
        let model = &target.name;
        let mut losses = Vec::new();
        for tool in tools {
            let name = &tool.name;
            match self.form(tool) {
                Form::LeftOut => losses.push(format!(
                    "{model} refuses the schema of the tool {name}, which is left out. Tell the tool's author."
                )),
                Form::Plain if !self.are_all_plain => losses.push(format!(
                    "{model} refuses the schema of the tool {name}, so it gets a simpler one."
                )),
                _ => {}
            }
        }
        if self.are_all_plain && !tools.is_empty() {
            losses.push(format!("{model} refuses some tool's schema, so it gets simpler ones."));
        }
        let [kept, surplus] = self.divide(tools, target);
        if !surplus.is_empty() {
            let names: Vec<_> = surplus.iter().map(|tool| tool.name.as_str()).collect();
            losses.push(format!(
                "{model} takes at most {} tools. Turn off an MCP server or a plugin to make room for {}.",
                kept.len(),
                tellin_base::text::shorten(&names.join(", "), 600)
            ));
        }
        losses
    }
}

/// The tool that an error gives by its place in the request, or by its name.
fn named<'a>(failure: &Failure, sent: &[&'a ToolSpec]) -> Option<&'a ToolSpec> {
    let text = format!("{} {}", failure.param, failure.words).replace('[', ".");
    // The innermost place counts: Gemini, like a group, has all functions in its first tool.
    let by_place = ["function_declarations.", "tools."].into_iter().find_map(|list| {
        text.rmatch_indices(list).find_map(|(at, _)| {
            text[at + list.len()..]
                .split(|c: char| !c.is_ascii_digit())
                .next()?
                .parse::<usize>()
                .ok()
        })
    });
    let quoted: Vec<_> = failure.words.split(['\'', '"', '`']).skip(1).collect();
    let is_of_schema = failure.says(&["schema", "parameters"]);
    let by_name = || sent.iter().find(|tool| is_of_schema && quoted.contains(&&*tool.name));
    by_place.and_then(|place| sent.get(place)).or_else(by_name).copied()
}
