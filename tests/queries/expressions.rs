//! The expressions of `LET` and `ASSERT`, and queries over no table.

use crate::support::*;

/// It is already the next day in the run's zone.
const CLOCK: [&str; 6] = ["--now", "2026-12-26T17:30:05.25Z", "--time-zone", "Asia/Shanghai", "--format", "tsv"];

fn assign(xdb: &Xdb, expression: &str) -> Outcome {
    xdb.script(&format!("LET days = 30; LET x = {expression}; SELECT '${{x}}' AS x")).args(CLOCK).run()
}

#[track_caller]
fn assert_values(xdb: &Xdb, cases: &[(&str, &str)]) {
    let wrong = cases.iter().filter_map(|(expression, expected)| {
        let done = assign(xdb, expression);
        (done.stdout != format!("x\n{expected}\n")).then(|| format!("{expression}: {}{}", done.stdout, done.stderr))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn dates_come_from_the_frozen_clock() {
    assert_values(
        &Xdb::new(),
        &[
            ("current_date - INTERVAL '${days}' DAY", "2026-11-27"),
            ("CURDATE() - INTERVAL 1 HOUR", "2026-12-26 23:00:00"),
            ("now()", "2026-12-27 01:30:05"),
            ("'at ' || current_timestamp", "at 2026-12-27 01:30:05"),
            ("now(3) > now()", "true"),
            ("extract(dow FROM current_date) = 0", "true"),
            ("DATE_SUB(CURDATE(), INTERVAL (${days} + 1) DAY)", "2026-11-26"),
            ("DATE_ADD('2024-01-31', INTERVAL 1 MONTH)", "2024-02-29"),
            ("DATE_ADD('2024-01-31 10:00:00', INTERVAL -1 QUARTER)", "2023-10-31 10:00:00"),
            ("DATE(date_trunc('month', current_date))", "2026-12-01"),
            ("DATEDIFF(now(), '2026-12-01') + YEAR(now())", "2052"),
            ("UNIX_TIMESTAMP() - UNIX_TIMESTAMP(now())", "0"),
            ("UNIX_TIMESTAMP('1970-01-02')", "57600"),
            ("FROM_UNIXTIME(86400)", "1970-01-02 08:00:00"),
            ("FROM_UNIXTIME(0, '%H')", "08"),
            ("TIMESTAMP '9999-12-31 23:59:59.999998' + INTERVAL 1 MICROSECOND", "9999-12-31 23:59:59.999999"),
            ("now() BETWEEN current_date AND '9999-12-31'", "true"),
            ("CAST(TIMESTAMPTZ '2026-01-01 20:00:00+00' AS TIMESTAMP)", "2026-01-02 04:00:00"),
            ("now() - TIMESTAMP '2026-12-25 00:00:00' > INTERVAL '2' DAY", "true"),
            ("DATE '2026-01-01' + greatest(INTERVAL '96' HOUR, NULL, INTERVAL '3' DAY) = DATE '2026-01-05'", "true"),
            ("DATE '2026-01-01' + least(INTERVAL '96' HOUR, INTERVAL '3' DAY) = DATE '2026-01-04'", "true"),
        ],
    );
}

#[test]
fn numbers_are_exact_or_an_error() {
    let xdb = Xdb::new();
    assert_values(
        &xdb,
        &[
            ("0.1 + 0.2", "0.3"),
            (
                "12345678901234567890.123456789 * 100000000000000000000",
                "1234567890123456789012345678900000000000.000000000",
            ),
            ("2.0 / 3", "0.6666666666666667"),
            ("7 / 2", "3"),
            ("-${days} * '2'", "-60"),
            ("CAST(2.5 AS int)", "3"),
            ("1e300 > 1.5 AND 1e-20 BETWEEN 0.0 AND 0.5 AND 1e-20 NOT IN (SELECT 0.0)", "true"),
            ("(SELECT min(n) FROM (SELECT 0.5 AS n UNION ALL SELECT IFNULL(1e-20, 0.5)) t)", "1e-20"),
            ("IF(1, IFNULL(NULL, 'a'), 1 / 0)", "a"),
            ("(SELECT sum(n) FROM (VALUES (9223372036854775807), (1)) AS `T`(n))", "9223372036854775808"),
        ],
    );
    let nines = "9".repeat(76);
    let sum = format!("(SELECT sum(n) FROM (VALUES ({nines}), ({nines})) AS t(n))");
    for expression in ["9223372036854775807 + 1", "-(-9223372036854775808)", &format!("{nines} + 1")] {
        assign(&xdb, expression).fails(2, &["overflow"]);
    }
    assign(&xdb, &sum).fails(1, &["overflow"]);
    assign(&xdb, "1.0 / 0").fails(2, &["division by zero"]);
}

#[test]
fn date_format_matches_mysql() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    let format = "%a %b %c %D %d %e %f %H %h %I %i %j %k %l %M %m %p %r %S %s %T %U %u %V %v %W %w %X %x %Y %y %% %Q";
    let years = (2019..2030)
        .flat_map(|year| ["01-01 00:00:00", "01-03 12:01:02", "12-31 23:59:59.5"].map(|day| format!("{year}-{day}")));
    let calls: Vec<String> = years.map(|moment| format!("DATE_FORMAT('{moment}', '{format}')")).collect();
    let query = format!("SELECT {}", calls.join(", "));
    assert_eq!(Xdb::new().csv(&query).lines().last(), Some(db.value(&query).replace('|', ",").as_str()));
}

#[test]
fn a_subquery_on_one_link_is_its_servers() {
    let Some((my, pg)) = Db::pair(Engine::MariaDb, Engine::Postgres) else { return };
    my.exec("CREATE TABLE t (n decimal(65,30), s varchar(9), at datetime(6))");
    my.exec("INSERT INTO t VALUES (1.000000000000000000000000000001, 'A', '2020-01-01 00:00:00.000001')");
    pg.exec("CREATE TABLE t (n int); INSERT INTO t VALUES (1), (2)");
    let xdb = Xdb::new().link("a", &my).link("b", &pg);
    let a = my.table("a", "t");
    let b = pg.table("b", "t");
    assert_values(
        &xdb,
        &[
            (&format!("(SELECT max(at) FROM {a})"), "2020-01-01 00:00:00.000001"),
            (&format!("((SELECT n FROM {a}) + 1)"), "2.000000000000000000000000000001"),
            (&format!("(SELECT count(*) FROM {a} WHERE s = 'a' AND 5 DIV 2 = 2) = (SELECT min(n) FROM {b})"), "true"),
            (&format!("EXISTS (SELECT * FROM {a} WHERE s = 'a') AND NOT EXISTS (SELECT FROM {b} WHERE n > 2)"), "true"),
            (&format!("2 IN (SELECT n FROM {b})"), "true"),
            (&format!("IFNULL((SELECT n FROM {b} WHERE n > 2), 0)"), "0"),
            (&format!("(SELECT count(*) FROM {a}, {b})"), "2"),
        ],
    );
    assign(&xdb, &format!("(SELECT n FROM {b})")).fails(1, &["more than one row"]);
}

#[test]
fn deep_nesting_is_refused() {
    let xdb = Xdb::new();
    let chain = |terms: usize| vec!["1"; terms].join(" + ");
    assert_values(&xdb, &[(&chain(60), "60"), (&vec!["1 = 2"; 250].join(" OR "), "false")]);
    assign(&xdb, &chain(100_000)).fails(2, &["too deep"]);
    assign(&xdb, &format!("{}1{}", "abs(".repeat(100), ")".repeat(100))).fails(2, &["nested too deeply"]);
    xdb.script(&vec!["SELECT 1"; 120].join(" UNION ")).run().ok();
    xdb.script(&vec!["SELECT 1"; 5000].join(" UNION ")).run().fails(1, &["too deep"]);
}

#[test]
fn a_syntax_error_shows_the_text_around_it() {
    Xdb::new().run("SELECT 1 AS a,\n  (2 +) AS b").fails(1, &["syntax error", "near: (2 +) AS b"]);
}
