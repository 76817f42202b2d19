//! tellin's built-in tools, the sandbox that confines them, and the MCP client.
//!
//! [`Toolbox`] is the entry point. One path policy says which paths the agent may use: the file
//! tools check it themselves, and the sandbox has the kernel hold commands to it.

mod builtin;
mod files;
mod git;
mod mcp;
mod mode;
mod policy;
mod process;
mod sandbox;
mod scratch;
mod settings;
mod shell;
mod toolbox;

pub use files::{read_resolved, write_resolved};
pub use mcp::{Mcp, McpJson, McpServer, parse_mcp_json};
pub use policy::HOME_SECRETS;
pub use sandbox::SandboxState;
pub use settings::{Protected, SandboxSettings};
pub use shell::{Exec, ExecOutput};
pub use toolbox::Toolbox;
