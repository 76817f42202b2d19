//! One server's life: starting, serving, failing, and being started again.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{ProgressToken, SubscriptionFilter};
use rmcp::{Peer, RoleClient};
use tellin_agent::{CallContext, Command, Owner, Registrar, Tool};
use tellin_base::text::counted;
use tellin_base::{Error, Result, error};
use tellin_events::Level;
use tellin_sandbox::Process;
use tellin_sandbox::Sandbox;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::McpServer;
use crate::connect::{Client, describe};
use crate::offers::{McpPrompt, McpTool};

/// How long requests wait for a server that is starting. Its tools join later if it takes longer.
const HEAD_START: Duration = Duration::from_secs(5);
/// How long a server gets to leave by itself once its connection is closed.
const GOODBYE: Duration = Duration::from_millis(200);
/// How long the report of a dead server waits for what it wrote, should a child hold the pipe open.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// A server that keeps announcing changes is asked for its lists at most this often.
const RELIST_INTERVAL: Duration = Duration::from_millis(250);
const MAX_PAGES: usize = 1000;
const MAX_OFFERS: usize = 1000;

pub(crate) struct Server {
    pub name: String,
    pub settings: McpServer,
    pub sandbox: Sandbox,
    registrar: Registrar,
    /// The end of what it wrote to standard error.
    pub log: Mutex<Vec<u8>>,
    pub log_keeper: Mutex<Option<JoinHandle<()>>>,
    pub changed: Notify,
    /// The calls that are running, for their progress.
    pub calls: Mutex<Vec<(ProgressToken, CallContext)>>,
    state: Mutex<Stage>,
    attempt: Mutex<Attempt>,
}

enum Stage {
    Disabled,
    Starting,
    Ready { tools: Vec<String>, prompts: Vec<String> },
    Failed(String),
}

/// One connection, by the three moments that others wait for or bring about.
#[derive(Clone, Default)]
struct Attempt {
    /// It is ready, has failed, or has used up its head start.
    awaited: CancellationToken,
    stop: CancellationToken,
    ended: CancellationToken,
}

impl Server {
    pub(crate) fn start(
        name: String,
        settings: McpServer,
        sandbox: &Sandbox,
        host: &Registrar,
    ) -> Arc<Self> {
        let server = Arc::new(Self {
            registrar: host.of(Owner::Mcp(name.clone())),
            name,
            settings,
            sandbox: sandbox.clone(),
            log: Mutex::default(),
            log_keeper: Mutex::default(),
            changed: Notify::new(),
            calls: Mutex::default(),
            state: Mutex::new(Stage::Disabled),
            attempt: Mutex::default(),
        });
        if server.settings.enabled {
            server.begin(None);
        } else {
            let attempt = server.attempt.lock();
            attempt.awaited.cancel();
            attempt.ended.cancel();
        }
        server
    }

    pub(crate) fn restart(self: &Arc<Self>) {
        let previous = self.attempt.lock().clone();
        previous.stop.cancel();
        self.begin(Some(previous.ended));
    }

    pub(crate) async fn awaited(&self) {
        let awaited = self.attempt.lock().awaited.clone();
        awaited.cancelled().await;
    }

    pub(crate) fn time_limit(&self) -> Duration {
        Duration::from_secs(self.settings.timeout.into())
    }

    fn begin(self: &Arc<Self>, after: Option<CancellationToken>) {
        let supervisor = &self.sandbox.supervisor();
        let attempt = Attempt { stop: supervisor.closing.child_token(), ..Attempt::default() };
        *self.attempt.lock() = attempt.clone();
        let loading = self.registrar.loading(&self.name);
        let server = self.clone();
        supervisor.tasks.spawn(async move {
            let _ended = attempt.ended.clone().drop_guard();
            let head_start = async {
                timeout(HEAD_START, attempt.awaited.cancelled()).await.ok();
                drop(loading);
                attempt.awaited.cancel();
            };
            let life = async {
                if let Some(previous) = after {
                    previous.cancelled().await;
                }
                server.live(&attempt).await;
            };
            tokio::join!(head_start, life);
        });
    }

    async fn live(self: &Arc<Self>, attempt: &Attempt) {
        *self.state.lock() = Stage::Starting;
        self.log.lock().clear();
        let mut process = None;
        let failure = match attempt.stop.run_until_cancelled(self.connect(&mut process)).await {
            None => None,
            Some(Err(failure)) => Some(failure),
            Some(Ok(client)) => self.serve(client, attempt).await,
        };
        self.registrar.set_tools(Vec::new());
        self.registrar.set_commands(Vec::new());

        let exit = match &mut process {
            Some(process) => timeout(GOODBYE, process.exit()).await.ok(),
            None => None,
        };
        if let Some(failure) = failure {
            let log_keeper = self.log_keeper.lock().take();
            if let Some(log_keeper) = log_keeper.filter(|_| exit.is_some()) {
                timeout(LAST_WORDS, log_keeper).await.ok();
            }
            let failure = exit.map_or(failure.to_string(), |exit| format!("{failure} ({exit})"));
            self.registrar.notice(
                Level::Warning,
                format!("The MCP server {} failed: {failure}. See /mcp.", self.name),
            );
            *self.state.lock() = Stage::Failed(failure);
        }
        attempt.awaited.cancel();
        if let Some(process) = process {
            Process::end(process).await;
        }
    }

