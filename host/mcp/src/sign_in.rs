//! Signing in to a server by OAuth, going on with a saved sign-in, and ending one.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Url;
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest,
};
use tellin_agent::Session;
use tellin_base::http::{choose_cryptography, is_private_channel};
use tellin_base::redirect::{Callback, Redirect};
use tellin_base::{Error, Result, error, stored};
use tellin_sandbox::Sandbox;

use crate::McpServer;
use crate::connect::describe;
use crate::settings::{Address, table_of};
use crate::tokens::{Saved, Tokens, take_turn};

/// The user's browser.
#[async_trait]
pub trait Browser: Send + Sync {
    /// False where this machine has none.
    fn open(&self, url: &Url) -> bool;

    /// Sends the user to the sign-in's page, and gives what comes back. `None` if they gave up.
    async fn sign_in(&self, session: &Session, attempt: &SignIn) -> Result<Option<Callback>>;
}

/// Making one does no I/O.
pub struct SignIns {
    file: PathBuf,
    sandbox: Sandbox,
}

/// One attempt. Dropping it gives the sign-in up.
pub struct SignIn {
    pub server: String,
    /// For the user's browser.
    pub url: Url,
    pub redirect: Redirect,
    session: AuthorizationSession,
    file: PathBuf,
}

/// For a server without a sign-in, which then costs no client and no certificates.
struct Offline;

impl OAuthHttpClient for Offline {
    fn execute(&self, _: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async { Err("there is no sign-in".into()) })
    }
}

impl SignIns {
    /// Those that are kept in `folder`, which no tool may read. `sandbox` masks their tokens.
    pub fn new(folder: &Path, sandbox: &Sandbox) -> Self {
        Self { file: folder.join("mcp.json"), sandbox: sandbox.clone() }
    }

    /// Finds the server's issuer, and registers with it unless the settings name a client.
    pub async fn begin(&self, name: &str, settings: &McpServer) -> Result<SignIn> {
        self.prepare(name, settings).await.map_err(|why| failed(name, why))
    }

    async fn prepare(&self, name: &str, settings: &McpServer) -> Result<SignIn> {
        let address = self.address(settings)?;
        if settings.has_own_token(&self.sandbox) {
            return Err("its Authorization header takes the place of one. Remove that first".into());
        }
        let guarded = |url: &str| {
            let url = Url::parse(url).ok().filter(is_private_channel);
            url.ok_or("tokens go only to an https address, or to this machine")
        };
        guarded(address.as_str())?;
        let mut manager = manager(settings, &address).await.map_err(cause)?;
        let metadata = manager.resolve_metadata().await.map_err(cause)?.metadata;
        guarded(&metadata.token_endpoint)?;
        manager.set_metadata(metadata);

        let oauth = &settings.oauth;
        let host = if oauth.callback_port.is_some() { "localhost" } else { "127.0.0.1" };
        let port = oauth.callback_port.unwrap_or(0);
        let redirect = Redirect::listen(host, port, "/callback").await;
        let redirect = redirect.map_err(|error| error!("cannot listen on port {port}: {error}"))?;
        let scopes = match oauth.scopes.is_empty() {
            true => manager.select_initial_scopes(&[]).await,
            false => oauth.scopes.clone(),
        };
        let expand = |text: &String| settings.expand(text, &self.sandbox);
        let (client_id, client_secret) = match &oauth.client_id {
            Some(id) => (expand(id)?, oauth.client_secret.as_ref().map(expand).transpose()?),
            None => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                let client =
                    manager.register_client("tellin", redirect.uri.as_str(), &scopes).await;
                let client = client.map_err(|error| {
                    let (error, table) = (describe(&error), table_of(name));
                    error!("{error}."; "Register a client with the server's owner, and give it as oauth.client_id under {table}")
                })?;
                (client.client_id, client.client_secret)
            }
        };
        let mut request = AuthorizationRequest::new(redirect.uri.as_str())
            .with_initial_scope_selection()
            .with_scopes(scopes)
            .with_preregistered_client(client_id);
        request.client_secret.clone_from(&client_secret);
        manager.set_credential_store(Tokens { client_secret, ..self.tokens(name, &address) });
        let session = AuthorizationSession::new(manager, request).await;
        let session = session.map_err(|(_, error)| cause(error))?;

