//! Tells the model how a command ran into the sandbox. Denied connections are known exactly. The
//! kernel reports anything else only to the command, so that goes by the command's own words.

use tellin_agent::CallContext;
use tellin_base::text::shorten;
use tellin_events::Mode;
use tellin_sandbox::{Denial, SandboxState, Trust};

use super::gate::CommandGate;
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

/// What git says when gpg or ssh-keygen cannot get at the key.
const UNSIGNED: [&str; 5] = [
    "couldn't get agent socket",
    "couldn't load public key",
    "failed to sign the data",
    "no private key found",
    "unable to sign the tag",
];

const LEAVE: &str = "If it is needed, call again with unsandboxed and a reason.";

/// Landlock refuses a path with `EACCES`; sockets and signals are refused with `EPERM`.
#[derive(Clone, Copy, PartialEq)]
enum Refusal {
    Signing,
    Path,
    Operation,
    Network,
}

fn refusal(line: &str, succeeded: bool) -> Option<Refusal> {
    let line = line.to_ascii_lowercase();
    // Good output can mention these words too; an error message ends in them.
    let says = |words| if succeeded { line.ends_with(words) } else { line.contains(words) };
    if line.starts_with("error:") && UNSIGNED.iter().any(|words| line.contains(words)) {
        Some(Refusal::Signing)
    } else if says("permission denied") || says("eacces") || says("permission denied (os error 13)")
    {
        Some(Refusal::Path)
    } else if says("operation not permitted") || says("eperm") {
        Some(Refusal::Operation)
    } else {
        OFFLINE.into_iter().any(says).then_some(Refusal::Network)
    }
}

/// Whether a program's complaint may be of a path that the sandbox refused.
pub fn tells_of_refused_path(output: &str) -> bool {
    output.lines().any(|line| refusal(line, false) == Some(Refusal::Path))
}

pub(super) fn why_read_only(context: &CallContext) -> String {
    match &context.only_reading {
        Some(guards_reason) => guards_reason.to_string(),
        None => "The mode is read-only; the user can change it with /mode.".into(),
    }
}

impl Toolbox {
    /// A note for each denial since the last call.
    pub(super) fn explain_denials(
        &self,
        gate: &CommandGate,
        trust: Trust,
        output: &str,
        succeeded: bool,
        context: &CallContext,
    ) -> Vec<String> {
        let Trust::Confined(mode) = trust else { return Vec::new() };
        let remedy = |usual: &str| match mode {
            Mode::ReadOnly => why_read_only(context),
            _ => usual.to_owned(),
        };
        let mut notes = Vec::new();
        let mut has_remedy = false;
        for (denial, reason) in gate.take_denials() {
            let advice = match (&denial, reason) {
                (_, Some(reason)) => reason,
                (Denial::Refused(_), None) => "The question was not answered.".into(),
                _ if std::mem::replace(&mut has_remedy, true) => String::new(),
                _ => remedy(LEAVE),
            };
            notes.push(format!("The sandbox denied this: {denial}. {advice}").trim_end().into());
        }

        let sees_sockets =
            matches!(self.sandbox.state(), SandboxState::Active { sockets: true, .. });
        let is_plausible = |refusal: &Refusal| match refusal {
            Refusal::Signing => true,
            Refusal::Network => !sees_sockets && !self.sandbox.settings().network,
            Refusal::Path | Refusal::Operation => notes.is_empty(),
        };
        let lines = output.lines().map(str::trim);
        let signs =
            lines.filter_map(|line| Some((line, refusal(line, succeeded).filter(is_plausible)?)));
        // The last, but a failed signature explains the errors around it.
        let Some((line, refusal)) = signs.max_by_key(|(_, refusal)| *refusal == Refusal::Signing)
        else {
            return notes;
        };
        let policy = self.sandbox.policy();
        let (rule, usual) = match refusal {
            Refusal::Signing => (
                "It hides the user's signing keys and their agent",
                "Keep the signing: run that git command by itself, with unsandboxed and a reason.",
            ),
            Refusal::Path if mode == Mode::ReadOnly => {
                ("It can write only to $TMPDIR, and cannot read secrets", "")
            }
            Refusal::Path if policy.is_withheld(&policy.workspace) => (
                "It cannot write to this workspace, which is the home folder or protected",
                "Call again with a folder below it as writable, or ask the user to start tellin there.",
            ),
            Refusal::Path => (
                "It writes only to the project and temporary folders, and cannot read secrets",
                "To write elsewhere, call again with that folder as writable, and a reason.",
            ),
            Refusal::Operation => ("It cannot reach outside processes, or gain privileges", LEAVE),
            Refusal::Network => ("It has no network here", LEAVE),
        };
        let line = shorten(line, 300);
        notes.push(format!(
            "The sandbox may have denied this: \"{line}\". {rule}. {}",
            remedy(usual)
        ));
        notes
    }
}
