//! Sign in with ChatGPT, by OpenAI's flow for open-source tools: the saved sign-in, its renewal
//! and its end. Every process reads the same file, so each sees what another has done.

mod attempt;
mod identity;
mod issuer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tellin_base::{Result, error, http, stored};
use url::Url;

pub use attempt::Attempt;
use issuer::{Issuer, Refusal};

use crate::{Fault, HeaderSource, Headers, ModelError};

const ISSUER: &str = "https://auth.openai.com";
/// The API that the tokens are for.
const RESOURCE: &str = "https://api.openai.com/v1";
/// A token is renewed this many seconds before it expires.
const MARGIN: u64 = 60;

/// The user's ChatGPT plan, as a source of headers. Making one does no I/O.
#[derive(Clone)]
pub struct ChatGpt {
    file: PathBuf,
    /// Servers on loopback that stand in for OpenAI's, in tests.
    own_issuer: Option<String>,
    own_api: Option<String>,
}

#[derive(Debug, PartialEq)]
pub enum SignedOut {
    Already,
    Revoked,
    /// The tokens are deleted here, but for this reason may still be valid.
    OnlyHere(String),
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    /// Names this installation to OpenAI, for good.
    host: String,
    /// Outlives a sign-out, so that the next sign-in registers no second app.
    account: Option<Account>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Account {
    /// OpenAI issues one for each user and workspace.
    client_id: String,
    subject: Option<String>,
    email: Option<String>,
    /// The user did not let tellin use the plan, and is asked again only if we say so.
    needs_consent: bool,
    tokens: Option<Tokens>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tokens {
    access: String,
    /// Works once. A second use ends the sign-in.
    refresh: String,
    /// In seconds since 1970.
    expires: u64,
}

impl ChatGpt {
    pub const PROVIDER: &str = "chatgpt";
    /// Where the user sees what is left of the plan, and can cap tellin's share.
    pub const USAGE_PAGE: &str = "https://chatgpt.com/settings/usage";
    pub(crate) const HINT: &str = "Run `tellin login chatgpt`.";

    /// The sign-in that is kept in `folder`, which no tool may read.
    pub fn new(folder: &Path, environment: impl Fn(&str) -> Option<String>) -> Self {
        Self {
            file: folder.join("chatgpt.json"),
            own_issuer: environment("TELLIN_CHATGPT_ISSUER"),
            own_api: environment("TELLIN_CHATGPT_API"),
        }
    }

    /// The base URL for requests, if the user is signed in.
    pub(crate) fn base_url(&self) -> Result<String> {
        self.signed_in()?;
        address(&self.own_api, RESOURCE).map(str::to_owned)
    }

    /// Revokes the tokens and deletes them.
    pub async fn sign_out(&self) -> Result<SignedOut> {
        let _turn = self.take_turn().await?;
        let Some(Account { client_id, tokens: Some(tokens), .. }) = self.saved()?.account else {
            return Ok(SignedOut::Already);
        };
        let revoke = async || self.issuer().await?.revoke(&client_id, &tokens.refresh).await;
        let mut outcome = revoke().await;
        if outcome.as_ref().is_err_and(Refusal::may_pass) {
            tokio::time::sleep(Duration::from_secs(1)).await;
            outcome = revoke().await;
        }
        self.set_tokens(None)?;
        Ok(outcome.map_or_else(|why| SignedOut::OnlyHere(why.to_string()), |()| SignedOut::Revoked))
    }

    async fn issuer(&self) -> Result<Issuer, Refusal> {
        Issuer::discover(address(&self.own_issuer, ISSUER).map_err(Refusal::unusable)?).await
    }

    fn saved(&self) -> Result<Saved> {
        stored::read(&self.file)
    }

    /// The client's id and its tokens.
    fn signed_in(&self) -> Result<(String, Tokens)> {
        let signed_in = self.saved()?.account.and_then(|it| Some((it.client_id, it.tokens?)));
        signed_in.ok_or_else(|| error!("You are not signed in to ChatGPT."; "{}", Self::HINT))
    }

    fn set_tokens(&self, tokens: Option<Tokens>) -> Result<()> {
        stored::update(&self.file, |saved: &mut Saved| {
            if let Some(account) = &mut saved.account {
                account.tokens = tokens;
            }
        })
    }

    async fn take_turn(&self) -> Result<File> {
        stored::lock_tokens(self.file.with_file_name("chatgpt-tokens")).await
    }

    /// Tokens other than `stale`, or else those, if they still serve and no others can be had now.
    async fn renew(self, stale: Tokens, is_refused: bool) -> Result<Tokens, ModelError> {
        let _turn = self.take_turn().await.map_err(ModelError::permanent)?;
        let (client_id, tokens) = self.signed_in().map_err(ModelError::permanent)?;
        if tokens.access != stale.access {
            return Ok(tokens);
        }
        let renewal = async { self.issuer().await?.refresh(&client_id, &tokens.refresh).await };
        match renewal.await {
            Ok(fresh) => {
                self.set_tokens(Some(fresh.clone())).map_err(ModelError::permanent)?;
                Ok(fresh)
            }
            Err(why) if why.ends_sign_in() => {
                self.set_tokens(None).map_err(ModelError::permanent)?;
                let hint = Self::HINT;
                Err(ModelError::permanent(format!("Your ChatGPT sign-in has ended: {why}. {hint}")))
            }
            Err(_) if !is_refused && now() < tokens.expires => Ok(tokens),
            Err(why) => {
                let (fault, next) = match why.may_pass() {
                    true => (
                        Fault::Transient { reason: "renewing the sign-in", retry_after: None },
                        "Try again.",
                    ),
                    false => (Fault::Permanent, Self::HINT),
                };
                let message = format!("Your ChatGPT sign-in could not be renewed: {why}. {next}");
                Err(ModelError { fault, message })
            }
        }
    }
}

#[async_trait]
impl HeaderSource for ChatGpt {
    async fn headers(&self, refused: Option<&Headers>) -> Result<Headers, ModelError> {
        let bearer = |tokens: &Tokens| {
            vec![("authorization".to_owned(), format!("Bearer {}", tokens.access))]
        };
        let (_, tokens) = self.signed_in().map_err(ModelError::permanent)?;
        let is_refused = refused == Some(&bearer(&tokens));
        if !is_refused && now() + MARGIN < tokens.expires {
            return Ok(bearer(&tokens));
        }
        // A task of its own: cancelled halfway, it would lose the only token that still works.
        let under_way = RENEWALS.read().await;
        let renewal = self.clone().renew(tokens, is_refused);
        let renewal = tokio::spawn(async move {
            let _under_way = under_way;
            renewal.await
        });
        let renewal = renewal.await;
        Ok(bearer(&renewal.map_err(|bug| ModelError::permanent(bug.to_string()))??))
    }
}

/// Each renewal that is under way holds a share of it.
static RENEWALS: tokio::sync::RwLock<()> = tokio::sync::RwLock::const_new(());

/// For an exit: the server may have replaced the token that is on the disk already.
pub async fn finish_renewals() {
    drop(tokio::time::timeout(std::time::Duration::from_secs(5), RENEWALS.write()).await);
}

/// Tokens go to no other host than OpenAI's or this machine.
fn address<'a>(own: &'a Option<String>, usual: &'a str) -> Result<&'a str> {
    match own.as_deref() {
        None => Ok(usual),
        Some(own) if Url::parse(own).is_ok_and(|url| http::is_loopback(&url)) => Ok(own),
        Some(own) => Err(error!(
            "{own} is not on this machine."; "Unset TELLIN_CHATGPT_ISSUER and TELLIN_CHATGPT_API."
        )),
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
