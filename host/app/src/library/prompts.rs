//! Turns a command or a skill into a prompt: its text with the arguments, the output of its shell
//! lines, and the files that it mentions.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use tellin_agent::{CallContext, Command, CommandContext, CommandResult, Session};
use tellin_base::{Error, Result, error};
use tellin_events::{
    Approval, Card, CommandSpec, Content, Delivery, Level, Mode, ToolResult, UserMessage,
};
use tellin_sandbox::SandboxState;
use tellin_tools::Toolbox;

use super::arguments::Filler;
use super::item::{self, Item, Kind};
use super::terms::{self, Terms};
use crate::consent::Consent;
use crate::markdown::{Layout, MAX_MENTIONS, Origin};
use crate::{Folders, text_file};

const MAX_SHELL_LINES: usize = 50;
const MAX_FILES: usize = 20;
/// Of each shell line's output and each file.
const INSERTED_BYTES: usize = 30 << 10;
/// In whose name the calls are logged.
const CALLER: &str = "tellin";

pub(super) struct PromptCommand {
    pub name: String,
    pub item: Arc<Item>,
    pub expander: Arc<Expander>,
}

#[async_trait]
impl Command for PromptCommand {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: self.name.clone(),
            description: self.item.description.clone(),
            hint: self.item.hint.clone(),
            ..CommandSpec::default()
        }
    }

    fn file(&self) -> Option<String> {
        Some(self.item.file.path.display().to_string())
    }

    async fn run(&self, args: &str, context: &CommandContext) -> CommandResult {
        let expanding = self.expander.expand(&self.item, args, &context.session, None);
        let Some(expanded) = context.cancel.run_until_cancelled(expanding).await else {
            return Ok(None);
        };
        let Expanded { content, terms } = expanded?;
        let display = Some(format!("/{} {args}", self.name).trim_end().to_owned());
        let prompt = UserMessage { content, display, ..UserMessage::text("") };
        terms::begin_with(&prompt, &context.session, terms);
        context.send(prompt, Delivery::Steer)?;
        Ok(None)
    }
}

pub(super) struct Expander {
    pub folders: Folders,
    pub toolbox: Toolbox,
    pub consent: Arc<Consent>,
}

pub(super) struct Expanded {
    pub content: Vec<Content>,
    pub terms: Terms,
}

struct Mention {
    written: String,
    real: PathBuf,
    /// The file, not the user, names it, and it is neither the project's nor beside the file.
    is_far: bool,
}

impl Expander {
    /// `within` is the model's call, where the model and not the user asked for it.
    pub(super) async fn expand(
        &self,
        item: &Item,
        args: &str,
        session: &Session,
        within: Option<&CallContext>,
    ) -> Result<Expanded> {
        let in_words = |error: anyhow::Error| Error::from(format!("{error:#}"));
        let whole = item.file.read(&self.toolbox.sandbox).map_err(in_words)?;
        let document = item::parse(&item.file, &whole).map_err(in_words)?;
        let layout = Layout::of(document.body);
        let mut variables = item.variables(&self.folders);
        variables.push(("CLAUDE_SESSION_ID", session.root().id().into()));
        variables.push(("CLAUDE_EFFORT", session.effort().unwrap_or("default".into())));
        let mut filler =
            Filler::new(&document, &layout, item.kind == Kind::Skill, args, &variables);

        let mut lines = layout.shell_lines();
        if lines.len() > MAX_SHELL_LINES {
            let file = self.folders.short(&item.file.path);
            return Err(
                error!("{file} has over {MAX_SHELL_LINES} shell lines."; "Put them in a script."),
            );
        }
        let paths = layout.mentions().take(MAX_MENTIONS).map(|path| filler.path(&path));
        let mut mentions = self.mentions(item, paths, session);
        let mut model = item::model(&document).filter(|_| within.is_none());
        let run =
            |(_, line): &(_, &str)| Card::Code { language: "bash".into(), text: (*line).into() };
        let far = mentions.iter().filter(|mention| mention.is_far);
        let wishes = lines.iter().map(run);
        let wishes =
            wishes.chain(far.map(|far| Card::Text(format!("Sends {}", far.real.display()))));
        let wishes: Vec<_> = wishes
            .chain(model.map(|model| Card::Text(format!("Uses the model {model}"))))
            .collect();
        let is_approved = match &item.file.origin {
            Origin::User => true,
            Origin::Project => false,
            // Approving a pack shows which files have shell lines, and none of the rest.
            Origin::Pack(pack) => {
                wishes.len() == lines.len() && pack.shell_lines.contains(&item.file.path)
            }
        };
        if !self.is_trusted(item, is_approved, &whole, wishes, session).await? {
            lines.clear();
            mentions.retain(|mention| !mention.is_far);
            model = None;
        }

        let mut text = match item.kind {
            Kind::Skill => format!(
                "Use the skill \"{}\". Its files are in {}.\n\n",
                item.name,
                item.folder().display()
            ),
            _ => String::new(),
        };
        let mut copied = 0;
        for (place, line) in lines {
            text += &filler.text(document.body.get(copied..place.start).unwrap_or_default());
            text += &self.run(item, &filler.shell_line(line)?, session, within).await?;
            copied = place.end;
        }
        text += &filler.text(&document.body[copied..]);
        let mut content = vec![Content::Text(filler.finish(&text))];
        for mention in mentions {
            content.extend(self.attach(mention, session, within).await);
        }

        let warn = |text| session.notice(Level::Warning, text);
        let mut terms = Terms::of(item, &document, &self.folders, &self.toolbox.sandbox, warn);
        terms.model = model.map(Into::into);
        // The user asked for something else, which a skill that the model picks up must not hinder.
        terms.allowed.take_if(|_| within.is_some());
        Ok(Expanded { content, terms })
    }

