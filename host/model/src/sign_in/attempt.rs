//! One sign-in, from the address for the browser to the saved tokens.

use oauth2::{
    AuthorizationCode, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope,
    TokenResponse,
};
use ring::rand::{SecureRandom, SystemRandom};
use tellin_base::redirect::{Callback, Redirect};
use tellin_base::{Error, Result, error, stored};
use url::Url;

use super::issuer::{self, Issuer, Refusal, Transport};
use super::{Account, ChatGpt, RESOURCE, Saved, identity};

/// In place of a client's id, it has OpenAI register one.
const NEW_CLIENT: &str = "dynamic_agent_client";
const PLAN_SCOPE: &str = "chatgpt.tokens.use.direct";
const SCOPES: [&str; 6] =
    ["openid", "profile", "email", "offline_access", "resource.invoke", PLAN_SCOPE];
/// Of the address that OpenAI has registered, only the port may vary.
const CALLBACK_PATH: &str = "/auth/callback";
const OTHER_ACCOUNT: &str =
    "To use another account or workspace, run `tellin login chatgpt --new-account`.";

/// Dropping it gives the sign-in up.
pub struct Attempt {
    /// For the user's browser. It holds nothing with which another could sign in.
    pub url: Url,
    pub redirect: Redirect,
    chatgpt: ChatGpt,
    issuer: Issuer,
    /// The registration that is used again.
    known: Option<Account>,
    nonce: String,
    verifier: PkceCodeVerifier,
}

impl ChatGpt {
    /// With `new_account`, the saved account is replaced once another has signed in.
    pub async fn begin(&self, new_account: bool) -> Result<Attempt> {
        let issuer = self.issuer().await.map_err(failed)?;
        let new_host = new_host()?;
        stored::update(&self.file, |saved: &mut Saved| {
            if saved.host.is_empty() {
                saved.host = new_host;
            }
        })?;
        let Saved { host, account } = self.saved()?;
        let known = account.filter(|_| !new_account);
        let state = CsrfToken::new_random();
        let nonce = CsrfToken::new_random().into_secret();
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let redirect = Redirect::listen("127.0.0.1", 0, CALLBACK_PATH).await.map_err(failed)?;
        let redirect = redirect.expecting(state.secret());

        let client = issuer
            .client(known.as_ref().map_or(NEW_CLIENT, |known| &known.client_id))
            .set_redirect_uri(RedirectUrl::from_url(redirect.uri.clone()));
        let mut request = client
            .authorize_url(|| state)
            .add_scopes(SCOPES.map(|scope| Scope::new(scope.to_owned())))
            .set_pkce_challenge(challenge)
            .add_extra_param("resource", RESOURCE)
            .add_extra_param("nonce", nonce.clone())
            .add_extra_param("ext_agent_host_id", host);
        match &known {
            None => request = request.add_extra_param("agent_name_hint", "tellin"),
            Some(known) if known.needs_consent => {
                request = request.add_extra_param("prompt", "consent")
            }
            Some(_) => {}
        }
        let (url, _) = request.url();
        Ok(Attempt { url, chatgpt: self.clone(), issuer, redirect, known, nonce, verifier })
    }
}

impl Attempt {
    /// Gets the tokens and saves them. Gives the account's email address, if it has one.
    pub async fn finish(self, callback: Callback) -> Result<Option<String>> {
        if let Some(why) = callback.refusal() {
            return Err(failed(why));
        }
        let mut account = self.registration(&callback)?;
        let granted = self.redeem(&callback, &mut account).await;
        let _turn = self.chatgpt.take_turn().await?;
        let before = self.chatgpt.saved()?.account;
        // The registration is worth keeping even without tokens, but not at the cost of a sign-in.
        if granted.is_ok() || before.as_ref().is_none_or(|before| before.tokens.is_none()) {
            stored::update(&self.chatgpt.file, |saved: &mut Saved| {
                saved.account = Some(account.clone())
            })?;
        }
        granted?;
        if let Some(Account { client_id, tokens: Some(tokens), .. }) = before
            && client_id != account.client_id
            && let Err(why) = self.issuer.revoke(&client_id, &tokens.refresh).await
        {
            tracing::debug!(%why, "the replaced sign-in was not revoked");
        }
        Ok(account.email)
    }

    /// The account that the callback is for, without tokens.
    fn registration(&self, callback: &Callback) -> Result<Account> {
        match (
            &self.known,
            callback.get("client_id").filter(|id| !id.is_empty() && *id != NEW_CLIENT),
        ) {
            (None, None) => Err(failed("OpenAI registered no app")),
            (None, Some(id)) => Ok(Account { client_id: id.to_owned(), ..Account::default() }),
            (Some(known), Some(id)) if id != known.client_id => {
                Err(failed("it was for another app").with_hint(OTHER_ACCOUNT))
            }
            (Some(known), _) => Ok(Account { tokens: None, ..known.clone() }),
        }
    }

    async fn redeem(&self, callback: &Callback, account: &mut Account) -> Result<()> {
        let no_plan = || {
            failed("tellin was not allowed to use your plan").with_hint(
                "Run `tellin login chatgpt` again, and leave \"Use your ChatGPT plan\" on.",
            )
        };
        account.needs_consent = callback
            .get("scope")
            .is_some_and(|scopes| !scopes.split(' ').any(|it| it == PLAN_SCOPE));
        if account.needs_consent {
            return Err(no_plan());
        }
        let code = callback.get("code").ok_or_else(|| failed("the address has no code"))?;
        let client = self.issuer.client(&account.client_id);
        let client = client.set_redirect_uri(RedirectUrl::from_url(self.redirect.uri.clone()));
        let request = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .set_pkce_verifier(PkceCodeVerifier::new(self.verifier.secret().clone()))
            .add_extra_param("resource", RESOURCE);
        let grant =
            request.request_async(&Transport).await.map_err(|why| failed(Refusal::from(why)))?;

        let token = grant.extra_fields().id_token.as_deref().unwrap_or_default();
        let identity = identity::verify(token, &self.issuer, &account.client_id, &self.nonce);
        let identity = identity.await.map_err(failed)?;
        if account.subject.as_ref().is_some_and(|subject| *subject != identity.subject) {
            return Err(
                failed("that is not the account that signed in before").with_hint(OTHER_ACCOUNT)
            );
        }
        account.subject = Some(identity.subject);
        account.email = identity.email;
        account.needs_consent =
            !grant.scopes().is_some_and(|scopes| scopes.iter().any(|it| it.as_str() == PLAN_SCOPE));
        let refresh =
            grant.refresh_token().filter(|_| !account.needs_consent).ok_or_else(no_plan)?;
        account.tokens = Some(issuer::tokens(&grant, refresh));
        Ok(())
    }
}

fn failed(why: impl std::fmt::Display) -> Error {
    error!("The sign-in with ChatGPT failed: {why}."; "{}", ChatGpt::HINT)
}

/// A random UUID, as a URN.
fn new_host() -> Result<String> {
    let mut bytes = [0; 16];
    SystemRandom::new()
        .fill(&mut bytes)
        .map_err(|_| failed("the system gives no random numbers"))?;
    bytes[6] = bytes[6] & 0x0f | 0x40;
    bytes[8] = bytes[8] & 0x3f | 0x80;
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    Ok(format!(
        "urn:uuid:{}",
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
    ))
}
