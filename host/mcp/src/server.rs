//! One server's life: starting, serving, failing, and being started again.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::SubscriptionFilter;
use rmcp::{Peer, RoleClient};
use tellin_agent::{Command, Owner, Registrar, Tool};
use tellin_base::{Error, Result, error};
use tellin_events::Level;
use tellin_sandbox::Sandbox;
use tokio::sync::{Notify, watch};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::connect::{Client, describe};
use crate::link::{Link, Waiter};
use crate::program::{Denials, Running};
use crate::prompts::McpPrompt;
use crate::resources::ReadResource;
use crate::tools::McpTool;
use crate::{Common, McpServer};

/// How long requests wait for a server that is starting. Its tools join later if it takes longer.
const HEAD_START: Duration = Duration::from_secs(5);
/// How long a server gets to leave by itself once its connection is closed.
const GOODBYE: Duration = Duration::from_millis(200);
/// How long the report of a dead server waits for what it wrote, should a child hold the pipe open.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// A server that keeps announcing changes is asked for its lists at most this often.
const RELIST_INTERVAL: Duration = Duration::from_millis(250);
pub(crate) const MAX_PAGES: usize = 1000;
const MAX_OFFERS: usize = 1000;

pub(crate) struct Server {
    pub name: String,
    pub settings: McpServer,
    pub common: Arc<Common>,
    pub registrar: Registrar,
    /// The end of what it wrote to standard error.
    log: Mutex<Vec<u8>>,
    pub log_keeper: Mutex<Option<JoinHandle<()>>>,
    pub denials: Mutex<Denials>,
    pub changed: Notify,
    /// Who waits for an answer, oldest first.
    pub waiters: Mutex<Vec<Arc<Waiter>>>,
    /// How many of its questions are open.
    pub questions: watch::Sender<usize>,
    /// How its confined program was started, until that is to end.
    pub can_write: Mutex<Option<bool>>,
    pub stage: Mutex<Stage>,
    attempt: Mutex<Attempt>,
    /// Stops every attempt, for good.
    retired: CancellationToken,
}

#[derive(Clone)]
pub(crate) enum Stage {
    Disabled,
    Starting,
    Ready(Arc<Offered>),
    Failed(String),
}

pub(crate) struct Offered {
    pub link: Link,
    pub tools: Vec<String>,
    pub prompts: Vec<String>,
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
    /// It waits for `name_is_free` where it replaces a server of its name.
    pub(crate) fn start(
        name: String,
        settings: McpServer,
        common: &Arc<Common>,
        name_is_free: Option<CancellationToken>,
    ) -> Arc<Self> {
        let mut before = Attempt::default();
        before.awaited.cancel();
        before.ended = name_is_free.unwrap_or_else(|| before.awaited.clone());
        let server = Arc::new(Self {
            registrar: common.registrar.of(Owner::Mcp(name.clone())),
            name,
            settings,
            common: common.clone(),
            log: Mutex::default(),
            log_keeper: Mutex::default(),
            denials: Mutex::default(),
            changed: Notify::new(),
            waiters: Mutex::default(),
            questions: watch::Sender::default(),
            can_write: Mutex::default(),
            stage: Mutex::new(Stage::Disabled),
            attempt: Mutex::new(before),
            retired: common.options.toolbox.sandbox.supervisor().closing.child_token(),
        });
        if server.settings.enabled {
            server.restart();
        }
        server
    }

    /// Gives the moment at which all of it is gone.
    pub(crate) fn retire(&self) -> CancellationToken {
        self.retired.cancel();
        self.withdraw();
        self.attempt.lock().ended.clone()
    }

    fn withdraw(&self) {
        self.registrar.set_tools(Vec::new());
        self.registrar.set_commands(Vec::new());
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.common.options.toolbox.sandbox
    }

    pub(crate) fn expand(&self, text: &str) -> Result<String> {
        self.settings.expand(text, self.sandbox())
    }

    pub(crate) async fn awaited(&self) {
        let awaited = self.attempt.lock().awaited.clone();
        awaited.cancelled().await;
    }

    pub(crate) fn time_limit(&self) -> Duration {
        Duration::from_secs(self.settings.timeout.into())
    }

