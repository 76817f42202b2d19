//! `/agents`: this session's subagents, running or finished.

use tellin_sdk::events::{ChildEnd, ChildStart, Outcome};
use tellin_sdk::{Card, Choice, Result, Table, children, later, session};

/// The latest so many fit a menu.
const LISTED: usize = 500;

struct Listed {
    start: ChildStart,
    end: Option<ChildEnd>,
}

impl Listed {
    fn state(&self) -> String {
        let Some(end) = &self.end else { return "running".into() };
        let word = match end.outcome {
            Outcome::Completed => "done",
            Outcome::Cancelled => "cancelled",
            Outcome::Interrupted => return "interrupted".into(),
            Outcome::Failed | Outcome::MaxSteps => "failed",
        };
        format!("{word}, {} step{}", end.steps, if end.steps == 1 { "" } else { "s" })
    }

    fn task(&self) -> &str {
        self.start.task.lines().next().unwrap_or_default()
    }
}

fn all() -> Result<Vec<Listed>> {
    let mut all: Vec<Listed> = Vec::new();
    session::replay(&["child/start", "child/end"], 0, |event| {
        if event.kind == "child/start" {
            all.push(Listed { start: event.data()?, end: None });
        } else {
            let end: ChildEnd = event.data()?;
            if let Some(listed) = all.iter_mut().rfind(|listed| listed.start.id == end.id) {
                listed.end = Some(end);
            }
        }
        Ok(())
    })?;
    Ok(all)
}

pub async fn agents(args: String) -> Result<Option<Card>> {
    let all = all()?;
    if all.is_empty() {
        let own: String =
            children::definitions()?.iter().map(|it| format!(", {}", it.name)).collect();
        let text = format!(
            "No subagent has run in this session. The agent can start: explorer, worker{own}."
        );
        return Ok(Some(Card::Text(text)));
    }
    let newest_first = || (1..all.len() + 1).zip(&all).rev().take(LISTED);
    let chosen = if !args.trim().is_empty() {
        let numbered =
            args.trim().parse::<usize>().ok().and_then(|number| all.get(number.checked_sub(1)?));
        Some(
            numbered.ok_or_else(|| {
                format!("Give a number from 1 to {}, or none to choose.", all.len())
            })?,
        )
    } else if session::info()?.interactive {
        let choice = |(number, listed): (usize, &Listed)| {
            let label = format!("{number}. {} ({})", listed.start.name, listed.state());
            Choice::new(&label, listed.task())
        };
        let choices: Vec<_> = newest_first().map(choice).collect();
        let index = later::select("Open a subagent's transcript", &choices).await?;
        index.and_then(|index| all.iter().rev().nth(index as usize))
    } else {
        let header = ["#", "Agent", "State", "Task"].map(Into::into).into();
        let row = |(number, it): (usize, &Listed)| {
            vec![number.to_string(), it.start.name.clone(), it.state(), it.task().into()]
        };
        return Ok(Some(Card::Table(Table { header, rows: newest_first().map(row).collect() })));
    };
    if let Some(chosen) = chosen {
        children::show(&chosen.start.id)?;
    }
    Ok(None)
}