    /// Returns why the connection ended, unless we ended it.
    async fn serve(self: &Arc<Self>, client: Client, attempt: &Attempt) -> Option<Error> {
        let (peer, close) = (client.peer().clone(), client.cancellation_token());
        let mut closed = std::pin::pin!(client.waiting());
        let keep_offering = async {
            loop {
                match timeout(self.time_limit(), self.offer(&peer)).await {
                    Ok(Ok(())) => attempt.awaited.cancel(),
                    Ok(Err(failure)) => return failure,
                    Err(_) => {
                        return error!(
                            "it did not list its tools within {} s",
                            self.settings.timeout
                        );
                    }
                }
                sleep(RELIST_INTERVAL).await;
                self.changed.notified().await;
            }
        };
        let failure = tokio::select! {
            biased;
            () = attempt.stop.cancelled() => None,
            _ = &mut closed => return Some("it closed the connection".into()),
            failure = keep_offering => Some(failure),
            never = self.subscribe(&peer) => match never {},
        };
        close.cancel();
        timeout(GOODBYE, closed).await.ok();
        failure
    }

    /// Servers from the protocol's 2026 revision on announce changes only to a subscriber.
    async fn subscribe(&self, peer: &Peer<RoleClient>) -> std::convert::Infallible {
        if peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize()) {
            let mut filter = SubscriptionFilter::default();
            (filter.tools_list_changed, filter.prompts_list_changed) = (Some(true), Some(true));
            if let Ok(mut changes) = peer.listen(filter).await {
                while let Ok(Some(_)) = changes.next().await {
                    self.changed.notify_one();
                }
            }
        }
        std::future::pending().await
    }

    async fn offer(self: &Arc<Self>, peer: &Peer<RoleClient>) -> Result<()> {
        let offered = peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default();
        let (mut tools, mut prompts) = (Vec::new(), Vec::new());
        if offered.tools.is_some() {
            let listed = peer.list_all_tools_with_max_pages(MAX_PAGES).await;
            tools = listed
                .map_err(|error| error!("listing its tools failed: {}", describe(&error)))?
                .items;
        }
        // Broken prompts are no reason to lose the tools.
        if offered.prompts.is_some() {
            match peer.list_all_prompts_with_max_pages(MAX_PAGES).await {
                Ok(listed) => prompts = listed.items,
                Err(error) => self.record(
                    format!("Listing its prompts failed: {}\n", describe(&error)).as_bytes(),
                ),
            }
        }
        if tools.len().max(prompts.len()) > MAX_OFFERS {
            return Err(error!("it has more than {MAX_OFFERS} tools or prompts"));
        }

        let tools =
            tools.into_iter().map(|tool| Arc::new(McpTool::new(self, peer, tool)) as Arc<dyn Tool>);
        let prompts = prompts
            .into_iter()
            .map(|prompt| Arc::new(McpPrompt::new(self, peer, prompt)) as Arc<dyn Command>);
        let (tools, prompts): (Vec<_>, Vec<_>) = (tools.collect(), prompts.collect());
        *self.state.lock() = Stage::Ready {
            tools: tools.iter().map(|tool| tool.spec().name.clone()).collect(),
            prompts: prompts.iter().map(|prompt| format!("/{}", prompt.spec().name)).collect(),
        };
        self.registrar.set_tools(tools);
        self.registrar.set_commands(prompts);
        Ok(())
    }

    pub(crate) fn record(&self, output: &[u8]) {
        const LOG_BYTES: usize = 2000;
        let mut log = self.log.lock();
        log.extend(output);
        let excess = log.len().saturating_sub(LOG_BYTES);
        log.drain(..excess);
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(*self.state.lock(), Stage::Ready { .. })
    }

    /// What `/mcp` says of it.
    pub(crate) fn report(&self, in_full: bool) -> String {
        let state = self.state.lock();
        let name = &self.name;
        let mut lines = vec![match &*state {
            Stage::Disabled => format!("{name}: disabled"),
            Stage::Starting => format!("{name}: starting"),
            Stage::Failed(why) => {
                format!("{name}: failed: {why}. /mcp restart {name} tries again.")
            }
            Stage::Ready { tools, prompts } => {
                format!(
                    "{name}: ready, {}, {}",
                    counted(tools.len(), "tool"),
                    counted(prompts.len(), "prompt")
                )
            }
        }];
        if let (Stage::Ready { tools, prompts }, true) = (&*state, in_full) {
            lines.extend(tools.iter().chain(prompts).map(|name| format!("  {name}")));
        }
        if in_full || !matches!(*state, Stage::Ready { .. }) {
            lines.extend(
                String::from_utf8_lossy(&self.log.lock()).lines().map(|line| format!("  | {line}")),
            );
        }
        lines.join("\n")
    }
}
