//! What a shell line would run, read and write, as far as its text tells.

use std::collections::BTreeSet;

use tree_sitter::{Node, Parser};

/// Programs that run their arguments as a command.
pub(super) const WRAPPERS: &[&str] = &[
    "builtin", "command", "doas", "env", "exec", "flock", "ionice", "nice", "noglob", "nohup",
    "setsid", "stdbuf", "sudo", "time", "timeout", "watch", "xargs",
];
const SHELLS: &[&str] = &["bash", "dash", "ksh", "sh", "zsh"];
/// Programs that show the files that they are given.
const READERS: &[&str] = &[
    ".", "awk", "base64", "cat", "cp", "cut", "diff", "grep", "head", "jq", "less", "more", "nl",
    "od", "rg", "sed", "sort", "source", "strings", "tac", "tail", "xxd",
];
/// Of those, the ones whose first operand is a pattern or a script.
const WITH_PATTERN: &[&str] = &["awk", "grep", "jq", "rg", "sed"];
/// Programs that change the files that they are given.
const WRITERS: &[&str] = &["chmod", "mv", "rm", "tee", "touch", "truncate"];
/// How deep a line within a line, as after `sh -c`, is followed.
const MAX_NESTING: usize = 4;
/// How many of a wrapper's arguments may be its own, before the command.
const MAX_WRAPPER_WORDS: usize = 16;
/// Of all the readings of one line. Wrappers and nesting multiply them.
const MAX_BYTES: usize = 2 << 20;

#[derive(Debug, Default)]
pub(super) struct CommandLine {
    /// Each simple command as it stands, without quotes, leading assignments or redirections.
    pub commands: Vec<String>,
    /// What else a rule may mean: pipelines as they are written, wrapped commands, and programs
    /// without their folder.
    pub readings: Vec<String>,
    pub reads: Vec<String>,
    pub writes: Vec<String>,
    /// Where a `cd` leads.
    pub folders: Vec<String>,
    /// It does more than `commands` says: it sets a variable, redirects to a file or has a fault.
    pub is_more: bool,
    bytes: usize,
}

impl CommandLine {
    pub(super) fn parse(line: &str) -> Self {
        let mut parsed = Self::default();
        parsed.add_line(line, 0);
        parsed
    }

