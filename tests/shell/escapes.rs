//! No value can command a terminal.

use std::io::Read;
use std::os::fd::AsRawFd;

use super::terminal::open_pty;
use crate::support::{Xdb, wait_until};

const VALUE: &str = "a\x1b]0;title\x07\u{9b}2J\x08b";

#[test]
fn controls_are_escaped_for_a_terminal_of_unknown_size_and_exact_for_a_file() {
    let call =
        |format| Xdb::new().sql("SELECT '${v}' AS \"${v}\"").args(["--format", format, "--var", &format!("v={VALUE}")]);
    for format in ["csv", "tsv", "table", "vertical", "markdown", "json", "jsonl"] {
        let (mut master, slave) = open_pty();
        let size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: TIOCSWINSZ only reads the structure.
        assert_eq!(unsafe { libc::ioctl(slave.as_raw_fd(), libc::TIOCSWINSZ, &raw const size) }, 0);
        let mut call = call(format);
        assert!(call.command().stdout(slave).status().unwrap().success());
        drop(call);
        let mut shown = Vec::new();
        wait_until("the terminal is closed", || {
            !master.read_to_end(&mut shown).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        });
        let shown = String::from_utf8(shown).unwrap();
        assert!(shown.contains("title") && !shown.contains(['\x1b', '\x07', '\u{9b}', '\x08']), "{format}: {shown:?}");
    }
    for format in ["csv", "tsv"] {
        call(format).run().ok().stdout_is(&format!("{VALUE}\n{VALUE}\n"));
    }
}
