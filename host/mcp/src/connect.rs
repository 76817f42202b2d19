//! Reaches a server, over its standard streams or streamable HTTP, and shakes hands.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    ClientCapabilities, ClientConfig, Implementation, ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, ClientServiceExt, NotificationContext,
    RunningService,
};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{ClientHandler, RoleClient};
use tellin_base::text::shorten;
use tellin_base::{Result, error};
use tellin_sandbox::Process;
use tellin_sandbox::input_pipe;
use tellin_sandbox::output_pipe;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::server::Server;
use crate::settings::Address;

pub(crate) type Client = RunningService<RoleClient, Listener>;

/// Hears what a server says unasked.
pub(crate) struct Listener(Arc<Server>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let us = Implementation::new("tellin", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(ClientCapabilities::default(), us);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.changed.notify_one();
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let calls = self.0.calls.lock();
        if let Some((_, call)) = calls.iter().find(|(token, _)| *token == progress.progress_token) {
            let total = progress.total.map(|total| format!(" of {total}")).unwrap_or_default();
            let text = progress.message.unwrap_or_else(|| format!("{}{total}", progress.progress));
            call.output(format!("{}\n", shorten(&text, 200)));
        }
    }
}

impl Server {
    /// `process` outlives a failure, so that the caller can learn how it exited.
    pub(crate) async fn connect(self: &Arc<Self>, process: &mut Option<Process>) -> Result<Client> {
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
                _ if refusal.is_authorization_required() => {
                    "it wants authorization. Give a token in its headers; tellin has no OAuth sign-in".into()
                }
                ClientInitializeError::ConnectionClosed(_) => "it closed the connection".into(),
                ClientInitializeError::TransportError { error, .. } => describe(&*error.error),
                other => describe(&other),
            }))
        };
        let connected = tokio::time::timeout(self.time_limit(), connect).await;
        connected.map_err(|_| error!("it did not answer within {} s", self.settings.timeout))?
    }

    async fn handshake(
        self: &Arc<Self>,
        lifecycle: ClientLifecycleMode,
        process: &mut Option<Process>,
    ) -> Result<Result<Client, ClientInitializeError>> {
        let listener = Listener(self.clone());
        Ok(match self.settings.address()? {
            Address::Command(command) => {
                let (started, streams) = self.spawn(command)?;
                *process = Some(started);
                listener.serve_with_lifecycle(streams, lifecycle).await
            }
            Address::Url(url) => listener.serve_with_lifecycle(self.http(url)?, lifecycle).await,
        })
    }

    fn expand(&self, text: &str) -> Result<String> {
        let environment = self.sandbox.inherited();
        tellin_base::variables::expand(text, |name| {
            Some(environment.get(std::ffi::OsStr::new(name))?.to_str()?.to_owned())
        })
    }

    fn spawn(self: &Arc<Self>, command: &str) -> Result<(Process, (pipe::Receiver, pipe::Sender))> {
        let name = self.expand(command)?;
        let args =
            self.settings.args.iter().map(|arg| self.expand(arg)).collect::<Result<Vec<_>, _>>()?;
        let mut env = self.sandbox.child_environment();
        for (variable, value) in &self.settings.env {
            env.insert(variable.into(), self.expand(value)?.into());
        }
        let cwd = self.expand(self.settings.cwd.as_deref().unwrap_or("."))?;
        let start = || {
            let cwd = self.sandbox.resolve(cwd)?;
            let (stdin, stdout, stderr) = (input_pipe()?, output_pipe()?, output_pipe()?);
            let args: Vec<_> = args.iter().map(String::as_str).collect();
            let stdio = [stdin.1, stdout.1, stderr.1];
            let process = self.sandbox.start_server(&name, &args, &env, &cwd, stdio)?;
            *self.log_keeper.lock() = Some(tokio::spawn(self.clone().keep_log(stderr.0)));
            Ok((process, (stdout.0, stdin.0)))
        };
        start().map_err(|error: io::Error| {
            let hint = if name.contains(' ') { ". Put its arguments in args" } else { "" };
            error!("cannot start {command}: {error}{hint}")
        })
    }

    async fn keep_log(self: Arc<Self>, mut stderr: pipe::Receiver) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
            self.record(&buffer[..length]);
            // A flood should slow the server down, not us.
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    fn http(&self, url: &str) -> Result<StreamableHttpClientTransport<reqwest::Client>> {
        let address = Url::parse(&self.expand(url)?)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let address = address.ok_or_else(|| error!("{url} is not an http or https address"))?;
        let mut headers = HashMap::new();
        for (name, value) in &self.settings.headers {
            let header = HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(self.expand(value)?).ok());
            let (name, mut value) = header
                .ok_or_else(|| error!("its header {name} has a character that HTTP forbids"))?;
            value.set_sensitive(true);
            headers.insert(name, value);
        }
        let client =
            tellin_base::http::builder(&address).build().map_err(|error| describe(&error))?;
        let config =
            StreamableHttpClientTransportConfig::with_uri(address.as_str()).custom_headers(headers);
        Ok(StreamableHttpClientTransport::with_client(client, config))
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
