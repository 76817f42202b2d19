//! What a handler fails with: a sentence for the user or the model.

use std::any::Any;
use std::fmt::Display;

use crate::HostError;

pub type Result<T = (), E = Error> = std::result::Result<T, E>;

/// Any error or string converts to this, so `?` and `Err("why".into())` both work.
#[derive(Debug)]
pub struct Error {
    pub message: String,
}

impl<E: Display + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        // The generated `Display` of a host error is its `Debug`, which is not for users.
        let message = match (&error as &dyn Any).downcast_ref::<HostError>() {
            Some(error) => error.message().to_owned(),
            None => error.to_string(),
        };
        Error { message }
    }
}

impl HostError {
    pub fn message(&self) -> &str {
        use HostError::*;
        match self {
            Cancelled => "Cancelled",
            Denied(text) | Busy(text) | NotFound(text) | Invalid(text) | Limit(text)
            | Failed(text) => text,
            Other(extension) => &extension.text,
        }
    }
}
