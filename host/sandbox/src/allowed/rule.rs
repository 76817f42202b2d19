//! Command rules: `cargo test` covers that command with any further arguments, and nothing else
//! that a shell line can hold.

use tree_sitter::{Node, Parser};

/// Programs whose first argument says what they will do. Only these are offered as a rule: in
/// `rm build` or `python x.py`, further arguments would change everything.
const WITH_SUBCOMMANDS: &[&str] = &[
    "./gradlew",
    "./mvnw",
    "bazel",
    "bun",
    "bundle",
    "cargo",
    "composer",
    "deno",
    "dotnet",
    "git",
    "go",
    "gradle",
    "just",
    "make",
    "mix",
    "mvn",
    "npm",
    "pip",
    "pnpm",
    "poetry",
    "swift",
    "uv",
    "yarn",
    "zig",
];
/// Subcommands that run, or set, whatever follows them.
const OPEN_ENDED: &[&str] = &["config", "dlx", "eval", "exec", "run", "tool", "x"];
/// These name one of the project's scripts after `run`.
const SCRIPT_RUNNERS: &[&str] = &["bun", "npm", "pnpm", "yarn"];

/// The program and arguments of a line that is one command and no more: no list, pipe, variable,
/// substitution or redirection.
pub fn plain_words(line: &str) -> Option<Vec<String>> {
    let line = line.trim_matches([' ', '\t', '\n']);
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse(line, None)?;
    let root = tree.root_node();
    let command = root.child(0).filter(|first| first.kind() == "command")?;
    let is_whole = !root.has_error() && command.byte_range() == (0..line.len());
    (is_whole && is_literal(command, line)).then(|| shlex::split(line))?
}

/// The grammar is more lenient than bash about escapes and white space, so what it takes for a
/// word, or skips between two, is checked as well.
fn is_literal(node: Node, line: &str) -> bool {
    let text = &line[node.byte_range()];
    match node.kind() {
        "word" | "number" => !text
            .contains(|letter: char| letter.is_control() || " \\$`'\"#;&|<>()".contains(letter)),
        "raw_string" => true,
        "string" => !text.contains(['\\', '$', '`']),
        "command" | "command_name" | "concatenation" => {
            let mut end = node.start_byte();
            node.children(&mut node.walk()).all(|child| {
                let gap = &line[end..child.start_byte()];
                end = child.end_byte();
                gap.trim_matches([' ', '\t']).is_empty() && is_literal(child, line)
            })
        }
        _ => false,
    }
}

pub(super) fn covers(rule: &str, words: &[String]) -> bool {
    shlex::split(rule).is_some_and(|rule| !rule.is_empty() && words.starts_with(&rule))
}

/// The rule that the user is offered for a command, if a narrow one exists.
pub fn suggest_rule(words: &[String]) -> Option<String> {
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let is_name = |word: &str| {
        word.starts_with(|letter: char| letter.is_ascii_lowercase())
            && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_:".contains(letter))
    };
    let length = match words[..] {
        ["pytest", ..] => 1,
        [program, "run", script, ..] if SCRIPT_RUNNERS.contains(&program) && is_name(script) => 3,
        [_, subcommand, ..] if OPEN_ENDED.contains(&subcommand) => return None,
        [program, subcommand, ..] if WITH_SUBCOMMANDS.contains(&program) && is_name(subcommand) => {
            2
        }
        _ => return None,
    };
    Some(words[..length].join(" "))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn is_covered(line: &str) -> bool {
        plain_words(line).is_some_and(|words| covers("cargo test", &words))
    }

    #[test]
    fn a_rule_covers_its_command_with_any_arguments() {
        for line in [
            "cargo test",
            "  cargo\ttest\n",
            "cargo test -p a --features=b,c -- --test-threads 2 x::y src/*.rs",
            "'cargo' te\"st\" 'a; $(b) > c' \"two\nlines | é\"",
        ] {
            assert!(is_covered(line), "{line}");
        }
    }

    #[test]
    fn a_rule_covers_nothing_more() {
        for ending in [
            "s",
            "; a",
            ";",
            " && a",
            " || a",
            " | a",
            " &",
            "\na",
            "\n\\a",
            "\ra",
            " # b\na",
            " $(a)",
            " `a`",
            " \"$(a)\"",
            " \"`a`\"",
            " $A",
            " ${A:=b}",
            " $((1))",
            " $[1]",
            " $'a'",
            " <(a)",
            " > a",
            " 2>&1",
            " < a",
            " <<< a",
            " <<E\na\nE",
            "\\\ns",
            " 'a",
            " () { a; }",
        ] {
            assert!(!is_covered(&format!("cargo test{ending}")), "{ending}");
        }
        for line in ["cargo", "A=b cargo test", "(cargo test)", "! cargo test", "./cargo test", ""]
        {
            assert!(!is_covered(line), "{line}");
        }
    }

    #[test]
    fn only_a_narrow_rule_is_suggested() {
        let suggested = |line| suggest_rule(&plain_words(line).unwrap());
        assert_eq!(suggested("cargo test -p a").unwrap(), "cargo test");
        assert_eq!(suggested("npm run test:unit -- a").unwrap(), "npm run test:unit");
        for line in ["rm build", "git -c a=b push", "uv run python", "sudo make all", "cargo"] {
            assert_eq!(suggested(line), None, "{line}");
        }
    }

    #[test]
    fn bash_reads_every_plain_line_as_the_same_one_command() {
        if !tellin_testkit::has_program("bash") {
            return tellin_testkit::skip("there is no bash");
        }
        let pieces = [
            "a", "1", " ", " ", " b", " -c=", "'", "''", "\"", "\"\"", "'\n;'", "\" |\n\"", "\\",
            "\n", "\r", "\t", "#", ";", "&", "|", "$", "`", "(", ")", "<", ">", "{", "}", "[", "]",
            "!", "=", "é", "\u{a0}", "\u{2028}", "%",
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let mut script = String::from("p() { printf '%s\\0' p \"$@\"; }\n");
        let mut expected = String::new();
        for _ in 0..30_000 {
            let arguments: String =
                (0..rng.usize(..7)).filter_map(|_| rng.choice(pieces)).collect();
            let line = format!("p {arguments}");
            if let Some(words) = plain_words(&line) {
                script += &format!("{line}\n");
                expected += &(words.join("\0") + "\0");
            }
        }
        assert!(script.lines().count() > 3000);
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("script"), script).unwrap();
        let ran = Command::new("bash").arg("script").current_dir(&folder).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&ran.stderr), "");
        let printed = String::from_utf8(ran.stdout).unwrap();
        assert_eq!(printed.split('\0').zip(expected.split('\0')).find(|(a, b)| a != b), None);
        assert_eq!(printed.len(), expected.len());
    }
}
