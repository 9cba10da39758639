//! Conversion and comparison: chosen cases, then properties over every pair of types.

use super::calendar::{MICROS_PER_DAY, NANOS_PER_DAY, days_from_date};
use super::compare::Canonicaliser;
use super::*;

const EXACT: Leniency = Leniency { round: false, zero_dates_as_null: false };
const LENIENT: Leniency = Leniency { round: true, zero_dates_as_null: true };
const WIDE: DateRange = DateRange { infinities: true, ..DateRange::ANY };
const NARROW: DateRange = DateRange {
    min: days_from_date(0, 1, 1) * MICROS_PER_DAY,
    max: days_from_date(10_000, 1, 1) * MICROS_PER_DAY - 1,
    infinities: false,
    zero_dates: true,
};

fn types() -> Vec<(&'static str, Type)> {
    let decimal =
        |precision, scale| Type::Decimal { precision: Some(precision), scale: Some(scale), non_finite: false };
    let text =
        |charset, max_chars, max_bytes| Type::Text(TextType { charset, max_chars, max_bytes, ..TextType::UNLIMITED });
    let labels = |labels: &[&str]| labels.iter().map(|label| (*label).to_owned()).collect();
    vec![
        ("bool", Type::Bool),
        ("tinyint", Type::signed(8)),
        ("bigint", Type::BIGINT),
        ("unsigned", Type::unsigned(64)),
        ("year", Type::Year),
        ("bits", Type::Bits(64)),
        ("float", Type::Float { non_finite: false, fixed: None }),
        ("float(5,2)", Type::Float { non_finite: false, fixed: Some((5, 2)) }),
        ("double", Type::DOUBLE),
        ("decimal(5,2)", decimal(5, 2)),
        ("decimal(2,-2)", decimal(2, -2)),
        ("decimal(2,4)", decimal(2, 4)),
        ("numeric", Type::Decimal { precision: None, scale: None, non_finite: true }),
        ("text", Type::TEXT),
        ("file", Type::TEXT),
        ("char", Type::Text(TextType { padded: true, allows_nul: false, ..TextType::UNLIMITED })),
        ("bmp(2)", text(Charset::Bmp, Some(2), None)),
        ("latin1(3b)", text(Charset::Latin1, None, Some(3))),
        ("utf8(3b)", text(Charset::Unicode, None, Some(3))),
        ("bytes", Type::BYTES),
        ("binary(16)", Type::Bytes { max_len: Some(16), fixed: true }),
        ("date", Type::Date(WIDE)),
        ("zero date", Type::Date(NARROW)),
        ("datetime(0)", Type::DateTime { digits: 0, range: NARROW }),
        ("datetime", Type::DateTime { digits: 6, range: WIDE }),
        ("instant", Type::Instant { digits: 6, range: WIDE }),
        ("instant(3)", Type::Instant { digits: 3, range: DateRange::ANY }),
        ("time", Type::Time { digits: 6, min: 0, max: NANOS_PER_DAY }),
        ("span(0)", Type::Time { digits: 0, min: i64::MIN, max: i64::MAX }),
        ("interval", Type::Interval { digits: 6 }),
        ("json", Type::Json),
        ("uuid", Type::Uuid),
        ("enum", Type::Enum(labels(&["2", "1", "1.50", "a"]))),
        ("set", Type::Set(labels(&["a", "b", "1"]))),
        ("reversed set", Type::Set(labels(&["b", "a"]))),
        ("other", Type::Other),
        ("INTEGER", Type::Dynamic(Affinity::Integer)),
        ("REAL", Type::Dynamic(Affinity::Real)),
        ("NUMERIC", Type::Dynamic(Affinity::Numeric)),
        ("TEXT", Type::Dynamic(Affinity::Text)),
        ("BLOB", Type::Dynamic(Affinity::None)),
    ]
}

fn column(name: &str) -> Column {
    let ty = types().into_iter().find(|(known, _)| *known == name).expect(name).1;
    let native = (name != "file").then(|| NativeType { driver: "test", name: name.to_owned() });
    Column { native, declared: (name == "BLOB").then_some(Type::BYTES), ..Column::new("c", ty) }
}

