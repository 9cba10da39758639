use jiff::tz::{Offset, TimeZone};
use unicode_width::UnicodeWidthStr;

use super::*;
use crate::value::Type;
use crate::value::Value::{self, Bytes, Decimal, Double, Instant, Int, Null, Text};

fn style(format: Format, width: Option<usize>) -> Style {
    Style { format, is_terminal: width.is_some(), width, color: false, has_header: true, time_zone: TimeZone::UTC }
}

fn columns(names: &[&str]) -> Vec<Column> {
    names.iter().map(|name| Column::new(*name, if *name == "id" { Type::BIGINT } else { Type::TEXT })).collect()
}

fn batch(width: usize, cells: &[Value<'_>]) -> Batch {
    let mut batch = Batch::new(width);
    batch.push_row(cells.iter().copied());
    batch
}

fn print(style: &Style, names: &[&str], cells: &[Value<'_>]) -> String {
    let mut printer = Printer::new(style, &columns(names));
    let mut out = Vec::new();
    for part in cells.chunks(100 * names.len()) {
        printer.rows(&batch(names.len(), part), &mut out).unwrap();
    }
    printer.finish(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

#[test]
fn a_table_lines_up() {
    let cells = [
        Int(1),
        Text("已完成👨‍👩‍👧"),
        Int(200),
        Null,
        Null,
        Text("NULL"),
        Int(-3),
        Bytes(b"\0\x12"),
        Int(4),
        Text("a\x1b\nb"),
    ];
    let expected = "\
┌──────┬──────────┐
│ id   │ note     │
├──────┼──────────┤
│    1 │ 已完成👨‍👩‍👧 │
│  200 │ NULL     │
│ NULL │ 'NULL'   │
│   -3 │ 0x0012   │
│    4 │ a\\x1b↵   │
│      │ b        │
└──────┴──────────┘
(5 rows)
";
    assert_eq!(print(&style(Format::Table, None), &["id", "note"], &cells), expected);
    let coloured = print(&Style { color: true, ..style(Format::Table, None) }, &["id", "note"], &cells);
    assert_eq!(coloured.matches(text::DIM_NULL).count(), 2);
    assert_eq!(coloured.replace(text::DIM_NULL, "NULL"), expected);
}

#[test]
fn an_empty_result_keeps_its_shape() {
    let empty = |format| print(&style(format, None), &["id"], &[]);
    assert_eq!(empty(Format::Table), "┌────┐\n│ id │\n├────┤\n└────┘\n(0 rows)\n");
    assert_eq!([Format::Csv, Format::Tsv, Format::Json, Format::Jsonl].map(empty), ["id\n", "id\n", "[]\n", ""]);
}

#[test]
fn wrapping_fits_the_terminal_and_loses_nothing() {
    let long = "ab已完成🙂e\u{301}".repeat(300);
    for width in [18, 19, 41, 80] {
        let uncut = Style { is_terminal: false, ..style(Format::Table, Some(width)) };
        let table = print(&uncut, &["id", "note"], &[Int(1234), Text(&long)]);
        assert!(table.lines().filter(|line| !line.starts_with('(')).all(|line| line.width() == width), "{table}");
        let shown: String = table.lines().skip(3).filter_map(|line| line.split('│').nth(2)).map(str::trim).collect();
        assert_eq!(shown, long);
    }
}

#[test]
fn a_table_streams_and_later_values_stay_whole() {
    let mut printer = Printer::new(&style(Format::Table, Some(40)), &columns(&["id"]));
    let mut out = Vec::new();
    printer.rows(&batch(1, &[Int(1); 1000]), &mut out).unwrap();
    assert_eq!(str::from_utf8(&out).unwrap().lines().count(), 1003);
    out.clear();
    printer.rows(&batch(1, &[Int(1234567)]), &mut out).unwrap();
    printer.finish(&mut out).unwrap();
    assert_eq!(str::from_utf8(&out).unwrap(), "├─────────┤\n│ 1234567 │\n└─────────┘\n(1001 rows)\n");
}

#[test]
fn a_value_wider_than_any_column_stays_whole() {
    let table = print(&style(Format::Table, None), &["a"], &[Text(&"x".repeat(200_000))]);
    assert_eq!(table.matches('x').count(), 200_000);
}

#[test]
fn only_a_table_on_a_terminal_cuts_a_long_value() {
    let long = "界".repeat(600);
    let cells = [Text(&long), Text(&long[..500 * "界".len()])];
    for format in [Format::Table, Format::TableIfItFits] {
        let out = print(&style(format, Some(80)), &["a"], &cells);
        assert_eq!(out.matches('界').count(), 1000);
        assert!(out.contains("… [100 more") && out.contains("(1 long value cut short;"), "{out}");
        assert_eq!(print(&style(format, None), &["a"], &cells).matches('界').count(), 1100);
    }
    for format in [Format::Vertical, Format::Csv, Format::Tsv, Format::Json, Format::Jsonl, Format::Markdown] {
        assert_eq!(print(&style(format, Some(80)), &["a"], &cells).matches('界').count(), 1100);
    }
}

#[test]
fn a_table_that_must_fit_turns_vertical_in_place_of_wrapping() {
    let print = |width| print(&style(Format::TableIfItFits, Some(width)), &["a"], &[Text("0123456789")]);
    assert!(print(14).contains("│ 0123456789 │"));
    assert_eq!(print(13), "-- row 1 --\na: 0123456789\n(1 row)\n");
}

#[test]
fn too_many_columns_turn_vertical() {
    let names = ["id", "名字", "note"];
    let cells = [Int(1), Null, Text("two\nlines")];
    let expected = "-- row 1 --\n  id: 1\n名字: NULL\nnote: two\n      lines\n(1 row)\n";
    assert_eq!(print(&style(Format::Vertical, None), &names, &cells), expected);
    assert_eq!(print(&style(Format::Table, Some(15)), &names, &cells), expected);
}

#[test]
fn csv_and_tsv_tell_null_from_text() {
    let cells = [Null, Text(""), Text("a,\"b\"\n"), Text("\\N\t")];
    assert_eq!(print(&style(Format::Csv, None), &["a", "b,"], &cells), "a,\"b,\"\n,\"\"\n\"a,\"\"b\"\"\n\",\\N\t\n");
    assert_eq!(print(&style(Format::Tsv, None), &["a", "b"], &cells), "a\tb\n\\N\t\na,\"b\"\\n\t\\\\N\\t\n");

    let mut encoder = CsvEncoder::new(&columns(&["a"; 4]), TimeZone::UTC);
    let mut out = String::new();
    encoder.delimiter = '.';
    encoder.null = "NA".into();
    encoder.write_rows(&batch(4, &[Null, Text("NA"), Text("a,b"), Decimal("1.5")]), &mut out);
    assert_eq!(out, "NA.\"NA\".a,b.\"1.5\"\n");
}

#[test]
fn json_keeps_every_digit_and_every_column() {
    let cells = [Int(i64::MAX), Decimal("18446744073709551615.10"), Double(f64::NAN), Text("\"\u{9b}\n"), Null];
    let names = ["id", "id", "id_2", "id", "x"];
    let object =
        r#"{"id":9223372036854775807,"id_3":18446744073709551615.10,"id_2":"NaN","id_4":"\"\u009b\n","x":null}"#;
    assert_eq!(print(&style(Format::Jsonl, None), &names, &cells), format!("{object}\n"));
    let array = print(&style(Format::Json, None), &names, &[cells, cells].concat());
    assert_eq!(array, format!("[\n  {object},\n  {object}\n]\n"));
}

#[test]
fn markdown_shows_markup_as_text() {
    let table = print(&style(Format::Markdown, None), &["id", "trx_time"], &[Null, Text("_a_|<b>\nc")]);
    assert_eq!(table, "| id | trx_time |\n| ---: | --- |\n| NULL | \\_a\\_\\|\\<b><br>c |\n");
}

#[test]
fn instants_take_the_zone() {
    let time_zone = TimeZone::fixed(Offset::from_seconds(-12_600).unwrap());
    let csv = print(&Style { time_zone, ..style(Format::Csv, None) }, &["at"], &[Instant(0), Instant(i64::MAX)]);
    assert_eq!(csv, format!("at\n1969-12-31 20:30:00-03:30\n{}\n", Instant(i64::MAX).to_text()));
}

#[test]
fn no_format_lets_a_value_drive_the_terminal() {
    let hostile = "\x1b[2J\u{9b}\u{202e}\x07\r";
    for format in <Format as clap::ValueEnum>::value_variants() {
        let out = print(&style(*format, Some(80)), &[hostile], &[Text(hostile)]);
        assert!(!out.contains(|c| c != '\n' && text::is_control(c)), "{out:?}");
    }
    assert_eq!(print(&style(Format::Csv, None), &["a"], &[Text("\x1b")]), "a\n\x1b\n");
}
