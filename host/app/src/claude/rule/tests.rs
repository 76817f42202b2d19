use serde_json::json;
use tellin_sandbox::Sandbox;

use super::*;

struct Rig {
    folder: tempfile::TempDir,
    sandbox: Sandbox,
}

impl Rig {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path().canonicalize().unwrap();
        std::fs::create_dir(home.join("pro[j]ect")).unwrap();
        let sandbox = Sandbox::new(&home.join("pro[j]ect"), <_>::default(), <_>::default());
        Self { sandbox: sandbox.with_environment([("HOME", home.to_str().unwrap())]), folder }
    }

    fn parse(&self, rule: &str) -> Result<Rule, String> {
        let policy = self.sandbox.policy();
        let (current, home) = (&*policy.workspace, policy.home.as_deref().unwrap());
        Rule::parse(rule, Anchors { current, source: current, home })
    }

    /// Each case is a rule, the values that it restricts and those that it does not.
    #[track_caller]
    fn check(&self, tool: &str, parameter: &str, cases: &[(&str, &[&str], &[&str])]) {
        for (rule, restricted, free) in cases {
            let parsed = self.parse(rule).unwrap();
            for value in restricted.iter().chain(*free) {
                let input = json!({ parameter: value });
                let restricts = parsed.restricts(&Call::new(tool, &input, &self.sandbox));
                assert_eq!(restricts, restricted.contains(value), "{rule} and {value}");
            }
        }
    }

    fn covers(&self, list: &str, tool: &str, input: Value) -> bool {
        let rules: Vec<_> = Rule::split(list).map(|rule| self.parse(rule).unwrap()).collect();
        Rule::cover(&rules, &Call::new(tool, &input, &self.sandbox))
    }
}

#[test]
fn a_command_rule_holds_for_each_part_of_a_line() {
    let pushes = [
        "git push",
        "git  push origin",
        "ls && git push",
        "ls; git push &",
        "ls |& git push",
        "ls\ngit push",
        "echo $(git push)",
        "echo \"`git push`\"",
        "(cd a; git push) > log",
        "if true; then git push; fi",
        "A=b git push",
        "timeout -s 9 30 nice git push",
        "env A=b git push",
        "echo a | xargs -n1 git push",
        "find . -exec git push ;",
        "/usr/bin/git 'push'",
        "g\\it pu\\\nsh",
        "true # \\\ngit push",
        "echo \\\\\ngit push",
        "true # \\\ngit pu\\\nsh",
        "cat <<'E'\na\\\nE\ngit push",
        "git 2>/dev/null push",
        "bash -lc 'ls; git push'",
        "eval git push",
        "git push; fi (",
    ];
    let others =
        ["git pushx", "echo git push", "git log -m 'a; git push'", "cat <<'E'\ngit push\nE"];
    Rig::new().check(
        "bash",
        "command",
        &[
            ("Bash(git push:*)", &pushes, &others),
            ("bash( git push * )", &pushes, &others),
            ("Bash(npm run build)", &["npm run build"], &["npm run build a"]),
            ("Bash(ls*)", &["lsof", "ls -l"], &["als"]),
            ("Bash(git * main)", &["git push origin main"], &["git push main2", "git main"]),
            ("Bash(curl * | sh)", &["cd a && curl x | sh"], &["curl x"]),
            ("Bash(export *)", &["export A=b"], &["A=b"]),
            ("Bash(rm *)", &["command rm a"], &["command -v rm"]),
            ("Bash", &["ls"], &[]),
            ("B*", &["ls"], &[]),
        ],
    );
}

#[test]
fn a_line_that_is_too_involved_matches_every_rule_and_no_list() {
    let rig = Rig::new();
    let (nested, repeated) = ("env eval ".repeat(200), format!("find {}", "-exec a ".repeat(5000)));
    let long = format!("cat <<'E'\n{}E", "words\n".repeat(20_000));
    for rule in ["Bash(rm:*)", "Edit(b)"] {
        rig.check("bash", "command", &[(rule, &[&nested, &repeated], &[&long])]);
    }
    assert!(!rig.covers("Bash(find:*)", "bash", json!({ "command": repeated })));
}

#[test]
fn a_skill_rule_takes_a_whole_name_a_last_name_or_a_plugin() {
    Rig::new().check(
        "skill",
        "name",
        &[
            ("Skill(Deploy)", &["deploy", "kit:deploy"], &["deploy2", "deploy:a"]),
            ("Skill(kit:*)", &["kit", "kit:deploy"], &["kitten"]),
            ("Skill(/kit:deploy *)", &["kit:deploy"], &["deploy"]),
        ],
    );
}

