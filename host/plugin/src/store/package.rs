//! What a plugin's folder holds besides its code: dependencies, programs, commands and skills.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::store::code::{Files, MANIFEST, Script};
use crate::store::resolve::{follow, join, parse_manifest};

/// The folders whose Markdown files become commands, skills and agents.
const PROMPT_FOLDERS: [&str; 3] = ["commands/", "skills/", "agents/"];

/// A `package.json`, or null where there is none.
pub(crate) struct Description(pub Value);

impl Description {
    pub(crate) fn of(files: &Files, package: &str) -> Self {
        let name = join(package, MANIFEST);
        Self(files.get(&name).and_then(|text| parse_manifest(&name, text).ok()).unwrap_or_default())
    }

    pub(crate) fn version(&self) -> Option<&str> {
        self.0["version"].as_str()
    }

    /// The packages that it cannot do without.
    pub(crate) fn required(&self) -> impl Iterator<Item = &String> {
        let peers = self.names("peerDependencies");
        let peers = peers.filter(|name| self.0["peerDependenciesMeta"][name]["optional"] != true);
        let all = self.names("dependencies").chain(peers);
        all.filter(|name| self.0["optionalDependencies"][name].is_null())
    }

    fn names(&self, field: &str) -> impl Iterator<Item = &String> + use<'_> {
        self.0[field].as_object().into_iter().flat_map(|packages| packages.keys())
    }

    /// The file that its `bin` gives for a program.
    fn bin(&self, program: &str) -> Option<&str> {
        let own_name = self.0["name"].as_str().and_then(|name| name.rsplit('/').next());
        let only = self.0["bin"].as_str().filter(|_| own_name == Some(program));
        only.or(self.0["bin"][program].as_str())
    }
}

pub(crate) fn is_dependency(file: &str) -> bool {
    file.starts_with("node_modules/")
}

fn is_prompt(file: &str) -> bool {
    PROMPT_FOLDERS.iter().any(|folder| file.starts_with(folder))
        && file.get(file.len() - 3..).is_some_and(|ending| ending.eq_ignore_ascii_case(".md"))
}

/// Whether there are commands or skills, and no code but what they carry themselves.
pub(crate) fn has_only_prompts(files: &Files) -> bool {
    let is_code = |file: &String| {
        let is_carried = PROMPT_FOLDERS.iter().any(|folder| file.starts_with(folder));
        !is_carried && !is_dependency(file) && super::code::is_script(file.as_ref())
    };
    files.keys().any(|file| is_prompt(file)) && !files.keys().any(is_code)
}

impl Script {
    pub(crate) fn has_prompts(&self) -> bool {
        self.modules.keys().any(|file| is_prompt(file))
    }

    /// The file of one of its programs: by its path, or by a name in the `bin` of the plugin or of
    /// a package that it depends on.
    pub(crate) fn program(&self, name: &str) -> Option<String> {
        let own = Description::of(&self.modules, "");
        let direct = own.names("dependencies").chain(own.names("optionalDependencies"));
        let packages = direct.map(|name| format!("node_modules/{name}"));
        let named = std::iter::once(String::new()).chain(packages).find_map(|package| {
            follow(&package, Description::of(&self.modules, &package).bin(name)?).ok()
        });
        named.or(Some(name.into())).filter(|file| self.modules.contains_key(file))
    }

    /// Its commands, skills, agents and dependencies, one kind to a line.
    pub(crate) fn contents(&self) -> String {
        let prompts = |folder: &'static str| {
            let files = self.modules.keys().filter(|file| is_prompt(file));
            files.filter_map(move |file| file.strip_prefix(folder))
        };
        let commands = prompts("commands/").filter_map(|file| file.rsplit('/').next());
        let commands = commands.map(|name| format!("/{}", &name[..name.len() - 3]));
        let skills = prompts("skills/").filter_map(|file| file.rsplit_once('/'));
        let skills = skills.filter(|(_, file)| file.eq_ignore_ascii_case("SKILL.md"));
        let packages = self.modules.keys().filter_map(|file| {
            let folder = file.strip_suffix(MANIFEST)?.strip_suffix('/')?;
            let name = folder.rsplit_once("node_modules/")?.1;
            let is_package = name.matches('/').count() == usize::from(name.starts_with('@'));
            let description = is_package.then(|| Description::of(&self.modules, folder))?;
            Some(format!("{name}@{}", description.version().unwrap_or("?")))
        });
        let lines: [(&str, BTreeSet<String>); 4] = [
            ("Markdown commands", commands.collect()),
            ("skills", skills.map(|(folder, _)| folder.into()).collect()),
            ("agents", prompts("agents/").map(|file| file[..file.len() - 3].into()).collect()),
            ("dependencies", packages.collect()),
        ];
        let lines = lines.into_iter().filter(|(_, names)| !names.is_empty());
        let line = |(kind, names): (&str, BTreeSet<String>)| {
            let names = Vec::from_iter(names).join(", ").replace(char::is_control, " ");
            format!("{kind}: {names}")
        };
        lines.map(line).collect::<Vec<_>>().join("\n")
    }
}
