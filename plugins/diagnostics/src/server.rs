//! As much of the Language Server Protocol as diagnostics need, whether they are pulled or pushed.

use std::pin::pin;

use futures_util::future::{Either, select};
use futures_util::stream::FusedStream;
use futures_util::{FutureExt, StreamExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde_json::{Value, json};
use tellin_sdk::later::{self, Launch};
use tellin_sdk::{Result, clock, files};

use crate::settings::Setup;
use crate::wire::Wire;

const STARTUP_MS: u32 = 120_000;
/// For the first diagnostics that a server pushes, when it may still be reading the project.
const FIRST_PUSH_MS: u32 = 10_000;
/// Some push nothing if nothing has changed.
const PUSH_MS: u32 = 3000;
/// Some push syntax errors first, and the rest just after.
const FOLLOW_UP_MS: u32 = 400;
/// `ContentModified` and `ServerCancelled`, which ask for the request to be made again.
const NOT_NOW: [i64; 2] = [-32801, -32802];

const INITIALIZE: u32 = 0;
const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

#[derive(Deserialize)]
pub struct Diagnostic {
    pub range: Range,
    severity: Option<u8>,
    pub message: String,
}

#[derive(Deserialize)]
pub struct Range {
    pub start: Position,
}

#[derive(Deserialize)]
pub struct Position {
    pub line: u32,
    pub character: u32,
}

impl Diagnostic {
    /// 1 is an error, and 2 a warning.
    pub fn severity(&self) -> u8 {
        self.severity.unwrap_or(1)
    }
}

pub struct Server {
    wire: Wire,
    settings: Value,
    /// Null until it has answered `initialize`.
    capabilities: Value,
    /// When it must have, in microseconds since the epoch.
    deadline: i64,
    /// Numbers requests and versions alike.
    count: u32,
    has_been_asked: bool,
}

/// `None` if `work` takes longer.
pub async fn within<T>(ms: u32, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), later::sleep(ms)).await {
        Either::Left((done, _)) => Some(done),
        Either::Right(_) => None,
    }
}

fn uri_of(path: &str) -> String {
    format!("file://{}", utf8_percent_encode(path, NOT_IN_PATHS))
}

impl Server {
    pub fn start(setup: &Setup) -> Result<Self> {
        let root = uri_of(&files::real_path(setup.workspace_folder.as_deref().unwrap_or("."))?);
        let program = later::spawn(&Launch {
            program: setup.command.clone(),
            args: setup.args.clone(),
            cwd: None,
            env: setup.env.clone().into_iter().collect(),
            // While a program that can write lives, the user's own changes to git's settings are put back.
            read_only: setup.read_only.unwrap_or(true),
        })?;
        let wire = Wire::new(program, setup.settings.clone());
        let mut params = json!({
            "processId": null,
            "rootUri": root,
            "workspaceFolders": [{"uri": root, "name": "workspace"}],
            "capabilities": {
                "textDocument": {
                    "diagnostic": {},
                    "publishDiagnostics": {"versionSupport": true},
                    "synchronization": {"didSave": true},
                },
                "workspace": {"configuration": !setup.settings.is_null()},
            },
        });
        if !setup.initialization_options.is_null() {
            params["initializationOptions"] = setup.initialization_options.clone();
        }
        wire.send(json!({"id": INITIALIZE, "method": "initialize", "params": params}));
        Ok(Self {
            wire,
            settings: setup.settings.clone(),
            capabilities: Value::Null,
            deadline: clock::now() + i64::from(setup.startup_timeout.unwrap_or(STARTUP_MS)) * 1000,
            count: INITIALIZE,
            has_been_asked: false,
        })
    }

    /// Whatever it has said since the last check is out of date, and is dropped.
    pub fn has_ended(&mut self) -> bool {
        while !self.capabilities.is_null()
            && self.wire.inbox.next().now_or_never().flatten().is_some()
        {}
        self.wire.inbox.is_terminated()
    }

    pub fn last_words(&self) -> String {
        self.wire.shared.borrow().last_words.clone()
    }

