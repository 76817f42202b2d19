//! Finds the keys of a git config file that can make git run a program.

use super::grammar::{Entry, entries};

/// Sections in which any key runs a program or pulls in more configuration.
const SECTIONS: &[&str] = &[
    "alias",
    "browser",
    "credential",
    "difftool",
    "filter",
    "guitool",
    "hook",
    "imap",
    "include",
    "includeif",
    "instaweb",
    "man",
    "mergetool",
    "pager",
    "protocol",
    "sendemail",
];

/// Parts of key names, as in `core.sshCommand`, `core.hooksPath` and `diff.NAME.textconv`.
const NAME_PARTS: &[&str] = &[
    "askpass",
    "browser",
    "clean",
    "cmd",
    "command",
    "driver",
    "editor",
    "external",
    "difffilter",
    "fsmonitor",
    "gitproxy",
    "helper",
    "hook",
    "pager",
    "path",
    "program",
    "receivepack",
    "smudge",
    "strategy",
    "templatedir",
    "textconv",
    "tool",
    "uploadpack",
    "vcs",
    "viewer",
];

fn runs_a_program(entry: &Entry) -> bool {
    let name = entry.name();
    SECTIONS.contains(&entry.section().as_str())
        || NAME_PARTS.iter().any(|part| name.contains(part))
        || entry.value.as_ref().is_some_and(|value| value.trim_ascii_start().starts_with(b"!"))
}

/// `after` with the program-running keys of `before`. Other changes are kept where they can be
/// told apart; otherwise the answer is `before`.
pub(super) fn with_programs_of(before: &[u8], after: &[u8]) -> Vec<u8> {
    let (Some(old), Some(new)) = (programs(before), programs(after)) else {
        return before.to_vec();
    };
    let mut expected = old.iter().peekable();
    let (mut kept, mut copied) = (Vec::new(), 0);
    for entry in &new {
        if expected.next_if(|old| old.key == entry.key && old.value == entry.value).is_none() {
            kept.extend(&after[copied..entry.span.start]);
            copied = entry.span.end;
        }
    }
    kept.extend(&after[copied..]);
    if expected.next().is_none() { kept } else { before.to_vec() }
}

fn programs(config: &[u8]) -> Option<Vec<Entry>> {
    Some(entries(config)?.into_iter().filter(runs_a_program).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "[core]\n\tbare = false\n\teditor = vi\n";

    fn settle(after: &str) -> String {
        String::from_utf8(with_programs_of(BASE.as_bytes(), after.as_bytes())).unwrap()
    }

    #[test]
    fn harmless_changes_stay() {
        let after = format!("{BASE}[user]\n\tname = A\n[remote \"a]b\"]\n\turl = ../x # note\n");
        assert_eq!(settle(&after), after);
    }

    #[test]
    fn an_added_program_goes_however_it_is_spelled() {
        for added in [
            "[core]\n\tfsmonitor = evil\n",
            "[CORE] SshCommand=evil\n",
            "[user]\n\tname = x # \\\n\tpager = evil\n",
            "[filter.x]\nprocess = \"a\\\n evil\"\n",
            "[includeIf \"gitdir:/\"]\n\tpath = evil\n",
            "[core \"fsmonitor\0\"]\n\tx = evil\n",
            "[core \"sshCommand\0\"] x = evil\n",
            "[submodule \"s\"]\n\tupdate = \"\"!evil\n",
        ] {
            let settled = settle(&format!("{BASE}{added}[user]\n\temail = kept\n"));
            assert!(!settled.contains("evil") && settled.contains("kept"), "{settled}");
        }
    }

    #[test]
    fn a_changed_program_or_a_broken_file_is_put_back_whole() {
        assert_eq!(settle(&BASE.replace("vi", "evil")), BASE);
        assert_eq!(settle(&format!("{BASE}[core\n")), BASE);
    }
}
