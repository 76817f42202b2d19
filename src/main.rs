//! tellin, a terminal coding agent. The program is in the `tellin-cli` crate.

fn main() -> std::process::ExitCode {
    tellin_cli::main()
}