#[test]
fn a_path_rule_follows_its_anchor_and_shape() {
    let rig = Rig::new();
    let workspace = &rig.sandbox.policy().workspace;
    std::os::unix::fs::symlink(".env", workspace.join("link")).unwrap();
    std::os::unix::fs::symlink(rig.folder.path(), workspace.join("out")).unwrap();
    rig.check(
        "read",
        "path",
        &[
            (
                "Read(./.env)",
                &[".env", "a/.env", "a/../.env", "link", "$PWD/.ENV"],
                &["../.env", ".envrc"],
            ),
            ("Read(secrets/**)", &["secrets", "secrets/a/b", "lib/secrets/a"], &["secrets2/a"]),
            ("Read(/src/**)", &["src/a"], &["lib/src/a"]),
            ("Read(src/*.rs)", &["src/a.rs"], &["src/b/a.rs", "lib/src/a.rs"]),
            (
                "Read(~/notes/*.pdf)",
                &["~/notes/a.pdf", "$HOME/notes/a.pdf", "out/notes/a.pdf"],
                &["notes/a.pdf"],
            ),
            ("Read(out/notes/**)", &["~/notes/a"], &[]),
            ("Read(//**/*.pem)", &["/a/b.pem", "c.pem"], &["c.pem2"]),
            ("Read(../other/**)", &["~/other/a"], &["other/a"]),
            ("Read(**)", &["a"], &["../a"]),
            ("Edit(a)", &[], &["a"]),
        ],
    );
    rig.check("write", "path", &[("Edit(*.lock)", &["a/b.lock"], &["b"]), ("Edit", &["a"], &[])]);
    rig.check("edit", "path", &[("NotebookEdit", &["a.ipynb"], &["a.py"]), ("Write", &[], &["a"])]);
    rig.check(
        "bash",
        "command",
        &[
            (
                "Read(/a/key)",
                &["cat a/key", "cd a && head -1 key", "wc < a/key"],
                &["ls a/key", "grep a/key b"],
            ),
            (
                "Edit(/a/key)",
                &["echo >> a/key", "sed -i s/a/b/ a/key", "cp b a/key"],
                &["cp a/key b"],
            ),
        ],
    );
}

#[test]
fn domains_agents_servers_and_parameters_are_matched() {
    let rig = Rig::new();
    rig.check(
        "fetch",
        "url",
        &[
            (
                "WebFetch(domain:Example.com.)",
                &["https://a@EXAMPLE.com.:8/x"],
                &["https://a.example.com"],
            ),
            (
                "WebFetch(domain:*.example.com)",
                &["http://a.b.example.com"],
                &["http://example.com"],
            ),
            ("WebFetch(domain:example.*)", &["http://example.org"], &["http://example.a.test"]),
            ("WebFetch(domain:*)", &["http://a.test", "http://localhost"], &[]),
        ],
    );
    rig.check(
        "task",
        "agent",
        &[
            ("Agent(Explore)", &["explorer", " Explore"], &["worker", ""]),
            ("Task(general-purpose)", &["", "worker"], &["explorer"]),
            ("Agent(kit:reviewer)", &["kit:reviewer"], &["reviewer"]),
        ],
    );
    rig.check(
        "db__query",
        "table",
        &[
            ("mcp__db", &["a"], &[]),
            ("mcp__*", &["a"], &[]),
            ("mcp__db__q*", &["a"], &[]),
            ("mcp__db__query(table: user*)", &["users"], &["a"]),
            ("mcp__db2", &[], &["a"]),
        ],
    );
    rig.check("read", "path", &[("mcp__*", &[], &["a"]), ("*", &["a"], &[])]);
    let input = json!({"command": "ls", "background": true});
    let rule = rig.parse("Bash(run_in_background:true)").unwrap();
    assert!(rule.restricts(&Call::new("bash", &input, &rig.sandbox)));
}

#[test]
fn a_list_covers_a_call_only_if_it_covers_every_part() {
    let rig = Rig::new();
    let list = "Bash(git add:*), Bash(git commit *) Edit(src/**),Read";
    let runs = |command: &str| rig.covers(list, "bash", json!({ "command": command }));
    assert!(runs("git add . && git commit -m 'a; b' 2>&1"));
    for more in ["git add .; ls", "git add $(ls)", "git add > a", "A=b git add", "./git add", ""] {
        assert!(!runs(more), "{more}");
    }
    assert!(runs("git add \\\n  .") && !runs("git add . # \\\nls"));
    let writes = |path: &str| rig.covers(list, "write", json!({ "path": path }));
    assert!(writes("src/a/b") && !writes("lib/src/a") && !writes("src/../a"));
    assert!(rig.covers(list, "read", json!({})) && !rig.covers(list, "fetch", json!({})));
}

#[test]
fn a_rule_that_means_nothing_is_refused() {
    for rule in
        ["", "Bash(rm", "rm -rf", "WebFetch(a.test)", "Read(a[)", "Read(!a)", "mcp__a__b(c)"]
    {
        assert!(Rig::new().parse(rule).is_err(), "{rule}");
    }
    for path in ["a?".repeat(200_000), "{a,".repeat(200) + &"}".repeat(200)] {
        assert!(Rig::new().parse(&format!("Read({path})")).is_err());
    }
}
