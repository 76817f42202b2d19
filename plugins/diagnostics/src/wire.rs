//! Messages to and from a server's pipes. They are read all the time, so that it never blocks.

use std::cell::RefCell;
use std::rc::Rc;

use futures_channel::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use futures_util::StreamExt;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tellin_sdk::later::{self, Pipe, Program};
use tellin_sdk::task::{self, Task};
use tellin_sdk::{Level, Result, host};

/// A larger one could take all of the plugin's memory.
const MESSAGE_BYTES: usize = 2 * 1024 * 1024;
const WAITING_MESSAGES: usize = 16;
/// After each read, so that a server that floods cannot use up the plugin's CPU time.
const REST_MS: u32 = 5;

/// Dropping it ends the server.
pub struct Wire {
    /// Responses, and the open file's diagnostics. It ends when the server's output does.
    pub inbox: Receiver<Value>,
    outbox: UnboundedSender<Value>,
    pub shared: Rc<RefCell<Shared>>,
    _exit: Task<i32>,
}

#[derive(Default)]
pub struct Shared {
    /// The absolute path of the one file that the server has been given.
    pub open: Option<String>,
    /// The last line of its standard error, or why it was given up on.
    pub last_words: String,
}

impl Wire {
    /// `settings` are given to a server that asks for them.
    pub fn new(Program { stdin, stdout, stderr, exit }: Program, settings: Value) -> Self {
        let (outbox, unsent) = mpsc::unbounded();
        let (received, inbox) = mpsc::channel(WAITING_MESSAGES);
        let shared = Rc::<RefCell<Shared>>::default();
        let mut reader =
            Reader { received, outbox: outbox.clone(), settings, shared: shared.clone() };
        task::spawn(write(stdin, unsent));
        task::spawn(log(stderr, shared.clone()));
        task::spawn(async move {
            if let Err(error) = reader.read(stdout).await {
                reader.shared.borrow_mut().last_words = error.message;
            }
            Ok(())
        });
        Self { inbox, outbox, shared, _exit: exit }
    }

    pub fn send(&self, message: Value) {
        self.outbox.unbounded_send(message).ok();
    }
}

async fn write(mut stdin: Pipe, mut unsent: UnboundedReceiver<Value>) -> Result {
    while let Some(mut message) = unsent.next().await {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        if stdin.write(framed.as_bytes()).await.is_err() {
            break;
        }
    }
    Ok(())
}

async fn log(mut stderr: Pipe, shared: Rc<RefCell<Shared>>) -> Result {
    while let Ok(Some(chunk)) = stderr.read().await {
        let end = String::from_utf8_lossy(&chunk[chunk.len().saturating_sub(1024)..]);
        if let Some(line) = end.lines().rfind(|line| !line.trim().is_empty()) {
            host::log(Level::Info, end.trim_end());
            shared.borrow_mut().last_words = line.into();
        }
        later::sleep(REST_MS).await.ok();
    }
    Ok(())
}

struct Reader {
    received: Sender<Value>,
    outbox: UnboundedSender<Value>,
    settings: Value,
    shared: Rc<RefCell<Shared>>,
}

impl Reader {
    async fn read(&mut self, mut stdout: Pipe) -> Result {
        let mut bytes = Vec::new();
        while let Some(chunk) = stdout.read().await? {
            bytes.extend(chunk);
            let mut rest = &bytes[..];
            while let Some((body, after)) = split_message(rest)? {
                self.receive(serde_json::from_slice(body)?);
                rest = after;
            }
            bytes = rest.to_vec();
            later::sleep(REST_MS).await?;
        }
        // What it wrote to standard error as it ended is still on its way.
        Ok(later::sleep(10 * REST_MS).await?)
    }

    fn receive(&mut self, message: Value) {
        let params = &message["params"];
        let is_wanted = match (message["method"].as_str(), message.get("id")) {
            (None, _) => true,
            (Some("textDocument/publishDiagnostics"), None) => {
                let uri = percent_decode_str(params["uri"].as_str().unwrap_or_default());
                uri.decode_utf8_lossy().strip_prefix("file://")
                    == self.shared.borrow().open.as_deref()
            }
            (Some(_), None) => false,
            (Some(_), Some(id)) => {
                let items = params["items"].as_array().map(|items| items.iter());
                let result =
                    items.map(|items| Vec::from_iter(items.map(|item| self.setting(item))));
                self.outbox.unbounded_send(json!({"id": id, "result": result})).ok();
                false
            }
        };
        if is_wanted {
            self.received.try_send(message).ok();
        }
    }

    /// An item of `workspace/configuration`.
    fn setting(&self, item: &Value) -> &Value {
        let names = item["section"].as_str().unwrap_or_default().split_terminator('.');
        names.fold(&self.settings, |table, name| &table[name])
    }
}

/// The first message's body and what follows it, if all of it has come.
fn split_message(bytes: &[u8]) -> Result<Option<(&[u8], &[u8])>> {
    const HEAD_BYTES: usize = 1024;
    const STRAY: &str = "It wrote something that is no message.";
    let Some(end) = bytes.windows(4).take(HEAD_BYTES).position(|four| four == b"\r\n\r\n") else {
        return if bytes.len() > HEAD_BYTES + 4 { Err(STRAY.into()) } else { Ok(None) };
    };
    let head = String::from_utf8_lossy(&bytes[..end]).to_ascii_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length:"));
    let length: usize = length.and_then(|it| it.trim().parse().ok()).ok_or(STRAY)?;
    if length > MESSAGE_BYTES {
        return Err("It sent a message of over 2 MB.".into());
    }
    Ok(bytes[end + 4..].split_at_checked(length))
}
