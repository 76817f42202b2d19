//! tellin's tui.