        let url = guarded(session.get_authorization_url())?;
        let state = url.query_pairs().filter(|(key, _)| key == "state").last();
        let redirect = redirect.expecting(&state.ok_or("its address has no state")?.1);
        Ok(SignIn { server: name.into(), url, redirect, session, file: self.file.clone() })
    }

    /// What gives each request its token and renews that, or gives none.
    pub(crate) async fn resume(
        &self,
        name: &str,
        settings: &McpServer,
        address: &Url,
    ) -> Result<AuthorizationManager> {
        let tokens = self.tokens(name, address);
        // A damaged file must not stop servers that need no sign-in. The next sign-in reports it.
        let entry =
            tokens.entry().ok().flatten().filter(|_| !settings.has_own_token(&self.sandbox));
        if let Some(entry) = entry {
            let mut manager = manager(settings, address).await.map_err(cause)?;
            manager.set_credential_store(Tokens {
                client_secret: entry.client_secret.clone(),
                ..tokens
            });
            if manager.initialize_from_store().await.map_err(cause)? {
                let (client_id, _) = manager.get_credentials().await.map_err(cause)?;
                let mut client = OAuthClientConfig::new(client_id, address.as_str());
                client.client_secret = entry.client_secret;
                manager.configure_client(client).map_err(cause)?;
                return Ok(manager);
            }
        }
        let offline =
            AuthorizationManager::new_with_oauth_http_client(address.clone(), Arc::new(Offline));
        offline.await.map_err(cause)
    }

    /// Deletes the tokens for the server's address or, if that is not known, those that were saved
    /// under its name. Gives what to tell the user.
    pub async fn sign_out(&self, name: &str, settings: Option<&McpServer>) -> Result<String> {
        let address = settings.and_then(|settings| self.address(settings).ok());
        let _turn = take_turn(&self.file).await?;
        let mut told = format!("You were not signed in to the MCP server {name}.");
        stored::update(&self.file, |saved: &mut Saved| {
            let before = saved.servers.len();
            saved.servers.retain(|saved_for, entry| match &address {
                Some(address) => saved_for != address.as_str(),
                None => entry.name != name,
            });
            if saved.servers.len() < before {
                told = format!(
                    "Signed out of the MCP server {name}. Its tokens are deleted from this machine."
                );
            }
        })?;
        Ok(told)
    }

    fn address(&self, settings: &McpServer) -> Result<Url> {
        match settings.address()? {
            Address::Url(url) => settings.parse_url(url, &self.sandbox),
            Address::Command(_) => Err("only a server at a url has one".into()),
        }
    }

    fn tokens(&self, name: &str, address: &Url) -> Tokens {
        Tokens {
            file: self.file.clone(),
            address: address.to_string(),
            name: name.into(),
            client_secret: None,
            sandbox: self.sandbox.clone(),
        }
    }
}

impl SignIn {
    /// Gets the tokens and saves them.
    pub async fn finish(self, callback: Callback) -> Result<()> {
        if let Some(why) = callback.refusal() {
            return Err(failed(&self.server, why.into()));
        }
        let [code, state] = ["code", "state"].map(|name| callback.get(name).unwrap_or_default());
        let _turn = take_turn(&self.file).await?;
        let granted =
            self.session.handle_callback_with_issuer(code, state, callback.get("iss")).await;
        granted.map(drop).map_err(|error| failed(&self.server, cause(error)))
    }
}

/// A company's issuer may be on its private network. A pack's server cannot lead there.
async fn manager(settings: &McpServer, address: &Url) -> Result<AuthorizationManager, AuthError> {
    choose_cryptography();
    match settings.pack {
        Some(_) => AuthorizationManager::new(address.clone()).await,
        None => AuthorizationManager::new_allowing_private_addresses(address.clone()).await,
    }
}

fn cause(error: AuthError) -> Error {
    describe(&error).into()
}

fn failed(name: &str, why: Error) -> Error {
    error!("The sign-in to the MCP server {name} failed: {why}.")
}
