//! How a run ended. The assertions chain, and show everything when they fail.

use std::fmt;

use serde_json::Value;

pub struct Outcome {
    /// The exit code, or minus the signal that killed the process.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    /// Null if there is none.
    pub report: Value,
    pub(super) args: Vec<String>,
}

impl Outcome {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}\n{self}");
        self
    }

    /// Exits with `code`, and says each of `words` on standard error.
    #[track_caller]
    pub fn fails(self, code: i32, words: &[&str]) -> Self {
        let mut outcome = self.exits(code);
        for word in words {
            outcome = outcome.stderr_has(word);
        }
        outcome
    }

    #[track_caller]
    pub fn stdout_is(self, text: &str) -> Self {
        assert!(self.stdout == text, "expected on stdout:\n{text}\n{self}");
        self
    }

    #[track_caller]
    pub fn stdout_has(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "expected {text:?} on stdout\n{self}");
        self
    }

    #[track_caller]
    pub fn stderr_has(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "expected {text:?} on stderr\n{self}");
        self
    }

    /// The text is on neither stream, nor in the report.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        let said = [&self.stdout, &self.stderr, &self.report.to_string()].iter().any(|it| it.contains(text));
        assert!(!said, "did not expect {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn statements(&self) -> &[Value] {
        let Some(statements) = self.report["statements"].as_array() else { panic!("expected a report\n{self}") };
        statements
    }

    /// A counter of the report, such as `rows_written`, summed over the statements.
    #[track_caller]
    pub fn total(&self, counter: &str) -> u64 {
        self.statements().iter().filter_map(|statement| statement[counter].as_u64()).sum()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, stdout, stderr, report, args } = self;
        writeln!(f, "--- xdb {:.4000}\n--- exit code {code}", args.join(" "))?;
        write!(f, "--- stdout\n{stdout:.8000}--- stderr\n{stderr:.8000}--- report\n{:.4000}", report.to_string())
    }
}
