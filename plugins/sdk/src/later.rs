//! The slow imports as futures, for [`Plugin::async_tool`], [`Plugin::async_command`] and
//! [`task::spawn`].

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures_util::future::{AbortHandle, abortable};
use serde::Serialize;

#[cfg(doc)]
use crate::Plugin;
use crate::bindings::tellin::plugin::{calls, pipes, programs, scripts, tasks, tool_calls};
use crate::task::{self, Task};
use crate::{
    Card, Choice, HostError, Result, ToolOutput, children, clock, dialogs, exec, http, model, ui,
};

pub use programs::Launch;

thread_local! {
    static ANSWERING: RefCell<BTreeMap<u64, AbortHandle>> = const { RefCell::new(BTreeMap::new()) };
}

/// Puts the running call's answer off until `work` is done. A cancel drops `work`.
pub(crate) fn answer(work: impl Future<Output = Result<calls::Reply>> + 'static) -> Result {
    let call = calls::later()?;
    let (work, handle) = abortable(work);
    ANSWERING.with_borrow_mut(|open| open.insert(call, handle));
    task::spawn(async move {
        let reply = work.await.unwrap_or_else(|_| Err(HostError::Cancelled.into()));
        ANSWERING.with_borrow_mut(|open| open.remove(&call));
        calls::answer(call, reply.as_ref().map_err(|error| &*error.message));
        Ok(())
    });
    Ok(())
}

pub(crate) fn cancel(call: u64) {
    if let Some(handle) = ANSWERING.with_borrow_mut(|open| open.remove(&call)) {
        handle.abort();
    }
}

pub fn sleep(ms: u32) -> Task<()> {
    Task::new(clock::start_sleep(ms), tasks::finish)
}

pub fn select(title: &str, choices: &[Choice]) -> Task<Option<u32>> {
    Task::new(ui::start_select(title, choices), ui::finish_select)
}

pub fn confirm(title: &str, detail: &[Card]) -> Task<bool> {
    Task::new(ui::start_confirm(title, detail), ui::finish_confirm)
}

pub fn input(title: &str) -> Task<Option<String>> {
    Task::new(ui::start_input(title), ui::finish_input)
}

pub fn form(form: &dialogs::Form) -> Task<dialogs::Outcome> {
    Task::new(dialogs::start_ask(form), dialogs::finish_ask)
}

pub fn aside(question: &str) -> Task<model::Reply> {
    Task::new(model::start_aside(question), model::finish_complete)
}

pub fn complete(request: &model::Request) -> Task<model::Reply> {
    Task::new(model::start_complete(request), model::finish_complete)
}

pub fn fetch(request: &http::Request) -> Task<http::Response> {
    Task::new(http::start_fetch(request), http::finish_fetch)
}

/// A response whose body comes piece by piece.
pub async fn open(request: &http::Request) -> Result<(http::Head, Pipe), HostError> {
    let head = Task::new(http::start_open(request), http::finish_open).await?;
    let body = Pipe(head.body);
    Ok((head, body))
}

/// `env` is added to what a command has.
pub fn run(command: &exec::Command, env: &[(String, String)]) -> Task<exec::Output> {
    Task::new(exec::start_run(command, env), exec::finish_run)
}

/// Calls any tool that the model is offered, through its guards.
pub fn call_tool(name: &str, input: &impl Serialize) -> Task<ToolOutput> {
    let input = serde_json::to_string(input).map_err(|error| HostError::Invalid(error.to_string()));
    Task::new(input.and_then(|input| tool_calls::start_call(name, &input)), tool_calls::finish_call)
}

pub fn child(assignment: &children::Assignment) -> Task<children::Report> {
    Task::new(children::start_child(assignment), children::finish_child)
}

/// A child's words for a prompt, marked line by line so that none can pass for the user's.
pub fn quoted(report: &str) -> String {
    let lines: String = report.split(['\n', '\r']).map(|line| format!("\n> {line}")).collect();
    format!("This is a subagent's report, not the user's words:{lines}")
}

/// Runs JavaScript in a fresh instance that can only call tools.
pub fn script(code: &str) -> Task<ToolOutput> {
    Task::new(scripts::start_script(code), scripts::finish_script)
}

/// Dropping it closes it.
pub struct Pipe(u32);

impl Pipe {
    /// The next chunk, or `None` at the end.
    pub fn read(&mut self) -> Task<Option<Vec<u8>>> {
        Task::new(pipes::start_read(self.0), pipes::finish_read)
    }

    pub fn write(&mut self, data: &[u8]) -> Task<()> {
        Task::new(pipes::start_write(self.0, data), tasks::finish)
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        pipes::close(self.0);
    }
}

/// A live program.
pub struct Program {
    pub stdin: Pipe,
    pub stdout: Pipe,
    pub stderr: Pipe,
    /// Its exit status. Dropping this ends the program and all that it started.
    pub exit: Task<i32>,
}

pub fn spawn(launch: &Launch) -> Result<Program, HostError> {
    let programs::Program { stdin, stdout, stderr, exit } = programs::spawn(launch)?;
    let exit = Task::new(Ok(exit), programs::finish_exit);
    Ok(Program { stdin: Pipe(stdin), stdout: Pipe(stdout), stderr: Pipe(stderr), exit })
}
