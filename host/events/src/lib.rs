//! The event vocabulary. One JSON shape serves the session log, `--json` and plugins:
//! `{"seq":7,"time":1798880000123,"type":"step/start","data":{…}}`.
//!
//! The plugin SDK shares this crate, so it does no I/O and reads no clock.

/// Declares serialisable types with the derives that the whole vocabulary shares.
macro_rules! data {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        $item
    )*};
}

mod changes;
pub mod claude;
mod content;
mod conversation;
mod delegation;
mod envelope;
mod form;
mod lifecycle;
mod line;
mod timing;
mod ui;

pub use changes::*;
pub use content::*;
pub use conversation::*;
pub use delegation::*;
pub use envelope::*;
pub use form::*;
pub use lifecycle::*;
pub use line::*;
pub use timing::*;
pub use ui::*;

/// The version of the session log's format, recorded in `session/start`.
pub const FORMAT_VERSION: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
