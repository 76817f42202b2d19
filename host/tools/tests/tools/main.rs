//! The tools through a real agent, on real files and processes, with a scripted model.

#[cfg(target_os = "linux")]
mod checkout;
#[cfg(target_os = "linux")]
mod connections;
mod docs;
mod file_forms;
mod file_paging;
mod file_paths;
mod file_staleness;
mod files;
#[cfg(target_os = "linux")]
mod git;
#[cfg(target_os = "linux")]
mod jobs;
mod mcp;
mod mcp_confined;
mod mcp_protocol;
mod mcp_search;
#[cfg(target_os = "linux")]
mod metadata;
mod recall;
mod rig;
#[cfg(target_os = "linux")]
mod rights;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
#[cfg(target_os = "linux")]
mod shell;
#[cfg(target_os = "linux")]
mod shell_parameters;
mod undo;
