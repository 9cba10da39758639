//! Parquet, with pyarrow on the other side.

use crate::support::*;

fn python(interpreter: &str, xdb: &Xdb, code: &str) -> String {
    let code = format!("import datetime as dt, pyarrow as pa, pyarrow.parquet as pq\n{code}");
    let done = std::process::Command::new(interpreter).args(["-c", &code]).current_dir(xdb.path("")).output().unwrap();
    assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    String::from_utf8(done.stdout).unwrap()
}

#[test]
fn pyarrow_reads_the_right_types_and_values() {
    const WIDE: &str = "-12345678901234567890123456789012345.123456789012345678901234567891";
    let Some((interpreter, db)) = pyarrow_python().zip(Db::new(Engine::MariaDb)) else { return };
    let wide = format!("decimal256(65, 30) {WIDE}");
    let columns = [
        ("tinyint", "-3", "int8 -3"),
        ("int", "2147483647", "int32 2147483647"),
        ("bigint unsigned", "18446744073709551615", "uint64 18446744073709551615"),
        ("float", "16777215", "float 16777215.0"),
        ("double", "0.1", "double 0.1"),
        ("decimal(10,2)", "12.50", "decimal128(10, 2) 12.50"),
        ("decimal(65,30)", WIDE, wide.as_str()),
        ("varchar(9)", "'007'", "string 007"),
        ("blob", "x'00ff'", r"binary b'\x00\xff'"),
        ("date", "'9999-12-31'", "date32[day] 9999-12-31"),
        ("time(6)", "'23:59:59.999999'", "time64[us] 23:59:59.999999"),
        ("datetime(6)", "'9999-12-31 23:59:59.999999'", "timestamp[us] 9999-12-31 23:59:59.999999"),
        ("timestamp NULL", "from_unixtime(86400)", "timestamp[us, tz=UTC] 1970-01-02 00:00:00+00:00"),
        ("enum('2','1')", "'1'", "string 1"),
    ];
    let definitions: Vec<_> = columns.iter().enumerate().map(|(at, (ty, ..))| format!("c{at} {ty}")).collect();
    db.exec(&format!("CREATE TABLE t ({})", definitions.join(", ")));
    db.exec(&format!(
        "INSERT INTO t VALUES ({}); INSERT INTO t VALUES ()",
        columns.map(|(_, literal, _)| literal).join(", ")
    ));
    let xdb = Xdb::new().link("a", &db);
    let table = db.table("a", "t");
    xdb.run(&format!("COPY (SELECT * FROM {table}) TO 'f.parquet'; COPY (SELECT * FROM {table} LIMIT 0) TO 'none.parquet' OPTIONS (compression = 'zstd')")).ok();
    let code = "t = pq.read_table('f.parquet')
assert pq.read_table('none.parquet').schema == t.schema
for column in t.columns:
    assert column.null_count == 1
    print(column.type, column[0].as_py())";
    assert_eq!(python(&interpreter, &xdb, code).lines().collect::<Vec<_>>(), columns.map(|(.., shown)| shown));
}

#[test]
fn files_from_pyarrow_are_read_exactly() {
    let Some(interpreter) = pyarrow_python() else { return };
    let xdb = Xdb::new();
    let code = "pq.write_table(pa.table({
    'At': pa.array([dt.datetime(9999, 12, 31), None], pa.timestamp('us')),
    'tags': [[1, None], None],
    'who': [{'name': 'é'}, None],
    'kind': pa.array(['a', None]).dictionary_encode(),
}), 'spark.parquet', use_deprecated_int96_timestamps=True, store_schema=False)
pq.write_table(pa.table({'at': pa.array([1], pa.timestamp('ns'))}), 'nanos.parquet')
pq.write_table(pa.table({'a': [1], 'b': ['x']}), 'p1.parquet')
pq.write_table(pa.table({'b': ['y'], 'a': [2]}), 'p2.parquet')
pq.write_table(pa.table({'a': ['3'], 'b': ['z']}), 'p3.parquet')";
    python(&interpreter, &xdb, code);
    let expected = "At,tags,who,kind\n9999-12-31 00:00:00,\"[1,null]\",\"{\"\"name\"\":\"\"é\"\"}\",a\n,,,\n";
    assert_eq!(xdb.csv("SELECT * FROM 'spark.parquet'"), expected);
    assert_eq!(xdb.csv("SELECT b, a FROM 'p[12].parquet'"), "b,a\nx,1\ny,2\n");
    xdb.run("SELECT * FROM 'p?.parquet'").fails(1, &["p3.parquet: column a has another type"]);
    xdb.run("SELECT * FROM 'nanos.parquet'").fails(1, &["column at", "six digits"]);
}

