//! The sandbox's masker in a session: masking, keeping masks out of calls, and `/reveal`.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use serde_json::Value;
use tellin_agent::{
    CallContext, Command, CommandContext, CommandResult, Hooks, MaskPieces, Masker, Owner,
    Registrar, Session, Verdict,
};
use tellin_base::error;
use tellin_base::path::expand_home;
use tellin_events::{
    Card, CommandSpec, Content, Delivery, Source, ToolCall, ToolResult, UserMessage,
};
use tellin_sandbox::{MaskedStream, Sandbox, first_mask};

const EXPLANATION: &str = "Each [secret:NAME:TAG] is a mask for a value that you are not shown. \
    Files and programs have the real value. You can keep a mask when you edit or write the file \
    that it came from, and use it nowhere else.";

struct Masking(Sandbox);

/// Whether the session's model has been told what a mask is.
#[derive(Default)]
struct Explained(AtomicBool);

pub(crate) fn install(sandbox: &Sandbox, registrar: &Registrar) {
    let masking = Arc::new(Masking(sandbox.clone()));
    let registrar = registrar.of(Owner::Host("secrets"));
    registrar.set_masker(masking.clone());
    registrar.set_hooks(Some(masking));
    registrar.set_commands(vec![Arc::new(Reveal(sandbox.clone()))]);
}

impl Masker for Masking {
    fn catch_up(&self, call: Option<&ToolCall>) {
        let secrets = self.0.secrets();
        secrets.refresh();
        // A file that the call names counts at once, wherever it is.
        let Some(input) = call.map(|call| &call.input) else { return };
        let policy = self.0.policy();
        let folder = policy.workspace.join(input["workdir"].as_str().unwrap_or_default());
        let command = input["command"].as_str().unwrap_or_default();
        let words = command.split(|own: char| own.is_whitespace() || "\"'`;&|<>()=".contains(own));
        for word in words.chain(input["path"].as_str()).filter(|word| word.contains(['.', '/'])) {
            secrets.consider(&folder.join(expand_home(word.as_ref(), policy.home.as_deref())));
        }
    }

    fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.secrets().mask(text)
    }

    fn stream(&self) -> MaskPieces {
        let mut stream = MaskedStream::new(self.0.secrets().clone());
        Box::new(move |piece| stream.push(piece))
    }
}

#[async_trait]
impl Hooks for Masking {
    /// `edit` and `write` put the values back. Any other tool would take a mask for the value.
    async fn guard(&self, call: &ToolCall, context: &CallContext) -> Verdict {
        let is_harmless = match &*call.name {
            "edit" | "write" => true,
            "grep" => false,
            _ => context.read_only,
        };
        match (!is_harmless).then(|| mask_in(&call.input)).flatten() {
            None => Verdict::Pass,
            Some(mask) => Verdict::Deny(error!(
                "Not run: {mask} is a mask, not the value.";
                "Refer to the secret by its variable or its file, as in `. ./.env` and \"$NAME\", \
                 or ask the user to /reveal it."
            )),
        }
    }

    async fn transform_result(
        &self,
        _: &ToolCall,
        result: &ToolResult,
        session: &Session,
    ) -> Option<ToolResult> {
        let has_mask =
            |part: &Content| matches!(part, Content::Text(text) if first_mask(text).is_some());
        if result.content.iter().any(has_mask)
            && !session.local::<Explained>().0.swap(true, Ordering::Relaxed)
        {
            let display = "Secrets are masked. /reveal shows one to you and the model.";
            tell_model(session, EXPLANATION.into(), display.into());
        }
        None
    }

    /// A turn begins, so the survey can run while the model thinks.
    async fn prompt_section(&self, _: &Session) -> Option<String> {
        self.0.secrets().prepare();
        None
    }
}

fn mask_in(input: &Value) -> Option<&str> {
    match input {
        Value::String(text) => first_mask(text),
        Value::Array(items) => items.iter().find_map(mask_in),
        Value::Object(fields) => fields.values().find_map(mask_in),
        _ => None,
    }
}

fn tell_model(session: &Session, text: String, display: String) {
    let message =
        UserMessage { display: Some(display), source: Source::Host, ..UserMessage::text(text) };
    session.send(message, Delivery::Context);
}

struct Reveal(Sandbox);

#[async_trait]
impl Command for Reveal {
    fn spec(&self) -> CommandSpec {
        CommandSpec {
            name: "reveal".into(),
            description: "Stop masking one secret, or list the masks".into(),
            hint: Some("[NAME]".into()),
            ..CommandSpec::default()
        }
    }

    async fn run(&self, wanted: &str, context: &CommandContext) -> CommandResult {
        let secrets = self.0.secrets();
        if wanted.is_empty() {
            return Ok(Some(Card::Text(match secrets.masks().join("\n") {
                masks if masks.is_empty() => "Nothing has been masked in this run.".into(),
                masks => format!("{masks}\nGive /reveal the name or the tag of one."),
            })));
        }
        secrets.refresh();
        let value = secrets.reveal(wanted).map_err(|masks| match &masks[..] {
            [] => error!("No secret is called {wanted}."; "/reveal lists the masks."),
            _ => error!("{wanted} could be {}.", masks.join(" or "); "Give the tag of one."),
        })?;
        let text = format!("The user revealed the secret {wanted}. It is: {value}");
        tell_model(&context.session, text, format!("Revealed {wanted}."));
        Ok(Some(Card::Text(format!(
            "{wanted} is {value}\nIt goes to the model and the log, unmasked, until you exit."
        ))))
    }

    async fn complete(&self, args: &str, _: &Session) -> Vec<String> {
        let masks = self.0.secrets().masks();
        let names = masks.iter().filter_map(|mask| mask.split(':').nth(1));
        let mut names: Vec<_> =
            names.filter(|name| name.starts_with(args)).map(String::from).collect();
        names.dedup();
        names
    }
}
