use proptest::prelude::*;
use tellin_base::Result;

use crate::files::replace::replace;

fn edit(file: &str, old: &str, new: &str) -> Result<String> {
    replace(file.as_bytes(), old, new, false).map(|done| String::from_utf8(done.bytes).unwrap())
}

#[test]
fn a_match_that_begins_inside_a_line_shifts_nothing() {
    let file = "def f(x):\n    if x: \n        a()\n";
    let edited = edit(file, "if x:\n        a()", "if x:\n        a()\n    log()");
    assert_eq!(edited.unwrap(), "def f(x):\n    if x: \n        a()\n    log()\n");
    let dedented = edit(file, "if x:\n    a()", "if x:\n    a()\nlog()");
    assert_eq!(dedented.unwrap(), "def f(x):\n    if x: \n        a()\n    log()\n");
    assert_eq!(edit(file, "if x:\n        a()\n", "").unwrap(), "def f(x):\n");
}

#[test]
fn the_line_after_the_match_stays_where_it_is() {
    assert_eq!(edit("a\n    \nb\nc\n", "a\n\nb\n", "a\n").unwrap(), "a\nc\n");
    assert_eq!(edit("a \nb", "a\nb\n", "a\nc\n").unwrap(), "a \nc");
}

#[test]
fn a_doubtful_result_is_refused_with_the_real_line() {
    for (file, old, new) in [
        ("if x:\n    a(1,  2)\n", "a(1, 2)", "a(1, 2)\nb()"),
        ("    if x: \n        a()\n", "if x:\n        a()", "b()\nif x:\n        a()"),
        ("if x:\n    a()\nb()\n", "if x:\n    a()\n    b()", "if x:\n    a()\n    c()"),
        ("a()\nb()\n", "    a()\n    b()", "    a()\n    b()\nc()"),
        ("\ta()\n\tb()\n", "a()\nb()", "a()\n    c()\nb()"),
        ("one “two” three\n", "one \"two\" three", "1 \"two\" 3"),
    ] {
        let refusal = edit(file, old, new).unwrap_err();
        assert!(
            refusal.to_string().contains("in doubt")
                && refusal.to_string().contains("The file has"),
            "{refusal}"
        );
    }
}

#[test]
fn look_alikes_match_and_the_file_keeps_its_own() {
    for (file, old, new, expected) in [
        ("x: “hi” – y\n", "\"hi\" - y", "\"bye\" - y", "x: “bye” – y\n"),
        ("it’s 5\u{a0}km…\n", "it's 5 km...", "it's 6 km...\nmore", "it’s 6\u{a0}km…\nmore\n"),
        ("cafe\u{301} = 1\n", "café = 1", "café = 2", "cafe\u{301} = 2\n"),
        (
            "한글 = 1\n",
            "\u{1112}\u{1161}\u{11ab}글 = 1",
            "\u{1112}\u{1161}\u{11ab}글 = 2",
            "한글 = 2\n",
        ),
        ("a\u{200b}b = 1\n", "ab = 1", "ab = 2", "a\u{200b}b = 2\n"),
        ("say \"hi\"\n", "say “hi”", "say “ho”", "say \"ho\"\n"),
        ("\tsay(‘a’,  1) \n", "    say('a', 1)", "    say('a', 2)", "\tsay(‘a’,  2) \n"),
        ("“gone”\nstays\n", "\"gone\"\n", "", "stays\n"),
    ] {
        assert_eq!(edit(file, old, new).as_deref(), Ok(expected));
    }
    assert!(edit("“café”\n", "\"cafe", "\"tea").unwrap_err().to_string().contains("not found"));
    assert!(edit("“a”\n„a“\n", "\"a\"", "b").unwrap_err().to_string().contains("lines 1, 2"));
}

/// How a model may misremember a block's indentation.
#[derive(Clone, Debug)]
struct Habit {
    unit: &'static str,
    dedents: bool,
    begins_inside: bool,
}

fn habits() -> impl Strategy<Value = Habit> {
    (prop::sample::select(vec!["\t", "    "]), 0..3).prop_map(|(unit, kind)| Habit {
        unit,
        dedents: kind == 1,
        begins_inside: kind == 2,
    })
}

proptest! {
    #![proptest_config(crate::files::seeded(2000))]

    #[test]
    fn a_loose_edit_is_what_was_meant_or_is_refused(
        unit in prop::sample::select(vec!["\t", "    "]),
        lines in prop::collection::vec((0..4usize, prop::sample::select(vec!["", " ", "\t"])), 1..5),
        place: prop::sample::Index,
        level in 0..5usize,
        habit in habits(),
    ) {
        let place = 1 + place.index(lines.len());
        let lowest = lines.iter().map(|line| line.0).chain([level]).min().unwrap();
        let dedent = if habit.dedents { lowest } else { 0 };
        let mut real = Vec::new();
        let mut given = Vec::new();
        for (number, (level, trailing)) in lines.iter().enumerate() {
            real.push(format!("{}line({number},  0){trailing}", unit.repeat(*level)));
            let level = if habit.begins_inside && number == 0 { 0 } else { level - dedent };
            given.push(format!("{}line({number}, 0)", habit.unit.repeat(level)));
        }
        let file = format!("top\n{}\nend\n", real.join("\n"));
        let old = given.join("\n");
        real.insert(place, format!("{}added()", unit.repeat(level)));
        given.insert(place, format!("{}added()", habit.unit.repeat(level - dedent)));

        match edit(&file, &old, &given.join("\n")) {
            // Where no line of `old` is indented, nothing shows that the units differ.
            Ok(_) if habit.unit != unit && !old.lines().any(|line| line.starts_with(habit.unit)) => {}
            Ok(edited) => prop_assert_eq!(edited, format!("top\n{}\nend\n", real.join("\n"))),
            Err(refusal) => {
                prop_assert!(refusal.to_string().contains("in doubt"), "{}", refusal);
                prop_assert!(habit.unit != unit || lines.len() == 1, "{}", refusal);
            }
        }
    }

    #[test]
    fn a_loose_edit_writes_the_new_text_but_for_what_it_ignores(
        file in "[ab \t\n“\"…é\u{a0}\u{200b}]{0,12}", new in "[abc \n\".]{0,8}", squeezes: bool,
    ) {
        use crate::files::look_alike::fold;
        let old = if squeezes { fold(&file).replace('\t', " ") } else { fold(&file) };
        let (file, old) = (format!("<\n{file}\n>"), format!("<\n{old}\n>"));
        let new = format!("<\n{new}\n>");
        if let Ok(edited) = edit(&file, &old, &new) {
            let visible = |text: &str| fold(text).replace([' ', '\t'], "");
            prop_assert_eq!(visible(&edited), visible(&new));
        }
    }
}
