//! The real binary, in a folder and a home of its own.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use tempfile::TempDir;

use super::{Client, MAX_WAIT, Outcome, holds_within};

/// Calls share the working folder, the links and the journal, so one can resume another.
#[derive(Clone)]
pub struct Xdb {
    root: Arc<TempDir>,
    links: Vec<String>,
}

/// A command line that has not started yet.
#[must_use]
pub struct Call {
    xdb: Xdb,
    command: Command,
    stdin: Vec<u8>,
    /// Holds this call's stdout, stderr and report.
    capture: TempDir,
}

/// Killed if it is dropped.
pub struct Running {
    call: Call,
    child: Child,
}

impl Xdb {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        for folder in ["work", "home", "tmp"] {
            fs::create_dir(root.path().join(folder)).unwrap();
        }
        Self { root: Arc::new(root), links: Vec::new() }
    }

    /// `url` is a `&Db`, a `&Proxy` or a string.
    pub fn link(mut self, name: &str, url: impl AsRef<str>) -> Self {
        self.links.push(format!("{name}={}", url.as_ref()));
        self
    }

    /// A path in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn home(&self) -> PathBuf {
        self.root.path().join("home")
    }

    pub fn state_dir(&self) -> PathBuf {
        self.root.path().join("state")
    }

    pub fn journal(&self) -> Client {
        Client::connect(&format!("sqlite:{}", self.state_dir().join("journal.db").display()))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Exactly these arguments: no links and no report.
    pub fn args(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Call {
        let mut command = Command::new(binary());
        command.args(args).current_dir(self.path("")).env_clear().envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
        command.env("HOME", self.home()).env("XDB_STATE_DIR", self.state_dir());
        command.env("TMPDIR", self.root.path().join("tmp")).env("TZ", "UTC").env("LANG", "C.UTF-8");
        for (kind, folder) in [("CONFIG", ".config"), ("DATA", ".local/share"), ("STATE", ".local/state")] {
            command.env(format!("XDG_{kind}_HOME"), self.home().join(folder));
        }
        if self.links.iter().any(|link| link.contains("=s3://")) {
            command.envs(super::lake::STORE_KEYS);
        }
        Call { xdb: self.clone(), command, stdin: Vec::new(), capture: TempDir::new().unwrap() }
    }

    /// `-c SQL`, with the links and a report.
    pub fn sql(&self, sql: &str) -> Call {
        self.args(["-c", sql]).with_links().with_report()
    }

    /// `-f script.sql`, with the links and a report.
    pub fn script(&self, text: &str) -> Call {
        self.write("script.sql", text);
        self.args(["-f", "script.sql"]).with_links().with_report()
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> Outcome {
        self.sql(sql).run()
    }

    /// The output of SQL that must succeed, as CSV.
    #[track_caller]
    pub fn csv(&self, sql: &str) -> String {
        self.sql(sql).args(["--format", "csv"]).run().ok().stdout
    }
}

impl Call {
    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub fn with_links(mut self) -> Self {
        self.command.args(self.xdb.links.iter().flat_map(|link| ["--link", link]));
        self
    }

    pub fn with_report(mut self) -> Self {
        self.command.arg("--report").arg(self.capture.path().join("report"));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// For a test that wires the streams itself, to a pipe or a terminal.
    pub fn command(&mut self) -> &mut Command {
        &mut self.command
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    pub fn spawn(mut self) -> Running {
        let capture = |name| File::create(self.capture.path().join(name)).unwrap();
        self.command.stdin(Stdio::piped()).stdout(capture("stdout")).stderr(capture("stderr"));
        let mut child = self.command.spawn().unwrap();
        let (mut pipe, input) = (child.stdin.take().unwrap(), std::mem::take(&mut self.stdin));
        std::thread::spawn(move || pipe.write_all(&input));
        Running { call: self, child }
    }
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        read_lossy(&self.call.capture.path().join("stdout"))
    }

    pub fn stderr(&self) -> String {
        read_lossy(&self.call.capture.path().join("stderr"))
    }

    /// Fails at once, showing the output, if xdb ends before the condition holds.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut condition: impl FnMut() -> bool) {
        self.wait_on(what, |_| condition());
    }

    /// Waits for text on either stream.
    #[track_caller]
    pub fn wait_for_output(&mut self, text: &str) {
        self.wait_on(&format!("it prints {text:?}"), |it| it.stdout().contains(text) || it.stderr().contains(text));
    }

    #[track_caller]
    fn wait_on(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let mut held = false;
        holds_within(MAX_WAIT, || {
            let ended = !self.is_running();
            held = condition(self);
            held || ended
        });
        assert!(held, "xdb ended or hung before {what}\n{}", self.stop());
    }

    /// Takes `libc::SIGINT` and the like.
    pub fn signal(&mut self, signal: i32) {
        if self.is_running() {
            // SAFETY: kill takes no pointers, and the id is still our child's because it has not been reaped.
            assert_eq!(unsafe { libc::kill(self.pid() as i32, signal) }, 0);
        }
    }

    /// `kill -9`.
    pub fn kill(mut self) -> Outcome {
        self.stop()
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let ended = holds_within(MAX_WAIT, || !self.is_running());
        let outcome = self.stop();
        assert!(ended, "xdb did not end within {MAX_WAIT:?}\n{outcome}");
        outcome
    }

    fn stop(&mut self) -> Outcome {
        self.child.kill().unwrap();
        let status = self.child.wait().unwrap();
        Outcome {
            code: status.code().unwrap_or_else(|| -status.signal().unwrap()),
            stdout: self.stdout(),
            stderr: self.stderr(),
            report: serde_json::from_str(&read_lossy(&self.call.capture.path().join("report"))).unwrap_or_default(),
            args: self.call.command.get_args().map(|arg| arg.to_string_lossy().into_owned()).collect(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// `XDB_TEST_BINARY` names another build, such as a release on which a new test has to fail.
fn binary() -> PathBuf {
    std::env::var_os("XDB_TEST_BINARY").map_or(env!("CARGO_BIN_EXE_xdb").into(), PathBuf::from)
}
