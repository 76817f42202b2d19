//! A file of any length, written in pieces. It gets its name only once it is whole.

use tellin_sdk::{Result, files};

/// Most exports fit in one piece, and so are one write for the user to approve.
const PIECE_BYTES: usize = 4 << 20;

pub struct Output {
    path: String,
    unwritten: String,
    /// The file beside `path` that holds the pieces so far.
    partial: Option<String>,
}

impl Output {
    pub fn new(path: &str) -> Self {
        Self { path: path.into(), unwritten: String::new(), partial: None }
    }

    pub fn push(&mut self, text: &str) -> Result {
        self.unwritten += &inert(text);
        if self.unwritten.len() < PIECE_BYTES {
            return Ok(());
        }
        match &self.partial {
            Some(partial) => files::append(partial, self.unwritten.as_bytes())?,
            None => {
                let partial = format!("{}.partial", self.path);
                files::write(&partial, self.unwritten.as_bytes())?;
                self.partial = Some(partial);
            }
        }
        self.unwritten.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result {
        let Some(partial) = &self.partial else {
            return Ok(files::write(&self.path, self.unwritten.as_bytes())?);
        };
        files::append(partial, self.unwritten.as_bytes())?;
        files::rename(partial, &self.path)?;
        self.partial = None;
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(partial) = &self.partial {
            // A cancel refuses this too. The name then says what the file is.
            files::remove(partial, false).ok();
        }
    }
}

/// Replaces what would act on a terminal that prints the file, or reorder its text.
fn inert(text: &str) -> String {
    let is_active = |c: char| {
        (c.is_control() && !matches!(c, '\n' | '\t'))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(is_active, "\u{fffd}")
}
