//! Signing in with ChatGPT, wherever the user is asked.

use std::ffi::OsString;
use std::pin::pin;
use std::process::Stdio;

use tellin_events::{Answer, Level, Question};
use tellin_model::{Attempt, Callback, ChatGpt};

use crate::Launch;
use crate::setup::Dialogue;

/// Signs in, and gives the plan's first model. `None` if the user gave up.
pub async fn with_chatgpt(
    user: &dyn Dialogue,
    launch: &Launch,
    new_account: bool,
) -> anyhow::Result<Option<String>> {
    let attempt = launch.folders.chatgpt().begin(new_account).await?;
    let lead = match open_browser(attempt.url.as_str(), launch) {
        true => "Sign in with ChatGPT in your browser. If it has not opened, go to:",
        false => "To sign in with ChatGPT, open this address in any browser:",
    };
    user.notice(Level::Info, format!("{lead}\n{}", attempt.url));
    let Some(callback) = callback(user, &attempt).await? else { return Ok(None) };
    let who = attempt.finish(callback).await?.map(|email| format!(" as {email}"));
    user.notice(
        Level::Info,
        format!(
            "Signed in{}. Requests use your ChatGPT plan, whose limits tellin shares with other \
             apps. See or cap its share at {}",
            who.unwrap_or_default(),
            ChatGpt::USAGE_PAGE
        ),
    );
    let models = launch.providers.list_models(ChatGpt::PROVIDER).await?;
    Ok(Some(models.into_iter().next().unwrap_or_else(|| ChatGpt::PROVIDER.to_owned())))
}

/// Whichever comes first: the browser, or the address from one on another machine.
async fn callback(user: &dyn Dialogue, attempt: &Attempt) -> anyhow::Result<Option<Callback>> {
    let title = "Waiting for the browser. If that is on another machine, as with SSH, it ends at a \
                 page that cannot load: paste that page's address";
    let mut browser = pin!(attempt.browser());
    loop {
        let answer = tokio::select! {
            callback = &mut browser => return Ok(Some(callback?)),
            answer = user.ask(Question::Input { title: title.to_owned(), secret: false }) => answer,
        };
        match answer {
            Answer::Text(address) => match attempt.pasted(&address) {
                Ok(callback) => return Ok(Some(callback)),
                Err(error) => user.notice(Level::Warning, error.into()),
            },
            _ if user.can_cancel() => return Ok(None),
            _ => return Ok(Some(browser.await?)),
        }
    }
}

/// The program that shows a page on the user's own screen, if this machine has that screen.
pub fn browser() -> Option<OsString> {
    let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    let own = if variable("SSH_CONNECTION").is_some() {
        None
    } else if cfg!(target_os = "macos") {
        Some("open")
    } else if variable("WSL_DISTRO_NAME").is_some() {
        Some("wslview")
    } else {
        // Without a screen it would start a text browser.
        variable("DISPLAY").or_else(|| variable("WAYLAND_DISPLAY")).map(|_| "xdg-open")
    };
    variable("BROWSER").or(own.map(OsString::from))
}

fn open_browser(url: &str, launch: &Launch) -> bool {
    let Some(program) = browser() else { return false };
    let mut command = tokio::process::Command::new(program);
    command.arg(url).current_dir(&launch.folders.home).process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
}
