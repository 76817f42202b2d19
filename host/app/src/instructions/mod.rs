//! `AGENTS.md`, `CLAUDE.md` and their kin. The user's and the project's are part of the system
//! prompt. One in a subfolder, or a rule for some paths, joins the conversation when a tool first
//! touches such a path.

mod gather;
mod rules;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tellin_agent::{Fold, Hooks, Registrar, Session};
use tellin_events::{Body, Delivery, Event, Level, Source, ToolCall, ToolResult, UserMessage};

pub(crate) use self::gather::Gatherer;
use self::gather::{File, Gathered};
use self::rules::{Matchers, Rule};
use crate::consent::UNDECIDED;
use crate::markdown::{Origin, Reach, fair_share};
use crate::unused;

pub struct Instructions {
    registrar: Registrar,
    pub(crate) reach: Reach,
}

/// What to gather.
trait Collect: Fn(&mut Gatherer) + Clone + Send + Sync + 'static {}

impl<T: Fn(&mut Gatherer) + Clone + Send + Sync + 'static> Collect for T {}

/// What one session has come across.
#[derive(Default)]
struct Encountered {
    subfolders: HashSet<PathBuf>,
    warnings: HashSet<String>,
    /// The resolved files that are in the system prompt, or have joined.
    seen: HashSet<PathBuf>,
    /// The rules that wait for a path: those that are read at each turn, then the subfolders'.
    rules: [Vec<Rule>; 2],
    matchers: Matchers,
}

/// The files that have joined, by the session's log.
#[derive(Default)]
struct Joined(Vec<String>);

impl Fold for Joined {
    fn apply(&mut self, event: &Event) {
        if let Body::UserQueued(queued) = &event.body
            && let Source::Instructions(name) = &queued.message.source
        {
            self.0.push(name.clone());
        }
    }
}

impl Instructions {
    pub(crate) fn install(registrar: &Registrar, reach: Reach) -> Arc<Self> {
        let instructions = Arc::new(Self { registrar: registrar.clone(), reach });
        registrar.add_fold::<Joined>();
        registrar.set_hooks(Some(instructions.clone()));
        instructions
    }

    /// The names of the files that the model is given.
    pub async fn in_force(&self, session: &Session) -> Vec<String> {
        let standing = self.gather(HashSet::new(), |gatherer| gatherer.standing()).await;
        self.report(&standing, session);
        standing.files.into_iter().map(|file| file.name).chain(joined(session)).collect()
    }

    async fn gather(&self, seen: HashSet<PathBuf>, collect: impl Collect) -> Gathered {
        let work = move |reach: &Reach| {
            let mut gatherer = Gatherer::new(reach, seen.clone());
            collect(&mut gatherer);
            gatherer.finish()
        };
        self.reach.read(work).await
    }

    /// Gathers for the model, and asks about each import from outside the project that turns up.
    async fn gather_asking(
        &self,
        seen: HashSet<PathBuf>,
        session: &Session,
        collect: impl Collect,
    ) -> Gathered {
        let mut found = self.gather(seen.clone(), collect.clone()).await;
        while !found.undecided.is_empty() && session.can_ask() && !session.is_closing() {
            self.reach.consent.ask_about_imports(&found.undecided, session).await;
            found = self.gather(seen.clone(), collect.clone()).await;
        }
        for file in &found.undecided {
            warn_once(session, format!("{} {UNDECIDED}", self.reach.folders.short(file)));
        }
        self.report(&found, session);
        // An import may be any file, which `read` would mask too.
        for file in found.files.iter_mut().filter(|file| file.is_imported) {
            file.text = session.mask(&file.text).into_owned();
        }
        found
    }

    fn report(&self, found: &Gathered, session: &Session) {
        for fault in &found.notes.faults {
            warn_once(session, fault.clone());
        }
        unused::say_once(
            &self.registrar,
            &self.reach.folders,
            &found.notes.in_brief(&self.reach.folders),
        );
    }

