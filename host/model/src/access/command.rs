//! `api_key_command`: a program that prints a key.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tellin_base::text::shorten;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::sync::Mutex;
use tokio::time::timeout;

use crate::ModelError;

/// Enough for a password manager to be unlocked.
const PATIENCE: Duration = Duration::from_secs(120);
const LARGEST_OUTPUT: usize = 64 << 10;

/// All of a provider's models share one, and so one run of the program.
pub(crate) struct KeyCommand {
    provider: String,
    words: Vec<String>,
    /// Where it runs. In the workspace, what the model writes could change what it does.
    folder: String,
    latest: Mutex<Option<String>>,
}

impl KeyCommand {
    pub(crate) fn new(provider: &str, words: &[String], folder: String) -> Self {
        Self { provider: provider.into(), words: words.to_vec(), folder, latest: Mutex::default() }
    }

    /// The key that the program last printed, or a new one if that has been refused.
    pub(super) async fn key(
        &self,
        is_refused: impl Fn(&str) -> bool,
    ) -> Result<String, ModelError> {
        let mut latest = self.latest.lock().await;
        if let Some(key) = latest.as_ref().filter(|key| !is_refused(key)) {
            return Ok(key.clone());
        }
        let late = |_| Err(format!("gave no key within {PATIENCE:?}, and cannot use the terminal"));
        let key = timeout(PATIENCE, self.run()).await.unwrap_or_else(late).map_err(|fault| {
            ModelError::permanent(format!(
                "api_key_command in [providers.{}] {}. Run it yourself to check it, then try again.",
                self.provider,
                fault.trim_end_matches('.')
            ))
        })?;
        Ok(latest.insert(key).clone())
    }

    /// The error completes a sentence about the command.
    async fn run(&self) -> Result<String, String> {
        let (program, arguments) = self.words.split_first().ok_or("is empty")?;
        let failed = |error: io::Error| format!("could not run {program}: {error}");
        let mut child = Command::new(program)
            .args(arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // In the foreground, it could ask for a password that tellin's editor would then read.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()
            .map_err(failed)?;
        // An agent that the program starts may keep stderr open for good.
        let complaint = tokio::spawn(read(child.stderr.take()));
        let output = read(child.stdout.take()).await.map_err(failed)?;
        if output.len() >= LARGEST_OUTPUT {
            return Err(format!("printed over {} KB", LARGEST_OUTPUT >> 10));
        }
        let status = child.wait().await.map_err(failed)?;
        if !status.success() {
            let complaint = complaint.await.ok().and_then(Result::ok).unwrap_or_default();
            let complaint = complaint.split_whitespace().collect::<Vec<_>>().join(" ");
            let fault = format!("failed ({status}): {}", shorten(&complaint, 600));
            return Err(fault.trim_end_matches([':', ' ']).to_owned());
        }
        match output.trim() {
            "" => Err("printed nothing".into()),
            key if key.contains(char::is_whitespace) => Err("printed more than a key".into()),
            key => Ok(key.to_owned()),
        }
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(LARGEST_OUTPUT as u64).read_to_end(&mut bytes).await?;
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
