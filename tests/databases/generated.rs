//! Generated schemas go between each pair of engines. The same changes are then taken or refused alike on both sides,
//! and leave the same rows, except in tables where the report says that a rule differs.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Pair, Report};
use crate::support::{Db, Engine, SQL_ENGINES, setting};

const TABLES: usize = 5;
const CHANGES: usize = 120;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Integer,
    Text,
    Decimal,
    Date,
    Reference,
}

const COLUMNS: [(&str, Kind); 6] = [
    ("a", Kind::Integer),
    ("b", Kind::Integer),
    ("s", Kind::Text),
    ("d", Kind::Decimal),
    ("day", Kind::Date),
    ("parent", Kind::Reference),
];

const CHECKS: [&str; 9] = [
    "a > 0",
    "a + b < 9",
    "a / 2 < 2",
    "d >= 1.5",
    "length(s) < 3",
    "s <> 'b'",
    "day > '2020-01-02'",
    "b IN (1, 2, 3) OR a IS NULL",
    "abs(a - b) <> 1",
];

fn literal(kind: Kind, random: &mut Rng) -> String {
    match kind {
        Kind::Integer => random.i32(-1..7).to_string(),
        Kind::Text => {
            format!("'{}'", random.choice(["a", "A", "b", "b ", "é", "abc", "it''s", "", "seven c"]).unwrap())
        }
        Kind::Decimal => format!("{}.{}", random.u8(..4), random.choice(["25", "5", "75"]).unwrap()),
        Kind::Date => format!("'2020-01-0{}'", random.u8(1..6)),
        Kind::Reference => random.u8(1..9).to_string(),
    }
}

fn value(kind: Kind, random: &mut Rng) -> String {
    if random.u8(..8) == 0 { "NULL".to_owned() } else { literal(kind, random) }
}

fn create_table(engine: Engine, number: usize, random: &mut Rng) -> String {
    let mut lines = vec!["id integer PRIMARY KEY".to_owned()];
    for (name, kind) in COLUMNS {
        let ty = match kind {
            Kind::Integer if engine.is_mysql() && random.u8(..4) == 0 => "int unsigned",
            Kind::Integer => random.choice(["smallint", "integer", "bigint"]).unwrap(),
            Kind::Text if engine == Engine::MariaDb && random.bool() => "varchar(6) COLLATE utf8mb4_nopad_bin",
            Kind::Text if engine == Engine::Sqlite || (engine.is_postgres() && random.bool()) => "text",
            Kind::Text => "varchar(6)",
            Kind::Decimal => "decimal(4,2)",
            Kind::Date => "date",
            Kind::Reference => "integer",
        };
        let is_free = kind != Kind::Reference;
        let required = if is_free && random.u8(..5) == 0 { " NOT NULL" } else { "" };
        let default = Some(literal(kind, random))
            .filter(|it| is_free && random.bool() && it.len() < 13 && !["-1", "'seven c'"].contains(&it.as_str()));
        lines.push(format!("{name} {ty}{required}{}", default.map(|it| format!(" DEFAULT {it}")).unwrap_or_default()));
    }
    if !engine.is_version(&["postgres11"]) {
        let expression = random.choice(["a * 2 + b", "coalesce(a, b)", "a * 2 + b", "a / 2"]).unwrap();
        lines.push(format!("g bigint GENERATED ALWAYS AS ({expression}) STORED"));
    }
    for (position, check) in random.choose_multiple(CHECKS, 2).into_iter().enumerate().skip(random.usize(..2)) {
        lines.push(format!("CONSTRAINT check_{number}_{position} CHECK ({check})"));
    }
    lines.extend(
        random
            .choice(["a, b", "s", "b, s", "day, d"])
            .filter(|_| random.bool())
            .map(|columns| format!("UNIQUE ({columns})")),
    );
    if number > 0 && random.bool() {
        let action = random.choice(["", "ON DELETE CASCADE", "ON DELETE SET NULL", "ON DELETE RESTRICT"]).unwrap();
        lines.push(format!("FOREIGN KEY (parent) REFERENCES t{} (id) {action}", number - 1));
    }
    format!("CREATE TABLE t{number} ({}); CREATE INDEX by_b ON t{number} (b DESC, s)", lines.join(", "))
        .replace("by_b", &format!("by_b_{number}"))
}

