//! What the user has decided about each plugin, and whether that covers the code at hand.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tellin_base::stored;
use tellin_base::{Result, error};

use crate::contract::manifest::{Hook, Manifest};
use crate::contract::permission::{Permissions, describe};
use crate::store::code::Code;
use crate::store::discovery::{Found, Origin, is_plugin_name};
use crate::store::settings::{Folders, PluginSettings};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Grants {
    /// By `Found::key`.
    pub plugins: BTreeMap<String, Grant>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    /// Of the code that the user approved.
    pub digest: Option<String>,
    /// Whether `digest` is of all of a folder. Without this, it is of the scripts and JSON alone.
    pub covers_assets: bool,
    pub permissions: Permissions,
    /// See [`Manifest::safeguards`].
    pub safeguards: BTreeSet<Hook>,
    /// Where `tellin plugin install` took it from. Such a plugin is pinned to `digest`.
    pub installed_from: Option<String>,
    /// The digest that it had then. `digest` moves on when the user approves an edit.
    pub installed_as: Option<String>,
    /// The user took the permissions back, which even a bundled plugin then has to ask for.
    pub revoked: bool,
    pub disabled: bool,
}

/// The two halves of `NAME@MARKETPLACE`.
pub(crate) fn listed_in(source: &str) -> Option<(&str, &str)> {
    source.split_once('@').filter(|(name, market)| is_plugin_name(name) && is_plugin_name(market))
}

impl Grants {
    fn path(folders: &Folders) -> PathBuf {
        folders.data.join("plugin-grants.json")
    }

    pub(crate) fn read(folders: &Folders) -> Result<Self> {
        stored::read(&Self::path(folders))
    }

    pub(crate) fn of(&self, plugin: &Found) -> Grant {
        self.plugins.get(&plugin.key()).cloned().unwrap_or_default()
    }

    pub(crate) fn change(
        folders: &Folders,
        plugin: &Found,
        change: impl FnOnce(&mut Grant),
    ) -> Result<()> {
        stored::update(&Self::path(folders), |grants: &mut Grants| {
            change(grants.plugins.entry(plugin.key()).or_default());
            grants.plugins.retain(|_, grant| *grant != Grant::default());
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Enable,
    Disable,
    /// Disables it, and has it ask afresh when it is enabled.
    Revoke,
}

impl Decision {
    pub(crate) fn check(self, name: &str, settings: &PluginSettings) -> Result<()> {
        if self == Decision::Enable && !settings.enabled {
            return Err(error!(
                "config.toml has `enabled = false` under [plugins.{name}]."; "Remove that line."
            ));
        }
        Ok(())
    }

    pub(crate) fn apply(self, grant: &mut Grant) {
        grant.disabled = self != Decision::Enable;
        if self == Decision::Revoke {
            grant.revoke();
        }
    }
}

/// The facts about one version of a plugin that decide whether it may run.
#[derive(Clone, Copy, Debug)]
pub struct Standing<'a> {
    pub origin: Origin,
    pub digest: &'a str,
    /// A sandboxed command could have written this code.
    pub exposed: bool,
    /// `--trust-project` covers this code.
    pub trusted_by_flag: bool,
    /// `--grant` covers this code.
    pub granted_by_flag: bool,
}

/// Why the user has to be asked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    /// A project's plugin, in a version that the user has not approved.
    Untrusted,
    /// The code differs from what was approved, and may not keep its grant unasked.
    Changed,
    WantsMore,
}

impl Grant {
    pub fn approve(&mut self, digest: &str, manifest: &Manifest) {
        self.pin(digest);
        self.permissions = manifest.permissions.clone();
        self.safeguards = manifest.safeguards();
        self.revoked = false;
    }

    /// The marketplace that it was installed from.
    pub fn marketplace(&self) -> Option<&str> {
        Some(listed_in(self.installed_from.as_deref()?)?.1)
    }

    pub(crate) fn pin(&mut self, digest: &str) {
        (self.digest, self.covers_assets) = (Some(digest.into()), true);
    }

    /// `code` without the files that an approval of its scripts alone did not cover.
    pub(crate) fn narrow(&self, code: Code) -> Code {
        let scripts = (self.digest.is_some() && !self.covers_assets).then(|| code.scripts_alone());
        scripts.flatten().filter(|it| self.digest.as_ref() == Some(&it.digest)).unwrap_or(code)
    }

