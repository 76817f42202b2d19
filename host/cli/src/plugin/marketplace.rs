//! What the plugin subcommands do with a marketplace.

use anyhow::Result;
use tellin_base::text::{counted, shorten};
use tellin_plugin::{Marketplace, Options};

use super::manage::patiently;
use crate::output::{print, table};

/// How much of a plugin's description is listed.
const DESCRIPTION_BYTES: usize = 80;

/// `@NAME`, or a marketplace's bare name where nothing else has it.
pub(super) fn named<'a>(options: &Options, text: &'a str) -> Option<&'a str> {
    let is_added = || Marketplace::all(options).is_ok_and(|all| all.contains_key(text));
    let is_plugin = || {
        tellin_plugin::list(options)
            .is_ok_and(|(all, _)| all.iter().any(|it| it.found.name == text))
    };
    text.strip_prefix('@').or_else(|| (is_added() && !is_plugin()).then_some(text))
}

pub(super) fn show(marketplace: &Marketplace) -> Result<()> {
    let row = |(name, about): (String, tellin_base::Result<String>)| match about {
        Ok(description) => vec![name, shorten(&description, DESCRIPTION_BYTES).into()],
        Err(why) => vec![name, format!("Cannot be installed. {why}")],
    };
    let rows = Vec::from_iter(marketplace.plugins().into_iter().map(row));
    Ok(print(format_args!("{}\n\n{}", table(rows.iter()), summary(marketplace)))?)
}

pub(super) fn add(options: &Options, mut marketplace: Marketplace) -> Result<()> {
    marketplace.add(options)?;
    show(&marketplace)?;
    let name = &marketplace.name;
    Ok(print(format_args!("It is added. Install one with `tellin plugin install NAME@{name}`."))?)
}

pub(super) async fn update(options: &Options, name: &str) -> Result<()> {
    Ok(print(summary(&patiently(Marketplace::update(options, name)).await?))?)
}

pub(super) fn remove(options: &Options, name: &str) -> Result<()> {
    Marketplace::remove(options, name)?;
    Ok(print(format_args!(
        "Removed the marketplace {name}. Any plugins from it stay, and cannot be updated."
    ))?)
}

pub(super) fn list(options: &Options) -> Result<()> {
    let mut rows = vec![vec!["MARKETPLACE".into(), "SOURCE".into()]];
    let all = Marketplace::all(options)?;
    rows.extend(all.into_iter().map(|(name, source)| vec![format!("@{name}"), source]));
    if rows.len() > 1 {
        print(format_args!("\n{}", table(rows.iter())))?;
    }
    Ok(())
}

fn summary(marketplace: &Marketplace) -> String {
    let plugins = counted(marketplace.plugins().len(), "plugin");
    format!("The marketplace {} ({}) lists {plugins}.", marketplace.name, marketplace.source())
}