fn change(table: usize, random: &mut Rng) -> String {
    let id = random.u8(1..12);
    let mut columns = random.choose_multiple(COLUMNS, 5);
    match random.u8(..6) {
        0 => format!("DELETE FROM t{table} WHERE id = {id}"),
        1 => format!("UPDATE t{table} SET {} = {} WHERE id = {id}", columns[0].0, value(columns[0].1, random)),
        _ => {
            columns.truncate(random.usize(3..=5));
            let (names, values): (Vec<_>, Vec<_>) =
                columns.iter().map(|(name, kind)| (*name, value(*kind, random))).unzip();
            format!("INSERT INTO t{table} (id, {}) VALUES ({id}, {})", names.join(", "), values.join(", "))
        }
    }
}

/// Decimals are compared as numbers, since engines print them with different zeros.
fn rows(db: &Db, table: usize) -> Vec<Vec<Option<String>>> {
    let mut rows = db.cells(&format!("SELECT * FROM t{table} ORDER BY id"));
    rows.iter_mut().filter_map(|row| row[4].as_mut()).for_each(|cell| *cell = cell.parse::<f64>().unwrap().to_string());
    rows
}

/// The tables with a rule that was left out or changed. A name, a limit or a collation by itself does not excuse one here.
fn excused(report: &Report) -> BTreeSet<usize> {
    let is_rule = |row: &&serde_json::Value| {
        row["outcome"] == "left out"
            || (row["kind"] == "unique index" && !row["reason"].as_str().unwrap().starts_with("renamed"))
    };
    report.rows().iter().filter(is_rule).map(|row| row["table"].as_str().unwrap()[1..].parse().unwrap()).collect()
}

/// Returns the number of changes that were compared.
fn compare(from: Engine, to: Engine, seed: u64) -> Option<usize> {
    let mut random = Rng::with_seed(seed);
    let schema: Vec<_> = (0..TABLES).map(|number| create_table(from, number, &mut random)).collect();
    println!("seed {seed}, {from:?} to {to:?}:\n{}", schema.join("\n"));
    let pair = Pair::new(from, to, &schema.join(";"))?;
    for step in 0..CHANGES {
        // The source may refuse it.
        let _ = pair.from.try_exec(&change(step % TABLES, &mut random));
    }
    let mut excused = excused(&pair.copy(""));
    // Once two tables may differ, so may the rows that a foreign key lets into one, or out of the other.
    for _ in 0..TABLES {
        for child in (1..TABLES).filter(|child| schema[*child].contains("FOREIGN KEY")) {
            if excused.contains(&child) || excused.contains(&(child - 1)) {
                excused.extend([child, child - 1]);
            }
        }
    }
    let tables: Vec<_> = (0..TABLES).filter(|table| !excused.contains(table)).collect();
    for table in tables.iter().cycle().take(CHANGES) {
        let sql = change(*table, &mut random);
        let answers = [&pair.from, &pair.to].map(|db| db.try_exec(&sql));
        assert_eq!(answers[0].is_ok(), answers[1].is_ok(), "{sql}: {answers:?}");
    }
    for table in &tables {
        assert_eq!(rows(&pair.from, *table), rows(&pair.to, *table), "t{table}");
    }
    Some(if tables.is_empty() { 0 } else { CHANGES })
}

#[test]
fn generated_schemas_take_and_refuse_the_same_changes() {
    let routes = SQL_ENGINES.iter().flat_map(|from| SQL_ENGINES.iter().map(move |to| (*from, *to)));
    let rounds = setting("XDB_GENERATED_SCHEMAS", 1) as usize;
    let seeds = setting("XDB_GENERATED_SEED", 1)..;
    let compared: Vec<_> =
        routes.cycle().take(16 * rounds).zip(seeds).filter_map(|((from, to), seed)| compare(from, to, seed)).collect();
    assert!(
        compared.iter().filter(|changes| **changes > 0).count() * 2 > compared.len(),
        "the reports excused most schemas: {compared:?}"
    );
}