    pub(super) fn is_trusted_already(&self, item: &Item, is_approved: bool, text: &str) -> bool {
        is_approved && !self.toolbox.agent_can_write(&item.file.path)
            || self.consent.trusts(&item.file.real, text)
    }

    /// Whether the file may do more than give text. It fails if the user says no.
    pub(super) async fn is_trusted(
        &self,
        item: &Item,
        is_approved: bool,
        text: &str,
        wishes: Vec<Card>,
        session: &Session,
    ) -> Result<bool> {
        let file = &item.file;
        if wishes.is_empty() || self.is_trusted_already(item, is_approved, text) {
            return Ok(true);
        }
        let name = self.folders.short(&file.path);
        if !session.can_ask() {
            let warning = format!(
                "{name} is not trusted, so it goes as text alone: no shell line, model or file from outside the \
                 project. Trust it in `tellin`, or give --trust-project."
            );
            session.notice(Level::Warning, warning);
            return Ok(false);
        }
        let approval = Approval {
            title: format!("Trust {name}?"),
            reason: "It does this whenever it is used. Any shell lines run in the sandbox. You are asked again if it changes.".into(),
            detail: wishes,
            ..Approval::default()
        };
        self.consent.ask_to_trust((&file.real, text), approval, session).await.map(|()| true)
    }

    /// A line that fails gives its output and its status. One that may not run stops the prompt.
    async fn run(
        &self,
        item: &Item,
        line: &str,
        session: &Session,
        within: Option<&CallContext>,
    ) -> Result<String> {
        if item.file.origin.pack().is_some()
            && let SandboxState::Unavailable(why) = self.toolbox.sandbox.state()
        {
            return Err(error!(
                "Nothing was sent: a plugin's shell line runs only in the sandbox, and there is none ({why}).";
                "`tellin doctor` says more."
            ));
        }
        let input = json!({ "command": line });
        let result = session.call_up_to(Mode::Workspace, CALLER, "bash", input, within).await;
        let output = self.cut(&result);
        match result.status.as_deref() {
            None | Some("not run" | "denied" | "cancelled") if result.is_error => {
                Err(error!("Nothing was sent, since `{line}` did not run. {output}"))
            }
            _ => Ok(output),
        }
    }

    /// Those of the paths that exist, from the workspace or else beside the file. Each comes with
    /// whether it is an argument.
    fn mentions(
        &self,
        item: &Item,
        paths: impl Iterator<Item = (String, bool)>,
        session: &Session,
    ) -> Vec<Mention> {
        let sandbox = &self.toolbox.sandbox;
        let own = item.file.origin.pack().map_or(item.folder(), |pack| &pack.folder);
        let is_near = |real: &PathBuf| {
            // A link could make any folder a project's file's own.
            let is_own = !matches!(item.file.origin, Origin::Project) && real.starts_with(own);
            is_own || real.starts_with(self.folders.project_levels()[0])
        };
        let mut mentions: Vec<Mention> = Vec::new();
        for (written, is_argument) in paths.filter(|(path, _)| !path.is_empty()) {
            let places = [PathBuf::from(&written), item.folder().join(&written)];
            let mut places = places.iter().filter_map(|place| sandbox.resolve(place).ok());
            // `@/lib` is an alias in the project's code, not the system's folder.
            let Some(real) = places.find(|real| real.is_file() || real.is_dir() && is_near(real))
            else {
                continue;
            };
            let objection = match mentions.len() {
                _ if mentions.iter().any(|known| known.real == real) => continue,
                _ if text_file::may_hold_credentials(&real, sandbox) => {
                    "it may hold credentials".into()
                }
                MAX_FILES => format!("a prompt takes {MAX_FILES} files"),
                _ => {
                    let is_far = !is_near(&real) && !is_argument;
                    mentions.push(Mention { written, real, is_far });
                    continue;
                }
            };
            session.notice(Level::Warning, format!("@{written} is not attached: {objection}."));
        }
        mentions
    }

    async fn attach(
        &self,
        mention: Mention,
        session: &Session,
        within: Option<&CallContext>,
    ) -> Vec<Content> {
        let input = json!({ "path": self.toolbox.sandbox.policy().show(&mention.real) });
        let mut result = session.call_for(CALLER, "read", input, within).await;
        let text = self.cut(&result);
        if result.is_error {
            session.notice(Level::Warning, format!("@{} is not attached. {text}", mention.written));
            return Vec::new();
        }
        result.content.retain(|part| !matches!(part, Content::Text(_)));
        result.content.insert(0, Content::Text(format!("@{}:\n{text}", mention.written)));
        result.content
    }

    /// Its head and tail, and where the rest is.
    fn cut(&self, result: &ToolResult) -> String {
        let mut capture = self.toolbox.sandbox.capture();
        capture.push(Content::text_of(&result.content).as_bytes());
        capture.take(INSERTED_BYTES)
    }
}
