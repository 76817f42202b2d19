//! One line a case: the text before, the actions, the text after. `|` is the caret.

use super::*;
use crate::keys::Action::*;
use crate::text::Row;

fn editor(marked: &str) -> Editor {
    let (text, caret) = (marked.replace('|', ""), marked.find('|').unwrap());
    Editor { text, caret, width: 10, ..Editor::default() }
}

fn marked(editor: &Editor) -> String {
    format!("{}|{}", editor.before_caret(), &editor.text[editor.caret..])
}

#[test]
fn keys_edit_as_in_readline() {
    let cases: &[(&str, &[Action], &str)] = &[
        ("one two|", &[WordLeft], "one |two"),
        ("|one, two", &[WordRight, WordRight], "one, two|"),
        ("a\nb|c\nd", &[LineStart], "a\n|bc\nd"),
        ("a\nb|c\nd", &[LineEnd], "a\nbc|\nd"),
        ("e\u{301}👨‍👩‍👧|", &[Backspace, Left], "|e\u{301}"),
        ("|🇫🇷🇩🇪", &[Delete], "|🇩🇪"),
        ("src/main.rs |", &[CutWordLeft], "src/main.|"),
        ("one| two", &[CutWordRight, LineStart, Yank], " two|one"),
        ("a\nb|c", &[CutLineStart, CutLineStart], "a|c"),
        ("a|b\nc", &[CutLineEnd, CutLineEnd], "a|c"),
        ("one two|", &[CutWordLeft, CutWordLeft, Undo, Undo, Redo], "one |"),
        ("abcd|\n\nabcdef", &[Down, Down], "abcd\n\nabcd|ef"),
        ("山川|\nabcdef", &[Down], "山川\nabcd|ef"),
        ("one two three|", &[Up], "one t|wo three"),
        ("|", &[Backspace, Delete, Left, Right, CutLineStart, Undo, Yank], "|"),
    ];
    for (before, actions, after) in cases {
        let mut editor = editor(before);
        actions.iter().for_each(|action| assert!(editor.act(*action)));
        assert_eq!(marked(&editor), *after, "{before:?} {actions:?}");
    }
}

#[test]
fn undo_takes_back_a_word_at_a_time() {
    let mut editor = Editor::default();
    "one two".chars().for_each(|typed| editor.type_text(&typed.to_string()));
    editor.act(Undo);
    assert_eq!(marked(&editor), "one|");
}

#[test]
fn a_folded_paste_is_one_unit_and_is_expanded_once() {
    let (mut editor, first) = (editor("|"), "a\n".repeat(11));
    editor.paste(&first);
    let second = format!("{}{}", editor.text(), "b".repeat(1000));
    editor.paste(&second);
    editor.act(Left);
    assert_eq!(marked(&editor), "[Paste 1: 11 lines]|[Paste 2: 1019 characters]");
    editor.act(Backspace);
    assert_eq!(editor.expanded(), second);
    editor.act(Undo);
    assert_eq!(editor.take(), first + &second);
}

#[test]
fn a_tall_draft_scrolls_to_the_caret() {
    let mut editor = editor("1\n2\n3\n4\n5\n6|");
    let mut view = |ups| {
        (0..ups).for_each(|_| assert!(editor.act(Up)));
        let block = editor.view(&Row::new("> ", crate::theme::PLAIN), 20, 3);
        (block.rows.iter().map(|row| row.text()).collect::<Vec<_>>().join("/"), block.caret)
    };
    assert_eq!(view(0), ("> 4/↑ 5/  6".into(), Some((3, 2))));
    assert_eq!(view(1), ("> 4/↑ 5/  6".into(), Some((3, 1))));
    assert_eq!(view(4), ("> 1/  2/↓ 3".into(), Some((3, 0))));
}
