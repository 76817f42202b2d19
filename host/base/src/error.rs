//! The one error that reaches a user or a model: what happened, and what to do next.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    message: String,
    hint: Option<String>,
    is_usage: bool,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Makes an [`Error`] from a format string and, after a semicolon, another for its hint.
#[macro_export]
macro_rules! error {
    ($message:literal $(, $argument:expr)* $(,)?) => {
        $crate::Error::new(format!($message $(, $argument)*))
    };
    ($message:literal $(, $argument:expr)*; $hint:literal $(, $more:expr)* $(,)?) => {
        $crate::error!($message $(, $argument)*).with_hint(format!($hint $(, $more)*))
    };
}

impl Error {
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), hint: None, is_usage: false }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Says what failed because of this error, and keeps the hint.
    pub fn during(self, what: impl fmt::Display) -> Self {
        Self { message: format!("{what} {}", self.message), ..self }
    }

    /// A flag or a setting cannot work as written. The exit status is then 2.
    pub fn usage(message: impl fmt::Display) -> Self {
        Self { is_usage: true, ..Self::new(message) }
    }

    pub fn is_usage(&self) -> bool {
        self.is_usage
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.message)?;
        self.hint.iter().try_for_each(|hint| write!(out, " {hint}"))
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(message: String) -> Self {
        Self { message, hint: None, is_usage: false }
    }
}

impl From<&str> for Error {
    fn from(message: &str) -> Self {
        Self::new(message)
    }
}

impl From<Error> for String {
    fn from(error: Error) -> Self {
        error.to_string()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hint_comes_last_whatever_is_added() {
        let name = "a";
        let error = error!("{name} is {}.", "gone"; "Make {name}.").during("Not sent.");
        assert_eq!(error.to_string(), "Not sent. a is gone. Make a.");
    }
}
