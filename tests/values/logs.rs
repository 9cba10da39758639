//! A value is the same whether it came by the copy or by the log.

use super::*;
use crate::replication::Pair;
use crate::support::Engine::*;

/// Each line is a type, and then its values.
const MYSQL: &str = r#"
int unsigned | 4294967295 | 0
mediumint | -8000000 | 8388607
mediumint unsigned | 16777215
smallint(5) unsigned zerofill | 7
year | 0 | 1901
time | '-838:59:59' | '00:00:00' | '-00:00:01'
time(1) | '-00:00:01.5' | '-00:00:00.1' | '12:00:00.9'
time(4) | '-100:00:01.0001' | '00:00:00.9999'
datetime | '0000-00-00 00:00:00' | '2020-02-31 01:02:03' | '0001-01-01'
datetime(3) | '2020-00-15 10:00:00.120' | '9999-12-31 23:59:59.999'
timestamp(2) NULL | '0000-00-00' | '1970-01-01 00:00:01.01' | '2038-01-19 03:14:07'
decimal(9,0) | -999999999 | 0
decimal(18,9) | -0.000000001 | 100000000.1
decimal(5,5) | -0.5 | 0.00001
float(7,2) | 12345.67
bit(9) | b'100000001' | 0
binary(2) | 0x4100 | 0x0000 | 0x2020
varbinary(300) | 0x4100 | ''
tinyblob | 0x00ff
longblob | repeat('x', 70000)
char(100) CHARACTER SET utf8mb4 | ' a ' | repeat('😀', 100)
char(3) CHARACTER SET latin1 | _latin1 0x8081ff | 'é '
varchar(9) CHARACTER SET gbk | '中文?' | ''
char(3) CHARACTER SET utf16 | '😀 '
text CHARACTER SET cp1251 | 'Я'
enum('a','b c','') | 'b c' | '' | 'none'
set('a','b','c','d','e','f','g','h','i') | 'a,i' | ''
point | ST_GeomFromText('POINT(1 2)')
json | JSON_OBJECT('d', 1.50, 'long key', JSON_ARRAY(-1, 70000, 18446744073709551615, true, NULL), 't', CAST('2020-01-02 03:04:05' AS DATETIME))
json | '[1.0, 1e15, 1e14, 1.5e-15, 1e-16, -2.5e300, 123456789012345678e0, "\\"\\n\\u0001é"]' | 'null' | '"a"' | '{}'
json | JSON_ARRAY(repeat('x', 70000), 70000, CAST('2020-01-02' AS DATE), CAST('-01:02:03' AS TIME), CAST('b' AS BINARY))
json | JSON_ARRAY(CAST(repeat('b', 99) AS BINARY))
"#;
const MARIADB: &str = "
uuid | '123e4567-e89b-12d3-a456-426614174000' | 'f0000000-0000-4000-8000-000000000000' | '00000000-0000-0000-0000-000000000000'
inet6 | '2001:db8::' | '::ffff:1.2.3.4' | '::'
inet4 | '10.0.0.0'
";
const POSTGRES: &str = r#"
numeric | 'NaN' | -0.00 | 1e30
money | -1234.56 | 0
real | 'NaN' | '-Infinity' | 1e-45 | '-0'
date | 'infinity' | '4713-01-01 BC' | '12345-01-01'
timestamp | '-infinity' | '0001-01-01 00:00:00 BC' | '99999-12-31 23:59:59.999999'
timestamptz | '1800-01-01 00:00:00+00' | '0044-03-15 12:00:00+00 BC' | 'infinity'
time | '24:00:00'
timetz | '01:02:03+05:45'
interval | '1 year -2 mons 3 days -04:05:06.7' | '100 hours' | '0' | '-1 second' | '2000000000 hours'
char(4) | 'a ' | ''
bytea | '\x00ff' | ''
bit(64) | B'1000000000000000000000000000000000000000000000000000000000000001'
varbit | B'101'
jsonb | '{"b": 1.50, "a": [null]}'
uuid | 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'
timestamptz[] | '{"2020-01-01 00:00:00+00",NULL}'
float8[] | '{0.1,NaN}'
tstzrange | '[2020-01-01,)'
inet | '10.0.0.1/8'
point | '(0.1,2)'
oid | 4294967295
"#;

