//! tellin's agent.
