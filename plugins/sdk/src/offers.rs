//! Tools and commands that come and go after `init`.

use std::cell::RefCell;

use crate::bindings::tellin::plugin::offers;
pub use crate::bindings::tellin::plugin::offers::{remove_command, remove_tool};
use crate::{HostError, Plugin};

thread_local! {
    /// The plugin's own lists are in use while one of its handlers runs.
    static ADDED: RefCell<Vec<Plugin>> = const { RefCell::new(Vec::new()) };
}

/// Offers the tools and commands that `register` adds, in place of the plugin's own namesakes.
pub fn add(register: impl FnOnce(&mut Plugin)) -> Result<(), HostError> {
    let mut added = Plugin::default();
    offers::begin()?;
    register(&mut added);
    offers::commit()?;
    ADDED.with_borrow_mut(|waiting| waiting.push(added));
    Ok(())
}

pub(crate) fn take_in(plugin: &mut Plugin) {
    for Plugin { tools, commands, .. } in ADDED.take() {
        plugin.tools.retain(|(old, _)| tools.iter().all(|(new, _)| new != old));
        plugin.tools.extend(tools);
        plugin.commands.retain(|old| commands.iter().all(|new| new.name != old.name));
        plugin.commands.extend(commands);
    }
}