    /// Returns at once, and may be called from any thread.
    pub(crate) fn restart(self: &Arc<Self>) {
        let attempt = Attempt { stop: self.retired.child_token(), ..Attempt::default() };
        let previous = std::mem::replace(&mut *self.attempt.lock(), attempt.clone());
        previous.stop.cancel();
        let loading = self.registrar.loading(&self.name);
        let server = self.clone();
        let task = async move {
            let _ended = attempt.ended.clone().drop_guard();
            let head_start = async {
                timeout(HEAD_START, attempt.awaited.cancelled()).await.ok();
                drop(loading);
                attempt.awaited.cancel();
            };
            let life = async {
                previous.ended.cancelled().await;
                server.live(&attempt).await;
            };
            tokio::join!(head_start, life);
        };
        self.sandbox().supervisor().tasks.spawn_on(task, &self.common.runtime);
    }

    async fn live(self: &Arc<Self>, attempt: &Attempt) {
        *self.stage.lock() = Stage::Starting;
        self.log.lock().clear();
        *self.denials.lock() = Denials::default();
        let mut running: Option<Running> = None;
        let failure = match attempt.stop.run_until_cancelled(self.connect(&mut running)).await {
            None => None,
            Some(Err(failure)) => Some(failure),
            Some(Ok(client)) => {
                let can_write = running.as_ref().and_then(|running| running.can_write);
                let link = Link { server: self.clone(), peer: client.peer().clone(), can_write };
                self.serve(client, link, attempt).await
            }
        };
        self.withdraw();
        self.can_write.lock().take();
        // What was offered holds this server.
        *self.stage.lock() = Stage::Starting;

        let exit = match &mut running {
            Some(running) => timeout(GOODBYE, running.process.exit()).await.ok(),
            None => None,
        };
        if let Some(failure) = failure {
            let log_keeper = self.log_keeper.lock().take();
            if let Some(log_keeper) = log_keeper.filter(|_| exit.is_some()) {
                timeout(LAST_WORDS, log_keeper).await.ok();
            }
            let mut failure = exit.map_or(failure.to_string(), |it| format!("{failure} ({it})"));
            if let Some(hint) = self.hint_at_refused_path(&self.last_words()) {
                failure += &format!(". {}", hint.trim_end_matches('.'));
            }
            self.registrar.notice(
                Level::Warning,
                format!("The MCP server {} failed: {failure}. See /mcp.", self.name),
            );
            *self.stage.lock() = Stage::Failed(failure);
        }
        attempt.awaited.cancel();
        self.end_program(running).await;
    }

    /// Returns why the connection ended, unless we ended it.
    async fn serve(&self, client: Client, link: Link, attempt: &Attempt) -> Option<Error> {
        let close = client.cancellation_token();
        let mut closed = std::pin::pin!(client.waiting());
        let keep_offering = async {
            loop {
                match timeout(self.time_limit(), self.offer(&link)).await {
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
            never = self.subscribe(&link.peer) => match never {},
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

    async fn offer(&self, link: &Link) -> Result<()> {
        let peer = &link.peer;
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

        let mut tools: Vec<Arc<dyn Tool>> =
            tools.into_iter().map(|tool| Arc::new(McpTool::new(link, tool)) as _).collect();
        if offered.resources.is_some() {
            tools.push(Arc::new(ReadResource::beside(&tools, link)));
        }
        let prompts: Vec<Arc<dyn Command>> =
            prompts.into_iter().map(|prompt| Arc::new(McpPrompt::new(link, prompt)) as _).collect();
        *self.stage.lock() = Stage::Ready(Arc::new(Offered {
            link: link.clone(),
            tools: tools.iter().map(|tool| tool.spec().name.clone()).collect(),
            prompts: prompts.iter().map(|prompt| format!("/{}", prompt.spec().name)).collect(),
        }));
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

    pub(crate) fn last_words(&self) -> String {
        String::from_utf8_lossy(&self.log.lock()).into_owned()
    }

    pub(crate) fn offered(&self) -> Option<Arc<Offered>> {
        match &*self.stage.lock() {
            Stage::Ready(offered) => Some(offered.clone()),
            _ => None,
        }
    }
}
