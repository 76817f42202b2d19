//! Naming a session, leaving it for another, and ending tellin, on a plugin's behalf.

use std::collections::HashMap;

use parking_lot::Mutex;
use tellin_base::{Result, error};
use tellin_events::{Card, Delivery, Level, SessionName, UiCard, UiDraft, UiExit, UserMessage};

use crate::{CommandContext, CommandResult, Session};

const MAX_NAME_LENGTH: usize = 200;

pub enum Destination {
    New,
    /// A copy of what came before the event with this `seq`, or else before the command.
    Fork(Option<u64>),
    /// A stored session, by its whole id.
    Stored(String),
}

/// Where a command takes the user, and what waits there.
pub struct Move {
    pub destination: Destination,
    pub name: Option<String>,
    pub prompt: Option<UserMessage>,
    pub draft: Option<String>,
}

/// By the id of the command that asked.
#[derive(Default)]
struct PendingMoves(Mutex<HashMap<u64, Move>>);

impl Destination {
    /// The user's own command does the work, so a move is guarded and narrowed just as that is.
    fn command(&self) -> (&'static str, &str) {
        match self {
            Self::New => ("new", ""),
            Self::Fork(_) => ("fork", ""),
            Self::Stored(id) => ("resume", id),
        }
    }
}

fn tidy_name(name: &str) -> Result<String> {
    let name = name.split_whitespace().collect::<Vec<_>>().join(" ");
    match name.chars().count() {
        0 => Err(error!("Give a name, as in /name parser rewrite.")),
        1..=MAX_NAME_LENGTH => Ok(name),
        _ => Err(error!("Keep the name to {MAX_NAME_LENGTH} characters.")),
    }
}

impl Session {
    pub fn set_name(&self, name: &str) -> Result<()> {
        let name = tidy_name(name)?;
        self.emit(SessionName { name: name.clone() });
        let store = self.journal().log.store();
        store.index_name(self.id(), &name).map_err(|error| error.to_string().into())
    }

    /// Asks the front end to exit once this session's work is done.
    pub fn exit_when_idle(&self, plugin: &str) {
        self.notice(Level::Info, format!("Plugin {plugin} asked tellin to exit."));
        let session = self.clone();
        let exit = UiExit { plugin: plugin.into() };
        self.spawn(async move {
            if session.closing().run_until_cancelled(session.idle()).await.is_some() {
                session.emit(exit);
            }
        });
    }
}

impl CommandContext {
    /// Moves once the command has succeeded: leaving a session ends its commands.
    pub fn move_afterwards(&self, wanted: Move) -> Result<()> {
        let (command, _) = wanted.destination.command();
        if !self.session.0.host.registry.lock().is_host_command(command) {
            return Err(error!(
                "The session cannot be changed from here."; "Choose another in your editor."
            ));
        }
        if let Destination::Stored(id) = &wanted.destination
            && !tellin_session::is_id(id)
        {
            return Err(error!("{id:?} is not the whole id of a session."));
        }
        wanted.name.as_deref().map(tidy_name).transpose()?;
        self.session.local::<PendingMoves>().0.lock().insert(self.run.id, wanted);
        Ok(())
    }

    /// Makes the move that the command asked for, if any. Its card goes along.
    pub(crate) async fn finish(&self, result: CommandResult) -> CommandResult {
        let wanted = self.session.local::<PendingMoves>().0.lock().remove(&self.run.id);
        let card = result?;
        let Some(wanted) = wanted else { return Ok(card) };
        let (name, args) = wanted.destination.command();
        let command = self.session.command(name).ok_or("tellin is exiting.")?;
        let mut context = self.clone();
        if let Destination::Fork(Some(seq)) = wanted.destination {
            // `/fork` copies what came before its own run.
            context.run.id = seq.min(self.run.id);
        }
        command.run(args, &context).await?;
        match self.seat.session() {
            stayed if stayed == self.session => Err(error!("The session was not changed.")),
            arrived => self.arrive(&arrived, wanted, card).map(|()| None),
        }
    }

    fn arrive(&self, session: &Session, wanted: Move, card: Option<Card>) -> Result<()> {
        let plugin = &self.run.plugin;
        if let Some(card) = card {
            let title = format!("/{}", self.run.name);
            session.emit(UiCard { plugin: plugin.clone(), title, card });
        }
        if let Some(text) = wanted.draft {
            session.emit(UiDraft { plugin: plugin.clone(), text });
        }
        if let Some(prompt) = wanted.prompt {
            session.send(prompt, Delivery::Steer);
        }
        wanted.name.map_or(Ok(()), |name| session.set_name(&name))
    }
}
