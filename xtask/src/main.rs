//! The project's chores, run as `cargo xtask TASK`.

#[cfg(target_os = "linux")]
mod bench;
mod deny;
mod dist;
#[cfg(target_os = "linux")]
mod everyday;
mod guests;
mod hot_functions;
mod interop;
mod package;
mod plugins;
mod ports;
mod real_model;
mod schema;
mod screenshot;
mod toolchain;

use std::path::{Path, PathBuf};

use clap::Parser;

/// The project's chores.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Time the release binary, alone or beside other agents.
    #[cfg(target_os = "linux")]
    Bench(bench::Args),
    /// Rebuild the stale components in plugins/dist, and the events' schema and types.
    Plugins(plugins::Args),
    /// Check the dependencies' licences, bans and sources.
    Deny,
    /// Run clippy for macOS and for Linux on Arm.
    Ports,
    /// Package the crates, and check that each compiles alone from its archive.
    Package,
    /// Make the release archive in target/, and try it.
    Dist,
    /// Record the functions that a start runs, which the linker then keeps together. Needs valgrind.
    HotFunctions,
    /// Draw docs/screenshot.svg from a run of the binary.
    Screenshot(screenshot::Args),
    /// Check all guest source, and build and run the Rust and Python examples and scaffolds.
    Guests,
    /// Install common tools, and run 54 everyday commands in the default sandbox.
    #[cfg(target_os = "linux")]
    Everyday(everyday::Args),
    /// Install other people's MCP servers, ACP client, SDKs and gateway, and test against them.
    Interop,
    /// Run the binary against a small real model under llama.cpp, on all three protocols, and Ollama.
    RealModel(real_model::Args),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        #[cfg(target_os = "linux")]
        Task::Bench(args) => bench::run(&args),
        Task::Plugins(args) => plugins::rebuild(&args),
        Task::Deny => deny::check(),
        Task::Ports => ports::check(),
        Task::Package => package::check(),
        Task::Dist => dist::make(),
        Task::HotFunctions => hot_functions::record(),
        Task::Screenshot(args) => screenshot::draw(&args),
        Task::Guests => guests::check(),
        #[cfg(target_os = "linux")]
        Task::Everyday(args) => everyday::test(&args),
        Task::Interop => interop::test(),
        Task::RealModel(args) => real_model::test(&args),
    }
}

/// The top of the checkout.
fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the checkout").to_owned()
}
