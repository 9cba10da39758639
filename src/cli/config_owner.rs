//! Decides whether a config that xdb found by itself may run a command. Another user could have left it in a shared
//! folder, such as `/tmp`.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{Error, Result};

const ROOT: u32 = 0;

pub fn check_may_run_commands(config: &Path) -> Result<()> {
    // SAFETY: geteuid takes no arguments, and cannot fail.
    let user = unsafe { libc::geteuid() };
    let metadata = std::fs::metadata(config).map_err(Error::usage)?;
    let reason = if metadata.uid() != user && metadata.uid() != ROOT {
        "belongs to another user"
    } else if metadata.mode() & 0o002 != 0 {
        "can be changed by every user"
    } else {
        return Ok(());
    };
    Err(Error::usage(format_args!("password_command is refused, because this file {reason}"))
        .with_hint("if you trust the file, name it with --config"))
}