#[test]
fn what_parquet_cannot_hold_is_a_bad_row() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    db.exec("SET sql_mode = ''; CREATE TABLE t (id int, d date, t time); INSERT INTO t VALUES (1, '0000-00-00', '1:00'), (2, NULL, '-838:59:59')");
    let xdb = Xdb::new().link("a", &db);
    let copy = format!("COPY (SELECT * FROM {}) TO 'f.parquet'", db.table("a", "t"));
    xdb.run(&copy).fails(1, &["row 1 (id = 1)", "column d", "zero_dates"]);
    xdb.run(&format!("{copy} OPTIONS (zero_dates = 'null')")).fails(1, &["row 2 (id = 2)", "column t", "range"]);
    let rows = xdb.csv(&format!("{copy} OPTIONS (zero_dates = 'null', max_errors = 1); SELECT * FROM 'f.parquet'"));
    assert_eq!(rows, "id,d,t\n1,,01:00:00\n");
    let bytes = std::fs::read(xdb.path("f.parquet")).unwrap();
    xdb.write("f.parquet", &bytes[..bytes.len() - 9]);
    xdb.run("SELECT * FROM 'f.parquet'").fails(1, &["cannot read f.parquet"]);
}

#[test]
fn unusual_types_are_exact_or_an_error() {
    let Some(interpreter) = pyarrow_python() else { return };
    let xdb = Xdb::new();
    let code = r"import struct, uuid
def write(name, column, **options):
    pq.write_table(pa.table({'c': column}), name + '.parquet', store_schema=False, **options)
def annotate(name, converted_type):
    # In the footer, the column's name ends its schema element. The annotation is the field after that.
    data = open(name + '.parquet', 'rb').read()
    length = struct.unpack('<I', data[-8:-4])[0]
    footer = data[-8 - length:-8].replace(b'\x18\x01c\x00', b'\x18\x01c\x25' + bytes([2 * converted_type, 0]), 1)
    open(name + '.parquet', 'wb').write(data[:-8 - length] + footer + struct.pack('<I', len(footer)) + b'PAR1')
write('int96', pa.array([[dt.datetime(9999, 12, 31)]], pa.list_(pa.timestamp('us'))), use_deprecated_int96_timestamps=True)
write('nan', [[float('nan')]])
write('map', pa.array([[(1, 'a')]], pa.map_(pa.int32(), pa.string())))
write('uuid', pa.array([uuid.UUID(int=255).bytes], pa.uuid()))
write('enum', [b'red'])
annotate('enum', 4)
for name, months in [('days', 0), ('months', 14)]:
    write(name, pa.array([struct.pack('<III', months, 3, 0)], pa.binary(12)))
    annotate(name, 21)";
    python(&interpreter, &xdb, code);
    let read = |name: &str| format!("SELECT * FROM '{name}.parquet'");
    for (name, value) in [
        ("int96", r#""[""9999-12-31T00:00:00""]""#),
        ("map", r#""{""1"":""a""}""#),
        ("uuid", "00000000-0000-0000-0000-0000000000ff"),
        ("enum", "red"),
        ("days", "3 days"),
    ] {
        assert_eq!(xdb.csv(&read(name)), format!("c\n{value}\n"));
    }
    xdb.run(&read("nan")).fails(1, &["column c", "NaN"]);
    xdb.run(&read("months")).fails(1, &["column c", "months"]);
}

fn patch(xdb: &Xdb, name: &str, old: &[u8], new: &[u8]) {
    let mut bytes = std::fs::read(xdb.path(name)).unwrap();
    let at = bytes.windows(old.len()).position(|window| window == old).unwrap();
    bytes[at..at + new.len()].copy_from_slice(new);
    xdb.write(name, bytes);
}

#[test]
fn damage_is_an_error_and_a_filter_skips_row_groups() {
    let Some(interpreter) = pyarrow_python() else { return };
    let xdb = Xdb::new();
    let code = "rows = pa.table({'id': range(6), 's': ['a', 'marker', 'z', 'd', 'e', 'f']})
pq.write_table(rows, 'page.parquet', row_group_size=3, compression='none', write_page_checksum=True)
pq.write_table(rows, 'footer.parquet')";
    python(&interpreter, &xdb, code);
    xdb.run("COPY (SELECT * FROM 'page.parquet') TO 'own.parquet' OPTIONS (compression = 'none')").ok();
    for name in ["page.parquet", "own.parquet"] {
        patch(&xdb, name, b"marker", b"market");
        xdb.run(&format!("SELECT * FROM '{name}'")).fails(1, &[name, "checksum"]);
    }
    assert_eq!(xdb.csv("SELECT s FROM 'page.parquet' WHERE id >= 3 AND id < 5"), "s\nd\ne\n");
    // The number of rows comes just before the list of row groups.
    patch(&xdb, "footer.parquet", b"\x16\x0c\x19\x1c\x19", b"\x16\x00");
    xdb.run("SELECT * FROM 'footer.parquet'").fails(1, &["footer says 0 rows", "have 6"]);
}

#[test]
fn a_wide_table_is_written_in_few_row_groups() {
    let Some(interpreter) = pyarrow_python() else { return };
    let xdb = Xdb::new();
    python(&interpreter, &xdb, "pq.write_table(pa.table({f'c{at}': range(300) for at in range(1000)}), 'in.parquet')");
    xdb.run("COPY (SELECT * FROM 'in.parquet') TO 'out.parquet'").ok();
    let code = "assert pq.read_table('out.parquet') == pq.read_table('in.parquet')
print(pq.ParquetFile('out.parquet').num_row_groups)";
    assert_eq!(python(&interpreter, &xdb, code), "1\n");
}
