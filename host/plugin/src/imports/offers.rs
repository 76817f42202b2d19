//! `offers`: tools and commands that come and go after `init`, under the same rules as there.

use std::sync::Arc;

use super::Guest;
use super::register::check_counts;
use crate::contract::api::offers;
use crate::contract::limits::label;
use crate::contract::manifest::Manifest;
use crate::contract::wit::Error;

impl Guest {
    /// It holds at once, so a prompt that the plugin sends next has the tool.
    fn change_offer(
        &mut self,
        change: impl FnOnce(&mut Manifest) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let link = self.link()?;
        if !link.plugin.rates.lock().offers.take(1.0) {
            return Err(link.over_limit("changes to its tools and commands; it must slow down"));
        }
        let mut offer = Manifest::clone(&link.plugin.published.lock());
        change(&mut offer)?;
        check_counts(&offer).map_err(refused)?;
        let offer = Arc::new(offer);
        link.plugin.status.lock().manifest = offer.clone();
        (link.services.publish)(&link.services, &link.plugin, offer);
        Ok(())
    }
}

fn refused(cause: tellin_base::Error) -> Error {
    Error::Invalid(format!("It is not registered: {cause}."))
}

fn unknown(noun: &str, name: String) -> Error {
    Error::NotFound(format!("The plugin has no {noun} {}.", label(name)))
}

impl offers::Host for Guest {
    fn begin(&mut self) -> Result<(), Error> {
        self.link()?;
        self.draft = Some(Ok(Manifest::default()));
        Ok(())
    }

    fn commit(&mut self) -> Result<(), Error> {
        self.link()?;
        let draft = self.draft.take().ok_or_else(|| Error::Invalid("Call begin first.".into()))?;
        let mut draft = draft.map_err(refused)?;
        let tools = std::mem::take(&mut draft.tools);
        let commands = std::mem::take(&mut draft.commands);
        if draft != Manifest::default() {
            return Err(refused("only tools and commands can be added after init".into()));
        }
        self.change_offer(|offer| {
            offer.tools.retain(|old| tools.iter().all(|new| new.spec.name != old.spec.name));
            offer
                .commands
                .retain(|old| !commands.iter().any(|new| new.name.eq_ignore_ascii_case(&old.name)));
            offer.tools.extend(tools);
            offer.commands.extend(commands);
            Ok(())
        })
    }

    fn remove_tool(&mut self, name: String) -> Result<(), Error> {
        self.change_offer(|offer| {
            let removed = offer.tools.extract_if(.., |tool| tool.spec.name == name).count();
            if removed == 0 { Err(unknown("tool", name)) } else { Ok(()) }
        })
    }

    fn remove_command(&mut self, name: String) -> Result<(), Error> {
        self.change_offer(|offer| {
            let removed = offer.commands.extract_if(.., |command| command.name == name).count();
            if removed == 0 { Err(unknown("command", name)) } else { Ok(()) }
        })
    }
}
