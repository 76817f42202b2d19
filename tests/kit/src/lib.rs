//! A scripted model server and a PTY driver, for tests and benchmarks.
