//! Jupyter notebooks (nbformat 4), read and edited as cells, not as JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tellin_base::text::shorten;
use tellin_base::{Result, error};

use super::encoding::BOM;
use super::replace::Replaced;

/// The most that is shown of one output.
const OUTPUT_BYTES: usize = 4 << 10;
/// Stand for a cell's heading and for a line of its output, so that an edit can match neither.
const HEADING: &str = "\u{1}\n";
const OUTPUT: &str = "\u{2}\n";

pub(super) struct Notebook<'a> {
    json: &'a str,
    cells: Vec<Cell<'a>>,
}

struct Cell<'a> {
    kind: String,
    /// The JSON of its source, as a part of the file's.
    span: &'a str,
    source: String,
    /// Whole lines.
    outputs: String,
}

#[derive(Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    cells: Vec<StoredCell<'a>>,
}

#[derive(Deserialize)]
struct StoredCell<'a> {
    cell_type: String,
    #[serde(borrow)]
    source: &'a RawValue,
    #[serde(default)]
    outputs: Vec<Output>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    text: Value,
    data: BTreeMap<String, Value>,
    ename: String,
    evalue: String,
    traceback: Vec<String>,
}

impl<'a> Notebook<'a> {
    /// `None` for any other file, and for a broken notebook, which is mended as text.
    pub(super) fn parse(name: &str, bytes: &'a [u8]) -> Option<Self> {
        if !name.to_ascii_lowercase().ends_with(".ipynb") {
            return None;
        }
        let json = str::from_utf8(bytes).ok()?;
        let start = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
        let stored: Stored = serde_json::from_str(&json[start..]).ok()?;
        let cells = stored.cells.into_iter().map(|cell| {
            let span = cell.source.get();
            let source = joined(&serde_json::from_str(span).ok()?);
            let outputs = cell.outputs.iter().map(Output::render).collect();
            Some(Cell { kind: cell.cell_type, span, source, outputs })
        });
        Some(Self { json, cells: cells.collect::<Option<_>>()? })
    }

    pub(super) fn render(&self) -> String {
        let cells = self.cells.iter().zip(1..).map(|(cell, number)| {
            format!("[cell {number}: {}]\n{}\n{}", cell.kind, cell.source, cell.outputs)
        });
        cells.collect()
    }

    /// Applies an edit to the cells' sources, whose lines are numbered as in `render`. Of the
    /// file, only the sources that change are written anew.
    pub(super) fn edit_cells(&self, edit: impl Fn(&[u8]) -> Result<Replaced>) -> Result<Replaced> {
        let sources = self.cells.iter().map(|cell| {
            format!("{HEADING}{}\n{}", cell.source, OUTPUT.repeat(cell.outputs.lines().count()))
        });
        let replaced = edit(sources.collect::<String>().as_bytes()).map_err(
            |why| error!("{why}"; "In a notebook, an edit stays within one cell's source."),
        )?;
        let edited = String::from_utf8_lossy(&replaced.bytes).replace(OUTPUT, "");
        let sources: Vec<_> = edited.split(HEADING).skip(1).collect();
        if sources.len() != self.cells.len() {
            return Err(error!("an edit cannot add or remove cells."; "Use a command."));
        }
        let mut json = self.json.to_owned();
        for (cell, source) in self.cells.iter().zip(sources).rev() {
            let source = source.strip_suffix('\n').unwrap_or(source);
            if source != cell.source {
                let start = cell.span.as_ptr().addr() - self.json.as_ptr().addr();
                json.replace_range(start..start + cell.span.len(), &cell.stored(source));
            }
        }
        Ok(Replaced { bytes: json.into_bytes(), ..replaced })
    }
}

impl Cell<'_> {
    /// A new source as JSON, laid out like the present one.
    fn stored(&self, source: &str) -> String {
        let Some(inner) = self.span.strip_prefix('[').and_then(|span| span.strip_suffix(']'))
        else {
            return Value::from(source).to_string();
        };
        let before_each = &inner[..inner.len() - inner.trim_start().len()];
        let after_all = &inner[inner.trim_end().len()..];
        let lines =
            source.split_inclusive('\n').map(|line| format!("{before_each}{}", Value::from(line)));
        format!("[{}{after_all}]", lines.collect::<Vec<_>>().join(","))
    }
}

impl Output {
    fn render(&self) -> String {
        let shown =
            ["text/markdown", "text/plain"].into_iter().find(|kind| self.data.contains_key(*kind));
        let text = match shown {
            Some(kind) => joined(&self.data[kind]),
            None if self.ename.is_empty() => joined(&self.text),
            None => format!("{}: {}\n{}", self.ename, self.evalue, self.traceback.join("\n")),
        };
        let text = without_colours(&text);
        let mut lines = String::from("[output]\n");
        if !text.trim_end().is_empty() {
            lines += &format!("{}\n", shorten(text.trim_end(), OUTPUT_BYTES));
        }
        if let Some(cut @ 1..) = text.trim_end().len().checked_sub(OUTPUT_BYTES) {
            lines += &format!("[{cut} more bytes of this output are not shown. Use a command]\n");
        }
        for kind in
            self.data.keys().filter(|kind| !matches!(&***kind, "text/markdown" | "text/plain"))
        {
            lines += &format!("[{kind} is not shown]\n");
        }
        lines
    }
}

/// Refuses to turn a notebook into something else, as writing back what `read` shows would.
pub(super) fn check_change(name: &str, before: &[u8], after: &[u8]) -> Result<(), &'static str> {
    match Notebook::parse(name, before).is_some() && Notebook::parse(name, after).is_none() {
        true => Err("it would no longer be a notebook's JSON. Use edit on the text of its cells."),
        false => Ok(()),
    }
}

/// Tracebacks are stored with the terminal's colour codes.
fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| {
        let past_numbers = part.trim_start_matches(|own: char| own.is_ascii_digit() || own == ';');
        past_numbers.strip_prefix('m').unwrap_or(part)
    });
    [first].into_iter().chain(rest).collect()
}

/// Text is stored as one string or as a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        other => other.as_str().unwrap_or_default().into(),
    }
}
