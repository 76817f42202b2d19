//! `/review` has a read-only subagent look at a change, and gives its findings to the user and the model.

use tellin_sdk::agent::{self, Delivery};
use tellin_sdk::children::Assignment;
use tellin_sdk::{Card, Command, Content, Plugin, Result, exec, later, permissions};

tellin_sdk::plugin!(init);

/// A diff up to this size goes with the prompt, which saves the reviewer a step.
const DIFF_BYTES: usize = 40_000;
const LIST_BYTES: usize = 8000;
/// A repository's configuration must not choose what the reviewer sees.
const PLAIN: [&str; 3] = ["--no-color", "--no-ext-diff", "--no-textconv"];
/// The empty tree, to compare with where there is no commit yet.
const NOTHING: [&str; 4] = ["hash-object", "-t", "tree", "/dev/null"];

struct Change {
    name: String,
    /// The arguments of git that show it.
    diff: Vec<String>,
    /// New files that git does not know yet.
    untracked: String,
}

fn init(plugin: &mut Plugin) {
    permissions::agent();
    permissions::exec("git");
    let command = Command::new("review", "Review uncommitted work, a commit or a branch");
    plugin.async_command(command.hint("[commit | branch | A..B] [what to look for]"), review);
}

async fn review(args: String) -> Result<Card> {
    git(&["rev-parse", "--git-dir"])
        .await
        .map_err(|error| format!("/review needs a git repository. {}", error.message))?;
    let (first, rest) = args.trim().split_once(char::is_whitespace).unwrap_or((args.trim(), ""));
    let (change, focus) = match named(first).await? {
        Some(change) => (change, rest.trim()),
        None if rest.is_empty() && first.contains(|c: char| !c.is_alphabetic()) => {
            return Err(format!(
                "{first} is no commit or branch here. `git branch -a` lists them."
            )
            .into());
        }
        None => (uncommitted().await?, args.trim()),
    };
    let assignment = Assignment {
        name: "reviewer".into(),
        prompt: prompt(&change, focus).await?,
        system: Some(include_str!("prompt.md").into()),
        tools: Some(["read", "grep", "find", "bash"].map(Into::into).into()),
        model: None,
        read_only: true,
        max_steps: None,
        max_cost: None,
        background: false,
    };
    let report = later::child(&assignment).await?;
    if report.outcome != "completed" {
        let cause = report.error.unwrap_or_else(|| format!("It was {}.", report.outcome));
        return Err(format!("The review did not finish. {cause}").into());
    }
    // So that "fix the first one" needs no more words.
    let note =
        format!("[A reviewer's findings on {}]\n{}", change.name, later::quoted(&report.text));
    agent::send(&[Content::Text(note)], Delivery::Context)?;
    Ok(Card::Markdown(format!("**Review of {}**\n\n{}", change.name, report.text)))
}

async fn uncommitted() -> Result<Change> {
    let base = match is_commit("HEAD").await {
        true => "HEAD".into(),
        false => git(&NOTHING).await?,
    };
    let untracked = git(&["ls-files", "--others", "--exclude-standard"]).await?;
    Ok(Change { name: "the uncommitted work".into(), diff: vec!["diff".into(), base], untracked })
}

/// A branch that is ahead of this one is reviewed itself, and any other is the base for this one.
async fn named(word: &str) -> Result<Option<Change>> {
    let change = |name: String, diff: &[&str]| {
        let diff = diff.iter().map(|&word| word.into()).collect();
        Some(Change { name, diff, untracked: String::new() })
    };
    if word.is_empty() || word.starts_with('-') {
        return Ok(None);
    }
    if word.contains("..") && git(&["rev-parse", word, "--"]).await.is_ok() {
        return Ok(change(word.into(), &["diff", word]));
    }
    if !is_commit(word).await {
        return Ok(None);
    }
    let full_name = git(&["rev-parse", "--symbolic-full-name", word]).await?;
    let is_branch = full_name.starts_with("refs/heads/") || full_name.starts_with("refs/remotes/");
    if !is_branch || word == "HEAD" {
        return Ok(change(format!("commit {word}"), &["show", "--first-parent", word]));
    }
    let own = git(&["rev-parse", "--abbrev-ref", "HEAD"]).await?;
    let is_trunk = |name: &str| matches!(name.rsplit('/').next(), Some("main" | "master"));
    let is_behind = git(&["merge-base", "--is-ancestor", word, "HEAD"]).await.is_ok();
    let (base, tip) = match word {
        _ if word == own => (trunk(word).await?, word),
        _ if is_behind || is_trunk(word) => (word, &*own),
        _ => (&*own, word),
    };
    Ok(change(format!("{tip} against {base}"), &["diff", &format!("{base}...{tip}")]))
}

async fn trunk(branch: &str) -> Result<&'static str> {
    for name in ["main", "master", "origin/HEAD", "@{upstream}"] {
        if name != branch && is_commit(name).await {
            return Ok(name);
        }
    }
    Err(format!("There is nothing to compare {branch} with. Give a range, as in BASE...{branch}.")
        .into())
}

async fn prompt(Change { name, diff, untracked }: &Change, focus: &str) -> Result<String> {
    let shown = async |more: &[&str]| {
        let words: Vec<_> = diff.iter().map(String::as_str).collect();
        git(&[&words[..1], &PLAIN, more, &words[1..], &["--"]].concat()).await
    };
    let files = shown(&["--stat=200"]).await?;
    if files.is_empty() && untracked.is_empty() {
        return Err(
            format!("There is no change in {name}. Name a commit or a branch to review.").into()
        );
    }
    let mut prompt = format!("Review {name}.");
    if !focus.is_empty() {
        prompt += &format!(" The user adds: {focus}");
    }
    let command = format!("git {}", diff.join(" "));
    prompt += &match shown(&[]).await {
        Ok(whole) if whole.len() <= DIFF_BYTES => {
            format!("\n\nThis is all of `{command}`:\n\n{whole}")
        }
        _ => format!("\n\nRead it in parts, with `{command} -- PATH`:\n\n{}", start_of(&files)),
    };
    if !untracked.is_empty() {
        prompt += &format!(
            "\n\nThese files are new and not in the diff, so read them:\n{}",
            start_of(untracked)
        );
    }
    Ok(prompt)
}

fn start_of(list: &str) -> String {
    let start = &list[..list.floor_char_boundary(LIST_BYTES)];
    if start.len() < list.len() { format!("{start}\n[and more]") } else { start.into() }
}

async fn is_commit(name: &str) -> bool {
    git(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]).await.is_ok()
}

async fn git(args: &[&str]) -> Result<String> {
    let args = ["--no-optional-locks"].iter().chain(args).map(|&word| word.into()).collect();
    let command =
        exec::Command { program: "git".into(), args, cwd: None, stdin: None, timeout_ms: None };
    let output = later::run(&command, &[]).await?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.exit_code == Some(0) {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr).into())
    }
}
