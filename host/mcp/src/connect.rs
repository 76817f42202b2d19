//! Reaches a server, over its standard streams or streamable HTTP, and shakes hands.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{AuthClient, DynamicTransportError, StreamableHttpClientTransport};
use tellin_base::text::shorten;
use tellin_base::{Result, error};

use crate::listener::Listener;
use crate::program::Running;
use crate::server::Server;
use crate::settings::{Address, table_of};

pub(crate) type Client = RunningService<RoleClient, Listener>;
type Http = AuthClient<reqwest::Client>;

impl Server {
    /// `process` outlives a failure, so that the caller can learn how it exited.
    pub(crate) async fn connect(self: &Arc<Self>, process: &mut Option<Running>) -> Result<Client> {
        let connect = async {
            let refusal = match self.handshake(ClientLifecycleMode::Initialize, process).await? {
                Ok(client) => return Ok(client),
                Err(refusal) => refusal,
            };
            // A server of the 2026 revision alone refuses `initialize`. Probing for that first
            // would hold up the older ones that ignore what they do not know.
            if matches!(refusal, ClientInitializeError::JsonRpcError(_)) {
                let discover = ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::LATEST],
                };
                if let Ok(client) = self.handshake(discover, process).await? {
                    return Ok(client);
                }
            }
            Err(tellin_base::Error::new(match refusal {
                ClientInitializeError::ConnectionClosed(_) => "it closed the connection".into(),
                ClientInitializeError::TransportError { error, .. } => self.explain(&error),
                other => describe(&other),
            }))
        };
        let connected = tokio::time::timeout(self.time_limit(), connect).await;
        connected.map_err(|_| error!("it did not answer within {} s", self.settings.timeout))?
    }

    async fn handshake(
        self: &Arc<Self>,
        lifecycle: ClientLifecycleMode,
        process: &mut Option<Running>,
    ) -> Result<Result<Client, ClientInitializeError>> {
        let listener = Listener(self.clone());
        Ok(match self.settings.address()? {
            Address::Command(command) => {
                self.end_program(process.take()).await;
                let (started, streams) = self.start_program(command).await?;
                *process = Some(started);
                listener.serve_with_lifecycle(streams, lifecycle).await
            }
            Address::Url(url) => {
                listener.serve_with_lifecycle(self.http(url).await?, lifecycle).await
            }
        })
    }

    async fn http(&self, url: &str) -> Result<StreamableHttpClientTransport<Http>> {
        let address = self.settings.parse_url(url, self.sandbox())?;
        let mut headers = HashMap::new();
        for (name, value) in &self.settings.headers {
            let value = self.expand(value)?;
            // `${TOKEN:-}` is how an optional one is written.
            if value.trim().is_empty() {
                continue;
            }
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) = header
                .ok_or_else(|| error!("its header {name} has a character that HTTP forbids"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client =
            tellin_base::http::builder(&address).build().map_err(|error| describe(&error))?;
        let config =
            StreamableHttpClientTransportConfig::with_uri(address.as_str()).custom_headers(headers);
        let sign_ins = &self.common.options.sign_ins;
        let tokens = sign_ins.resume(&self.name, &self.settings, &address).await?;
        Ok(StreamableHttpClientTransport::with_client(AuthClient::new(client, tokens), config))
    }

    /// A clause on why a message could not be sent, with what to do if it was for want of rights.
    pub(crate) fn explain(&self, failure: &DynamicTransportError) -> String {
        let name = &self.name;
        let is_refused = match failure.error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
            Some(StreamableHttpError::AuthRequired(_)) => true,
            Some(StreamableHttpError::HttpStatus(answer)) => answer.status == 401,
            Some(StreamableHttpError::InsufficientScope(lack)) => {
                let scope = shorten(lack.required_scope.as_deref().unwrap_or("another"), 200);
                return format!(
                    "it wants a further scope, {scope}. List all scopes as oauth.scopes under {}, and use /mcp login {name}",
                    table_of(name)
                );
            }
            _ => false,
        };
        if !is_refused {
            describe(&*failure.error)
        } else if self.settings.has_own_token(self.sandbox()) {
            "it refused its Authorization header. Correct that, or remove it and sign in".into()
        } else {
            format!("it needs a sign-in. Use /mcp login {name}, or `tellin login mcp {name}`")
        }
    }
}

/// An error with its causes, and without the address, in which a token may have been filled in.
pub(crate) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |error| (*error).source()) {
        let cause = cause.to_string();
        let cause = cause.split(" for url (").next().unwrap_or_default();
        if !text.contains(cause) {
            text = if text.is_empty() { cause.into() } else { format!("{text}: {cause}") };
        }
    }
    shorten(text.trim_end_matches('.'), 1000).into_owned()
}