    /// It was not read to its end, so it may do anything.
    pub(super) fn is_too_involved(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// False once there is no more room.
    fn add_reading(&mut self, reading: &str) -> bool {
        self.bytes += reading.len() + size_of::<String>();
        let has_room = !self.is_too_involved();
        self.readings.extend(has_room.then(|| reading.into()));
        self.is_more |= !has_room;
        has_room
    }

    /// A backslash joins two lines, which the grammar takes for two words. It does not in a
    /// comment, in some quotes or after another backslash, so each of these texts may be bash's.
    fn add_line(&mut self, line: &str, nesting: usize) {
        let surely_joined = line.split_inclusive('\n').map(|row| match row.strip_suffix("\\\n") {
            Some(start) if !start.contains('#') && !start.ends_with('\\') => start,
            _ => row,
        });
        let texts = [line.into(), surely_joined.collect(), line.replace("\\\n", "")];
        for text in BTreeSet::from(texts) {
            if self.add_reading(text.trim()) {
                self.add_text(&text, nesting);
            }
        }
    }

    fn add_text(&mut self, line: &str, nesting: usize) {
        let mut parser = Parser::new();
        let language = parser.set_language(&tree_sitter_bash::LANGUAGE.into());
        let tree = language.ok().and_then(|()| parser.parse(line, None));
        if tree.as_ref().is_none_or(|tree| tree.root_node().has_error()) {
            self.is_more = true;
            for piece in line.split(['\n', ';', '&', '|', '(', ')', '`', '{', '}']) {
                let words: Vec<_> = piece.split_whitespace().map(unquoted).collect();
                self.add_readings(&words, nesting);
            }
        }
        let mut nodes = Vec::from_iter(tree.as_ref().map(|tree| tree.root_node()));
        while let Some(node) = nodes.pop().filter(|_| !self.is_too_involved()) {
            self.add_node(node, line, nesting);
            nodes.extend(node.named_children(&mut node.walk()));
        }
    }

    fn add_node(&mut self, node: Node, line: &str, nesting: usize) {
        let text = |node: Node| &line[node.byte_range()];
        match node.kind() {
            "command" | "declaration_command" | "unset_command" => {
                let is_word = |part: &Node| {
                    !part.kind().ends_with("_redirect")
                        && (part.kind() != "variable_assignment" || node.kind() != "command")
                };
                let mut parts: Vec<_> = node.children(&mut node.walk()).filter(is_word).collect();
                // The grammar gives the words after a redirection to that.
                let redirections = std::iter::successors(node.next_sibling(), Node::next_sibling);
                for redirection in redirections.take_while(|next| next.kind() == "file_redirect") {
                    parts.extend(destinations(redirection).into_iter().skip(1));
                }
                let words: Vec<_> = parts.into_iter().map(|part| unquoted(text(part))).collect();
                self.commands.push(words.join(" "));
                self.add_reading(text(node));
                self.add_readings(&words, nesting);
            }
            "pipeline" | "redirected_statement" => _ = self.add_reading(text(node)),
            "variable_assignment" => self.is_more = true,
            "file_redirect" => {
                let Some(&target) = destinations(node).first() else { return };
                let path = unquoted(text(target));
                let operator = line[node.start_byte()..target.start_byte()].trim();
                if path == "/dev/null" || operator.ends_with('&') && target.kind() == "number" {
                    return;
                }
                self.is_more = true;
                if operator.contains('>') { &mut self.writes } else { &mut self.reads }.push(path);
            }
            _ => {}
        }
    }

    /// Where a wrapper's own arguments end is its secret, so each later word may be the command.
    fn add_readings(&mut self, words: &[String], nesting: usize) {
        let Some(first) = words.first().map(|first| program(first)) else { return };
        let only_looks =
            first == "command" && words.iter().any(|word| word == "-v" || word == "-V");
        let is_wrapper = WRAPPERS.contains(&first) && !only_looks;
        for start in 0..words.len() {
            let follows_exec = || first == "find" && words[start - 1].starts_with("-exec");
            if start == 0 || is_wrapper && start <= MAX_WRAPPER_WORDS || follows_exec() {
                self.add_command(program(&words[start]), &words[start + 1..], nesting);
            }
        }
    }

    fn add_command(&mut self, name: &str, arguments: &[String], nesting: usize) {
        if self.is_too_involved() {
            return;
        }
        self.add_reading(format!("{name} {}", arguments.join(" ")).trim_end());
        let operands: Vec<_> = arguments.iter().filter(|word| !word.starts_with('-')).collect();
        let files = operands.iter().skip(WITH_PATTERN.contains(&name).into());
        let files = files.map(|file| file.to_string());
        let has_flag = |letter| {
            let mut flags = arguments.iter().filter_map(|word| word.strip_prefix('-'));
            flags.any(|flag| flag == "-in-place" || !flag.starts_with('-') && flag.contains(letter))
        };
        if READERS.contains(&name) {
            self.reads.extend(files.clone());
        }
        match name {
            "cd" | "pushd" => self.folders.extend(files),
            "cp" => self.writes.extend(files.rev().take(1)),
            "sed" if has_flag('i') => self.writes.extend(files),
            _ if WRITERS.contains(&name) => self.writes.extend(files),
            _ if nesting == MAX_NESTING => {}
            "eval" => self.add_line(&arguments.join(" "), nesting + 1),
            _ if SHELLS.contains(&name) && has_flag('c') => {
                files.for_each(|line| self.add_line(&line, nesting + 1));
            }
            _ => {}
        }
    }
}

fn destinations(redirection: Node) -> Vec<Node> {
    redirection.children_by_field_name("destination", &mut redirection.walk()).collect()
}

fn program(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

fn unquoted(word: &str) -> String {
    match shlex::split(word).as_deref() {
        Some([one]) => one.clone(),
        _ => word.into(),
    }
}
