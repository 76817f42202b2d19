//! What several of tellin's crates need and none owns. It knows no event, agent or terminal.

pub mod blocking;
pub mod dates;
pub mod diagnostics;
pub mod disk;
mod error;
pub mod git;
pub mod hosts;
pub mod http;
pub mod leftovers;
pub mod markdown;
pub mod path;
pub mod private;
pub mod redirect;
pub mod sanitise;
mod stamp;
pub mod stored;
pub mod text;
pub mod variables;
mod watch;

pub use error::{Error, Result};
pub use stamp::{CLOCK_LAG, Stamp, last_change};
pub use watch::Watch;
