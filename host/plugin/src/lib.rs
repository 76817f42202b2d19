//! tellin's plugin.
