//! Generated queries over tables spread across four engines, against PostgreSQL alone on the same rows.

use fastrand::Rng;

use crate::support::*;

const SEED: u64 = 6;
const QUERIES: usize = 50;
const ROWS: usize = 24;
const TEXTS: [&str; 7] = ["'x'", "'X'", "'k'", "'k '", "'é'", "'e'", "'it''s'"];
/// Each table's link, and its engine. Two tables share a link.
const TABLES: [(&str, Engine); 5] = [
    ("my", Engine::MariaDb),
    ("pg", Engine::Postgres),
    ("lite", Engine::Sqlite),
    ("cas", Engine::Cassandra),
    ("my", Engine::MariaDb),
];

struct Generator(Rng);

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.0.usize(..choices.len())]
    }

    fn value(&mut self, column: &str) -> String {
        match column {
            "s" => self.pick(&TEXTS).to_owned(),
            "p" => format!("{}.{}", self.0.i32(-2..3), self.pick(&["00", "25", "10"])),
            "d" => format!("'2024-02-{}'", self.0.u8(25..30)),
            "k" => self.0.i32(-1..6).to_string(),
            _ => self.0.usize(..ROWS).to_string(),
        }
    }

    fn row(&mut self, id: usize) -> String {
        let cells =
            ["k", "s", "p", "d"].map(|column| if self.0.u8(..6) == 0 { "NULL".to_owned() } else { self.value(column) });
        format!("({id}, {})", cells.join(", "))
    }

    fn column(&mut self) -> &'static str {
        self.pick(&["id", "k", "s", "p", "d"])
    }

    /// `@2` stands for the third table.
    fn table(&mut self) -> String {
        format!("@{}", self.0.usize(..TABLES.len()))
    }

    fn condition(&mut self, aliases: &[&str]) -> String {
        let alias = self.pick(aliases);
        let name = self.column();
        let column = format!("{alias}.{name}");
        let not = self.pick(&["", "NOT "]);
        match self.0.u8(..12) {
            0 | 1 => {
                format!("{not}({} {} {})", self.condition(aliases), self.pick(&["AND", "OR"]), self.condition(aliases))
            }
            2 => format!("{column} IS {not}NULL"),
            3 | 4 => format!(
                "{column} {not}IN ({})",
                (0..self.0.u8(1..6)).map(|_| self.value(name)).collect::<Vec<_>>().join(", ")
            ),
            5 => format!("{column} {not}BETWEEN {} AND {}", self.value(name), self.value(name)),
            6 => format!("{alias}.s {not}LIKE {}", self.pick(&["'k%'", "'_'", "'%X'"])),
            7 => format!("{alias}.k * 2 + {alias}.p < {}.id", self.pick(aliases)),
            _ => format!("{column} {} {}", self.pick(&["=", "<>", "<", ">="]), self.value(name)),
        }
    }

    fn join(&mut self) -> String {
        let kind = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
        let on = self.pick(&[
            "x.id = y.id",
            "x.k = y.id",
            "x.id = y.k",
            "x.s = y.s",
            "x.p = y.p",
            "x.d = y.d AND x.k = y.k",
        ]);
        let more = if self.0.u8(..4) == 0 { format!(" AND {}", self.condition(&["x", "y"])) } else { String::new() };
        let (left, right) =
            if self.0.u8(..4) == 0 { ("@0".to_owned(), "@4".to_owned()) } else { (self.table(), self.table()) };
        format!("{left} x {kind} {right} y ON {on}{more} WHERE {}", self.condition(&["x", "y"]))
    }

    fn query(&mut self) -> String {
        let column = self.column();
        let other = self.column();
        let one = format!("{} x WHERE {}", self.table(), self.condition(&["x"]));
        let two = format!("{} y WHERE {}", self.table(), self.condition(&["y"]));
        let totals = format!("count(*) AS n, sum(x.p) AS total, min(x.{other}) AS low, round(avg(x.k), 4) AS mean");
        let not = self.pick(&["", "NOT "]);
        match self.0.u8(..10) {
            0 | 1 => format!("SELECT x.id, x.{column} AS a, y.{other} AS b FROM {}", self.join()),
            2 => format!("SELECT y.{column}, {totals} FROM {} GROUP BY y.{column}", self.join()),
            3 => format!("SELECT x.{column}, {totals} FROM {one} GROUP BY x.{column}"),
            4 => format!("SELECT count(DISTINCT x.{column}) AS n, max(x.p) AS high FROM {one}"),
            5 => {
                let order = self.pick(&["", "DESC", "NULLS FIRST", "DESC NULLS LAST"]);
                format!("SELECT x.id FROM {one} ORDER BY x.{column} {order}, x.id LIMIT 3 OFFSET 1")
            }
            6 => {
                let operator = self.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT"]);
                format!("SELECT x.{column} FROM {one} {operator} SELECT y.{column} FROM {two}")
            }
            7 => format!("SELECT x.id FROM {one} AND x.{column} {not}IN (SELECT y.{column} FROM {two})"),
            8 => format!("SELECT x.id FROM {one} AND {not}EXISTS (SELECT 1 FROM {two} AND y.{column} = x.{column})"),
            _ => format!("SELECT x.id, sum(x.p) OVER (PARTITION BY x.{column} ORDER BY x.id) AS running FROM {one}"),
        }
    }
}