    /// The folders between the workspace and `path` that no call has touched before, outermost first.
    fn newly_touched(&self, path: &Path, visited: &mut HashSet<PathBuf>) -> Vec<PathBuf> {
        let workspace = &self.reach.folders.workspace;
        let inside = path
            .ancestors()
            .skip(usize::from(!path.is_dir()))
            .take_while(|folder| folder.starts_with(workspace) && folder != workspace)
            // What it holds belongs to the folder above it.
            .filter(|folder| !folder.ends_with(".claude"));
        let mut new: Vec<_> =
            inside.map(Path::to_owned).filter(|folder| visited.insert(folder.clone())).collect();
        new.reverse();
        new
    }

    /// Adds what `collect` gathers to the conversation, unless it is there.
    async fn join(&self, session: &Session, collect: impl Collect) {
        let encountered = session.local::<Mutex<Encountered>>();
        let seen = encountered.lock().seen.clone();
        let found = self.gather_asking(seen, session, collect).await;
        let mut encountered = encountered.lock();
        encountered.seen.extend(found.seen);
        encountered.rules[1].extend(found.rules);
        for File { name, text, .. } in found.files {
            if !joined(session).contains(&name) {
                let message = UserMessage::text(section(&name, &text));
                let display = Some(format!("Instructions from {name}"));
                let source = Source::Instructions(name);
                session.send(UserMessage { display, source, ..message }, Delivery::Context);
            }
        }
    }
}

#[async_trait]
impl Hooks for Instructions {
    async fn prompt_section(&self, session: &Session) -> Option<String> {
        let Gathered { mut files, rules, seen, .. } =
            self.gather_asking(HashSet::new(), session, |gatherer| gatherer.standing()).await;
        {
            let encountered = session.local::<Mutex<Encountered>>();
            let mut encountered = encountered.lock();
            encountered.seen.extend(seen);
            encountered.rules[0] = rules;
        }
        let lengths = files.iter().map(|file| file.text.len()).collect();
        let most = fair_share(lengths, session.room_for_instructions());
        for File { name, text, .. } in files.iter_mut().filter(|file| file.text.len() > most) {
            let kept = &text[..text.floor_char_boundary(most)];
            let kept = kept.rsplit_once('\n').map_or(kept, |(lines, _)| lines);
            let line = kept.lines().count() + 1;
            let warning = format!(
                "{name} is too long for this model's window, so it is left out from line {line} on. \
                 Shorten it, or choose another model with /model."
            );
            warn_once(session, warning);
            *text = format!("{kept}\n[Cut to fit the context. The file goes on at line {line}.]");
        }
        let sections: Vec<_> = files.iter().map(|file| section(&file.name, &file.text)).collect();
        (!sections.is_empty()).then(|| sections.join("\n\n"))
    }

    async fn transform_result(
        &self,
        call: &ToolCall,
        _: &ToolResult,
        session: &Session,
    ) -> Option<ToolResult> {
        let path = self.reach.sandbox.resolve(call.input["path"].as_str()?).ok()?;
        let encountered = session.local::<Mutex<Encountered>>();
        let subfolders = self.newly_touched(&path, &mut encountered.lock().subfolders);
        for folder in subfolders {
            self.join(session, move |gatherer| gatherer.folder(&folder, &Origin::Project)).await;
        }
        let due: Vec<_> = {
            let Encountered { rules, seen, matchers, .. } = &mut *encountered.lock();
            let waiting = rules.iter().flatten().filter(|rule| !seen.contains(&rule.file.real));
            waiting.filter(|rule| rule.covers(&path, matchers)).cloned().collect()
        };
        for rule in due {
            self.join(session, move |gatherer| gatherer.add(&rule.file, &rule.text, 0)).await;
        }
        None
    }
}

fn warn_once(session: &Session, text: String) {
    if session.local::<Mutex<Encountered>>().lock().warnings.insert(text.clone()) {
        session.notice(Level::Warning, text);
    }
}

fn section(name: &str, text: &str) -> String {
    format!("# Instructions from {name}\n\n{text}")
}

fn joined(session: &Session) -> Vec<String> {
    session.fold(|joined: &Joined| joined.0.clone())
}
