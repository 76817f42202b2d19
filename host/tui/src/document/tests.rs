//! How texts are laid out, whole or as they stream.

use proptest::prelude::*;
use unicode_segmentation::UnicodeSegmentation;

use super::*;
use crate::mailbox::Mailbox;

/// Up to `parts` fragments of Markdown, scripts and control sequences.
pub(crate) fn awkward_text(parts: usize) -> impl Strategy<Value = String> {
    let known = [
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "\t",
        " ",
        "    ",
        "```",
        "```\n",
        "- ",
        "1. ",
        "> ",
        "# ",
        "**",
        "`",
        "| a | b |\n",
        "|---|--:|\n",
        "[x](y)",
        "&amp;",
        "&#27;",
        "\\*",
        "<b>",
        "---",
        "word",
        "山川",
        "e\u{301}",
        "👨‍👩‍👧",
        "🇫🇷",
        "❤️",
        "नमस्ते",
        "שלום",
        "\u{202e}",
        "\u{200b}",
        "\x1b[2;3r",
        "\x1b]52;c;eA==\x07",
        "\u{9b}6n",
        "\0",
    ];
    let part = prop_oneof![
        5 => prop::sample::select(known.to_vec()).prop_map(String::from),
        1 => any::<char>().prop_map(String::from),
    ];
    prop::collection::vec(part, 0..parts).prop_map(|parts| parts.concat())
}

fn document(text: &str, format: Format, width: usize) -> Document {
    Document::new(text, Setting { format, ..Setting::default() }, width)
}

fn rows(document: &mut Document) -> Vec<Rc<Row>> {
    document.excerpt(usize::MAX, &mut Highlighter::new(Mailbox::new().unwrap())).0
}

fn markdown(text: &str, width: usize) -> String {
    let rows = rows(&mut document(text, Format::Markdown, width));
    rows.iter().map(|row| row.text().trim_end()).collect::<Vec<_>>().join("\n")
}

#[test]
fn markdown_renders() {
    let text = "\
# Title

Some *emphasis*, `code`, a [link](https://example.com) and <https://example.org> &amp; Vec<T>.
A second line.

1. First, which is long enough that it has to wrap to the next row
   - Nested
     - [x] Deeper

   ```
   fenced in an item
   ```

   Still in the first.
2. Second

> A quote that is also long enough to wrap at this width

| Name | Size | Note |
|------|-----:|------|
| 山川 | 5 | short |
| b | 1000 | a cell that is too long for the row it is in |

---
[ref]: https://example.net

~~~
unclosed **fence**";
    insta::assert_snapshot!(markdown(text, 48));
}

#[test]
fn a_file_with_crlf_renders_as_one_without() {
    let text = "# a\n\n- b\n  c\n\n```\nd\n\ne\n```\n\n| f |\n|---|\n| g |\n";
    assert_eq!(markdown(&text.replace('\n', "\r\n"), 40), markdown(text, 40));
}

#[test]
fn a_table_keeps_its_columns_across_pieces() {
    let records: String = (100..900).map(|n| format!("| {n} | cell |\n")).collect();
    let shown = markdown(&format!("| number | b |\n|--:|---|\n{records}"), 40);
    let expected: String = (100..900).map(|n| format!("\n   {n}  cell")).collect();
    assert_eq!(shown, format!("number  b\n──────  ────{expected}"));
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_stream_ends_up_as_the_whole_text(
        unit in awkward_text(25), repeats in prop_oneof![Just(1usize), Just(150)],
        delta in 1..400usize, width in 1..60usize,
    ) {
        let text = unit.repeat(repeats);
        let mut streamed = document("", Format::Markdown, width);
        for characters in text.chars().collect::<Vec<_>>().chunks(delta * repeats.min(9)) {
            streamed.extend(&characters.iter().collect::<String>());
            rows(&mut streamed);
        }
        prop_assert_eq!(rows(&mut streamed), rows(&mut document(&text, Format::Markdown, width)));
    }

    #[test]
    fn rows_fit_and_break_only_between_graphemes(
        parts in prop::collection::vec(prop::sample::select(vec![
            "a", "山", "e\u{301}", "👨‍👩‍👧", "🇫🇷", "❤️", "한", "ﾊﾞ",
        ]), 1..12),
        repeats in prop_oneof![Just(1usize), Just(700)], width in 1..30usize,
    ) {
        let text = parts.concat().repeat(repeats);
        for format in [Format::Markdown, Format::Words, Format::Verbatim] {
            let rows = rows(&mut document(&text, format.clone(), width));
            prop_assert!(rows.iter().all(|row| row.width() <= width.max(2)));
            let graphemes = rows.iter().flat_map(|row| row.text().graphemes(true));
            prop_assert!(graphemes.eq(text.graphemes(true)));
        }
    }
}
