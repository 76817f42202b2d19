//! Files that are not plain UTF-8 text: other encodings, and notebooks.

use std::fs;

use serde_json::json;

use crate::rig::{Rig, edit, write};

#[tokio::test]
async fn utf16_is_text_to_every_tool_and_stays_utf16() {
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encoded = |text: &str| text.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
        let mut rig = Rig::new();
        let path = rig.put("a", encoded("\u{feff}one\r\n番号 😀\r\n"));
        assert_eq!(rig.call("read", json!({ "path": "a" })).await.ok(), "one\n番号 😀\n");
        assert_eq!(rig.call("grep", json!({ "pattern": "番" })).await.ok(), "a:2:番号 😀");

        let edited = rig.call("edit", edit("a", "one\n", "é\ntwo\n")).await;
        assert_eq!(edited.0.status.as_deref(), Some("+2 -1"));
        assert_eq!(fs::read(&path).unwrap(), encoded("\u{feff}é\r\ntwo\r\n番号 😀\r\n"));
        assert!(rig.call("write", write("a", "😀\n")).await.ok().contains("stays UTF-16"));
        assert_eq!(fs::read(&path).unwrap(), encoded("\u{feff}😀\r\n"));
    }
}

#[tokio::test]
async fn what_cannot_be_written_safely_is_refused_with_its_cause() {
    let mut rig = Rig::new();
    for (bytes, cause) in [
        (&b"a = \x94\xd4\n"[..], "not UTF-8"),
        (b"a\0b\0", "UTF-16 with no BOM"),
        (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        (b"\xff\xfea\0\x00\xd8", "not valid UTF-16"),
    ] {
        let path = rig.put("a", bytes);
        rig.call("read", json!({ "path": "a" })).await.ok();
        rig.call("edit", edit("a", "a", "番号")).await.fails_with(cause);
        rig.call("write", write("a", "番号")).await.fails_with(cause);
        rig.call("write", write("a", "\u{fffd}")).await.fails_with(cause);
        assert_eq!(fs::read(path).unwrap(), bytes);
    }
    rig.put("a", b"caf\xe9");
    let text = rig.call("read", json!({ "path": "a" })).await.ok();
    assert_eq!(text, "caf\u{fffd}\n[\u{fffd} stands for bytes that are not UTF-8.]\n");
    assert!(
        rig.call("grep", json!({ "pattern": "café" })).await.ok().contains("a: it is not UTF-8")
    );
    rig.call("write", write("a", "tea")).await.ok();
}

#[tokio::test]
async fn a_notebook_is_read_and_edited_as_cells() {
    let notebook = |source: &[&str], kernel: &str| {
        let plot = json!({ "image/png": "QUJD".repeat(9000), "text/plain": ["<Figure>"] });
        let outputs = json!([
            { "output_type": "stream", "text": ["hi\n"] },
            { "output_type": "display_data", "data": plot },
            { "output_type": "error", "ename": "E", "evalue": "v", "traceback": ["\u{1b}[0;31mat 1\u{1b}[0m"] },
        ]);
        let cells = json!([
            { "cell_type": "markdown", "source": "# Title" },
            { "cell_type": "code", "source": source, "outputs": outputs },
        ]);
        format!(
            "{:#}\n",
            json!({ "cells": cells, "metadata": { "kernel": kernel }, "nbformat": 4 })
        )
    };
    let mut rig = Rig::new();
    rig.put("a.ipynb", notebook(&["x = 1\n", "print(\"hi\")"], "python2"));
    let text = rig.call("read", json!({ "path": "a.ipynb" })).await.ok();
    assert_eq!(
        text,
        "[cell 1: markdown]\n# Title\n[cell 2: code]\nx = 1\nprint(\"hi\")\n[output]\nhi\n\
         [output]\n<Figure>\n[image/png is not shown]\n[output]\nE: v\nat 1\n"
    );
    rig.call("write", write("a.ipynb", &text)).await.fails_with("no longer be a notebook");
    rig.call("edit", edit("a.ipynb", "Title\n[cell 2", "")).await.fails_with("one cell");

    assert!(rig.call("edit", edit("a.ipynb", "hi", "ho\")\nf(\"")).await.ok().contains("line 5"));
    rig.call("edit", edit("a.ipynb", "\"kernel\": \"python2", "\"kernel\": \"python3")).await.ok();
    let expected = notebook(&["x = 1\n", "print(\"ho\")\n", "f(\"\")"], "python3");
    assert_eq!(rig.get("a.ipynb").unwrap(), expected);
}
