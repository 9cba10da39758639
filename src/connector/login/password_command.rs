//! The link option `password_command`. Neither the command nor anything that it prints appears in a message.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::process;
use crate::connector::Secret;
use crate::error::{Error, Kind, Result};

const MAX_OUTPUT_BYTES: usize = 64 << 10;
/// The command's limit passes just before the connection's, so that the error names the command.
const SHARE_OF_TIMEOUT: f64 = 0.95;

#[derive(Clone, Debug)]
pub struct PasswordCommand(Secret);

impl PasswordCommand {
    pub fn new(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("the command is empty".to_owned());
        }
        Ok(Self(Secret::new(text)))
    }

    /// Runs the command, and returns the first line of its output.
    pub async fn ask(&self, connect_timeout: Duration) -> Result<Secret> {
        let Ok(output) = tokio::time::timeout(connect_timeout.mul_f64(SHARE_OF_TIMEOUT), self.output()).await else {
            let limit = humantime::format_duration(connect_timeout);
            return Err(Error::new(Kind::Disconnected, format_args!("password_command did not end within {limit}"))
                .with_hint("raise the link's connect_timeout, or check that the command does not wait for input"));
        };
        first_line(&output?)
    }

    async fn output(&self) -> Result<Vec<u8>> {
        let cannot_run = |error: std::io::Error| Error::failed(format_args!("cannot run password_command: {error}"));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "--", self.0.expose()]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut child, guard) = process::spawn(&mut shell).map_err(cannot_run)?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut output).await.map_err(cannot_run)?;
        }
        if output.len() > MAX_OUTPUT_BYTES {
            let limit = MAX_OUTPUT_BYTES >> 10;
            return Err(Error::failed(format_args!("password_command printed more than {limit} KiB")));
        }
        let status = child.wait().await.map_err(cannot_run)?;
        guard.release().await;
        if !status.success() {
            return Err(Error::failed(format_args!("password_command failed ({status})"))
                .with_hint("run the command yourself to see why; xdb never shows its output"));
        }
        Ok(output)
    }
}

fn first_line(output: &[u8]) -> Result<Secret> {
    let not_text = || Error::failed("password_command printed something that is not UTF-8 text");
    let text = str::from_utf8(output).map_err(|_| not_text())?;
    match text.trim_start_matches('\u{feff}').lines().next() {
        None | Some("") => Err(Error::failed("password_command printed no password on its first line")),
        Some(line) if line.contains('\0') => Err(not_text()),
        Some(line) => Ok(Secret::new(line)),
    }
}
