//! Input past a stated limit is refused, by a process that has too little memory to take it in.

mod stopping;

use std::os::unix::process::CommandExt;

use crate::support::{Call, Outcome, Xdb};

/// The allocator reserves a gibibyte at a time.
const ADDRESS_SPACE: libc::rlim_t = 3 << 30;

fn capped(call: Call) -> Outcome {
    let mut call = call.env("TOKIO_WORKER_THREADS", "2");
    let limit = libc::rlimit { rlim_cur: ADDRESS_SPACE, rlim_max: ADDRESS_SPACE };
    let cap = move || match unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    };
    unsafe { call.command().pre_exec(cap) };
    call.run()
}

#[test]
fn a_huge_file_is_refused() {
    let xdb = Xdb::new();
    std::fs::File::create(xdb.path("huge.csv")).unwrap().set_len(20 << 30).unwrap();
    capped(xdb.args(["-f", "huge.csv"])).fails(2, &["huge.csv", "512 MiB"]);
    capped(xdb.args(["work", "huge.csv", "--split", "0"])).fails(2, &["huge.csv", "512 MiB"]);
}

#[test]
fn deep_or_long_statements_are_refused() {
    let nested = |open: &str, close: &str| format!("SELECT {}1{}", open.repeat(20_000), close.repeat(20_000));
    for (script, code, cause) in [
        (nested("(", ")"), 2, "nested more than 256 deep"),
        (nested("CASE WHEN true THEN ", " END"), 1, "nested too deeply"),
        (nested("NOT ", ""), 1, "too deep"),
        (format!("SELECT 1 IN ({}1)", "1,".repeat(500_000)), 1, "1000000 tokens"),
    ] {
        capped(Xdb::new().script(&script)).fails(code, &[cause]);
    }
}

#[test]
fn a_value_cannot_grow_without_bound() {
    let xdb = Xdb::new();
    let growing = format!("LET a = repeat('x', 1000);\n{}", format!("LET a = '{}';\n", "${a}".repeat(1000)).repeat(5));
    capped(xdb.script(&growing)).fails(2, &["script.sql:3:", "64 MiB"]);
    for call in ["repeat('xy', 700000000)", "lpad('x', 2000000000, 'y')", "rpad('x', 2000000000)"] {
        capped(xdb.sql(&format!("SELECT {call}"))).fails(1, &["too much text"]);
    }
    capped(xdb.sql("SELECT lpad('x', value + 9000000) FROM generate_series(1, 5000)")).fails(1, &["too much text"]);
    assert_eq!(xdb.csv("SELECT repeat('ab', 2) a, lpad('7', 3, '0') b, repeat(NULL, 2) c"), "a,b,c\nabab,007,\n");
}

#[test]
fn with_queries_cannot_double_without_bound() {
    let doubling = |levels: usize, step: &str| {
        let query = |n: usize| format!(", c{n} AS ({})", step.replace("LAST", &format!("C{}", n - 1)));
        let queries: String = (1..=levels).map(query).collect();
        format!("WITH c0 AS (SELECT 1 AS n){queries} SELECT count(*) AS n FROM c{levels}")
    };
    let union = "SELECT n FROM LAST UNION ALL SELECT n FROM LAST";
    for step in [
        union,
        "SELECT a.n FROM LAST a, LAST b",
        "SELECT (SELECT max(n) FROM LAST) AS n FROM LAST",
        "WITH own AS (SELECT n FROM LAST) SELECT a.n FROM own a, own b",
    ] {
        capped(Xdb::new().sql(&doubling(22, step))).fails(1, &["WITH query", "10000 copies"]);
    }
    assert_eq!(Xdb::new().csv(&doubling(5, union)), "n\n32\n");
    assert_eq!(Xdb::new().csv(&doubling(30, "SELECT n FROM LAST")), "n\n1\n");
}
