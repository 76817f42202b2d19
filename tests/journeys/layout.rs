//! The crates' dependency rules.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// Each host crate's own dependencies.
fn dependencies() -> BTreeMap<String, BTreeSet<String>> {
    let crates = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/host")).unwrap().map(|entry| {
        let folder = entry.unwrap().path();
        let manifest: toml::Table =
            fs::read_to_string(folder.join("Cargo.toml")).unwrap().parse().unwrap();
        let names = manifest["dependencies"].as_table().unwrap().keys().cloned().collect();
        (folder.file_name().unwrap().to_str().unwrap().to_owned(), names)
    });
    crates.collect()
}

#[test]
fn a_crate_depends_only_on_those_below_it() {
    let allowed = BTreeMap::from([
        ("events", ""),
        ("base", ""),
        ("session", "events base"),
        ("model", "events base"),
        ("sandbox", "events base"),
        ("snapshot", "base"),
        ("agent", "events base session model"),
        ("tools", "events base session sandbox snapshot agent"),
        ("mcp", "events base session sandbox agent tools"),
        ("plugin", "events base session model sandbox agent tools"),
        ("app", "events base session model sandbox snapshot agent tools mcp plugin"),
        ("tui", "events base session agent"),
        ("acp", "events base session model agent mcp app"),
        ("cli", "events base session model sandbox agent tools plugin app tui acp"),
    ]);
    for (name, uses) in dependencies() {
        for used in uses.iter().filter_map(|used| used.strip_prefix("tellin-")) {
            assert!(
                allowed[&*name].split(' ').any(|below| below == used),
                "{name} must not depend on {used}"
            );
        }
    }
}

#[test]
fn one_crate_knows_wasmtime_and_one_the_terminal() {
    let all = dependencies();
    for (library, owner) in [("wasmtime", "plugin"), ("ratatui", "tui"), ("crossterm", "tui")] {
        let users =
            all.iter().filter(|(_, uses)| uses.iter().any(|used| used.starts_with(library)));
        assert_eq!(users.map(|(name, _)| name).collect::<Vec<_>>(), [owner]);
    }
}

#[test]
fn each_layer_of_the_plugin_host_uses_only_those_below_it() {
    let layers = ["contract", "store", "live", "imports", "runtime", "manage", "supervisor"];
    for (index, layer) in layers.iter().enumerate() {
        let folder = format!("{}/host/plugin/src/{layer}", env!("CARGO_MANIFEST_DIR"));
        let mut paths = vec![std::path::PathBuf::from(folder)];
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            let source = fs::read_to_string(&path).unwrap();
            for above in &layers[index + 1..] {
                assert!(!source.contains(&format!("crate::{above}")), "{path:?} uses {above}");
            }
        }
    }
}
