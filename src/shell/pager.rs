//! One statement's output: held while it fits the screen, and streamed to the pager once it does not.

use std::io::{self, Write};
use std::process::{ChildStdin, Command, ExitStatus, Stdio};
use std::thread::JoinHandle;

use console::{Term, measure_text_width, strip_ansi_codes};

use crate::error::{Error, Kind};
use crate::exec::Stop;

/// The lines that the statement and the next prompt take.
const MARGIN: usize = 2;

#[derive(Default)]
pub struct Page {
    /// Stops the statement when the pager is closed. Without it, the rest of the output is read and dropped.
    stop: Option<Stop>,
    held: String,
    lines: usize,
    pager: Option<Pager>,
}

struct Pager {
    /// `None` once the pager has stopped reading.
    input: Option<ChildStdin>,
    exit: JoinHandle<io::Result<ExitStatus>>,
}

/// Runs a command line from the environment, such as `$PAGER`. The shell outlives Ctrl-C, so that it can be waited for.
pub fn shell_command(line: &str) -> Command {
    let mut command = Command::new("sh");
    command.arg("-c").arg(format!("trap : INT; {line}")).arg("xdb");
    command
}

impl Page {
    pub fn new(stop: Option<Stop>) -> Self {
        Self { stop, ..Self::default() }
    }

    /// Whether a message printed now would come before the output, or land on the pager's screen.
    pub fn is_showing(&self) -> bool {
        !self.held.is_empty() || self.pager.as_ref().is_some_and(|pager| !pager.exit.is_finished())
    }

    pub fn is_dropping_output(&self) -> bool {
        self.stop.is_none() && self.pager.as_ref().is_some_and(|pager| pager.exit.is_finished())
    }

    pub fn write(&mut self, text: &str, pager: &str) -> io::Result<()> {
        if self.pager.is_some() {
            return self.feed(text);
        }
        let (rows, columns) = Term::stdout().size();
        self.held.push_str(text);
        let height = |line| measure_text_width(line).div_ceil(usize::from(columns).max(1)).max(1);
        self.lines += text.lines().take(rows.into()).map(height).sum::<usize>();
        if self.lines + MARGIN <= rows.into() {
            return Ok(());
        }
        self.pager = Some(Pager::start(pager, self.stop.clone())?);
        let held = std::mem::take(&mut self.held);
        self.feed(&held)
    }

    fn feed(&mut self, text: &str) -> io::Result<()> {
        let Some(Pager { input, .. }) = &mut self.pager else { return Ok(()) };
        // Not every pager shows colours.
        input.take_if(|input| input.write_all(strip_ansi_codes(text).as_bytes()).is_err());
        if input.is_none() && self.stop.is_some() { Err(io::ErrorKind::BrokenPipe.into()) } else { Ok(()) }
    }

    /// Prints what was held, or waits for the pager to be closed. False if the pager could not be run.
    pub fn end(self) -> bool {
        // The error can be ignored: if the terminal has closed, the next prompt ends the shell.
        let _ = io::stdout().write_all(self.held.as_bytes());
        let Some(Pager { input, exit }) = self.pager else { return true };
        drop(input);
        matches!(exit.join(), Ok(Ok(status)) if !matches!(status.code(), Some(126 | 127)))
    }
}

impl Pager {
    fn start(line: &str, stop: Option<Stop>) -> io::Result<Self> {
        let mut command = shell_command(line);
        for (name, default) in [("LESS", "FX"), ("LESSCHARSET", "utf-8")] {
            command.env(name, std::env::var_os(name).unwrap_or_else(|| default.into()));
        }
        let mut child = command.stdin(Stdio::piped()).spawn()?;
        let input = child.stdin.take();
        // A query that is busy on the server writes nothing, and so would not notice the closed pipe.
        let exit = std::thread::Builder::new().spawn(move || {
            let status = child.wait();
            if let Some(stop) = stop {
                stop.trigger(Error::new(Kind::OutputClosed, "the pager was closed"));
            }
            status
        })?;
        Ok(Self { input, exit })
    }
}
