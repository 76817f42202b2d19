//! The transcript as one HTML page, with no script and nothing to fetch. All text is escaped.

use tellin_sdk::events::Phase;

use crate::Format;
use crate::transcript::{Entry, Header};

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif }
body { max-width: 52rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.25rem }
h2 { font-size: 1rem; margin: 1.75rem 0 .25rem }
small, summary, .note, .legend { font-size: .85rem; font-weight: normal; opacity: .75 }
.text, pre { white-space: pre-wrap; overflow-wrap: anywhere; margin: .5rem 0 }
pre { background: #8882; padding: .5rem .75rem; border-radius: 4px; font-size: .85rem }
.bar { display: flex; height: .5rem; min-width: 2px; width: calc(100% * var(--ms) / var(--longest)) }
.legend i { display: inline-block; width: .7rem; height: .7rem; margin-right: .3rem }
.legend span { margin-right: 1rem }
.p0 { background: #999 } .p1 { background: #cc79a7 }
.p2 { background: #0072b2 } .p3 { background: #e69f00 }
</style>
"#;

#[derive(Default)]
pub struct Html {
    /// The longest step's milliseconds. The page's end gives it, and the bars scale to it.
    longest: u64,
}

impl Format for Html {
    fn beginning(&self, title: &str) -> String {
        let legend = Phase::ALL.map(|phase| {
            format!("<span><i class=\"p{}\"></i>{}</span>", phase as usize, phase.bucket())
        });
        let (title, legend) = (escape(title), legend.concat());
        format!(
            "{HEAD}<title>{title}</title>\n<h1>{title}</h1>\n<p class=\"legend\">{legend}</p>\n"
        )
    }

    fn entry(&mut self, entry: &Entry) -> String {
        let element = match entry {
            Entry::Prompt { author, text } => format!("<h2>{}</h2>{}", escape(author), prose(text)),
            Entry::Step(header) => self.step(header),
            Entry::Reasoning(text) => folded("Thinking", text),
            Entry::Answer(text) => prose(text),
            Entry::Call { name, input } => {
                format!("<pre><b>{}</b> {}</pre>", escape(name), escape(input))
            }
            Entry::Output { title, text } => folded(title, text),
            Entry::Note(text) => format!("<p class=\"note\">{}</p>", escape(text)),
        };
        element + "\n"
    }

    fn end(&self) -> String {
        format!("<style>:root {{ --longest: {} }}</style>\n</html>\n", self.longest.max(1))
    }
}

impl Html {
    fn step(&mut self, Header { timing, spent }: &Header) -> String {
        let ms = spent.iter().sum();
        self.longest = self.longest.max(ms);
        let parts = Phase::ALL.map(|phase| {
            let (index, name) = (phase as usize, phase.bucket());
            format!("<i class=\"p{index}\" title=\"{name}\" style=\"flex:{}\"></i>", spent[index])
        });
        let bar = format!("<div class=\"bar\" style=\"--ms:{ms}\">{}</div>", parts.concat());
        format!("<h2>Assistant <small>· {timing}</small></h2>{bar}")
    }
}

fn prose(text: &str) -> String {
    format!("<div class=\"text\">{}</div>", escape(text.trim()))
}

fn folded(title: &str, text: &str) -> String {
    format!("<details><summary>{title}</summary><pre>{}</pre></details>", escape(text))
}

/// For an element's content. No outside text goes into an attribute.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
