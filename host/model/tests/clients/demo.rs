//! The scripted model.

use std::sync::Arc;

use tellin_events::*;

use crate::conversation::*;

fn with_tools(prompt: &str) -> Conversation {
    let mut conversation = Conversation::new(prompt);
    let tools = &mut Arc::make_mut(&mut conversation.prefix).tools;
    tools.extend(["find", "grep"].map(|name| ToolSpec { name: name.into(), ..tools[0].clone() }));
    conversation
}

#[tokio::test(start_paused = true)]
async fn it_reports_what_the_tools_returned_and_then_summarises() {
    let (model, mut conversation) = (tellin_model::demo(), with_tools("Where is the barnacle?"));
    let run = |tool: &str, input: &str| match tool {
        "find" => ToolResult::text("src/a.rs\nsrc/b.rs\nREADME.md\n"),
        "read" if input.contains("README.md") => ToolResult::text("# Tide tables"),
        "grep" if input.contains("barnacle") => ToolResult::text("src/a.rs:7:let barnacle"),
        _ => panic!("an unexpected call: {tool} {input}"),
    };
    for _ in 0..3 {
        assert_eq!(conversation.step_with(&model, run).await.calls().count(), 1);
    }
    let answer = conversation.step(&model).await.text();
    for words in ["| .rs | 2 |", "# Tide tables", "src/a.rs:7", "I am a script"] {
        assert!(answer.contains(words), "{answer}");
    }
    assert!(model.info().scripted && conversation.streamed(ChunkKind::Text) == answer);

    let request = UserMessage { source: Source::Host, ..UserMessage::text("Summarise") };
    conversation.messages.push(Message::User(Arc::new(request)));
    let summary = conversation.step(&model).await.text();
    assert!(
        summary.contains("Where is the barnacle?") && summary.contains("README.md"),
        "{summary}"
    );
}

#[tokio::test(start_paused = true)]
async fn it_ends_its_turn_when_a_tool_fails() {
    let (model, mut conversation) = (tellin_model::demo(), with_tools("Hi"));
    conversation.step_with(&model, |_, _| ToolResult::error("Denied")).await;
    let answer = conversation.step(&model).await;
    assert!(answer.calls().count() == 0 && answer.text().contains("`find` failed: Denied"));
}
