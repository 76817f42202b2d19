//! Seeded answers of a given size in bytes, in several shapes.

use fastrand::Rng;

const WORDS: [&str; 16] = [
    "a", "and", "branch", "cache", "every", "from", "header", "index", "is", "line", "of",
    "request", "returns", "the", "until", "value",
];

fn words(random: &mut Rng, count: usize) -> String {
    let words = std::iter::repeat_with(|| WORDS[random.usize(..WORDS.len())]);
    words.take(count).collect::<Vec<_>>().join(" ")
}

fn fill(size: usize, start: &str, piece: impl Fn(&mut Rng) -> String) -> String {
    let (mut text, mut random) = (start.to_owned(), Rng::with_seed(1));
    while text.len() < size {
        text += &piece(&mut random);
    }
    text
}

fn statement(random: &mut Rng) -> String {
    let (number, key, comment) = (random.u8(..), words(random, 2), words(random, 3));
    format!("    let n{number} = table.get(\"{key}\").map_or({number}, Vec::len); // {comment}\n")
}

fn item(random: &mut Rng) -> String {
    format!("- {}\n", words(random, 10))
}

/// Headings, prose, lists and blocks of Rust.
pub(super) fn markdown(size: usize) -> String {
    fill(size, "", |random| {
        let [title, first, bold, rest] = [3, 40, 2, 40].map(|count| words(random, count));
        let list: String = (0..3).map(|_| item(random)).collect();
        let body: String = (0..8).map(|_| statement(random)).collect();
        format!(
            "## {title}\n\n{first} **{bold}** `count()` {rest}.\n\n{list}\n\
             ```rust\nfn count(table: &Table) {{\n{body}}}\n```\n\n"
        )
    })
}

pub(super) fn paragraph(size: usize) -> String {
    fill(size, "", |random| words(random, 20) + " *so* ")
}

pub(super) fn list(size: usize) -> String {
    fill(size, "", item)
}

pub(super) fn code(size: usize) -> String {
    fill(size, "```rust\n", statement) + "```"
}

pub(super) fn table(size: usize) -> String {
    fill(size, "| One | Two | Three |\n|---|---|---|\n", |random| {
        format!("| {} |\n", [1, 4, 9].map(|count| words(random, count)).join(" | "))
    })
}

/// Paragraphs of wide characters, with no spaces.
pub(super) fn cjk(size: usize) -> String {
    fill(size, "", |random| {
        (0..400).map(|_| random.char('一'..'龥')).collect::<String>() + "。\n\n"
    })
}

/// A command whose output differs from step to step.
pub(super) fn print_2_kb(step: usize) -> String {
    format!("seq -f 'output of step {step:04}, row %02g {}' 40", ".".repeat(22))
}

pub(super) fn print_10_kb(step: usize) -> String {
    format!("seq -f 'output of step {step:04}, row %03g {}' 200", ".".repeat(19))
}
