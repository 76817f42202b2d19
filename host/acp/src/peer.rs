//! JSON-RPC with the editor: one message a line, on standard input and output.

use std::collections::HashMap;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use agent_client_protocol_schema::v1::{Error, ErrorCode};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

/// Room for a prompt with a few of the largest images.
const LARGEST_MESSAGE: u64 = 64 << 20;

/// With more bytes than this unwritten, the sessions wait for the editor.
const BACKLOG: usize = 1 << 20;

/// A request, or without `id` a notification.
pub(crate) struct Call {
    pub id: Option<Value>,
    pub method: String,
    pub params: Value,
}

enum Outgoing {
    Line(String),
    Flush(oneshot::Sender<()>),
}

#[derive(Default)]
struct Pending {
    last_id: u64,
    answers: HashMap<u64, oneshot::Sender<Value>>,
}

/// A cheap handle for talking to the editor. Sending never waits for it.
#[derive(Clone)]
pub(crate) struct Peer {
    outgoing: mpsc::UnboundedSender<Outgoing>,
    pending: Arc<Mutex<Pending>>,
    unwritten: Arc<AtomicUsize>,
}

pub(crate) fn error(code: ErrorCode, message: impl ToString) -> Error {
    Error::new(code.into(), message.to_string())
}

impl Peer {
    /// Takes over standard input and output. The calls end when the editor closes the input.
    pub(crate) fn on_stdio() -> (Peer, mpsc::Receiver<Call>) {
        let (outgoing, lines) = mpsc::unbounded_channel();
        let (calls, incoming) = mpsc::channel(16);
        let peer = Peer { outgoing, pending: Arc::default(), unwritten: Arc::default() };
        let (reader, unwritten) = (peer.clone(), peer.unwritten.clone());
        // Plain threads: the runtime would wait at exit for a read of its own to return.
        thread::spawn(move || reader.read(io::stdin().lock(), &calls));
        thread::spawn(move || write(lines, &unwritten));
        (peer, incoming)
    }

    pub(crate) fn notify(&self, method: &str, params: impl Serialize) {
        self.send(json!({ "jsonrpc": "2.0", "method": method, "params": params }));
    }

    pub(crate) fn respond(&self, id: Value, outcome: Result<impl Serialize, Error>) {
        self.send(match outcome {
            Ok(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            Err(error) => json!({ "jsonrpc": "2.0", "id": id, "error": error }),
        });
    }

    /// Sends the request at once. The future gives its result, or `None` for an error; dropping
    /// it takes the request back.
    pub(crate) fn request<R: DeserializeOwned>(
        &self,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Option<R>> + use<R> {
        let (sender, answer) = oneshot::channel();
        let mut pending = self.pending.lock();
        pending.last_id += 1;
        let open = OpenRequest { peer: self.clone(), id: pending.last_id };
        pending.answers.insert(open.id, sender);
        self.send(json!({ "jsonrpc": "2.0", "id": open.id, "method": method, "params": params }));
        async move {
            let _open = open;
            serde_json::from_value(answer.await.ok()?).ok()
        }
    }

    /// Returns once everything sent so far is written, or cannot be.
    pub(crate) async fn flush(&self) {
        let (sender, flushed) = oneshot::channel();
        drop(self.outgoing.send(Outgoing::Flush(sender)));
        let _ = flushed.await;
    }

    /// Returns once the editor is not far behind.
    pub(crate) async fn has_room(&self) {
        if self.unwritten.load(Ordering::Relaxed) > BACKLOG {
            self.flush().await;
        }
    }

    /// Returns once the editor has stopped reading.
    pub(crate) async fn closed(&self) {
        self.outgoing.closed().await;
    }

    fn send(&self, message: Value) {
        let line = serde_json::to_string(&message).unwrap_or_default();
        self.unwritten.fetch_add(line.len(), Ordering::Relaxed);
        // A failure means that the editor has gone, which `closed` reports.
        drop(self.outgoing.send(Outgoing::Line(line)));
    }

    fn read(&self, mut input: impl BufRead, calls: &mpsc::Sender<Call>) -> io::Result<()> {
        loop {
            let mut line = Vec::new();
            let size =
                input.by_ref().take(LARGEST_MESSAGE + 1).read_until(b'\n', &mut line)? as u64;
            let call = if size == 0 {
                return Ok(());
            } else if size > LARGEST_MESSAGE && !line.ends_with(b"\n") {
                input.skip_until(b'\n')?;
                let words = format!("A message may be at most {} MB.", LARGEST_MESSAGE >> 20);
                Err(error(ErrorCode::InvalidRequest, words))
            } else {
                self.receive(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii())
            };
            match call {
                Ok(Some(call)) => {
                    calls.blocking_send(call).map_err(|_| io::ErrorKind::BrokenPipe)?
                }
                Ok(None) => {}
                Err(error) => self.respond(Value::Null, Err::<(), _>(error)),
            }
        }
    }

    /// The call that a line holds. An answer to one of ours is delivered here.
    fn receive(&self, line: &[u8]) -> Result<Option<Call>, Error> {
        if line.is_empty() {
            return Ok(None);
        }
        let message = serde_json::from_slice(line).map_err(|e| error(ErrorCode::ParseError, e))?;
        let Value::Object(mut message) = message else { return Err(Error::invalid_request()) };
        match (message.remove("method"), message.remove("id")) {
            (Some(Value::String(method)), id) => {
                let params = message.remove("params").filter(|params| !params.is_null());
                Ok(Some(Call { id, method, params: params.unwrap_or(json!({})) }))
            }
            (None, Some(id)) => {
                if let Some(asker) =
                    id.as_u64().and_then(|id| self.pending.lock().answers.remove(&id))
                {
                    drop(asker.send(message.remove("result").unwrap_or_default()));
                }
                Ok(None)
            }
            _ => Err(Error::invalid_request()),
        }
    }
}

struct OpenRequest {
    peer: Peer,
    id: u64,
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        if self.peer.pending.lock().answers.remove(&self.id).is_some() {
            self.peer.notify("$/cancel_request", json!({ "requestId": self.id }));
        }
    }
}

fn write(mut lines: mpsc::UnboundedReceiver<Outgoing>, unwritten: &AtomicUsize) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout());
    while let Some(outgoing) = lines.blocking_recv() {
        match outgoing {
            Outgoing::Line(line) => {
                writeln!(output, "{line}")?;
                unwritten.fetch_sub(line.len(), Ordering::Relaxed);
            }
            Outgoing::Flush(done) => {
                output.flush()?;
                let _ = done.send(());
            }
        }
        if lines.is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}
