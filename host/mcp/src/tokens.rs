//! The saved sign-ins, each under its server's whole address. Every process reads the same file for
//! each request, so it sees what another has renewed or deleted.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use rmcp::transport::{AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tellin_base::{Result, stored};
use tellin_sandbox::Sandbox;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub servers: BTreeMap<String, Entry>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    /// What the server was called, so that one which is gone from the settings can be signed out of.
    pub name: String,
    pub client_secret: Option<String>,
    credentials: StoredCredentials,
}

/// One server's place in the file.
#[derive(Clone)]
pub(crate) struct Tokens {
    pub file: PathBuf,
    pub address: String,
    pub name: String,
    pub client_secret: Option<String>,
    pub sandbox: Sandbox,
}

impl Tokens {
    pub(crate) fn entry(&self) -> Result<Option<Entry>> {
        Ok(stored::read::<Saved>(&self.file)?.servers.remove(&self.address))
    }

    fn mask(&self, credentials: &StoredCredentials) {
        let (mask, tokens) = (self.sandbox.secret_sink(), json!(credentials.token_response));
        let tokens =
            ["access_token", "refresh_token", "id_token"].map(|kind| tokens[kind].as_str());
        for secret in tokens.into_iter().chain([self.client_secret.as_deref()]).flatten() {
            mask("MCP_TOKEN", secret);
        }
    }
}

pub(crate) async fn take_turn(file: &Path) -> Result<File> {
    stored::lock_tokens(file.with_file_name("mcp-tokens")).await
}

fn unusable(error: tellin_base::Error) -> AuthError {
    AuthError::CredentialStoreError(error.into())
}

#[async_trait]
impl CredentialStore for Tokens {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        let credentials = self.entry().map_err(unusable)?.map(|entry| entry.credentials);
        Ok(credentials.inspect(|credentials| self.mask(credentials)))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.mask(&credentials);
        let Self { file, address, name, client_secret, .. } = self;
        let entry = Entry { name: name.clone(), client_secret: client_secret.clone(), credentials };
        stored::update(file, |saved: &mut Saved| drop(saved.servers.insert(address.clone(), entry)))
            .map_err(unusable)
    }

    /// Asked for when discovery names another issuer, as it also does while a server is partly down.
    /// The tokens are then not used, and need not be lost.
    async fn clear(&self) -> Result<(), AuthError> {
        Ok(())
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        Ok(Some(CredentialRefreshGuard::new(take_turn(&self.file).await.map_err(unusable)?)))
    }
}
