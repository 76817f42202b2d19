//! Where MCP servers come from: the settings, a trusted `.mcp.json`, and the packs that are running.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use tellin_agent::Registrar;
use tellin_events::Level;
use tellin_mcp::{Mcp, McpJson, McpServer, Options, PackFolders};
use tellin_plugin::{Pack, Packs};
use tellin_tools::Toolbox;

use crate::sign_in::Desktop;
use crate::unused::say_once;
use crate::{Folders, Launch, Unused};

#[derive(Clone, Default)]
pub struct McpServers {
    pub servers: BTreeMap<String, McpServer>,
    pub faults: Vec<String>,
    pub unused: Vec<Unused>,
}

impl Launch {
    /// The faults include what is wrong with the project's other files. What the settings decide
    /// under a name holds for a namesake in `.mcp.json` or in a pack.
    pub fn mcp_servers(&self, packs: &[Pack]) -> McpServers {
        let decided = &self.settings.mcp;
        let mut found = McpServers { servers: decided.clone(), ..McpServers::default() };
        found.servers.retain(|_, server| !server.is_only_a_decision());
        found.faults.clone_from(&self.project.faults);
        if let Some((path, text)) = self.project.mcp_servers() {
            let parsed = tellin_mcp::parse_mcp_json(&text);
            for (name, mut server) in found.note(&self.folders.short(&path), parsed) {
                decided.get(&name).inspect(|decided| server.apply(decided));
                found.servers.insert(name, server);
            }
        }
        found.with_packs(packs, decided, &self.folders)
    }
}

impl McpServers {
    fn with_packs(
        mut self,
        packs: &[Pack],
        decided: &BTreeMap<String, McpServer>,
        folders: &Folders,
    ) -> Self {
        for pack in packs.iter().filter(|pack| !pack.mcp_servers.is_empty()) {
            let usual = Some(pack.folder.join(".mcp.json")).filter(|file| file.exists());
            let file = usual.unwrap_or_else(|| pack.folder.join(".claude-plugin/plugin.json"));
            let file = folders.short(&file);
            let parsed = tellin_mcp::parse_mcp_servers(&pack.mcp_servers);
            for (own_name, mut server) in self.note(&file, parsed) {
                server.pack =
                    Some(PackFolders { root: pack.folder.clone(), data: pack.data.clone() });
                match self.servers.entry(tellin_mcp::name_in_pack(&pack.name, &own_name)) {
                    Entry::Vacant(free) => {
                        decided.get(free.key()).inspect(|decided| server.apply(decided));
                        free.insert(server);
                    }
                    Entry::Occupied(taken) => {
                        let name = taken.key();
                        let what = format!(
                            "the server \"{own_name}\" is not used: another is called {name}"
                        );
                        self.unused.push(Unused { file: file.clone(), what });
                    }
                }
            }
        }
        self
    }

    /// Keeps what is to be said of a file, and gives its servers.
    fn note(&mut self, file: &str, parsed: McpJson) -> BTreeMap<String, McpServer> {
        self.faults.extend(parsed.problems.iter().map(|problem| format!("{file}: {problem}")));
        self.unused
            .extend(parsed.unused.into_iter().map(|what| Unused { file: file.into(), what }));
        parsed.servers
    }
}

/// Starts the servers, and has each pack's come and go with it.
pub(crate) fn start(registrar: Registrar, launch: &Launch, toolbox: &Toolbox, packs: Packs) -> Mcp {
    let folders = launch.folders.clone();
    let options = Options {
        toolbox: toolbox.clone(),
        sign_ins: folders.mcp_sign_ins(&toolbox.sandbox),
        browser: Arc::new(Desktop { home: folders.home.clone() }),
        added_folders: launch.options.add_dir.clone(),
    };
    let mcp = Mcp::new(&registrar, options);
    let mut changes = packs.follow("MCP servers");
    let (own, decided, running) =
        (launch.mcp_servers(&[]), launch.settings.mcp.clone(), mcp.clone());
    let mut told = Vec::new();
    let mut update = move || {
        let found = own.clone().with_packs(&packs.list(), &decided, &folders);
        for fault in found.faults.iter().filter(|fault| !told.contains(*fault)) {
            registrar.notice(Level::Warning, fault);
        }
        told = found.faults;
        say_once(&registrar, &folders, &found.unused);
        running.set(found.servers);
    };
    update();
    let closing = toolbox.sandbox.supervisor().closing.clone();
    tokio::spawn(closing.run_until_cancelled_owned(async move {
        while let Some(_loading) = changes.recv().await {
            update();
        }
    }));
    mcp
}
