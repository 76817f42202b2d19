//! tellin's tools.
