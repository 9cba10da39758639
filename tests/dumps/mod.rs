//! Verbatim scripts: the dumps of each server's own tools, and the flags that go with them.

mod failures;
mod modes;
mod mysql;
mod postgres;

use std::process::Command;

use crate::support::{Call, Db, Xdb};

/// Text that a template would replace or refuse.
const LOOKS_LIKE_VARIABLES: &str = "$${price} ${bizdate} ${env:HOME} ${name} $<name> ${";

/// `xdb URL -f dump.sql`, with a report.
fn load(url: impl AsRef<str>, dump: impl AsRef<[u8]>) -> Call {
    let xdb = Xdb::new();
    xdb.write("dump.sql", dump);
    xdb.args([url.as_ref(), "-f", "dump.sql"]).with_report()
}

fn load_verbatim(db: &Db, script: impl AsRef<[u8]>) -> Call {
    load(db, script).arg("--verbatim")
}

/// Runs one of a server's own programs, which must succeed, and returns its output.
#[track_caller]
fn output_of(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let output = command.stdin(file.reopen().unwrap()).output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Shows only the first line that differs, because a dump is long.
#[track_caller]
fn assert_same_lines(found: &[u8], expected: &[u8]) {
    let lines = |text: &[u8]| text.split(|byte| *byte == b'\n').map(|line| line.escape_ascii().to_string()).collect();
    let found: Vec<_> = lines(found);
    let expected: Vec<_> = lines(expected);
    for (found, expected) in found.iter().zip(&expected) {
        assert!(found == expected, "found:    {found:.2000}\nexpected: {expected:.2000}");
    }
    assert_eq!(found.len(), expected.len());
}
