//! Tells the model when a command seems to have run into the sandbox. The kernel reports a denial
//! only to the command, so this goes by the command's own words.

use tellin_base::text::shorten;
use tellin_events::Mode;
use tellin_sandbox::Trust;

use crate::Toolbox;

/// What programs say when they cannot even ask a name server, or open a socket.
const OFFLINE: [&str; 8] = [
    "could not resolve",
    "couldn't connect",
    "couldn't resolve",
    "eai_again",
    "failed to connect",
    "failure in name resolution",
    "getaddrinfo",
    "no such host",
];

/// Landlock refuses a path with `EACCES`; sockets and signals are refused with `EPERM`.
enum Refusal {
    Path,
    Operation,
    Network,
}

fn refusal(line: &str, succeeded: bool) -> Option<Refusal> {
    let line = line.to_ascii_lowercase();
    // Good output can mention these words too; an error message ends in them.
    let says = |words| if succeeded { line.ends_with(words) } else { line.contains(words) };
    if says("permission denied") || says("eacces") {
        Some(Refusal::Path)
    } else if says("operation not permitted") || says("eperm") {
        Some(Refusal::Operation)
    } else {
        OFFLINE.into_iter().any(says).then_some(Refusal::Network)
    }
}

impl Toolbox {
    pub(super) fn explain_denial(
        &self,
        trust: Trust,
        output: &str,
        succeeded: bool,
    ) -> Option<String> {
        let Trust::Confined(mode) = trust else { return None };
        let mut lines = output.lines().rev().map(str::trim);
        let (line, refusal) = lines.find_map(|line| Some((line, refusal(line, succeeded)?)))?;
        let policy = self.sandbox.policy();
        let (rule, setting) = match (refusal, self.sandbox.settings().network) {
            (Refusal::Network, true) => return None,
            (Refusal::Operation, true) => ("It cannot reach outside processes or sockets", ""),
            (Refusal::Operation | Refusal::Network, false) => (
                "It has no network but its own servers on localhost, and cannot reach outside processes or sockets",
                ", who can also set sandbox.network",
            ),
            (Refusal::Path, _) if mode == Mode::ReadOnly => {
                ("It can write only to $TMPDIR, and cannot read secrets", "")
            }
            (Refusal::Path, _) if policy.is_withheld(&policy.workspace) => (
                "It cannot write to this workspace, which is the home folder or protected",
                ", who can also start tellin in a project's own folder",
            ),
            (Refusal::Path, _) => (
                "It can write only to the workspace, $TMPDIR and its own files in /tmp, and cannot read secrets",
                ", who can also add a folder to sandbox.writable",
            ),
        };
        let remedy = match mode {
            Mode::ReadOnly => {
                "The mode is read-only; the user can change it with /mode.".to_owned()
            }
            _ => format!(
                "If this is needed, call again with unsandboxed: true to ask the user{setting}."
            ),
        };
        Some(format!(
            "The sandbox may have denied this: \"{}\". {rule}. {remedy}",
            shorten(line, 300)
        ))
    }
}
