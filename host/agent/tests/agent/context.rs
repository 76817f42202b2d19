//! The context never jams: each result is seen by a step, and the next short prompt works.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tellin_agent::{CallContext, Hooks, Owner, Session, Tool};
use tellin_events::*;
use tellin_model::{Fault, Model, ModelError, ModelInfo, OnDelta, Request};
use tellin_session::message_tokens;

use crate::rig::*;

/// Returns as much as it is asked to, whatever the room.
struct Flood(ToolSpec);

fn image() -> Content {
    Content::Image { media_type: "image/png".into(), blob: "0".into() }
}

#[async_trait]
impl Tool for Flood {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    async fn run(&self, input: Value, context: &CallContext) -> ToolResult {
        let count = |name: &str| input[name].as_u64().unwrap() as usize;
        let mut result = ToolResult::text(format!("{} {}", context.id, "x".repeat(count("bytes"))));
        result.content.extend((0..count("images")).map(|_| image()));
        result
    }
}

/// A server with a real limit, which counts a fifth more tokens than tellin estimates.
#[derive(Default)]
struct Narrow {
    window: u64,
    states_window: bool,
    /// The calls of each coming step.
    steps: Mutex<VecDeque<Vec<Value>>>,
    made: Mutex<Vec<String>>,
    seen: Mutex<HashSet<String>>,
}

#[async_trait]
impl Model for Narrow {
    fn info(&self) -> ModelInfo {
        ModelInfo { window: self.states_window.then_some(self.window), ..ModelInfo::default() }
    }

    async fn stream(
        &self,
        request: Request<'_>,
        _: OnDelta<'_>,
    ) -> Result<AssistantMessage, ModelError> {
        assert_paired(request.messages);
        let estimate: u64 = request.messages.iter().map(message_tokens).sum();
        let input = (estimate + request.prefix.system.len() as u64 / 4) * 6 / 5;
        if input > self.window {
            return Err(ModelError { fault: Fault::Overflow, message: "too long".into() });
        }
        let usage = Some(Usage { input, ..Usage::default() });
        let text = |text: String| vec![Block::Text { text, opaque: None }];
        if matches!(request.messages.last(), Some(Message::User(last)) if last.shown().starts_with("Summarise"))
        {
            return Ok(AssistantMessage {
                blocks: text("In short. ".repeat(100)),
                usage,
                ..<_>::default()
            });
        }
        self.seen.lock().extend(request.messages.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(result.id.clone()),
            _ => None,
        }));
        let mut made = self.made.lock();
        let blocks = self.steps.lock().pop_front().map_or(text("Done.".into()), |calls| {
            let call = |input: &Value| {
                let id = format!("call-{}", made.len());
                made.push(id.clone());
                Block::ToolCall {
                    id,
                    name: "flood".into(),
                    arguments: input.to_string(),
                    opaque: None,
                }
            };
            calls.iter().map(call).collect()
        });
        Ok(AssistantMessage { blocks, usage, ..<_>::default() })
    }
}

fn narrow(window: u64, states_window: bool) -> (Rig, Arc<Narrow>) {
    let rig = Rig::with([], |config| config.system_prompt = "rule ".repeat(1000));
    let spec = ToolSpec { name: "flood".into(), parameters: json!({}), ..ToolSpec::default() };
    rig.host.registrar(Owner::Files).set_tools(vec![Arc::new(Flood(spec))]);
    let model = Arc::new(Narrow { window, states_window, ..Narrow::default() });
    rig.session().set_model(model.clone());
    (rig, model)
}

fn last_outcome(rig: &Rig) -> Value {
    rig.data("turn/end").pop().unwrap()
}