    /// It may be dropped at any point, and called again later.
    pub async fn check(
        &mut self,
        file: &str,
        language: &str,
        text: &str,
    ) -> Result<Vec<Diagnostic>> {
        if self.capabilities.is_null() {
            self.finish_starting().await?;
        }
        self.show(file, language, text);
        let found = match &self.capabilities["diagnosticProvider"] {
            Value::Null | Value::Bool(false) => self.pushed().await?,
            _ => self.pulled(file).await?,
        };
        let found = found.as_array().into_iter().flatten();
        Ok(found.filter_map(|one| Diagnostic::deserialize(one).ok()).collect())
    }

    async fn finish_starting(&mut self) -> Result {
        let left_ms = ((self.deadline - clock::now()) / 1000).max(0) as u32;
        let why = match within(left_ms, self.response(INITIALIZE)).await.transpose()? {
            Some(answer) if answer["result"]["capabilities"].is_object() => {
                self.capabilities = answer["result"]["capabilities"].clone();
                self.notify("initialized", json!({}));
                if !self.settings.is_null() {
                    self.notify(
                        "workspace/didChangeConfiguration",
                        json!({"settings": self.settings}),
                    );
                }
                return Ok(());
            }
            Some(answer) => {
                answer["error"]["message"].as_str().unwrap_or("It did not start.").into()
            }
            None => String::from("It took too long to start."),
        };
        self.wire.inbox.close();
        while self.wire.inbox.next().await.is_some() {}
        self.wire.shared.borrow_mut().last_words.clone_from(&why);
        Err(why.into())
    }

    /// Only this file stays open, so that the server reads every other from the disk.
    fn show(&mut self, file: &str, language: &str, text: &str) {
        self.count += 1;
        let (uri, version) = (uri_of(file), self.count);
        let before = self.wire.shared.borrow_mut().open.replace(file.into());
        if before.as_deref() == Some(file) {
            let change = json!({"textDocument": {"uri": uri, "version": version}, "contentChanges": [{"text": text}]});
            self.notify("textDocument/didChange", change);
        } else {
            if let Some(other) = before {
                self.notify(
                    "textDocument/didClose",
                    json!({"textDocument": {"uri": uri_of(&other)}}),
                );
            }
            self.notify(
                "workspace/didChangeWatchedFiles",
                json!({"changes": [{"uri": uri, "type": 1}]}),
            );
            let document =
                json!({"uri": uri, "version": version, "languageId": language, "text": text});
            self.notify("textDocument/didOpen", json!({"textDocument": document}));
        }
        if !matches!(
            self.capabilities["textDocumentSync"]["save"],
            Value::Null | Value::Bool(false)
        ) {
            self.notify("textDocument/didSave", json!({"textDocument": {"uri": uri}}));
        }
    }

    async fn pulled(&mut self, file: &str) -> Result<Value> {
        loop {
            self.count += 1;
            let params = json!({"textDocument": {"uri": uri_of(file)}});
            self.wire.send(
                json!({"id": self.count, "method": "textDocument/diagnostic", "params": params}),
            );
            let answer = self.response(self.count).await?;
            match answer["error"]["code"].as_i64() {
                None => return Ok(answer["result"]["items"].clone()),
                Some(code) if NOT_NOW.contains(&code) => later::sleep(FOLLOW_UP_MS).await?,
                Some(_) => return Err(answer["error"].to_string().into()),
            }
        }
    }

    async fn pushed(&mut self) -> Result<Value> {
        let is_first = !std::mem::replace(&mut self.has_been_asked, true);
        let (mut wait_ms, mut found) =
            (if is_first { FIRST_PUSH_MS } else { PUSH_MS }, Value::Null);
        while let Some(message) = within(wait_ms, self.next()).await {
            let params = &message?["params"];
            if params["diagnostics"].is_array()
                && params["version"].as_u64().is_none_or(|it| it == u64::from(self.count))
            {
                (wait_ms, found) = (FOLLOW_UP_MS, params["diagnostics"].clone());
            }
        }
        Ok(found)
    }

    async fn response(&mut self, id: u32) -> Result<Value> {
        loop {
            let message = self.next().await?;
            if message["id"] == id {
                return Ok(message);
            }
        }
    }

    async fn next(&mut self) -> Result<Value> {
        Ok(self.wire.inbox.next().await.ok_or("It has ended.")?)
    }

    fn notify(&self, method: &str, params: Value) {
        self.wire.send(json!({"method": method, "params": params}));
    }
}
