//! `/resume`, `/name`, `/fork` and `/rewind`. None of them destroys anything.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{bail, ensure};
use tellin_agent::{Agent, Busy};
use tellin_events::{
    Answer, Body, Card, Delivery, Event, Level, Question, SessionName, Source, UiDraft,
};
use tellin_session::{State, StoreError};
use tellin_tools::Toolbox;

use crate::launch::Launch;
use crate::setup::{choice, select};

const MAX_NAME_LENGTH: usize = 200;

pub async fn resume(agent: &Agent, launch: &Launch, args: &str) -> anyhow::Result<()> {
    ensure!(!agent.is_busy(), Busy);
    match args {
        "" | "all" => pick(agent, launch, args == "all").await,
        prefix => switch_to(agent, launch, &launch.folders.sessions().resolve(prefix)?).await,
    }
}

/// Lets the user pick a session of this folder or, with `all`, of any.
pub async fn pick(agent: &Agent, launch: &Launch, mut all: bool) -> anyhow::Result<()> {
    let (folders, current) = (&launch.folders, agent.snapshot().id);
    let store = folders.sessions();
    let mut listings =
        tokio::task::spawn_blocking(move || store.list().map(Vec::from_iter)).await??;
    listings.retain(|listing| listing.id != current);
    ensure!(!listings.is_empty(), "There is no other session yet.");
    let is_here = |cwd: &str| Path::new(cwd) == folders.workspace;
    all |= !listings.iter().any(|listing| is_here(&listing.cwd));
    loop {
        let mut options = Vec::new();
        for listing in listings.iter().filter(|listing| all || is_here(&listing.cwd)) {
            let folder = if all { folders.short(Path::new(&listing.cwd)) } else { String::new() };
            let detail = format!("{}  {}  {folder}", date(listing.modified), listing.id);
            options.push((choice(&listing.title, detail.trim_end()), Some(&listing.id)));
        }
        if options.len() < listings.len() {
            options.push((choice("All folders…", format!("{} sessions", listings.len())), None));
        }
        let title =
            if all { "Resume a session of any folder" } else { "Resume a session of this folder" };
        match select(agent, title, options).await {
            Some(Some(id)) => return switch_to(agent, launch, id).await,
            Some(None) => all = true,
            None => return Ok(()),
        }
    }
}

/// Opens a session. One that another process has open is offered as a fork.
pub async fn switch_to(agent: &Agent, launch: &Launch, id: &str) -> anyhow::Result<()> {
    ensure!(id != agent.snapshot().id, "That is this session.");
    let session = match launch.session(Some(id), false) {
        Err(StoreError::InUse(_)) if agent.can_ask() => {
            let title =
                format!("Session {id} is open in another tellin. Continue in a fork of it?");
            let detail =
                vec![Card::Text("A fork is a copy: the other session is not changed.".into())];
            if agent.ask(None, Question::Confirm { title, detail }).await != Answer::Yes {
                return Ok(());
            }
            launch.session(Some(id), true)
        }
        other => other,
    };
    Ok(agent.switch(session?)?)
}

pub fn name(agent: &Agent, launch: &Launch, name: &str) -> anyhow::Result<()> {
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    ensure!(!name.is_empty(), "Give a name, as in /name parser rewrite.");
    ensure!(
        name.chars().count() <= MAX_NAME_LENGTH,
        "Keep the name to {MAX_NAME_LENGTH} characters."
    );
    agent.emit(SessionName { name: name.clone() });
    Ok(launch.folders.sessions().index_name(&agent.snapshot().id, &name)?)
}

pub fn fork(agent: &Agent, launch: &Launch) -> anyhow::Result<()> {
    ensure!(agent.snapshot().path.is_some(), "There is nothing to fork yet.");
    branch(agent, launch, agent.events())
}

pub async fn rewind(agent: &Agent, launch: &Launch, toolbox: &Toolbox) -> anyhow::Result<()> {
    ensure!(!agent.is_busy(), Busy);
    let mut events = agent.events();
    let prompts = prompts(&events);
    if prompts.is_empty() {
        bail!("There is no prompt to go back to yet.");
    }
    let options = prompts.into_iter().enumerate().rev().map(|(index, prompt)| {
        (
            choice(prompt.1.lines().next().unwrap_or_default(), format!("prompt {}", index + 1)),
            prompt,
        )
    });
    let Some((seq, text)) =
        select(agent, "Go back to before which prompt?", options.collect()).await
    else {
        return Ok(());
    };
    let changed_files =
        events.iter().any(|event| event.seq >= seq && matches!(event.body, Body::FileChange(_)));
    let mut restored = None;
    if changed_files {
        let options = vec![
            (choice("The conversation and the files", "shows the changes first"), true),
            (choice("The conversation only", "the files stay as they are"), false),
        ];
        match select(agent, "What goes back?", options).await {
            Some(true) => {
                restored =
                    Some(toolbox.restore_since(agent, seq).await.map_err(anyhow::Error::msg)?)
            }
            Some(false) => {}
            None => return Ok(()),
        }
    }
    events.retain(|event| event.seq < seq);
    let mut waiting = State::of(&events).queue;
    waiting.retain(|queued| queued.delivery != Delivery::Context);
    events.retain(
        |event| !matches!(&event.body, Body::UserQueued(queued) if waiting.contains(queued)),
    );
    branch(agent, launch, events)?;
    restored.into_iter().for_each(|report| agent.notice(Level::Info, report));
    agent.emit(UiDraft { plugin: None, text });
    Ok(())
}

/// Continues in a new session that begins with `events`.
fn branch(agent: &Agent, launch: &Launch, events: Vec<Event>) -> anyhow::Result<()> {
    ensure!(!agent.is_busy(), Busy);
    let parent = agent.snapshot().id;
    agent.switch(launch.folders.sessions().fork(&parent, events)?)?;
    agent.notice(
        Level::Info,
        format!("This is a new branch. /resume {parent} returns to the original."),
    );
    Ok(())
}

/// The user's prompts that began a turn, each with the `seq` of its `turn/start`.
fn prompts(events: &[Event]) -> Vec<(u64, String)> {
    let mut turn = None;
    let prompts = events.iter().filter_map(|event| match &event.body {
        Body::TurnStart(_) => {
            turn = Some(event.seq);
            None
        }
        Body::UserMessage(message) if message.source == Source::User => {
            Some((turn.take()?, message.shown()))
        }
        _ => None,
    });
    prompts.collect()
}

/// The local date and time, to the minute.
pub fn date(time: SystemTime) -> String {
    let local = jiff::ZonedDateTime::try_from(time);
    local.map(|time| time.strftime("%Y-%m-%d %H:%M").to_string()).unwrap_or_default()
}