#[tokio::test]
async fn at_any_window_each_result_is_seen_and_the_next_prompt_works() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let window = 8000 << random.u32(0..5);
        let (rig, model) = narrow(window, seed % 4 != 0);
        // From a few bytes to twice the window, with each order of size as likely as another.
        let size =
            |random: &mut fastrand::Rng| random.usize(..window as usize * 8) >> random.u32(0..8);
        for _ in 0..3 {
            let images = |random: &mut fastrand::Rng| random.usize(0..12).saturating_sub(8);
            for _ in 0..random.usize(0..5) {
                let calls = (0..random.usize(1..10))
                    .map(|_| json!({"bytes": size(&mut random), "images": images(&mut random)}));
                model.steps.lock().push_back(calls.collect());
            }
            let mut prompt = UserMessage::text("p".repeat(size(&mut random) + 1));
            prompt.content.extend((0..images(&mut random)).map(|_| image()));
            let made = model.made.lock().len();
            rig.session().send(prompt, Delivery::Steer);
            rig.seat.idle().await;
            let was_refused = model.made.lock().len() == made && !rig.data("ui/draft").is_empty();
            assert!(
                was_refused || last_outcome(&rig)["outcome"] == "completed",
                "seed {seed}: {}",
                last_outcome(&rig)
            );

            model.steps.lock().clear();
            rig.run("next").await;
            assert_eq!(
                last_outcome(&rig)["outcome"],
                "completed",
                "seed {seed}: {}",
                last_outcome(&rig)
            );
        }
        let (made, seen) = (model.made.lock(), model.seen.lock());
        assert_eq!(made.iter().find(|id| !seen.contains(*id)), None, "seed {seed}");
    }
}

#[tokio::test]
async fn a_paste_that_cannot_fit_is_handed_back_with_the_cause() {
    for states_window in [true, false] {
        let (rig, _) = narrow(32_000, states_window);
        let paste = "word ".repeat(36_000);
        rig.run(&paste).await;
        assert!(last_outcome(&rig)["error"].as_str().unwrap().contains("save the text in a file"));
        assert_eq!(rig.field("ui/draft", "text"), [paste]);
        rig.run("next").await;
        assert_eq!(rig.session().history().messages().len(), 2);
    }
}

#[tokio::test]
async fn an_overflow_names_its_cause_where_that_is_not_the_prompt() {
    let error = |rig: &Rig| last_outcome(rig)["error"].as_str().unwrap().to_owned();
    let (rig, _) = narrow(1000, false);
    rig.run("hi").await;
    assert!(error(&rig).starts_with("The system prompt and tools alone"), "{}", error(&rig));

    let (rig, _) = narrow(8000, false);
    let output = UserMessage { source: Source::Host, ..UserMessage::text("line ".repeat(9000)) };
    rig.session().send(output, Delivery::Context);
    rig.run("hi").await;
    assert!(error(&rig).contains("text that went with it was dropped"), "{}", error(&rig));
}

#[tokio::test]
async fn instructions_shrink_to_a_window_that_proves_smaller() {
    struct Greedy;
    #[async_trait]
    impl Hooks for Greedy {
        async fn prompt_section(&self, session: &Session) -> Option<String> {
            Some("r".repeat(session.room_for_instructions()))
        }
    }
    let (rig, _) = narrow(8000, false);
    rig.host.registrar(Owner::Files).set_hooks(Some(Arc::new(Greedy)));
    rig.run("hi").await;
    assert_eq!(last_outcome(&rig)["outcome"], "completed");
}

#[tokio::test]
async fn the_first_prompt_is_measured_against_a_window_that_the_server_states_late() {
    #[derive(Default)]
    struct Late(tokio::sync::OnceCell<u64>);
    #[async_trait]
    impl Model for Late {
        fn info(&self) -> ModelInfo {
            ModelInfo { window: self.0.get().copied(), ..ModelInfo::default() }
        }

        async fn discover(&self) {
            let ask = || async {
                for _ in 0..100 {
                    tokio::task::yield_now().await;
                }
                8000
            };
            self.0.get_or_init(ask).await;
        }

        async fn stream(
            &self,
            _: Request<'_>,
            _: OnDelta<'_>,
        ) -> Result<AssistantMessage, ModelError> {
            Err(ModelError { fault: Fault::Permanent, message: "It was sent.".into() })
        }
    }
    let rig = Rig::new([]);
    rig.session().set_model(Arc::new(Late::default()));
    rig.run(&"word ".repeat(9000)).await;
    assert!(last_outcome(&rig)["error"].as_str().unwrap().contains("window is 8000"));
}