fn create(db: &Db, engine: Engine, table: usize, rows: &[String], collation: &str) {
    let (text, decimal) =
        if engine == Engine::Cassandra { ("text", "decimal") } else { ("varchar(9)", "decimal(9,2)") };
    db.exec(&format!("CREATE TABLE t{table} (id int PRIMARY KEY, k int, s {text} {collation}, p {decimal}, d date)"));
    for rows in rows.chunks(if engine == Engine::Cassandra { 1 } else { ROWS }) {
        db.exec(&format!("INSERT INTO t{table} (id, k, s, p, d) VALUES {}", rows.join(", ")));
    }
}

/// Rows in any order, and decimals with any number of zeros at the end.
fn normal(rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let trim = |cell: &String| {
        if cell.contains('.') { cell.trim_end_matches('0').trim_end_matches('.').to_owned() } else { cell.clone() }
    };
    let mut rows: Vec<String> =
        rows.into_iter().map(|row| row.iter().map(trim).collect::<Vec<_>>().join("|")).collect();
    rows.sort();
    rows
}

/// Each result starts with a header whose first column is `tag`.
fn results(csv: &str) -> Vec<Vec<String>> {
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(csv.as_bytes());
    let rows: Vec<Vec<String>> = reader.deserialize().map(Result::unwrap).collect();
    rows.split(|row| row[0] == "tag").skip(1).map(|rows| normal(rows.to_vec())).collect()
}

#[test]
fn spread_tables_give_what_postgresql_gives() {
    let dbs: Vec<Db> = Db::each(&TABLES.map(|(_, engine)| engine)[..4]).collect();
    let (Some(reference), 4) = (Db::new(Engine::Postgres), dbs.len()) else { return };
    let mut generator = Generator(Rng::with_seed(SEED));
    for (table, (_, engine)) in TABLES.into_iter().enumerate() {
        let rows: Vec<String> = (0..ROWS).map(|id| generator.row(id)).collect();
        create(&dbs[table % 4], engine, table, &rows, "");
        create(&reference, Engine::Postgres, table, &rows, "COLLATE \"C\"");
    }
    // The second link keeps a query over one link's tables in the query engine.
    let query = |_| {
        format!(
            "SELECT one.tag, q.* FROM ({}) q, (SELECT id AS tag FROM @1 WHERE id = 1 UNION SELECT id FROM @2 WHERE id = 1) one",
            generator.query()
        )
    };
    let queries: Vec<String> = (0..QUERIES).map(query).collect();
    let spread = |script: String, (table, (link, _)): (usize, &(&str, Engine))| {
        script.replace(&format!("@{table}"), &dbs[table % 4].table(link, &format!("t{table}")))
    };
    let script = TABLES.iter().enumerate().fold(queries.join(";\n"), spread);
    let xdb = dbs.iter().zip(TABLES).fold(Xdb::new(), |xdb, (db, (link, _))| xdb.link(link, db));
    for pushdown in [true, false] {
        let done =
            xdb.script(&format!("SET xdb.pushdown = {pushdown};\n{script}")).args(["--format", "csv"]).run().ok();
        let results = results(&done.stdout);
        assert_eq!(results.len(), QUERIES);
        for (query, result) in queries.iter().zip(results) {
            let cells = reference.cells(&query.replace('@', "t"));
            let expected =
                normal(cells.into_iter().map(|row| row.into_iter().map(Option::unwrap_or_default).collect()));
            assert_eq!(result, expected, "with pushdown = {pushdown}: {query}");
        }
    }
}
