//! One attempt at a request: it is sent, and sent again at once in whatever form gets round the
//! server's refusal.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tellin_events::{AssistantMessage, Content, Level, Message, Usage};

use crate::endpoint::{Deadlines, Endpoint};
use crate::failure::{Failure, Kind};
use crate::head::Head;
use crate::history::{Encoded, Frame, Spelling};
use crate::images::{Images, Limits, Placed};
use crate::protocol::Target;
use crate::recovery::{Lessons, Sent};
use crate::reply::Reply;
use crate::{Api, OnDelta, Request, stream, wire};

/// Enough for the searches for a bad image and a bad schema together.
const MOST_REFUSALS: usize = 80;

/// What lasts from one of a model's attempts to the next.
#[derive(Default)]
pub(crate) struct Memory {
    lessons: Mutex<Lessons>,
    head: Mutex<Option<Arc<Head>>>,
    history: Mutex<Encoded>,
    images: Images,
    told: Mutex<HashSet<String>>,
    pub has_answered: Mutex<bool>,
}

impl Memory {
    /// Warns the user, unless they have had these words before.
    pub(crate) fn tell(&self, request: &Request, text: String) {
        if self.told.lock().insert(text.clone()) {
            (request.notice)(Level::Warning, text);
        }
    }
}

pub(crate) struct Exchange<'a> {
    pub endpoint: &'a Endpoint,
    pub memory: &'a Memory,
    pub target: &'a Target,
    pub request: &'a Request<'a>,
    pub deadlines: Deadlines,
}

impl Exchange<'_> {
    pub(crate) async fn run(&self, on_delta: OnDelta<'_>) -> Result<AssistantMessage, Failure> {
        let Exchange { memory, target, request, .. } = *self;
        let mut lessons = memory.lessons.lock().clone();
        let mut images = memory.images.of(request, &target.name, self.image_limits());
        let mut refusals = 0;
        loop {
            let plan = images.plan().await;
            if plan.alters_history && self.binds_signatures() {
                lessons.unsign(request);
                memory.lessons.lock().unsign(request);
            }
            let head = self.head(&lessons);
            let body = self.body(&lessons, &head, plan.placed);
            let bytes = body.len();
            tracing::debug!(model = target.name, bytes, "request");
            let reply = Reply::new(&request.prefix.tools, &mut *on_delta);
            let mut metered = Metered { reply, target, wasted: request.wasted };
            let Err(failure) = self.send(body, &mut metered.reply).await else {
                images.accepted();
                self.keep(lessons);
                return self.finish(metered);
            };
            let words = self.endpoint.access.secrets.remove_from(&failure.words);
            let failure = Failure { words: words.clone(), ..failure };
            refusals += 1;
            if refusals == MOST_REFUSALS {
                return Err(failure);
            }
            let sent = Sent {
                api: self.endpoint.api,
                target,
                request,
                fields: &head.fields,
                has_cache_marks: head.mark.is_some(),
                bytes,
            };
            lessons.mend(failure, &sent, &mut images).await?;
            if metered.reply.has_shown {
                // Only the caller can take back what has been shown, so it makes the next request.
                images.postpone();
                self.keep(lessons);
                let retry_after = Some(Duration::ZERO);
                return Err(Failure { retry_after, ..Failure::new(Kind::Mended, words) });
            }
        }
    }

    /// Encodes the history, unless it has images, whose form only a real request can decide.
    pub(crate) fn prepare(&self) {
        let has_image =
            |content: &[Content]| content.iter().any(|it| matches!(it, Content::Image { .. }));
        let has_images = self.request.messages.iter().any(|message| match message {
            Message::User(prompt) => has_image(&prompt.content),
            Message::Tool(result) => has_image(&result.content),
            Message::Assistant(_) => false,
        });
        if !has_images {
            let lessons = self.memory.lessons.lock().clone();
            self.body(&lessons, &self.head(&lessons), Vec::new());
        }
    }

    fn keep(&self, mut lessons: Lessons) {
        for text in lessons.settle(self.target, self.request) {
            self.memory.tell(self.request, text);
        }
        *self.memory.lessons.lock() = lessons;
    }

    fn finish(&self, mut metered: Metered) -> Result<AssistantMessage, Failure> {
        let model = &self.target.name;
        let message = metered.reply.finish(model)?;
        if let Some(why) = metered.reply.why_declined.take() {
            (self.request.notice)(Level::Warning, format!("{model} declined to go on: {why}"));
        }
        Ok(AssistantMessage { usage: metered.take_usage(), ..message })
    }

    fn binds_signatures(&self) -> bool {
        self.endpoint.api == Api::Anthropic || self.target.is_claude
    }

    fn image_limits(&self) -> Limits {
        let Target { facts, dialect, .. } = self.target;
        let limits =
            if self.binds_signatures() { Limits::claude(facts.window) } else { dialect.images };
        if facts.images == Some(false) { Limits { count: 0, ..limits } } else { limits }
    }

    fn head(&self, lessons: &Lessons) -> Arc<Head> {
        let mut latest = self.memory.head.lock();
        let head = Head::of(self.endpoint.api, self.target, self.request, lessons, latest.take());
        latest.insert(head).clone()
    }

    fn body(&self, lessons: &Lessons, head: &Head, images: Vec<Placed>) -> Bytes {
        let Exchange { target, request, .. } = *self;
        let mut unsigned = lessons.unsigned(request);
        if self.binds_signatures() {
            unsigned = unsigned.max(request.rewritten);
        }
        let spelling = Spelling { images, unsigned, alternates: lessons.alternates };
        let frame = Frame { head: &head.bytes, mark: head.mark.as_ref() };
        // A one-off question must not evict the conversation.
        let mut conversation = self.memory.history.lock();
        let mut one_off = Encoded::default();
        let cache = if request.messages.len() > 1 { &mut *conversation } else { &mut one_off };
        cache.body(self.endpoint.api.protocol(), target, request, spelling, frame)
    }

    async fn send(&self, body: Bytes, reply: &mut Reply<'_>) -> Result<(), Failure> {
        let Exchange { endpoint, deadlines, .. } = *self;
        let url = endpoint.url(endpoint.api.path());
        let (tap, secrets) = (self.request.tap, &*endpoint.access.secrets);
        tap.inspect(|tap| wire::show_request(*tap, &body));
        let sent = endpoint.send(url, Some(body), deadlines.response).await;
        tap.inspect(|tap| wire::show_response(*tap, &sent, secrets));
        let response = sent.map_err(|mut failure| {
            if failure.kind == Kind::TimedOut {
                failure.words += " (response_timeout)";
            }
            failure
        })?;
        *self.memory.has_answered.lock() = true;
        let mut decoder = wire::Tapped(endpoint.api.protocol().decoder(), tap, secrets);
        stream::read(response.bytes_stream(), deadlines, &mut decoder, reply).await
    }
}

/// A reply whose usage is reported however its request ends.
struct Metered<'a, 'b> {
    reply: Reply<'a>,
    target: &'b Target,
    wasted: &'b (dyn Fn(Usage) + Sync),
}

impl Metered<'_, '_> {
    fn take_usage(&mut self) -> Option<Usage> {
        let usage = self.reply.usage.take()?;
        let cost = usage.cost.or(self.target.facts.prices.map(|prices| prices.cost(&usage)));
        Some(Usage { cost, ..usage })
    }
}

impl Drop for Metered<'_, '_> {
    fn drop(&mut self) {
        self.take_usage().map(self.wasted);
    }
}
