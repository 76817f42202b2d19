//! A server's questions to the user: a form to fill in, or a page to visit.

use std::sync::atomic::Ordering::Relaxed;

use reqwest::Url;
use rmcp::ErrorData;
use rmcp::model::ElicitationAction::{Accept, Cancel, Decline};
use rmcp::model::{ElicitRequestParams, ElicitResult};
use serde_json::{Value, json};
use tellin_agent::Session;
use tellin_base::http::is_private_channel;
use tellin_base::text::shorten;
use tellin_events::{Answer, Card, Form, Level, Question};

use crate::form::Fields;
use crate::link::Waiter;
use crate::server::Server;

const MAX_OPEN: usize = 4;
/// After these, a request asks no more, so that it can hold neither the user nor its time limit.
const MAX_REFUSALS: usize = 3;
const MESSAGE_BYTES: usize = 4000;
const ADDRESS_BYTES: usize = 4000;
/// The error with which a server says that a page must be visited first.
const PAGE_REQUIRED: i32 = -32042;

/// Counts as one of the server's open questions while it lives.
struct Open<'a>(&'a Server);

impl Drop for Open<'_> {
    fn drop(&mut self) {
        self.0.questions.send_modify(|open| *open -= 1);
    }
}

impl Server {
    pub(crate) async fn elicit(
        &self,
        request: ElicitRequestParams,
        waiter: &Waiter,
    ) -> ElicitResult {
        if waiter.refusals.load(Relaxed) >= MAX_REFUSALS {
            return ElicitResult::new(Decline);
        }
        let answer = self.ask(request, &waiter.session).await;
        waiter.refusals.fetch_add(usize::from(answer.action != Accept), Relaxed);
        answer
    }

    async fn ask(&self, request: ElicitRequestParams, session: &Session) -> ElicitResult {
        self.questions.send_modify(|open| *open += 1);
        let _open = Open(self);
        let asked = match request {
            _ if !session.can_ask() => Err("nobody can be asked in this run"),
            _ if *self.questions.borrow() > MAX_OPEN => Err("it has too many open"),
            ElicitRequestParams::FormElicitationParams { message, requested_schema, .. } => {
                self.fill_in(&message, json!(requested_schema), session).await
            }
            ElicitRequestParams::UrlElicitationParams { message, url, .. } => {
                self.visit(&message, &url, session).await
            }
            _ => Err("it is of an unknown kind"),
        };
        asked.unwrap_or_else(|why| {
            let text = format!("A question of the MCP server {} was declined: {why}.", self.name);
            session.notice(Level::Warning, text);
            ElicitResult::new(Decline)
        })
    }

    /// Offers the pages that an error asks for, and says in it what came of that.
    pub(crate) async fn offer_pages(&self, mut error: ErrorData, waiter: &Waiter) -> ErrorData {
        let data = error.data.take().filter(|_| error.code.0 == PAGE_REQUIRED).unwrap_or_default();
        let pages = data["elicitations"].as_array().into_iter().flatten().take(MAX_OPEN);
        let mut outcome = "";
        for page in pages.filter_map(|page| serde_json::from_value(page.clone()).ok()) {
            if self.elicit(page, waiter).await.action != Accept {
                outcome = " The user did not go to its page.";
                break;
            }
            outcome = " The user has gone to its page. Try again once they are done there.";
        }
        error.message.to_mut().push_str(outcome);
        error
    }

    async fn fill_in(
        &self,
        message: &str,
        schema: Value,
        session: &Session,
    ) -> Result<ElicitResult, &'static str> {
        let title = format!("The MCP server {} asks", self.name);
        let message = shorten(message, MESSAGE_BYTES).into_owned();
        let mut fields = Fields::of(schema).ok_or("its form is too large")?;
        if fields.shown().is_empty() {
            let question = Question::Confirm { title, detail: vec![Card::Text(message)] };
            return Ok(match session.ask(None, question).await {
                Answer::Yes => ElicitResult::new(Accept).with_content(json!({})),
                _ => ElicitResult::new(Decline),
            });
        }
        let mut text = message.clone();
        loop {
            let form = Form { title: title.clone(), text, fields: fields.shown() };
            let Answer::Form(values) = session.ask(None, Question::Form(form)).await else {
                return Ok(ElicitResult::new(Cancel));
            };
            match fields.take(values) {
                Ok(content) => return Ok(ElicitResult::new(Accept).with_content(content)),
                Err(faults) => text = format!("{faults}\n\n{message}"),
            }
        }
    }

    async fn visit(
        &self,
        message: &str,
        address: &str,
        session: &Session,
    ) -> Result<ElicitResult, &'static str> {
        let url = Url::parse(address).ok().filter(is_private_channel);
        let url = url.filter(|url| url.as_str().len() <= ADDRESS_BYTES);
        let url = url.ok_or("its page is not at a plain https address")?;
        let host = url.host_str().unwrap_or_default();
        let question = Question::Confirm {
            title: format!("The MCP server {} wants you to visit {host}. Open it?", self.name),
            detail: vec![
                Card::Text(url.to_string()),
                Card::Text(shorten(message, MESSAGE_BYTES).into()),
            ],
        };
        if session.ask(None, question).await != Answer::Yes {
            return Ok(ElicitResult::new(Decline));
        }
        if !self.common.options.browser.open(&url) {
            session.notice(Level::Info, format!("Open this address in any browser:\n{url}"));
        }
        Ok(ElicitResult::new(Accept))
    }
}
