//! Generated queries, which the embedded engine and a server answer from the same rows.
//!
//! `XDB_DIFFERENTIAL_QUERIES` is the number of queries for each server, and `XDB_DIFFERENTIAL_SEED` chooses them.

mod grammar;
mod spread;

use serde_json::Value;

use self::grammar::{Generator, Grammar, MYSQL, POSTGRES};
use crate::support::*;

const DEFAULT_QUERIES: u64 = 100;
const QUERIES_PER_SCRIPT: usize = 25;
const SIGNIFICANT_DIGITS: usize = 12;

type Rows = Vec<Vec<String>>;

/// The servers round a division at other places than xdb does, so numbers are compared by their leading digits.
/// The generator starts each text with `>`, so that none is taken for a number.
fn normal(cell: Option<&str>) -> String {
    match cell {
        None => "NULL".to_owned(),
        Some("t" | "true") => "1".to_owned(),
        Some("f" | "false") => "0".to_owned(),
        Some(text) => match text.parse::<f64>() {
            Ok(number) => format!("{:.SIGNIFICANT_DIGITS$e}", number + 0.0).parse::<f64>().unwrap().to_string(),
            Err(_) => text.to_owned(),
        },
    }
}

/// Runs the queries up to the first one that fails, and returns their rows, and then that one's error.
fn answers(xdb: &Xdb, queries: &[String]) -> Vec<Result<Rows, String>> {
    let tagged = |(at, query)| format!("SELECT {at} AS tag, q.* FROM ({query}) q, 'one.csv';\n");
    let script: String = queries.iter().enumerate().map(tagged).collect();
    let done = xdb.script(&script).args(["--format", "jsonl", "--time-zone", "UTC"]).run();
    assert!(done.code == 0 || done.code == 1 || done.code == 2, "{done}");
    let failure = regex::Regex::new(r"error: .*?\.sql:(\d+):\d+: (.*)").unwrap();
    let failure =
        failure.captures(&done.stderr).map(|found| (found[1].parse::<usize>().unwrap() - 1, found[2].to_owned()));
    assert_eq!(failure.is_none(), done.code == 0, "{done}");
    let mut answers = vec![Rows::new(); queries.len()];
    for line in done.stdout.lines().filter(|line| !line.is_empty()) {
        let row: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        let text = |cell: &Value| (!cell.is_null()).then(|| cell.as_str().map_or(cell.to_string(), str::to_owned));
        let cells = row.values().skip(1).map(|cell| normal(text(cell).as_deref()));
        answers[row["tag"].as_u64().unwrap() as usize].push(cells.collect());
    }
    answers.truncate(failure.as_ref().map_or(queries.len(), |(at, _)| *at));
    answers.into_iter().map(Ok).chain(failure.map(|(_, error)| Err(error))).collect()
}

fn compare(engine: Engine, grammar: &'static Grammar) {
    let Some(db) = Db::new(engine) else { return };
    if engine.is_mysql() {
        // Computed text then compares by code point, as it does in xdb.
        db.exec("SET NAMES utf8mb4 COLLATE utf8mb4_0900_bin");
    }
    let mut generator = Generator::new(grammar, setting("XDB_DIFFERENTIAL_SEED", 1));
    ["t", "u"].iter().for_each(|table| db.exec(&generator.table(table)));
    let xdb = Xdb::new().link("a", &db).link("b", &db);
    xdb.write("one.csv", "one\n1\n");
    let wanted = setting("XDB_DIFFERENTIAL_QUERIES", DEFAULT_QUERIES) as usize;
    let mut queries = Vec::new();
    let mut expected = Vec::new();
    while queries.len() < wanted {
        let query = generator.query();
        // The server refuses some, such as those that divide by zero.
        let Ok(cells) = db.try_exec(&query.replace('@', "")) else { continue };
        let mut rows: Rows = cells.iter().map(|row| row.iter().map(|cell| normal(cell.as_deref())).collect()).collect();
        rows.sort();
        expected.push(rows);
        queries.push(query.replace("@t", &db.table("a", "t")).replace("@u", &db.table("b", "u")));
    }
    let mut done = 0;
    let mut refusals = 0;
    let mut wrong = 0;
    while done < wanted {
        for answer in answers(&xdb, &queries[done..wanted.min(done + QUERIES_PER_SCRIPT)]) {
            match answer {
                Err(error) => {
                    refusals += 1;
                    println!("refused: {error}: {}", queries[done]);
                }
                Ok(mut rows) => {
                    rows.sort();
                    if rows != expected[done] {
                        wrong += 1;
                        let first = rows.iter().zip(&expected[done]).find(|(found, right)| found != right);
                        println!(
                            "wrong: {first:?}, {} rows for {}: {}",
                            rows.len(),
                            expected[done].len(),
                            queries[done]
                        );
                    }
                }
            }
            done += 1;
        }
    }
    println!("{engine:?}: {wanted} queries, {wrong} wrong, {refusals} refused");
    assert_eq!(wrong, 0);
    assert!(refusals * 20 <= wanted, "{refusals} of {wanted} queries were refused");
}

#[test]
fn generated_queries_give_what_postgresql_gives() {
    compare(Engine::Postgres18, &POSTGRES);
}

#[test]
fn generated_queries_in_mysqls_spellings_give_what_it_gives() {
    compare(Engine::MySql80, &MYSQL);
}
