//! Signing in, with ChatGPT or to an MCP server, wherever the user is asked.

use std::ffi::OsString;
use std::path::PathBuf;
use std::pin::pin;
use std::process::Stdio;

use async_trait::async_trait;
use tellin_agent::Session;
use tellin_base::redirect::{Callback, Redirect};
use tellin_base::{Error, Result};
use tellin_events::{Answer, Level, Question};
use tellin_mcp::{Browser, McpServer, SignIn};
use tellin_model::ChatGpt;
use tellin_sandbox::Sandbox;
use url::Url;

use crate::setup::Dialogue;
use crate::{Folders, Launch};

/// Signs in, and gives the plan's first model. `None` if the user gave up.
pub async fn with_chatgpt(
    user: &dyn Dialogue,
    launch: &Launch,
    new_account: bool,
) -> anyhow::Result<Option<String>> {
    let attempt = launch.folders.chatgpt().begin(new_account).await?;
    let desktop = Desktop { home: launch.folders.home.clone() };
    let visit = desktop.visit(user, "with ChatGPT", &attempt.url, &attempt.redirect);
    let Some(callback) = visit.await? else { return Ok(None) };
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

/// Says whether the user went through with it.
pub async fn to_mcp_server(user: &dyn Dialogue, launch: &Launch, name: &str) -> Result<bool> {
    let Some(server) = mcp_server(launch, name) else {
        let hint = "`tellin doctor` lists them. A project's are there once you trust it.";
        return Err(Error::usage(format!("There is no MCP server \"{name}\".")).with_hint(hint));
    };
    let attempt = mcp_sign_ins(&launch.folders).begin(name, &server).await?;
    let desktop = Desktop { home: launch.folders.home.clone() };
    let Some(callback) = desktop.visit_for(user, &attempt).await? else { return Ok(false) };
    attempt.finish(callback).await?;
    user.notice(Level::Info, format!("Signed in to the MCP server {name}."));
    Ok(true)
}

/// Gives what to tell the user. Without a `launch`, as when the settings are faulty, it goes by
/// the name alone.
pub async fn out_of_mcp_server(
    folders: &Folders,
    launch: Option<&Launch>,
    name: &str,
) -> Result<String> {
    let server = launch.and_then(|launch| mcp_server(launch, name));
    mcp_sign_ins(folders).sign_out(name, server.as_ref()).await
}

fn mcp_server(launch: &Launch, name: &str) -> Option<McpServer> {
    launch.mcp_servers(&tellin_plugin::packs(&launch.plugin_options())).servers.remove(name)
}

fn mcp_sign_ins(folders: &Folders) -> tellin_mcp::SignIns {
    folders.mcp_sign_ins(&Sandbox::new(&folders.workspace, <_>::default(), <_>::default()))
}

/// Opens pages on the user's screen.
pub(crate) struct Desktop {
    /// The browser starts there, since the agent can write in the workspace.
    pub home: PathBuf,
}

#[async_trait]
impl Browser for Desktop {
    fn open(&self, url: &Url) -> bool {
        let Some(program) = browser() else { return false };
        let mut command = tokio::process::Command::new(program);
        command.arg(url.as_str()).current_dir(&self.home).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
    }

    async fn sign_in(&self, session: &Session, attempt: &SignIn) -> Result<Option<Callback>> {
        self.visit_for(session, attempt).await
    }
}

impl Desktop {
    async fn visit_for(&self, user: &dyn Dialogue, attempt: &SignIn) -> Result<Option<Callback>> {
        let whither = format!("to the MCP server {}", attempt.server);
        self.visit(user, &whither, &attempt.url, &attempt.redirect).await
    }

    /// `whither` follows "sign in". `None` if the user gave up.
    async fn visit(
        &self,
        user: &dyn Dialogue,
        whither: &str,
        page: &Url,
        redirect: &Redirect,
    ) -> Result<Option<Callback>> {
        let lead = match self.open(page) {
            true => format!("Sign in {whither} in your browser. If it has not opened, go to:"),
            false => format!("To sign in {whither}, open this address in any browser:"),
        };
        user.notice(Level::Info, format!("{lead}\n{page}"));
        callback(user, redirect).await
    }
}

/// Whichever comes first: the browser, or the address from one on another machine.
async fn callback(user: &dyn Dialogue, redirect: &Redirect) -> Result<Option<Callback>> {
    let title = "Waiting for the browser. If that is on another machine, as with SSH, it ends at a \
                 page that cannot load: paste that page's address";
    let mut browser = pin!(redirect.browser());
    loop {
        let answer = tokio::select! {
            callback = &mut browser => return Ok(Some(callback?)),
            answer = user.ask(Question::Input { title: title.to_owned(), secret: false }) => answer,
        };
        match answer {
            Answer::Text(address) => match redirect.pasted(&address) {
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
