//! Runs the hooks of one occasion, side by side.

use futures_util::future::{Either, select};
use serde_json::{Value, json};
use tellin_sdk::agent::{self, Delivery};
use tellin_sdk::{
    Content, HostError, Message, Result, exec, http, later, model, session, sessions, task,
};

use crate::hook::{Action, Hook, Occasion};
use crate::outcome::{Outcome, Ran, joined};
use crate::transcript;

const JUDGE: &str = "You check a step of a coding agent's work. Answer with one JSON object and \
    nothing else: {\"ok\": true} if it may go ahead, or else {\"ok\": false, \"reason\": \"why\"}.";

pub async fn run(occasion: Occasion) -> Result<Outcome> {
    let mut outcome = Outcome::default();
    let hooks = occasion.hooks();
    if hooks.is_empty() {
        return Ok(outcome);
    }
    let input = input(occasion).await?;
    let (background, awaited): (Vec<_>, Vec<_>) = hooks.into_iter().partition(|it| it.background);
    for hook in background {
        task::spawn(in_background(hook, input.clone()));
    }
    let runs = task::join_all(awaited.iter().map(|hook| carry_out(hook, &input))).await;
    for (hook, ran) in awaited.into_iter().zip(runs) {
        outcome.take_in(hook, unless_cancelled(ran)?);
    }
    Ok(outcome)
}

/// For an event that nothing waits for.
pub fn announce(occasion: Occasion) {
    task::spawn(async { run(occasion).await.map(drop) });
}

pub fn tell_model(text: Option<String>, delivery: Delivery) -> Result {
    text.map_or(Ok(()), |text| Ok(agent::send(&[Content::Text(text)], delivery)?))
}

async fn input(Occasion { event, tool, mut fields, .. }: Occasion) -> Result<String> {
    let info = session::info()?;
    // Calls are too frequent to bring it up to date for each, and it is known to lag.
    let transcript = transcript::path(&info.id, tool.is_empty()).await?;
    if event == "SubagentStop" {
        fields["agent_transcript_path"] = transcript.clone().into();
    }
    let parent = sessions::details()?.parent;
    if parent.is_some() && fields["agent_id"].is_null() {
        fields["agent_id"] = info.id.clone().into();
    }
    fields["session_id"] = parent.unwrap_or(info.id).into();
    fields["transcript_path"] = transcript.into();
    fields["cwd"] = info.workspace.into();
    fields["hook_event_name"] = event.into();
    fields["permission_mode"] = json!(match &*info.mode {
        "read-only" => "plan",
        "full" => "bypassPermissions",
        _ => "default",
    });
    Ok(format!("{fields}\n"))
}

async fn in_background(hook: &'static Hook, input: String) -> Result {
    let Ok(ran) = unless_cancelled(carry_out(hook, &input).await) else { return Ok(()) };
    let mut outcome = Outcome::default();
    outcome.take_in(hook, ran);
    match hook.wakes && outcome.block().is_some() {
        true => tell_model(outcome.feedback(), Delivery::Steer),
        false => tell_model(joined(&outcome.context), Delivery::Context),
    }
}

fn unless_cancelled(ran: Result<Ran, HostError>) -> Result<Result<Ran, String>> {
    match ran {
        Err(HostError::Cancelled) => Err(HostError::Cancelled.into()),
        ran => Ok(ran.map_err(|error| error.message().into())),
    }
}

async fn carry_out(hook: &Hook, input: &str) -> Result<Ran, HostError> {
    let timeout_ms = Some(hook.timeout_ms);
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let answer = |stdout| Ran { status: 0, stdout, stderr: String::new() };
    match &hook.action {
        Action::Command { program, args, env } => {
            let (program, args, stdin) = (program.clone(), args.clone(), Some(input.into()));
            let command = exec::Command { program, args, cwd: None, stdin, timeout_ms };
            let exec::Output { exit_code, stdout, stderr } = later::run(&command, env).await?;
            Ok(Ran {
                status: exit_code.unwrap_or(128),
                stdout: text(&stdout),
                stderr: text(&stderr),
            })
        }
        Action::Http { url, headers } => {
            let mut headers = headers.clone();
            headers.push(("content-type".into(), "application/json".into()));
            let (method, url, body) = ("POST".into(), url.clone(), Some(input.into()));
            let response =
                later::fetch(&http::Request { method, url, headers, body, timeout_ms }).await?;
            match response.status {
                200..300 => Ok(answer(json_within(&text(&response.body)).unwrap_or_default())),
                status => Err(HostError::Failed(format!("the server answered {status}"))),
            }
        }
        Action::Prompt(prompt) => {
            let prompt = match prompt.contains("$ARGUMENTS") {
                true => prompt.replace("$ARGUMENTS", input),
                false => format!("{prompt}\n\n{input}"),
            };
            let messages = vec![Message::user(prompt)];
            let reply =
                later::complete(&model::Request { model: None, system: JUDGE.into(), messages });
            let Either::Left((reply, _)) = select(reply, later::sleep(hook.timeout_ms)).await
            else {
                return Err(HostError::Limit("the model did not answer in time".into()));
            };
            let verdict = json_within(&reply?.text).map(answer);
            verdict.ok_or_else(|| HostError::Failed("the model did not answer in JSON".into()))
        }
        Action::Unusable(why) => Err(HostError::Invalid(why.clone())),
    }
}

/// The object in a text that may have words or a code fence around it.
fn json_within(text: &str) -> Option<String> {
    let object = text.get(text.find('{')?..=text.rfind('}')?)?;
    serde_json::from_str::<Value>(object).is_ok().then(|| object.into())
}
