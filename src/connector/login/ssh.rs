//! The link option `ssh`. Each connection is one `ssh -W`, which carries it on its standard input and output. So no
//! port is opened that another user could reach, and a new connection never depends on an old tunnel.

use std::fmt;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::process::Stdio;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::process::{self, Guard};

/// Nobody can answer a prompt. A shared connection is used if there is one, but one that ssh started here would outlive
/// xdb. The output of a `LocalCommand` would mix with the server's.
const OPTIONS: [&str; 3] = ["-oBatchMode=yes", "-oControlMaster=no", "-oPermitLocalCommand=no"];
/// By default, sshd drops new connections while ten are logging in. A copy has two links.
const MAX_CONCURRENT_LOGINS: usize = 4;
/// How long ssh gets to pass on its last bytes and to exit.
const EXIT_TIME: Duration = Duration::from_secs(2);
const MAX_ERROR_BYTES: usize = 4096;
/// Anything before these may be the bastion's banner.
const MAX_ERROR_LINES: usize = 4;

#[derive(Clone, Debug)]
pub struct Ssh {
    /// `[user@]host[:port]`.
    destination: String,
    logins: Arc<Semaphore>,
}

impl Ssh {
    /// The error does not repeat the text, which may hold a password by mistake.
    pub fn new(text: &str) -> Result<Self, String> {
        let destination = text.strip_prefix("ssh://").unwrap_or(text);
        let (user, host) = destination.rsplit_once('@').unwrap_or(("", destination));
        // ssh may put either part into the shell command of a ProxyCommand.
        let is_plain = |part: &str, punctuation: &str| {
            !part.starts_with('-') && part.chars().all(|next| next.is_alphanumeric() || punctuation.contains(next))
        };
        if host.is_empty() || destination.starts_with('@') || !is_plain(user, "-_.+@") || !is_plain(host, "-_.+:[]") {
            return Err("expected host, user@host or user@host:port; put other settings in ~/.ssh/config".to_owned());
        }
        Ok(Self { destination: destination.to_owned(), logins: Arc::new(Semaphore::new(MAX_CONCURRENT_LOGINS)) })
    }

    /// The destination without its user.
    pub fn host(&self) -> &str {
        self.destination.rsplit('@').next().unwrap_or_default()
    }

    /// ssh takes a port, or an address in brackets, only in a URL.
    fn argument(&self) -> String {
        let needs_url = self.destination.contains('[') || self.destination.matches(':').count() == 1;
        if needs_url { format!("ssh://{}", self.destination) } else { self.destination.clone() }
    }

    /// Starts ssh. If it cannot reach `host`, the first read or write returns ssh's own error.
    pub async fn connect(&self, host: &str, port: u16) -> io::Result<SshStream> {
        let login_turn = self.logins.clone().acquire_owned().await.ok();
        let target = format!("[{}]:{port}", host.trim_matches(['[', ']']));
        let mut command = Command::new("ssh");
        command.args(OPTIONS).args(["-W", &target, "--", &self.argument()]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // The connectors do not retry after this kind of error.
        let cannot_run = |error| io::Error::new(ErrorKind::InvalidData, format!("cannot run ssh: {error}"));
        let (mut child, guard) = process::spawn(&mut command).map_err(cannot_run)?;
        let (Some(output), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
            return Err(io::Error::other("ssh has no output"));
        };
        Ok(SshStream {
            input: child.stdin.take(),
            output,
            has_answered: false,
            login_turn,
            failure: Some(failure(child, stderr).boxed()),
            guard: Some(guard),
        })
    }
}

impl fmt::Display for Ssh {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.destination)
    }
}

/// Starts to read ssh's standard error, so that ssh never waits for it. The future says why ssh ended.
fn failure(mut child: Child, stderr: ChildStderr) -> impl Future<Output = String> {
    let said = tokio::spawn(last_lines(stderr));
    async move {
        let status = tokio::time::timeout(EXIT_TIME, child.wait()).await;
        let Some(status) = status.ok().and_then(Result::ok).filter(|status| !status.success()) else {
            return "the server closed the connection".to_owned();
        };
        match tokio::time::timeout(EXIT_TIME, said).await {
            Ok(Ok(lines)) if !lines.is_empty() => format!("ssh failed: {lines}"),
            _ => format!("ssh failed ({status})"),
        }
    }
}

async fn last_lines(mut stderr: ChildStderr) -> String {
    let mut kept = Vec::new();
    while stderr.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(MAX_ERROR_BYTES));
    }
    let text = String::from_utf8_lossy(&kept);
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(MAX_ERROR_LINES)..].join("; ").replace(char::is_control, " ")
}

/// A connection to a server, through one ssh process. Dropping it ends the process.
pub struct SshStream {
    input: Option<ChildStdin>,
    output: ChildStdout,
    /// The server's first byte is the only sign that ssh has logged in and reached it.
    has_answered: bool,
    login_turn: Option<OwnedSemaphorePermit>,
    failure: Option<BoxFuture<'static, String>>,
    guard: Option<Guard>,
}

impl SshStream {
    fn poll_failure<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        // After the server has closed the connection, ssh still waits for the end of its input.
        self.input = None;
        let Some(failure) = &mut self.failure else { return Poll::Ready(Err(ErrorKind::BrokenPipe.into())) };
        let message = ready!(failure.poll_unpin(context));
        self.failure = None;
        Poll::Ready(Err(io::Error::other(message)))
    }
}

impl AsyncRead for SshStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let filled = buffer.filled().len();
        ready!(Pin::new(&mut self.output).poll_read(context, buffer))?;
        if buffer.filled().len() > filled {
            self.has_answered = true;
            self.login_turn = None;
        }
        if self.has_answered { Poll::Ready(Ok(())) } else { self.poll_failure(context) }
    }
}

impl AsyncWrite for SshStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = match &mut self.input {
            Some(input) => ready!(Pin::new(input).poll_write(context, bytes)),
            None => Err(ErrorKind::BrokenPipe.into()),
        };
        if written.is_err() && !self.has_answered { self.poll_failure(context) } else { Poll::Ready(written) }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// ssh would stay until the server closes its side, which a busy server or a dead network never does.
    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.input = None;
        let guard = self.guard.take();
        tokio::spawn(async move {
            tokio::time::sleep(EXIT_TIME).await;
            drop(guard);
        });
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_is_a_host_and_nothing_else() {
        for (text, argument) in [
            ("bastion", "bastion"),
            ("ada@corp.example@bastion", "ada@corp.example@bastion"),
            ("ada@bastion:2222", "ssh://ada@bastion:2222"),
            ("ssh://ada@bastion:2222", "ssh://ada@bastion:2222"),
            ("ada@fd00::1", "ada@fd00::1"),
            ("[fd00::1]:2222", "ssh://[fd00::1]:2222"),
        ] {
            assert_eq!(Ssh::new(text).unwrap().argument(), argument);
        }
        for text in ["", "-v", "ada@-v", "ssh://-v", "ada@", "@bastion", "bastion -p 22", "a$b", "ada:s3cret@bastion"] {
            assert!(Ssh::new(text).is_err(), "{text}");
        }
    }
}
