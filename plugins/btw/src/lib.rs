//! `/btw QUESTION` asks the model about the conversation, during a turn too. Neither the question
//! nor the answer joins the history.

use tellin_sdk::{Card, Command, Plugin, Result, later, permissions};

tellin_sdk::plugin!(init);

const PREFACE: &str = "This is a side question. Your work goes on elsewhere, and will not see it. \
    Answer briefly from what you know, and call no tool.";

fn init(plugin: &mut Plugin) {
    permissions::model();
    permissions::session();
    let command = Command::new("btw", "Ask a side question that leaves the history alone");
    plugin.async_command(command.hint("QUESTION"), answer);
}

async fn answer(question: String) -> Result<Card> {
    if question.trim().is_empty() {
        return Err("Give a question, as in /btw why that library?".into());
    }
    let reply = later::aside(&format!("{PREFACE}\n\n{}", question.trim())).await?;
    Ok(Card::Markdown(reply.text))
}