    /// `wanted` in plain words, marking how it differs from any earlier approval.
    pub fn compare(&self, wanted: &Permissions) -> String {
        describe(wanted, self.digest.as_ref().map(|_| &self.permissions))
    }

    pub fn revoke(&mut self) {
        (self.digest, self.permissions, self.revoked) = (None, Permissions::new(), true);
    }

    /// Whether the code may run at all, whatever it asks for.
    pub fn trusts(&self, code: Standing) -> bool {
        code.origin != Origin::Project
            || code.trusted_by_flag
            || self.digest.as_deref() == Some(code.digest)
    }

    pub fn doubt(&self, code: Standing, wanted: &Permissions) -> Option<Doubt> {
        let changed = self.digest.as_deref().is_some_and(|approved| approved != code.digest);
        // Code that gives up its guard asks for nothing, and must not slip through for that.
        let has_stake = !wanted.is_empty() || !self.safeguards.is_empty();
        let pinned = self.installed_from.is_some()
            || has_stake && (code.exposed || code.origin == Origin::Project);
        if !self.trusts(code) {
            Some(Doubt::Untrusted)
        } else if !self.revoked && (code.granted_by_flag || code.origin == Origin::Bundled) {
            None
        } else if changed && pinned {
            Some(Doubt::Changed)
        } else if !wanted.is_subset(&self.permissions) && !code.granted_by_flag {
            Some(Doubt::WantsMore)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Permission::{Agent, Session};

    fn code(origin: Origin, digest: &str) -> Standing<'_> {
        Standing { origin, digest, exposed: false, trusted_by_flag: false, granted_by_flag: false }
    }

    fn approved() -> Grant {
        Grant { digest: Some("old".into()), permissions: [Session].into(), ..Grant::default() }
    }

    #[test]
    fn the_users_own_plugin_asks_again_only_for_more() {
        let edited = code(Origin::User, "new");
        assert_eq!(Grant::default().doubt(edited, &[].into()), None);
        assert_eq!(approved().doubt(edited, &[Session].into()), None);
        assert_eq!(approved().doubt(edited, &[Session, Agent].into()), Some(Doubt::WantsMore));
    }

    #[test]
    fn code_that_a_command_could_write_does_not_inherit_a_grant() {
        let edited = Standing { exposed: true, ..code(Origin::User, "new") };
        assert_eq!(approved().doubt(edited, &[Session].into()), Some(Doubt::Changed));
        let guard = Grant { safeguards: [Hook::Guard].into(), ..approved() };
        assert_eq!(guard.doubt(edited, &[].into()), Some(Doubt::Changed));
    }

    #[test]
    fn an_installed_plugin_is_pinned_even_without_permissions() {
        let grant = Grant { installed_from: Some("x".into()), ..approved() };
        assert_eq!(grant.doubt(code(Origin::User, "old"), &[].into()), None);
        assert_eq!(grant.doubt(code(Origin::User, "new"), &[].into()), Some(Doubt::Changed));
    }

    #[test]
    fn a_project_needs_trust_and_a_grant_separately() {
        let new = code(Origin::Project, "new");
        let wanted = [Session].into();
        assert_eq!(approved().doubt(new, &[].into()), Some(Doubt::Untrusted));
        let granted = Standing { granted_by_flag: true, ..new };
        assert_eq!(approved().doubt(granted, &wanted), Some(Doubt::Untrusted));
        let trusted = Standing { trusted_by_flag: true, ..new };
        assert_eq!(approved().doubt(trusted, &wanted), Some(Doubt::Changed));
        assert_eq!(approved().doubt(Standing { granted_by_flag: true, ..trusted }, &wanted), None);
    }

    #[test]
    fn a_grant_from_a_later_release_opens_and_keeps_what_it_holds() {
        let permissions = serde_json::json!(["session", {"camera": {"side": "front"}}]);
        let stored = serde_json::json!({"permissions": permissions, "safeguards": ["doorman"]});
        let grant: Grant = serde_json::from_value(stored).unwrap();
        assert_eq!(grant.doubt(code(Origin::User, "x"), &[Session].into()), None);
        assert_eq!(serde_json::json!(grant.permissions), permissions);
    }

    #[test]
    fn a_bundled_plugin_is_granted_until_revoked() {
        let mut grant = Grant::default();
        assert_eq!(grant.doubt(code(Origin::Bundled, "x"), &[Agent].into()), None);
        grant.revoke();
        assert_eq!(
            grant.doubt(code(Origin::Bundled, "x"), &[Agent].into()),
            Some(Doubt::WantsMore)
        );
    }
}
