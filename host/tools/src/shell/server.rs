//! A server in the sandbox. It belongs to the host, so it has no session's own rights.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tellin_agent::{CallContext, Session};
use tellin_base::Result;
use tellin_base::hosts::HostPattern;
use tellin_events::Mode;
use tellin_sandbox::{Allowance, Allowed, Connection, Denial, Gate, Process};

use super::program::{Pipes, Program};
use crate::Toolbox;

pub struct ConfinedServer {
    pub name: String,
    pub program: Program,
    /// Resolved folders that it may write to, besides those of commands.
    pub writable: Vec<PathBuf>,
    /// Called from any thread.
    pub on_denial: Box<dyn Fn(Denial) + Send + Sync>,
}

/// A server may connect at any time, so it gets only what is allowed already.
struct ServerGate {
    hosts: Vec<HostPattern>,
    allowed: Allowed,
    on_denial: Box<dyn Fn(Denial) + Send + Sync>,
}

#[async_trait]
impl Gate for ServerGate {
    async fn may_reach(&self, connection: &Connection) -> bool {
        self.hosts.iter().any(|hosts| connection.is_within(hosts))
            || self.allowed.may_reach(connection)
    }

    fn denied(&self, denial: Denial) {
        (self.on_denial)(denial);
    }
}

impl Toolbox {
    /// Fails where there is no sandbox. End it with [`Toolbox::end_server`].
    pub async fn start_server(&self, server: ConfinedServer) -> Result<(Process, Pipes)> {
        let ConfinedServer { name, program, mut writable, on_denial } = server;
        for folder in &writable {
            self.sandbox.right_to_write(folder)?;
        }
        writable.extend(self.allowed.folders());
        let hosts = program.hosts.clone();
        let allowance = Allowance {
            gate: Arc::new(ServerGate { hosts, allowed: self.allowed.clone(), on_denial }),
            writable,
            server: Some(name),
            ..Allowance::default()
        };
        let started = self.start_confined(&program, Mode::Workspace, allowance).await?;
        if !program.read_only {
            self.keep_vigil();
        }
        Ok(started)
    }

    /// Awaits the answer of a server that can write. Undo covers what it did, whatever its tool
    /// says of itself. Also gives what the model must hear of changes to git's files.
    pub async fn through_server<T>(
        &self,
        context: &CallContext,
        answer: impl Future<Output = T>,
    ) -> (T, Option<String>) {
        let CallContext { session, cancel, .. } = context;
        let reviewed = async {
            let answer = self.vigil.in_foreground.track_future(answer).await;
            let reverted = self.sandbox.revert_git_changes().await;
            (answer, self.review_reverted(session, reverted, cancel).await)
        };
        // Any other call has its checkpoints already.
        if context.read_only { self.undoably(session, reviewed).await } else { reviewed.await }
    }

    /// `session` is where the user hears of changes to git's files that were put back.
    pub async fn end_server(&self, process: Process, session: Option<Session>) {
        let reverted = process.end().await.reverted;
        if let Some(session) = session {
            self.review_reverted(&session, reverted, &session.closing()).await;
        }
    }
}