fn convert(batch: &Batch, from: &Column, to: &Column, leniency: Leniency) -> (Batch, Vec<Refusal>) {
    let mut batch = batch.clone();
    let conversion = Conversion::new(std::slice::from_ref(from), std::slice::from_ref(to), &[], leniency);
    let refusals = conversion.apply(&mut batch);
    (batch, refusals)
}

fn one(value: Value<'_>) -> Batch {
    let mut batch = Batch::new(1);
    batch.push(value);
    batch
}

/// The value that a file's `text` becomes in the column.
fn load(text: &str, column_name: &str) -> Batch {
    let (batch, refusals) = convert(&one(Value::Text(text)), &column("file"), &column(column_name), EXACT);
    assert!(refusals.is_empty(), "{refusals:?}");
    batch
}

fn form(canonicaliser: &mut Canonicaliser, value: Value<'_>) -> Vec<u8> {
    let mut form = Vec::new();
    canonicaliser.append(value, &mut form);
    form
}

/// Each line is `source type | value | destination type | result`. A result of `!words` is a refusal that says them.
fn check(leniency: Leniency, cases: &str) {
    let mut wrong = Vec::new();
    for line in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let [from, text, to, expected] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let text = text.replace('␠', " ").replace('␀', "\0");
        let (batch, refusals) = convert(&load(&text, from), &column(from), &column(to), leniency);
        let found = match refusals.first() {
            Some(refusal) => format!("!{}", refusal.reason),
            None => batch.get(0, 0).excerpt(),
        };
        let refused_so = |words| found.starts_with('!') && found.contains(words);
        if !expected.strip_prefix('!').map_or(found == expected, refused_so) {
            wrong.push(format!("{line}, but got {found}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn numbers_are_exact_or_refused() {
    check(
        EXACT,
        "unsigned | 18446744073709551615 | bigint | !out of the column's range
         unsigned | 18446744073709551615 | numeric | 18446744073709551615
         unsigned | 18446744073709551615 | double | !would become
         bigint | 9007199254740993 | double | !would become
         bigint | 1152921504606846976 | double | 1.152921504606847e18
         bigint | 1152921504606847000 | double | !would become
         double | 1.152921504606847e18 | bigint | 1152921504606846976
         tinyint | 7 | bool | !true, false, 1 or 0
         tinyint | 1 | bool | true
         bigint | 1900 | year | !1901
         double | 0.1 | decimal(5,2) | 0.1
         double | 1e40 | numeric | 10000000000000000000000000000000000000000
         double | 0.1 | float | !would become
         double | 1e300 | float | !too large
         double | NaN | decimal(5,2) | !finite
         double | -inf | numeric | -Infinity
         float | 7.654321 | double | 7.654321193695068
         float | 7.654321 | numeric | 7.654321
         float | 16777215 | bigint | 16777215
         float | 1.125 | float(5,2) | !rounded
         numeric | 0.10000000000000001 | double | !would become
         text | 0.10000000000000001 | double | 0.1
         text | 9007199254740993 | double | !would become
         text | 1e-400 | double | !would become
         text | 1e999999999 | numeric | !exponent
         numeric | 999.990000 | decimal(5,2) | 999.99
         numeric | 1000 | decimal(5,2) | !too large
         numeric | 0.001 | decimal(5,2) | !rounded
         numeric | 9900 | decimal(2,-2) | 9900
         numeric | 9950 | decimal(2,-2) | !rounded
         numeric | 0.0099 | decimal(2,4) | 0.0099
         numeric | 0.01 | decimal(2,4) | !too large
         text | +001.50e1 | numeric | 15.0
         text | -.5E-2 | numeric | -0.005
         text | 1e3 | bigint | 1000
         text | TRUE | tinyint | 1
         text | ␠1 | bigint | !not a number
         text | 1,000 | bigint | !not a number",
    );
}

#[test]
fn times_are_exact_or_refused() {
    check(
        EXACT,
        "zero date | 0000-00-00 | date | !zero_dates
         zero date | 2020-00-15 | datetime(0) | 2020-00-15 00:00:00
         zero date | 0000-00-00 | TEXT | !zero_dates
         text | 2023-02-29 | zero date | !no such date
         text | 01/02/2024 | date | !ambiguous
         text | 2024/1/2 | date | 2024-01-02
         text | 0044-03-15 BC | date | -0043-03-15
         text | 2024-01-02T03:04:05.5+05:30 | instant | 2024-01-01 21:34:05.5+00:00
         text | 2024-01-02 03:04:05.1234567 | datetime | !6 digits
         text | 2024-01-02 24:00:00 | datetime | !not a date
         datetime | 2024-01-02 23:59:59.999999 | datetime(0) | !0 digits
         datetime | 2024-01-02 23:59:59.999999 | instant(3) | !3 digits
         datetime | 2024-01-02 00:00:01 | date | !time of day
         datetime | 2024-01-02 00:00:00 | date | 2024-01-02
         datetime | infinity | datetime(0) | !finite
         datetime | -infinity | date | -infinity
         date | 10000-01-01 | zero date | !range
         date | 5874897-12-31 | datetime | !range
         span(0) | -838:59:59 | interval | -838:59:59
         span(0) | -838:59:59 | time | !range
         interval | -00:00:00.5 | text | '-00:00:00.5'
         interval | 1 day 02:00:00 | span(0) | !no fixed length
         text | PT1H30M | interval | 01:30:00
         text | 1d5ns | interval | !6 digits",
    );
}

#[test]
fn text_and_bytes_are_exact_or_refused() {
    check(
        EXACT,
        r#"text | a␀b | char | !NUL
         text | a␠ | char | !trailing space
         text | 😀 | bmp(2) | !U+1F600
         text | 中文 | bmp(2) | '中文'
         text | abc | bmp(2) | !3 characters
         text | €é™ | latin1(3b) | '€é™'
         text | Ā | latin1(3b) | !U+0100
         text | éé | utf8(3b) | !4 bytes
         file | \x00ff | bytes | 0x00ff
         file | 0x0 | bytes | !hex
         text | 0x | bytes | 0x3078
         bytes | 0xff | text | !UTF-8
         bytes | 0x41 | text | 'A'
         bytes | 0x41 | binary(16) | !pad
         uuid | A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11 | binary(16) | 0xa0eebc999c0b4ef8bb6d6bb9bd380a11
         bigint | 1 | enum | '1'
         text | A | enum | !label
         text | b,a | set | 'a,b'
         text | hello | json | !not valid JSON
         enum | 1 | json | '"1"'
         date | 2024-01-02 | json | '"2024-01-02"'
         json | "2024-01-02" | date | 2024-01-02
         double | NaN | json | !finite"#,
    );
}

#[test]
fn an_affinity_never_gets_a_value_that_it_would_change() {
    check(
        EXACT,
        "unsigned | 18446744073709551615 | INTEGER | !64-bit
         unsigned | 18446744073709551615 | TEXT | '18446744073709551615'
         numeric | 12345678901234567890.123456789 | NUMERIC | !would become
         numeric | 12345678901234567890.123456789 | BLOB | '12345678901234567890.123456789'
         decimal(5,2) | 12.50 | NUMERIC | 12.5
         decimal(5,2) | 12.50 | TEXT | '12.50'
         bigint | 9007199254740993 | REAL | !would become
         double | NaN | REAL | !NaN
         text | 007 | INTEGER | !written differently
         text | ␠7 | NUMERIC | !written differently
         text | 1.10 | NUMERIC | !written differently
         text | 1.10 | REAL | 1.1
         text | 007 | TEXT | '007'
         text | n/a | INTEGER | 'n/a'
         INTEGER | n/a | bigint | !not a number
         INTEGER | 2.5 | bigint | !rounded
         instant | 2024-01-02 03:04:05Z | NUMERIC | '2024-01-02 03:04:05+00:00'",
    );
}

#[test]
fn leniency_rounds_half_away_from_zero_and_nothing_more() {
    check(
        LENIENT,
        "numeric | -0.005 | decimal(5,2) | -0.01
         numeric | -0.004 | decimal(5,2) | 0
         numeric | 99.995 | decimal(5,2) | 100.00
         numeric | 999.995 | decimal(5,2) | !too large
         numeric | 50 | decimal(2,-2) | 100
         numeric | 5 | decimal(2,-2) | 0
         double | -2.5 | bigint | -3
         double | 0.1 | float | 0.1
         double | 0.5 | bool | !boolean
         datetime | 2024-12-31 23:59:59.5 | datetime(0) | 2025-01-01 00:00:00
         datetime | 9999-12-31 23:59:59.5 | datetime(0) | !range
         datetime | 2024-01-02 00:00:01 | date | !time of day
         interval | -00:00:00.5 | span(0) | -00:00:01
         text | abc | bmp(2) | !too long
         zero date | 0000-00-00 | date | NULL
         zero date | 0000-00-00 | zero date | 0000-00-00",
    );
}

#[test]
fn a_refused_row_leaves_as_it_was_read() {
    let mut batch = Batch::new(2);
    for (number, name) in [("1", Value::Text("a")), ("2", Value::Null), ("3", Value::Text("c"))] {
        batch.push_row([Value::Text(number), name]);
    }
    let to = [column("bigint"), Column { nullable: false, ..column("text") }];
    let refusals = Conversion::new(&[column("text"), column("text")], &to, &[false, true], EXACT).apply(&mut batch);
    let [Refusal { row: 1, reason, values }] = &refusals[..] else { panic!("{refusals:?}") };
    assert_eq!(reason, "column c (text) cannot take NULL: the column is NOT NULL");
    assert_eq!(values.get(0, 0), Value::Text("2"));
    assert_eq!((batch.len(), batch.get(0, 0), batch.get(1, 0)), (2, Value::Int(1), Value::Int(3)));
}

#[test]
fn comparison_sees_values_and_not_spelling() {
    let cases = r#"numeric | 1.50 | = | double | 1.5
        numeric | 1.50 | = | TEXT | 1.5
        numeric | 9007199254740993 | ≠ | double | 9007199254740992
        float | 0.1 | ≠ | double | 0.1
        bool | true | = | bigint | 1
        text | 1.50 | ≠ | TEXT | 1.5
        text | 007 | ≠ | INTEGER | 7
        text | a | ≠ | text | A
        json | {"a": [1.0, "\u00e9"], "b": null} | = | text | {"b":null,"a":[1,"é"]}
        json | [1, 2] | ≠ | json | [2, 1]
        json | ["ab", "c"] | ≠ | json | ["a", "bc"]
        json | 9007199254740993 | ≠ | json | 9007199254740992
        json | {"a": 1, "a": 2} | ≠ | json | {"a": 2}
        json | "1" | ≠ | json | 1
        date | 2024-01-02 | = | NUMERIC | 2024-01-02T00:00:00
        datetime | 2024-01-02 03:00:00 | = | instant | 2024-01-02 11:00:00+08
        datetime(0) | 2024-01-02 03:00:00 | ≠ | TEXT | 2024-01-02 03:00:00.1
        uuid | a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11 | = | text | A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11
        interval | 1 year 2 mons 3 days 04:05:06 | = | interval | P1Y2M3DT4H5M6S
        interval | -1 days -01:00:00 | = | text | -1d1h
        interval | 1 mon | ≠ | interval | 30 days"#;
    for line in cases.lines().map(str::trim) {
        let [left, a, verdict, right, b] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (mut first, mut second) = Canonicaliser::pair(&column(left), &column(right));
        let same = form(&mut first, load(a, left).get(0, 0)) == form(&mut second, load(b, right).get(0, 0));
        assert_eq!(same, verdict == "=", "{line}");
    }
    let mut text = Canonicaliser::pair(&column("text"), &column("text")).0;
    let mut row = |cells: [Value<'_>; 2]| cells.map(|cell| form(&mut text, cell)).concat();
    assert_ne!(row([Value::Text("ab"), Value::Text("c")]), row([Value::Text("a"), Value::Text("bc")]));
    assert_ne!(row([Value::Null, Value::Null]), row([Value::Null, Value::Text("NULL")]));
    assert_ne!(row([Value::Null, Value::Null]), row([Value::Null, Value::Text("")]));
}

/// Values of every variant, and the text of each, whole and damaged.
fn samples() -> Batch {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut batch = Batch::new(1);
    let words = r#"|a|b,a|1|2|1.50|007|-0|1e3|t|NaN|-Infinity|infinity|é€|😀|0x41|0x|null|"a"|"1"|{"a":[1,2.0]}|{1,2}|1 day|P1M
        |0000-00-00|2020-00-15 10:00:00|2024-01-02T03:04:05Z|12:30|18446744073709551615|0.10000000000000001|1e15|3e10
        |1152921504606846976|1.152921504606847e18|30000000000|A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11|0123456789abcdef"#;
    for word in words.split('|') {
        batch.push(Value::Text(word.trim()));
    }
    for _ in 0..12 {
        let int = rng.i64(..) >> rng.u32(..64);
        let decimal = format!("{}.{}", int >> rng.u32(..64), rng.u64(..) >> rng.u32(..64));
        let bytes: Vec<u8> = (0..rng.usize(..18)).map(|_| rng.u8(..)).collect();
        for value in [
            Value::Bool(rng.bool()),
            Value::Int(int),
            Value::Float(f32::from_bits(rng.u32(..))),
            Value::Float(int as f32),
            Value::Double(f64::from_bits(rng.u64(..))),
            Value::Double(int as f64 / 100.0),
            Value::Decimal(&decimal),
            Value::Bytes(&bytes),
            Value::Date(rng.i32(..) >> rng.u32(..32)),
            Value::Time(int / 1000 * 1000),
            Value::DateTime(int),
            Value::Instant(int / 1_000_000 * 1_000_000),
        ] {
            let text = value.to_text();
            let at = rng.usize(..text.len());
            let damaged = format!(
                "{}{}{}",
                &text[..at],
                rng.choice("-+.:e9 é\0".chars().collect::<Vec<_>>()).unwrap(),
                &text[at..]
            );
            batch.push_row([value, Value::Text(&text), Value::Text(&damaged)]);
        }
    }
    batch
}

#[test]
fn whatever_is_accepted_compares_equal_to_its_source() {
    let samples = samples();
    let mut wrong = Vec::new();
    let mut accepted = 0;
    let columns: Vec<_> = types().iter().map(|(name, _)| (*name, column(name))).collect();
    for (from_name, from) in &columns {
        let source = convert(&samples, &column("text"), from, LENIENT).0;
        for (to_name, to) in columns.iter().filter(|(name, _)| *name != "file") {
            let (copy, refusals) = convert(&source, from, to, EXACT);
            let kept =
                (0..source.len()).filter(|row| refusals.binary_search_by_key(row, |refusal| refusal.row).is_err());
            let mut forward = Canonicaliser::pair(from, to);
            let mut backward = Canonicaliser::pair(to, from);
            for (copied, row) in kept.enumerate() {
                let before = source.get(row, 0);
                let after = copy.get(copied, 0);
                accepted += 1;
                if form(&mut forward.0, before) != form(&mut forward.1, after)
                    || form(&mut backward.1, before) != form(&mut backward.0, after)
                {
                    wrong.push(format!("{from_name} {before:?} into {to_name} is {after:?}"));
                    break;
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(accepted > 50_000, "{accepted}");
}

#[test]
fn text_reads_back_as_the_same_value() {
    let samples = samples();
    for (name, ty) in types().into_iter().filter(|(_, ty)| !matches!(ty, Type::Dynamic(_))) {
        let values = convert(&samples, &column("text"), &column(name), LENIENT).0;
        for value in (0..values.len()).map(|row| values.get(row, 0)).filter(|value| !value.is_null()) {
            let text = value.to_text();
            let mut scratch = String::new();
            let mut bytes = Vec::new();
            let read = match ty {
                Type::Bytes { .. } => Value::parse_bytes(&text, &mut bytes),
                _ => Value::parse(&text, &ty, &mut scratch),
            };
            // By their debug text, so that NaN equals itself.
            assert_eq!(format!("{read:?}"), format!("Ok({value:?})"), "{name}: {text}");
        }
    }
}
