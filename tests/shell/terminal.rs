//! An 80 by 24 pseudo-terminal with xdb on it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::num::NonZeroU16;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, ExitStatus};
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use crate::support::{Xdb, wait_until};

const ROWS: u16 = 24;
const COLUMNS: u16 = 80;
const MAX_WAIT: Duration = Duration::from_secs(60);

pub struct Terminal {
    master: Option<File>,
    parser: vt100::Parser,
    child: Child,
}

impl Terminal {
    pub fn start(xdb: &Xdb) -> Self {
        Self::with_env(xdb, &[])
    }

    pub fn with_env(xdb: &Xdb, variables: &[(&str, &str)]) -> Self {
        let (master, slave) = open_pty();
        let mut call = xdb.args([""; 0]).with_links().env("TERM", "xterm");
        let command = call.command().envs(variables.iter().copied());
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: setsid and ioctl are safe to call between fork and exec.
        unsafe {
            command.pre_exec(|| {
                let is_ours = libc::setsid() >= 0 && libc::ioctl(0, libc::TIOCSCTTY as _, 0) == 0;
                if is_ours { Ok(()) } else { Err(io::Error::last_os_error()) }
            });
        }
        let parser = vt100::Parser::new(NonZeroU16::new(ROWS).unwrap(), NonZeroU16::new(COLUMNS).unwrap(), 0);
        let mut terminal = Self { master: Some(master), parser, child: command.spawn().unwrap() };
        terminal.wait_for_line("xdb>");
        terminal
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn send(&mut self, keys: &str) {
        self.master.as_ref().unwrap().write_all(keys.as_bytes()).unwrap();
    }

    /// Types on a cleared screen, presses Enter, and returns the screen once the prompt is back.
    #[track_caller]
    pub fn run(&mut self, input: &str) -> String {
        self.enter(input);
        self.wait_for_prompt()
    }

    #[track_caller]
    pub fn enter(&mut self, input: &str) {
        self.send("\x0c");
        self.wait("the screen is clear", |screen| screen.cursor_position().0 == 0);
        self.send(&format!("{input}\r"));
    }

    #[track_caller]
    pub fn expect(&mut self, input: &str, output: &str) {
        let screen = self.run(input);
        assert!(screen.contains(output), "no {output:?} in:\n{screen}");
    }

    #[track_caller]
    pub fn wait_for_prompt(&mut self) -> String {
        self.wait("the prompt is back", |screen| {
            screen.bracketed_paste() && screen.cursor_position().0 > 0 && cursor_line(screen).ends_with('>')
        })
    }

    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        self.wait(text, |screen| screen.contents().contains(text))
    }

    /// Until the cursor's line is this, but for trailing spaces.
    #[track_caller]
    pub fn wait_for_line(&mut self, line: &str) -> String {
        self.wait(line, |screen| cursor_line(screen) == line)
    }

    /// Until the terminal stops echoing, as it does for a password.
    pub fn wait_for_silence(&self) {
        wait_until("echo is off", || {
            // SAFETY: termios is plain data, and tcgetattr only writes to it.
            unsafe {
                let mut modes: libc::termios = std::mem::zeroed();
                libc::tcgetattr(self.master.as_ref().unwrap().as_raw_fd(), &raw mut modes) == 0
                    && modes.c_lflag & libc::ECHO == 0
            }
        });
    }

    /// Presses Tab until the cursor's line is this, since names load in the background. Then clears the line.
    #[track_caller]
    pub fn completes(&mut self, keys: &str, line: &str) {
        let start = Instant::now();
        loop {
            self.send(&format!("{keys}\t"));
            let is_done = self.holds_within(Duration::from_secs(2), |screen| cursor_line(screen).ends_with(line));
            assert!(is_done || start.elapsed() < MAX_WAIT, "no {line:?} in:\n{}", self.screen().contents());
            self.send("\x03");
            self.wait_for_prompt();
            if is_done {
                return;
            }
        }
    }

    #[track_caller]
    fn wait(&mut self, what: &str, condition: impl Fn(&vt100::Screen) -> bool) -> String {
        assert!(self.holds_within(MAX_WAIT, condition), "gave up waiting for {what:?}:\n{}", self.screen().contents());
        self.screen().contents()
    }

    fn holds_within(&mut self, limit: Duration, condition: impl Fn(&vt100::Screen) -> bool) -> bool {
        let start = Instant::now();
        let mut bytes = [0; 4096];
        while !condition(self.screen()) && start.elapsed() < limit {
            match self.master.as_ref().unwrap().read(&mut bytes) {
                Ok(count) => self.parser.process(&bytes[..count]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => std::thread::sleep(Duration::from_millis(5)),
                Err(_) => break,
            }
        }
        condition(self.screen())
    }

    /// As when the window is closed.
    pub fn hang_up(&mut self) {
        self.master = None;
    }

    pub fn exit(mut self) -> ExitStatus {
        wait_until("xdb ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn cursor_line(screen: &vt100::Screen) -> String {
    screen.rows(0, COLUMNS).nth(screen.cursor_position().0.into()).unwrap().trim_end().to_owned()
}

pub fn open_pty() -> (File, File) {
    let mut master = 0;
    let mut slave = 0;
    let mut size = libc::winsize { ws_row: ROWS, ws_col: COLUMNS, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointers are valid or null, and nothing else owns the two new descriptors.
    let (master, slave) = unsafe {
        assert_eq!(libc::openpty(&raw mut master, &raw mut slave, null_mut(), null_mut(), &raw mut size), 0);
        assert_eq!(libc::fcntl(master, libc::F_SETFL, libc::O_NONBLOCK), 0);
        (File::from_raw_fd(master), File::from_raw_fd(slave))
    };
    // Unlike the originals, the copies close on exec.
    (master.try_clone().unwrap(), slave.try_clone().unwrap())
}
