//! How an editor gets tellin a model: by `tellin acp --login` in its terminal, or else by a
//! sign-in with ChatGPT that needs only the browser.

use agent_client_protocol_schema::v1 as acp;
use async_trait::async_trait;
use serde::de::IgnoredAny;
use tellin_app::setup::{self, Dialogue};
use tellin_app::{AgentOptions, Folders, Launch, sign_in};
use tellin_events::{Answer, Level, Question};

pub(crate) const BY_BROWSER: &str = "chatgpt";

pub(crate) fn methods(has_terminal: bool) -> Vec<acp::AuthMethod> {
    let terminal = acp::AuthMethodTerminal::new("login", "Set up tellin")
        .description("Sign in with ChatGPT, or enter a key or a server's URL".to_owned())
        .args(vec!["--login".to_owned()]);
    let browser = acp::AuthMethodAgent::new(BY_BROWSER, "Continue with ChatGPT")
        .description("Use your ChatGPT plan".to_owned());
    let methods = [
        has_terminal.then_some(acp::AuthMethod::Terminal(terminal)),
        sign_in::browser().map(|_| acp::AuthMethod::Agent(browser)),
    ];
    methods.into_iter().flatten().collect()
}

pub(crate) async fn by_browser(folders: Folders, options: AgentOptions) -> anyhow::Result<()> {
    anyhow::ensure!(
        sign_in::browser().is_some(),
        "No browser can be opened here. Run `tellin login chatgpt` in a terminal."
    );
    let launch = Launch::read::<IgnoredAny>(folders, &options)?;
    match sign_in::with_chatgpt(&EditorsLog, &launch, false).await? {
        Some(model) => setup::save_default(&EditorsLog, &launch, &model),
        None => Ok(()),
    }
}

/// Before there is a session, nobody can be asked, and only stderr reaches the editor.
struct EditorsLog;

#[async_trait]
impl Dialogue for EditorsLog {
    async fn ask(&self, _: Question) -> Answer {
        Answer::No(None)
    }

    fn notice(&self, _: Level, text: String) {
        use std::io::Write;
        writeln!(std::io::stderr(), "{text}").ok();
    }

    fn can_cancel(&self) -> bool {
        false
    }
}
