//! `/resume`, `/fork` and `/rewind`. None of them destroys anything.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{bail, ensure};
use tellin_agent::{Busy, CancellationToken, Seat, Session, Switch};
use tellin_events::{Answer, Body, Card, Delivery, Event, Level, Question, Source, UiDraft};
use tellin_session::{Pages, Place, State, StoreError};
use tellin_tools::Toolbox;

use crate::launch::Launch;
use crate::setup::{choice, select};

pub async fn resume(seat: &Seat, launch: &Launch, args: &str) -> anyhow::Result<()> {
    ensure!(!seat.session().is_busy(), Busy);
    let id = match args {
        "" | "all" => pick(seat, launch, args == "all").await?,
        prefix => Some(launch.folders.sessions().resolve(prefix)?),
    };
    let Some(id) = id else { return Ok(()) };
    ensure!(id != seat.session().id(), "That is this session.");
    let _departure = seat.prepare_to_leave(Switch::Resume).await?;
    switch_to(seat, launch, &id).await
}

/// The id that the user picks of a session of this folder or, with `all`, of any.
pub async fn pick(seat: &Seat, launch: &Launch, mut all: bool) -> anyhow::Result<Option<String>> {
    let (folders, session) = (&launch.folders, &seat.session());
    let store = folders.sessions();
    let mut listings =
        tokio::task::spawn_blocking(move || store.list().map(Vec::from_iter)).await??;
    listings.retain(|listing| listing.id != session.id());
    ensure!(!listings.is_empty(), "There is no other session yet.");
    let here = Place::of(&folders.workspace);
    all |= !listings.iter().any(|listing| listing.place.is(&here));
    loop {
        let mut options = Vec::new();
        for listing in listings.iter().filter(|listing| all || listing.place.is(&here)) {
            let folder =
                if all { folders.short(Path::new(&listing.place.path)) } else { String::new() };
            let detail = format!("{}  {}  {folder}", date(listing.modified), listing.id);
            options.push((choice(&listing.title, detail.trim_end()), Some(&listing.id)));
        }
        if options.len() < listings.len() {
            options.push((choice("All folders…", format!("{} sessions", listings.len())), None));
        }
        let title =
            if all { "Resume a session of any folder" } else { "Resume a session of this folder" };
        match select(session, title, options).await {
            Some(Some(id)) => return Ok(Some(id.clone())),
            Some(None) => all = true,
            None => return Ok(None),
        }
    }
}

/// Opens a session. One that another process has open is offered as a fork.
pub async fn switch_to(seat: &Seat, launch: &Launch, id: &str) -> anyhow::Result<()> {
    let session = seat.session();
    let files = match launch.session(Some(id), false) {
        Err(StoreError::InUse(_)) if session.can_ask() => {
            let title =
                format!("Session {id} is open in another tellin. Continue in a fork of it?");
            let detail =
                vec![Card::Text("A fork is a copy: the other session is not changed.".into())];
            if session.ask(None, Question::Confirm { title, detail }).await != Answer::Yes {
                return Ok(());
            }
            launch.session(Some(id), true)
        }
        other => other,
    };
    seat.replace(files?)?;
    Ok(())
}

/// `seq` is that of the command that asks for it.
pub async fn fork(seat: &Seat, launch: &Launch, seq: u64) -> anyhow::Result<()> {
    let _departure = seat.prepare_to_leave(Switch::Fork).await?;
    branch(seat, launch, |event| event.seq < seq).map(drop)
}

pub async fn rewind(
    seat: &Seat,
    launch: &Launch,
    toolbox: &Toolbox,
    cancel: &CancellationToken,
) -> anyhow::Result<()> {
    let session = &seat.session();
    ensure!(!session.is_busy(), Busy);
    let pages = session.pages().clone();
    let prompts = tokio::task::spawn_blocking(move || prompts(&pages)).await??;
    if prompts.is_empty() {
        bail!("There is no prompt to go back to yet.");
    }
    let options = prompts.into_iter().enumerate().rev().map(|(index, prompt)| {
        (
            choice(prompt.text.lines().next().unwrap_or_default(), format!("prompt {}", index + 1)),
            prompt,
        )
    });
    let Some(Prompt { seq, text, waiting }) =
        select(session, "Go back to before which prompt?", options.collect()).await
    else {
        return Ok(());
    };
    let _departure = seat.prepare_to_leave(Switch::Rewind(seq)).await?;
    let mut restored = None;
    if toolbox.has_changes_since(session, seq) {
        let options = vec![
            (choice("The conversation and the files", "shows the changes first"), true),
            (choice("The conversation only", "the files stay as they are"), false),
        ];
        match select(session, "What goes back?", options).await {
            Some(true) => restored = Some(toolbox.restore_since(session, seq, cancel).await?),
            Some(false) => {}
            None => return Ok(()),
        }
    }
    let branch = branch(seat, launch, |event| match &event.body {
        Body::UserQueued(queued) if waiting.contains(&queued.id) => false,
        _ => event.seq < seq,
    })?;
    restored.into_iter().for_each(|report| branch.notice(Level::Info, report));
    branch.emit(UiDraft { plugin: None, text });
    Ok(())
}

/// Continues in a new session that begins with the events that are kept.
fn branch(seat: &Seat, launch: &Launch, keep: impl Fn(&Event) -> bool) -> anyhow::Result<Session> {
    let parent = seat.session();
    ensure!(!parent.is_busy(), Busy);
    let state = parent.snapshot();
    ensure!(state.path.is_some(), "There is nothing to fork yet.");
    if let Some(error) = state.unsaved {
        bail!("A branch would lack what could not be saved to {error}. Mend that first.");
    }
    let branch = seat.replace(launch.branch(parent.id(), keep)?)?;
    let text = format!("This is a new branch. /resume {} returns to the original.", parent.id());
    branch.notice(Level::Info, text);
    Ok(branch)
}

/// A prompt of the user's that began a turn.
struct Prompt {
    /// Of its `turn/start`.
    seq: u64,
    text: String,
    /// The prompts that were queued by then, itself among them.
    waiting: Vec<u64>,
}

fn prompts(pages: &Pages) -> std::io::Result<Vec<Prompt>> {
    let mut prompts = Vec::new();
    let mut turn = None;
    let mut state = State::default();
    pages.scan(|event| {
        match &event.body {
            Body::TurnStart(_) => {
                let queued = state.queue.iter().filter(|it| it.delivery != Delivery::Context);
                turn = Some((event.seq, queued.map(|it| it.id).collect()));
            }
            Body::UserMessage(message) if message.source == Source::User => {
                let text = message.shown();
                prompts.extend(turn.take().map(|(seq, waiting)| Prompt { seq, text, waiting }));
            }
            _ => {}
        }
        state.apply(event);
    })?;
    Ok(prompts)
}

/// The local date and time, to the minute.
pub fn date(time: SystemTime) -> String {
    tellin_base::dates::local(time, "%Y-%m-%d %H:%M")
}
