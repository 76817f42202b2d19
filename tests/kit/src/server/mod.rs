//! A scripted model server on loopback. It speaks Chat Completions, Responses and Anthropic
//! Messages, by the request's path, and by default it is as strict as the real APIs.

mod connection;
mod guarded_mcp;
mod habits;
mod images;
mod issuer;
mod render;
mod script;
mod strict;

use std::collections::{HashMap, VecDeque};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde_json::Value;

pub use guarded_mcp::{GuardedMcp, GuardedState};
pub use habits::Habit;
pub use images::SentImage;
pub use issuer::{Issuer, IssuerState};
pub use script::Reply;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct ServerOptions {
    /// Reject what the real API rejects.
    pub strict: bool,
    /// Cut the stream into pieces at arbitrary bytes, chosen by `seed`.
    pub split: bool,
    pub seed: u64,
    /// The context window that the list of models tells.
    pub window: Option<u64>,
    /// Answer requests above this many tokens, at four bytes each, with an overflow error.
    pub overflow_above: Option<usize>,
    /// The key that requests must have.
    pub key: Option<String>,
    pub images: bool,
    pub vendor: Vendor,
    /// What only some accounts, gateways and models do.
    pub habits: Vec<Habit>,
    /// Keep only the latest request's body. Those of a long session add up to gigabytes.
    pub forgetful: bool,
}

impl Default for ServerOptions {
    fn default() -> Self {
        Self {
            strict: true,
            split: true,
            seed: 1,
            window: Some(128_000),
            overflow_above: None,
            key: None,
            images: true,
            vendor: Vendor::Plain,
            habits: Vec::new(),
            forgetful: false,
        }
    }
}

impl ServerOptions {
    /// For benchmarks: the server does as little as it can.
    pub fn fast() -> Self {
        Self { strict: false, split: false, ..Self::default() }
    }
}

/// Whose habits the server has on Chat Completions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vendor {
    Plain,
    DeepSeek,
    Gemini,
    Mistral,
    OpenRouter,
    Groq,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Protocol {
    Chat,
    Responses,
    Anthropic,
}

/// A request as it arrived.
#[derive(Clone, Debug)]
pub struct Recorded {
    /// With the query.
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Arc<[u8]>,
    /// When its last byte arrived.
    pub at: Instant,
    /// Which of the server's connections brought it, from 0.
    pub connection: usize,
}

impl Recorded {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).expect("the request is UTF-8")
    }

    pub fn holds(&self, text: &str) -> bool {
        self.text().contains(text)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).expect("the request is JSON")
    }

    /// The history, in the request's own protocol.
    pub fn messages(&self) -> Vec<Value> {
        let json = self.json();
        json.get("messages").unwrap_or(&json["input"]).as_array().cloned().unwrap_or_default()
    }

    fn protocol(&self) -> Option<Protocol> {
        match self.path.split('?').next()?.rsplit('/').next()? {
            "completions" => Some(Protocol::Chat),
            "responses" => Some(Protocol::Responses),
            "messages" => Some(Protocol::Anthropic),
            _ => None,
        }
    }
}

type Responder = Arc<dyn Fn(&Recorded) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    script: VecDeque<Reply>,
    responder: Option<Responder>,
    routes: HashMap<String, Value>,
    requests: Vec<Recorded>,
    lookups: Vec<Recorded>,
    rejections: Vec<String>,
    /// The number of the request whose reply waits at a hold, if the latest one's does.
    held: Option<usize>,
    releases: usize,
    sockets: Vec<TcpStream>,
    stopped: bool,
}

struct Shared {
    options: ServerOptions,
    state: Mutex<State>,
    changed: Condvar,
}

/// Serves one model, `mock`, until it is dropped.
pub struct ModelServer {
    shared: Arc<Shared>,
    address: SocketAddr,
}

impl ModelServer {
    /// A strict server that gives these replies, one to each request.
    pub fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let server = Self::with(ServerOptions::default());
        server.shared.state.lock().script.extend(script);
        server
    }

    pub fn with(options: ServerOptions) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port on loopback");
        let address = listener.local_addr().expect("the listener's address");
        let shared = Arc::new(Shared { options, state: Mutex::default(), changed: Condvar::new() });
        let server = Self { shared: shared.clone(), address };
        thread::spawn(move || {
            for (number, socket) in listener.incoming().flatten().enumerate() {
                let mut state = shared.state.lock();
                if state.stopped {
                    break;
                }
                state.sockets.extend(socket.try_clone());
                let shared = shared.clone();
                thread::spawn(move || connection::serve(&shared, socket, number));
            }
        });
        server
    }

    /// The base URL, which ends in `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// A `config.toml` that makes `local/mock` on this server the model.
    pub fn config(&self) -> String {
        format!("model = \"local/mock\"\n[providers.local]\nbase_url = \"{}\"\n", self.url())
    }

    pub fn push(&self, reply: Reply) {
        self.shared.state.lock().script.push_back(reply);
    }

    /// Decides the reply whenever the script has none left.
    pub fn respond_with(&self, responder: impl Fn(&Recorded) -> Reply + Send + Sync + 'static) {
        self.shared.state.lock().responder = Some(Arc::new(responder));
    }

    /// Answers requests for `path`, such as `/v1/models` or `/api/ps`, with this document.
    /// For `null` the answer is that there is no such path.
    pub fn route(&self, path: &str, document: Value) {
        self.shared.state.lock().routes.insert(path.to_owned(), document);
    }

    /// Lets a reply pass one hold, now or when it gets there.
    pub fn release(&self) {
        let mut state = self.shared.state.lock();
        state.releases += 1;
        state.held = None;
        self.shared.changed.notify_all();
    }

    /// Waits until the latest reply has sent everything before a hold.
    #[track_caller]
    pub fn wait_until_held(&self) {
        drop(self.wait("a held reply", |state| state.held == Some(state.requests.len())));
    }

    /// Waits until there have been `count` model requests, and returns all so far.
    #[track_caller]
    pub fn wait_for_requests(&self, count: usize) -> Vec<Recorded> {
        self.wait(&format!("request {count}"), |state| state.requests.len() >= count)
            .requests
            .clone()
    }

    /// The model requests so far, rejected ones included.
    pub fn requests(&self) -> Vec<Recorded> {
        self.shared.state.lock().requests.clone()
    }

    /// The other requests so far, such as those for the list of models.
    pub fn lookups(&self) -> Vec<Recorded> {
        self.shared.state.lock().lookups.clone()
    }

    /// Why each invalid request was rejected. A rejected request uses up no reply.
    pub fn rejections(&self) -> Vec<String> {
        self.shared.state.lock().rejections.clone()
    }

    #[track_caller]
    fn wait(&self, what: &str, is_met: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let mut state = self.shared.state.lock();
        self.shared.changed.wait_while_for(&mut state, |state| !is_met(state), PATIENCE);
        let (seen, rejections) = (state.requests.len(), &state.rejections);
        assert!(is_met(&state), "{what} never came: {seen} requests, rejections {rejections:?}");
        state
    }
}

impl Drop for ModelServer {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.stopped = true;
        for socket in state.sockets.drain(..) {
            let _ = socket.shutdown(Shutdown::Both);
        }
        self.shared.changed.notify_all();
        // Wakes the thread that accepts, so that it ends.
        let _ = TcpStream::connect(self.address);
    }
}
