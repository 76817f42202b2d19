//! `/compact [what to keep]` asks for a compaction. The host does the work, and the status row
//! follows its events, so there is nothing to show here.

use tellin_sdk::{Command, Plugin, agent, permissions};

tellin_sdk::plugin!(init);

fn init(plugin: &mut Plugin) {
    permissions::agent();
    let command = Command::new("compact", "Summarise earlier context to free space");
    plugin.command(command.hint("[what to keep]"), |args| {
        Ok(agent::compact(Some(args.trim()).filter(|keep| !keep.is_empty()))?)
    });
}
