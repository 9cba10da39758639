//! The values that cross between engines, as data. Each array has MySQL's entry, then PostgreSQL's, then SQLite's.

/// Values that every listed column holds exactly. An empty type leaves its engine out.
pub struct Kept {
    pub name: &'static str,
    pub types: [&'static str; 3],
    /// How each server shows column `v` in full.
    pub probes: [&'static str; 3],
    /// A row with one literal has it for every engine.
    pub rows: &'static [&'static [&'static str]],
}

const PLAIN: [&str; 3] = ["CAST(v AS CHAR)", "v::text", "quote(v)"];
const HEX: [&str; 3] = ["HEX(v)", "encode(convert_to(v::text, 'UTF8'), 'hex')", "typeof(v) || hex(v)"];
const WIDE: &str = "'-12345678901234567890123456789012345.123456789012345678901234567891'";

const fn kept(name: &'static str, types: [&'static str; 3], rows: &'static [&'static [&'static str]]) -> Kept {
    Kept { name, types, probes: PLAIN, rows }
}

pub const KEPT: &[Kept] = &[
    kept("signed", ["bigint", "bigint", "INTEGER"], &[&["-9223372036854775808"], &["9223372036854775807"], &["0"]]),
    kept("unsigned", ["bigint unsigned", "numeric(20)", "TEXT"], &[&["'18446744073709551615'"], &["'0'"]]),
    kept("tiny", ["tinyint(1)", "smallint", "INTEGER"], &[&["-3"], &["0"], &["1"], &["7"]]),
    kept("flag", ["tinyint(1)", "boolean", "BOOLEAN"], &[&["true"], &["false"]]),
    Kept { probes: ["v + 0", "v", "v"], ..kept("one_bit", ["bit(1)", "boolean", "BOOLEAN"], &[&["true"], &["false"]]) },
    Kept {
        probes: ["HEX(v)", "v", "v"],
        ..kept(
            "all_bits",
            ["bit(64)", "numeric(20)", "TEXT"],
            &[&["~0", "18446744073709551615", "'18446744073709551615'"]],
        )
    },
    kept("years", ["year", "smallint", "INTEGER"], &[&["1901"], &["2155"], &["0"]]),
    kept(
        "money",
        ["decimal(10,2)", "numeric(10,2)", "DECIMAL(10,2)"],
        &[&["12.50"], &["-99999999.99"], &["0.01"], &["3"]],
    ),
    kept("wide", ["decimal(65,30)", "numeric(65,30)", "TEXT"], &[&[WIDE]]),
    Kept {
        probes: ["v * 1e0", "v::float8", "v"],
        ..kept("single", ["float", "real", "REAL"], &[&["16777215"], &["7.654321", "7.654321", "7.654321193695068"]])
    },
    Kept {
        probes: ["v", "v", "v"],
        ..kept(
            "doubles",
            ["double", "float8", "REAL"],
            &[&["0.1"], &["1.7976931348623157e308"], &["-2.2250738585072014e-308"]],
        )
    },
    kept("endless", ["", "float8", "REAL"], &[&["", "'Infinity'", "9e999"], &["", "'-Infinity'", "-9e999"]]),
    kept(
        "dates",
        ["date", "date", "DATE"],
        &[&["'0001-01-01'"], &["'1582-10-10'"], &["'2024-02-29'"], &["'9999-12-31'"]],
    ),
    kept("zero_dates", ["date", "", ""], &[&["'0000-00-00'"], &["'2020-00-15'"]]),
    kept(
        "clocks",
        ["datetime(6)", "timestamp", "DATETIME"],
        &[&["'9999-12-31 23:59:59.999999'"], &["'1969-12-31 23:59:59.5'"], &["'2024-03-31 02:30:00'"]],
    ),
    kept(
        "instants",
        ["timestamp(6) NULL", "timestamptz", "TIMESTAMPTZ"],
        &[&["'2024-10-27 00:30:00.25'", "'2024-10-27 02:30:00.25+02'", "'2024-10-27 00:30:00.25+00:00'"]],
    ),
    kept("times", ["time(6)", "time", "TIME"], &[&["'00:00:00'"], &["'23:59:59.999999'"]]),
    kept("spans", ["time(6)", "interval", "TEXT"], &[&["'-838:59:59'"], &["'-00:00:00.5'"]]),
    Kept {
        probes: HEX,
        ..kept(
            "texts",
            ["varchar(20) CHARACTER SET utf8mb4 COLLATE utf8mb4_bin", "text", "TEXT"],
            &[
                &["''"],
                &["'NULL'"],
                &[r"'\\N'", r"'\N'", r"'\N'"],
                &["'007'"],
                &["'a\tb\r\n'"],
                &["'😀中 '"],
                &["'0x41'"],
            ],
        )
    },
    Kept { probes: HEX, ..kept("nul", ["text", "", "TEXT"], &[&[r"'a\0b'", "", "'a' || char(0) || 'b'"]]) },
    Kept {
        probes: HEX,
        ..kept("latin", ["varchar(3) CHARACTER SET latin1", "varchar(3)", "TEXT"], &[&["x'80E999'", "'€é™'", "'€é™'"]])
    },
    Kept { probes: HEX, ..kept("padded", ["char(5)", "char(5)", "CHAR(5)"], &[&["'ab'"], &["''"]]) },
    Kept {
        probes: ["HEX(v)", "v::text", "quote(v)"],
        ..kept(
            "blobs",
            ["blob", "bytea", "BLOB"],
            &[&["x''", r"'\x'", "x''"], &["x'00'", r"'\x00'", "x'00'"], &["x'ff5c27'", r"'\xff5c27'", "x'ff5c27'"]],
        )
    },
    kept("labels", ["enum('2','1')", "text", "TEXT"], &[&["'1'"], &["'2'"]]),
    kept("sets", ["set('b','a')", "text", "TEXT"], &[&["'b,a'"], &["''"]]),
    kept("documents", ["json", "jsonb", "TEXT"], &[&["'null'"], &[r#"'{"a": [1, 2.5, "é"]}'"#], &[r#"'"1"'"#]]),
    kept("uuids", ["char(36)", "uuid", "TEXT"], &[&["'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'"]]),
    kept("addresses", ["varchar(50)", "inet", "TEXT"], &[&["'10.1.2.3/8'"]]),
    kept("ranges", ["text", "int4range", "TEXT"], &[&["'[1,5)'"], &["'empty'"]]),
    kept("arrays", ["text", "int[]", "TEXT"], &[&["'{}'"], &["'{1,NULL}'"], &["'{{1,2},{3,4}}'"]]),
];

/// `source engine and type | literal | destination engine and type | words of the error`.
pub const REFUSED: &str = r#"
my bigint unsigned | 18446744073709551615 | pg bigint | range
my bigint unsigned | 18446744073709551615 | lite INTEGER | 64-bit
my tinyint(1) | 7 | pg boolean | boolean
my decimal(30,10) | 12345678901234567890.0123456789 | lite NUMERIC | would become
my double | 0.1 | pg real | would become
my date | '0000-00-00' | pg date | zero_dates
my date | '2020-00-15' | lite DATE | zero_dates
my datetime(6) | '2024-01-01 23:59:59.999999' | pg timestamp(0) | round
my time | '-838:59:59' | pg time | range
my text | 'a\0b' | pg text | NUL
my varchar(5) | 'ab ' | pg char(5) | trailing space
my varchar(5) | 'ab  ' | pg varchar(3) | too long
my varchar(5) | '007' | lite INTEGER | written differently
my blob | x'ff' | pg text | UTF-8
pg timestamp | '2024-01-01 23:59:59.999999' | my datetime | round
pg timestamp | 'infinity' | my datetime(6) | finite
pg timestamp | '2024-01-01 00:00:01' | my date | time of day
pg timestamptz | '1960-01-01 00:00:00+00' | my timestamp NULL | range
pg date | '10000-01-01' | my date | range
pg float8 | 'NaN' | my double | finite
pg float8 | 'NaN' | lite REAL | NaN
pg numeric | 'Infinity' | my decimal(65,0) | finite
pg numeric | 1e40 | my decimal(65,30) | too large
pg numeric | 1.005 | my decimal(10,2) | round
pg int | -1 | my int unsigned | range
pg int | 69 | my year | year
pg interval | '1 mon' | my time | fixed length
pg text | '😀' | my text CHARACTER SET utf8mb3 | U+1F600
pg text | 'A' | my enum('a') | label
pg text | NULL | my text NOT NULL | NOT NULL
pg bytea | '\x01' | my binary(2) | pad
lite INTEGER | 'n/a' | my int | not a number
lite INTEGER | 2.5 | pg int | round
lite INTEGER | 9007199254740993 | pg float8 | would become
lite TEXT | '01/02/2024' | pg date | ambiguous
lite TEXT | '2023-02-29' | my date | no such date
lite TEXT | CAST(x'e9' AS TEXT) | pg text | UTF-8
lite TEXT | '{' | pg jsonb | JSON
lite TEXT | '[{"a": 1, "b": {"a": 2}, "a": 3}]' | pg jsonb | equal keys
lite TEXT | '007' | lite INTEGER | written differently
"#;
