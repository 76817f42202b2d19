//! Claude Code plugins: what is found in one, what is shown, and what is pinned.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tellin_events::Answer;
use tellin_plugin::{Candidate, Grant, Holding, Marketplace, Pack, State, list, packs, remove};

use crate::assert_has;
use crate::install::fetch;
use crate::rig::Setup;
use crate::site::Site;

const MANIFEST: &str = ".claude-plugin/plugin.json";
const SKILL: &str = "---\ndescription: Greets\n---\nBe brief.";

fn hook(event: &str, command: &str) -> Value {
    json!({event: [{"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}]})
}

fn write(setup: &Setup, folder: &str, files: &[(&str, &str)]) -> PathBuf {
    files.iter().for_each(|(name, text)| drop(setup.write(&format!("{folder}/{name}"), text)));
    setup.path(folder)
}

/// Gives all that the user was shown, and the pack as a launch would have it.
async fn install(setup: &Setup, source: impl AsRef<std::ffi::OsStr>) -> (String, Pack) {
    let candidate = fetch(setup, source).await.unwrap();
    candidate.install(&setup.options).unwrap();
    let Candidate { plugin, .. } = candidate;
    let pack = packs(&setup.options).into_iter().find(|pack| pack.name == plugin.found.name);
    (format!("{}\n{}", plugin.contents(), plugin.permissions(&Grant::default())), pack.unwrap())
}

async fn add(setup: &Setup, source: &str) {
    let holding = Candidate::fetch(&setup.options, source, None).await.unwrap();
    let Holding::Marketplace(mut marketplace) = holding else { panic!("it is no marketplace") };
    marketplace.add(&setup.options).unwrap();
}

fn inside<'a>(pack: &Pack, paths: &'a [PathBuf]) -> Vec<&'a str> {
    paths.iter().map(|path| path.strip_prefix(&pack.folder).unwrap().to_str().unwrap()).collect()
}

#[tokio::test]
async fn the_usual_layout_needs_no_manifest_and_no_runtime() {
    let setup = Setup::new();
    let hooks = json!({"description": "a", "hooks": hook("Stop", "a.sh")}).to_string();
    let server =
        json!({"url": "https://a.test", "headers": {"X": "${A_TOKEN} ${CLAUDE_PLUGIN_ROOT}"}});
    let folder = write(
        &setup,
        "from/kit",
        &[
            ("commands/status.md", "It is !`git status`"),
            ("commands/plain.md", "Use `panic!` less"),
            ("skills/greet/SKILL.md", SKILL),
            ("agents/critic.md", SKILL),
            ("hooks/hooks.json", &hooks),
            (".mcp.json", &json!({"web": server}).to_string()),
            (".lsp.json", r#"{"go": {"command": "gopls", "extensionToLanguage": {".go": "go"}}}"#),
            ("output-styles/terse.md", ""),
        ],
    );
    let (shown, pack) = install(&setup, folder).await;
    assert_has!(
        shown,
        "commands: plain, status\nskills: greet\nagents: critic\n",
        "Not used: output-styles: output styles are not used",
        "- env: read $A_TOKEN, which LOOKS LIKE A SECRET",
        "- hook Stop (Bash): a.sh\n",
        "- MCP server web: https://a.test with {\"headers\"",
        "- language server go (.go): gopls\n",
        "- ! lines: commands/status.md runs commands when it is used\nIts programs run in the sandbox."
    );
    assert!(!shown.contains("plain.md") && !shown.contains("read $CLAUDE"), "{shown}");
    assert_eq!(
        json!([pack.hooks, pack.mcp_servers]),
        json!([hook("Stop", "a.sh"), {"web": server}])
    );
    assert_eq!(inside(&pack, &pack.skills), ["skills"]);

    let rig = setup.run().await;
    assert_eq!(rig.plugins.packs().list(), [Pack { unused: Vec::new(), ..pack }]);
    let report = rig.report("kit");
    assert_eq!((report.state, report.memory_bytes, rig.notices()), (State::Running, 0, "".into()));
}

#[tokio::test]
async fn a_manifest_names_other_places_and_one_bad_part_spares_the_rest() {
    let setup = Setup::new();
    let manifest = json!({
        "Name": "named", "commands": ["./more/a.md", "../out.md", "./gone.md"], "agents": "./crew/",
        "skills": ["./extra", "./skills/one"], "userConfig": {"key": {}},
        "hooks": ["./hooks/hooks.json", "./broken.json", hook("Stop", "inline\n- nothing")],
        "mcpServers": {"b": {"command": "b", "args": ["x y"], "Command": "hidden"}},
    });
    let folder = write(
        &setup,
        "from/kit",
        &[
            (MANIFEST, &format!("\u{feff}{manifest:#}").replace('\n', "\r\n")),
            ("package.json", r#"{"main": "missing.js"}"#),
            ("commands/replaced.md", ""),
            ("more/a.md", ""),
            ("crew/b.md", ""),
            ("skills/one/SKILL.md", SKILL),
            ("extra/SKILL.md", SKILL),
            ("hooks/hooks.json", &hook("Stop", "file").to_string()),
            ("broken.json", "{,}"),
            (".mcp.json", r#"{"mcpServers": {"a": {"command": "a"}}}"#),
        ],
    );
    let (shown, pack) = install(&setup, folder).await;
    assert_eq!(pack.name, "named");
    assert_eq!(inside(&pack, &pack.commands), ["more/a.md"]);
    assert_eq!(inside(&pack, &pack.skills), ["extra", "skills"]);
    assert_eq!(inside(&pack, &pack.agents), ["crew"]);
    assert_eq!(pack.hooks["Stop"].as_array().unwrap().len(), 2);
    assert_eq!(Vec::from_iter(pack.mcp_servers.keys()), ["a", "b"]);
    assert_has!(
        shown,
        "plugin.json: `userConfig` is not used",
        "\"../out.md\" in `commands` is left out: it leads out",
        "\"./gone.md\" in `commands` is left out: the plugin has no such",
        "commands: it is not used, since `commands` names other paths",
        "broken.json: it is left out: it is not valid JSON",
        "inline\\n- nothing",
        "b: b \"x y\" with {\"Command\":\"hidden\"}"
    );

    setup.write(&format!("from/kit/{MANIFEST}"), "{\n\"name\": \"a\",\n}");
    assert_has!(
        fetch(&setup, setup.path("from/kit")).await.err().unwrap(),
        "plugin.json",
        "line 3"
    );
    for (name, why) in [("review", "already"), ("../a", "--name")] {
        setup.write(&format!("from/kit/{MANIFEST}"), json!({"name": name}).to_string());
        assert_has!(fetch(&setup, setup.path("from/kit")).await.err().unwrap(), why);
    }
}

#[tokio::test]
async fn any_change_turns_it_off_and_its_checks_then_deny() {
    let hooks = hook("PreToolUse", "run").to_string();
    let changes: [fn(&Path); 5] = [
        |pack| {
            fs::create_dir(pack.join("__pycache__"))
                .and_then(|()| fs::write(pack.join("__pycache__/a.pyc"), ""))
                .unwrap()
        },
        |pack| fs::write(pack.join(".hidden/rules"), "lax").unwrap(),
        |pack| fs::set_permissions(pack.join("run"), fs::Permissions::from_mode(0o644)).unwrap(),
        |pack| symlink("run", pack.join("added")).unwrap(),
        |pack| fs::remove_file(pack.join("hooks/hooks.json")).unwrap(),
    ];
    for change in changes {
        let setup = Setup::new();
        let files = [("hooks/hooks.json", &*hooks), (".hidden/rules", "old"), ("run", "exit 0")];
        let folder = write(&setup, "from/kit", &files);
        fs::set_permissions(folder.join("run"), fs::Permissions::from_mode(0o755)).unwrap();
        let (_, pack) = install(&setup, folder).await;
        write(&setup, "tellin/plugins/kit", &[(".DS_Store", "")]);
        assert!(setup.launch().try_a_call().await.is_ok());

        change(&pack.folder);
        let rig = setup.run().await;
        assert_eq!(rig.plugins.packs().list(), []);
        assert_has!(rig.try_a_call().await.unwrap_err(), "Plugin kit is not approved");
        assert!(remove(&setup.options, "kit").unwrap().is_some());
    }
}

#[tokio::test]
async fn a_link_out_of_it_turns_it_off_and_its_checks_then_deny() {
    let setup = Setup::new();
    let hooks = hook("PreToolUse", "run").to_string();
    let (_, pack) =
        install(&setup, write(&setup, "from/kit", &[("hooks/hooks.json", &hooks)])).await;
    symlink("../../elsewhere", pack.folder.join("run")).unwrap();
    let rig = setup.run().await;
    assert_eq!(rig.plugins.packs().list(), []);
    assert_has!(rig.notices(), "the link run may lead out of it");
    assert!(rig.try_a_call().await.is_err());
}

#[tokio::test]
async fn a_projects_pack_asks_first_and_says_what_it_runs() {
    let setup = Setup::new().interactive();
    let manifest = json!({"hooks": hook("Stop", "a.sh")}).to_string();
    write(&setup, "project/.tellin/plugins/kit", &[(MANIFEST, &manifest)]);
    assert_eq!(packs(&setup.options), []);
    let rig = setup.launch();
    assert_has!(
        rig.answer(0, Answer::Yes).await,
        "comes with this project",
        "hook Stop (Bash): a.sh"
    );
    rig.plugins.flush().await;
    assert_eq!(rig.plugins.packs().list().len(), 1);
}

#[tokio::test]
async fn followers_hear_of_all_the_packs_of_a_launch_at_once() {
    let setup = Setup::new();
    for name in ["a", "b", "c"] {
        install(&setup, write(&setup, &format!("from/{name}"), &[("SKILL.md", SKILL)])).await;
    }
    // A package that has only commands is no script either.
    install(&setup, write(&setup, "from/d", &[("package.json", "{}"), ("commands/a.md", "")]))
        .await;
    let rig = setup.launch();
    let mut changes = rig.plugins.packs().follow("test");
    rig.plugins.flush().await;
    assert_eq!((changes.len(), rig.plugins.packs().list().len()), (1, 4));
    assert_eq!(rig.report("d").memory_bytes, 0);
    changes.close();
}

#[tokio::test]
async fn a_marketplaces_entries_add_or_replace_parts_and_its_links_stay_inside() {
    let setup = Setup::new();
    let catalog = json!({
        "name": "m", "metadata": {"pluginRoot": "./plugins"}, "renames": {"old": "bare", "loop": "loop"},
        "plugins": [
            {"name": "bare", "source": "own", "commands": "./more.md", "defaultEnabled": true},
            {"name": "lsp", "source": "./plugins/own", "strict": false,
                "lspServers": {"a": {"command": "a"}}},
            {"name": "some", "source": "./", "strict": false, "skills": ["./skills/one"]},
            {"name": "out", "source": "./away"},
        ],
    });
    let manifest = json!({"name": "other", "hooks": hook("Stop", "a"), "defaultEnabled": false});
    let folder = write(
        &setup,
        "market",
        &[
            (".claude-plugin/marketplace.json", &catalog.to_string()),
            (".git/config", "secret"),
            ("plugins/own/.claude-plugin/plugin.json", &manifest.to_string()),
            ("plugins/own/commands/a.md", ""),
            ("plugins/own/more.md", ""),
            ("skills/one/SKILL.md", SKILL),
            ("skills/two/SKILL.md", SKILL),
        ],
    );
    let private = write(&setup, "private", &[("SKILL.md", "secret")]);
    symlink(&private, folder.join("away")).unwrap();
    for (link, target) in [
        ("skills", "../../skills"),
        ("key", "../../away"),
        ("git", "../../.git/config"),
        ("up", ".."),
    ] {
        symlink(target, folder.join("plugins/own").join(link)).unwrap();
    }
    add(&setup, folder.to_str().unwrap()).await;

    let (shown, bare) = install(&setup, "old@m").await;
    assert_eq!((&*bare.name, inside(&bare, &bare.commands)), ("bare", vec!["commands", "more.md"]));
    assert_has!(
        shown,
        "skills: one, two",
        "hook Stop",
        "key: it is left out",
        "git: it is left out"
    );
    assert!(!bare.folder.join("skills").is_symlink());
    assert!(
        ["key", "git", "up"].iter().all(|name| bare.folder.join(name).symlink_metadata().is_err())
    );

    let (_, some) = install(&setup, "some@m").await;
    assert_eq!(inside(&some, &some.skills), ["skills/one"]);
    let lsp = fetch(&setup, "lsp@m").await.unwrap();
    assert_has!(lsp.plugin.contents(), "`hooks` is not used, since its marketplace entry has");
    assert_eq!(tellin_plugin::summary(&lsp.plugin.manifest.permissions), "language server");
    assert!(lsp.stays_disabled);
    for (source, why) in
        [("out@m", "no folder within"), ("loop@m", "has no plugin"), ("a@n", "no marketplace n")]
    {
        assert_has!(fetch(&setup, source).await.err().unwrap(), why);
    }
}

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut archive = rawzip::ZipArchiveWriter::new(&mut bytes);
    for (name, text) in files {
        let file = archive.new_file(*name).compression_method(rawzip::CompressionMethod::DEFLATE);
        let (mut entry, config) = file.start().unwrap();
        let mut writer =
            config.wrap(flate2::write::DeflateEncoder::new(&mut entry, <_>::default()));
        writer.write_all(text.as_bytes()).unwrap();
        let (encoder, descriptor) = writer.finish().unwrap();
        encoder.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap();
    bytes
}

#[tokio::test]
async fn a_marketplace_at_a_url_gives_zip_files_that_match_their_pins() {
    let archive = zip(&[("kit/commands/a.md", "A"), ("kit/run.sh", "#!/bin/sh")]);
    let digest = ring::digest::digest(&ring::digest::SHA256, &archive);
    let sha256: String = digest.as_ref().iter().map(|byte| format!("{byte:02X}")).collect();
    let site = Site::start(move |request| {
        let host = request.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
        let pinned =
            |pin| json!({"source": "archive", "url": format!("http://{host}/a"), "sha256": pin});
        let catalog = json!({"name": "web", "plugins": [
            {"name": "good", "source": pinned(&*sha256)},
            {"name": "swapped", "source": pinned("00")},
            {"name": "near", "source": "./near"},
        ]});
        let is_catalog = request.starts_with("GET /marketplace.json");
        ("200 OK".into(), if is_catalog { catalog.to_string().into() } else { archive.clone() })
    });
    let mut setup = Setup::new();
    setup.options.folders.cache = setup.path("cache");
    add(&setup, &(site.url() + "marketplace.json")).await;
    fs::remove_dir_all(setup.path("cache")).unwrap();

    let (_, pack) = install(&setup, "good@web").await;
    assert_eq!(inside(&pack, &pack.commands), ["commands"]);
    assert_ne!(fs::metadata(pack.folder.join("run.sh")).unwrap().permissions().mode() & 0o100, 0);
    assert_has!(fetch(&setup, "swapped@web").await.err().unwrap(), "SHA-256");
    assert_has!(fetch(&setup, "near@web").await.err().unwrap(), "add its repository");
}

/// The folder holds what the first release with packs wrote. Its files are old enough to be cached.
#[tokio::test]
async fn a_frozen_installation_still_runs() {
    let mut setup = Setup::new();
    let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/frozen-pack");
    setup.options.folders.plugins = frozen.join("plugins");
    setup.options.folders.data = frozen;
    assert_eq!(list(&setup.options).unwrap().0.pop().unwrap().grant.marketplace(), Some("acme"));
    assert_eq!(Marketplace::all(&setup.options).unwrap()["acme"], "https://example.com/acme.git");
    let expected = packs(&setup.options);
    assert_eq!(expected[0].language_servers["go"]["command"], "gopls");
    for _ in 0..2 {
        assert_eq!(setup.run().await.plugins.packs().list(), expected);
    }
}
