//! Starts a program that cannot outlive xdb, however xdb ends.

use std::io;
use std::process::Stdio;

use tokio::process::{Child, Command};

/// `read` returns when the pipe closes, and the kernel closes it even after `kill -9`.
const WATCH: &str = r#"read -r line; kill -s KILL -- "-$1""#;

/// Dropping this kills the program, and every process that it started.
pub struct Guard {
    watcher: Child,
}

impl Guard {
    /// Leaves alive what a finished program has started, such as an agent that keeps a key unlocked.
    pub async fn release(mut self) {
        // This fails only if the watcher has gone already.
        let _ = self.watcher.kill().await;
    }
}

/// The program gets a session of its own. So it cannot prompt on the terminal, and Ctrl-C does not reach it while xdb
/// still needs it to cancel a statement.
pub fn spawn(command: &mut Command) -> io::Result<(Child, Guard)> {
    // SAFETY: setsid takes no pointers, and may be called between fork and exec.
    unsafe { command.pre_exec(|| if libc::setsid() < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }) };
    let child = command.kill_on_drop(true).spawn()?;
    let group = child.id().ok_or_else(|| io::Error::other("the process has no id"))?;
    let watcher = Command::new("/bin/sh")
        .args(["-c", WATCH, "xdb-watcher", &group.to_string()])
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()?;
    Ok((child, Guard { watcher }))
}