/// Fills the tables `copy_*` before the first run, and the tables `log_*` after it. Each is a name, a type and rows.
fn replicate(pair: &Pair, tables: &[(String, &str, Vec<&str>)]) {
    let fill = |prefix: &str| {
        for (name, _, literals) in tables {
            let rows: Vec<_> = literals
                .iter()
                .chain(&["NULL"])
                .enumerate()
                .map(|(id, literal)| format!("({id}, {literal})"))
                .collect();
            pair.source.exec(&format!("INSERT INTO {prefix}_{name} VALUES {}", rows.join(", ")));
        }
    };
    let run = || {
        pair.xdb
            .sql(&format!("REPLICATE DATABASE {} UNTIL CAUGHT UP OPTIONS (booleans = false)", pair.names()))
            .args(["--time-zone", "Asia/Kathmandu"])
            .run()
            .ok()
    };
    if pair.source.engine.is_mysql() {
        pair.source.exec("SET sql_mode = 'ALLOW_INVALID_DATES'");
    }
    for (name, ty, _) in tables {
        ["copy", "log"].into_iter().for_each(|prefix| create(&pair.source, &format!("{prefix}_{name}"), ty));
    }
    fill("copy");
    run();
    fill("log");
    run();
    for (name, ty, _) in tables {
        let probe = ["HEX(v), CAST(v AS BINARY)", "v::text", "typeof(v), hex(v), quote(v)"][family(&pair.destination)];
        let show =
            |prefix: &str| pair.destination.cells(&format!("SELECT id, {probe} FROM {prefix}_{name} ORDER BY id"));
        assert_eq!(show("log"), show("copy"), "{ty}, {:?} to {:?}", pair.source.engine, pair.destination.engine);
        assert!(!show("log").is_empty());
    }
}

#[test]
fn the_type_cases_are_the_same_by_the_log() {
    let pairs = [
        (MariaDb, Postgres),
        (MySql, MySql),
        (MySql57, Sqlite),
        (MySql80, MariaDb),
        (Postgres, MariaDb),
        (Postgres11, Sqlite),
        (Postgres18, Postgres),
    ];
    for pair in Pair::each(&pairs) {
        let side = family(&pair.source);
        let table = |case: &'static Kept| {
            (
                case.name.to_owned(),
                case.types[side],
                case.rows.iter().map(|row| *row.get(side).unwrap_or(&row[0])).collect(),
            )
        };
        replicate(
            &pair,
            &KEPT
                .iter()
                .filter(|case| case.on(&pair.source) && case.on(&pair.destination))
                .map(table)
                .collect::<Vec<_>>(),
        );
    }
}

#[test]
fn the_corners_of_each_logs_encoding_are_the_same_by_the_log() {
    let pairs = [
        (MariaDb, MariaDb),
        (MySql, MariaDb),
        (MySql80, MariaDb),
        (MySql57, MariaDb),
        (Postgres, Postgres),
        (Postgres11, Postgres11),
        (Postgres18, Postgres18),
    ];
    for pair in Pair::each(&pairs) {
        let lines = match pair.source.engine {
            MariaDb => [MYSQL, MARIADB],
            engine if engine.is_mysql() => [MYSQL, ""],
            _ => [POSTGRES, ""],
        };
        // MySQL 5.7 does not escape the line breaks in a long binary value, so its own text of that is not JSON.
        let is_old = pair.source.engine.is_version(&["mysql57"]);
        let lines = lines
            .iter()
            .flat_map(|text| text.trim().lines())
            .filter(|line| !(is_old && line.contains("99) AS BINARY")));
        let table = |(number, line): (usize, &'static str)| {
            let mut parts = line.split(" | ");
            (number.to_string(), parts.next().unwrap(), parts.collect())
        };
        replicate(&pair, &lines.enumerate().map(table).collect::<Vec<_>>());
    }
}
