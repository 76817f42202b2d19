//! tellin's cli.
