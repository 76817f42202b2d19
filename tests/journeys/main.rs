//! The real binary, headless and on a PTY, against servers on loopback.

mod acp;
mod authoring;
mod bundled;
#[cfg(target_os = "linux")]
mod claude_guards;
mod claude_hooks;
#[cfg(target_os = "linux")]
mod claude_rules;
mod compiled;
mod cost;
mod diagnostics;
mod example_tools;
mod examples;
mod guest;
mod headless;
mod hooked;
mod inline;
mod instructions;
mod layout;
#[cfg(target_os = "linux")]
mod leaving;
mod library;
mod login;
mod manual;
mod markdown_commands;
mod marketplaces;
mod mcp;
mod mcp_login;
mod modules;
mod packages;
#[cfg(target_os = "linux")]
mod permissions;
mod plugin_providers;
mod plugin_sessions;
mod plugins;
mod plugins_cli;
mod prompts;
mod provider_keys;
mod providers;
mod recipes;
mod redaction;
mod registry;
mod resuming;
mod run;
mod sandbox;
mod screen;
mod scripting;
mod scripts;
mod secrets;
mod sessions;
mod settings;
#[cfg(target_os = "linux")]
mod shell;
mod soak;
mod status;
mod stored;
mod subagents;
mod telling;
mod terminal;
mod test_steps;
mod tools;
mod undo;
mod vendor_software;
mod whole_pack;
