//! Text files as people save them.

use std::io::Write;

use crate::support::*;

const CLEAN: &str = "id,name\n1,Zoë\n2,\"a,b\"\n";

fn select(content: impl AsRef<[u8]>, options: &str) -> Outcome {
    let xdb = Xdb::new();
    xdb.write("f.csv", content);
    xdb.sql(&format!("SELECT * FROM read_csv('f.csv'{options})")).args(["--format", "csv"]).run()
}

#[test]
fn other_spellings_of_a_file_give_the_same_rows() {
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    select(utf16, "").ok().stdout_is(CLEAN);
    select(b"id,name\n1,Zo\xeb\n2,\"a,b\"", ", encoding => 'windows-1252'").ok().stdout_is(CLEAN);
    for (content, options) in [
        ("\u{feff}id,name\r\n1,Zoë\r\n2,\"a,b\"\r\n", ""),
        ("id,name\r1,Zoë\r2,\"a,b\"", ""),
        ("\"id\",\"name\"\n\"1\",\"Zoë\"\n\"2\",\"a,b\"\n", ""),
        ("id;name\n1;Zoë\n2;a,b\n", ""),
        ("id\tname\n1\tZoë\n2\ta,b\n", ""),
        ("sep=:\nid:name\n1:Zoë\n2:a,b\n", ""),
        ("\n,\nid,name\n\n1,Zoë\n,\n2,\"a,b\"\n  \n", ""),
        ("id,name,,\n1,Zoë,,\n2,\"a,b\",,\n", ""),
        ("Report\n\nid,name\n1,Zoë\n2,\"a,b\"\n", ", skip_rows => 1"),
        ("id, name\n1 , Zoë\n2, \"a,b\" \n", ", trim => true"),
        ("# one\nid，name\n1，Zoë\n# two\n2，a,b\n", ", comment => '#', delimiter => '，'"),
        ("id,name\n1,Zoë\n2,a\\,b\n", ", escape => '\\', quote => ''"),
        ("id,name,extra\n1,Zoë\n2,'a,b',x,y\n", ", columns => 2, quote => ''''"),
    ] {
        select(content, options).ok().stdout_is(CLEAN);
    }
}

#[test]
fn what_is_in_doubt_is_refused_with_its_cause() {
    for (content, words) in [
        ("Report\nid,name\n1,a\n", ["line 1", "skip_rows => 1"]),
        ("Report,,\n\nid,name,x\n1,a,b\n", ["looks like a title", "skip_rows => 2"]),
        ("Report\nid;name\n1;a\n", ["looks like a title", "skip_rows"]),
        ("1,a\n2,b\n", ["'1' looks like a value", "header => false"]),
        ("name;price, net\na;1,5\n", ["line 1", "delimiter => ';'"]),
        ("id, name\n1, a\n", ["spaces", "trim => true"]),
        ("id,name\n1,a\nid,name\n", ["line 3", "repeats the header"]),
        ("id,name\n1,\"a\nb\"\n2,Smith, John\n", ["f.csv, line 4, column 3", "has 3 fields"]),
        ("id,name\n1\n", ["f.csv, line 2, column name", "has 1 field"]),
        ("id,name,\n1,a,b\n", ["line 2, column 3", "no name"]),
        ("id,name\n1,\"a\"b\n", ["line 2, column name", "closing quote"]),
        ("id,name\n1,\"a\n2,b\n", ["line 2", "never closed"]),
        ("i\0d\0,\0n\0", ["line 1", "encoding"]),
        ("", ["f.csv", "is empty"]),
        ("a,".repeat(20_000).as_str(), ["f.csv", "limit of 10000"]),
    ] {
        select(content, "").fails(1, &words);
    }
    select(b"id,name\n1,Zo\xeb\n", "").fails(1, &["line 2, column name", "not UTF-8", "encoding =>"]);
    select(b"id,name\n1,\x81\n", ", encoding => 'gbk'").fails(1, &["line 2, column name", "not GBK"]);
    select(CLEAN, ", delimeter => ';'").fails(2, &["did you mean delimiter?"]);
    select(CLEAN, ", spreadsheet => true").fails(2, &["does not apply to reading CSV"]);
}

#[test]
fn nulls_empty_strings_and_blank_lines_stay_apart() {
    select("v\n\n\"\"\nNULL\n\n", "").ok().stdout_is("v\n\n\"\"\nNULL\n\n");
    select("\nx\n", ", header => false").ok().stdout_is("column1\n\nx\n");
    select("a,b\n,\n\n\"\",\n", "").ok().stdout_is("a,b\n\"\",\n").stderr_has("skipped 2 empty rows");
    select("a,b\n,\n\nx,y\n", ", empty_rows => 'keep'").ok().stdout_is("a,b\n,\n,\nx,y\n");
    select("a,b\n,\n\n", ", empty_rows => 'skip_blank', null => NULL").ok().stdout_is("a,b\n\"\",\"\"\n");
    select("a,b,c\n\\N,\"\\N\",\n", ", null => '\\N'").ok().stdout_is("a,b,c\n,\\N,\"\"\n");
}

#[test]
fn a_column_has_a_type_only_if_every_value_fits_it() {
    let xdb = Xdb::new();
    let filler = "9,0.1,1,2024-01-31,1\n".repeat(5000);
    let long = "12345678901234567890123456789012345.123456789012345678901234567891";
    xdb.write("f.csv", format!("N,price,code,day,long\n{filler}10,0.25,007,9999-12-31,{long}\n"));
    let sql = "SELECT max(n), sum(price), min(code), max(day) - 1 AS eve, max(long) FROM 'f.csv' WHERE f.n > 8";
    assert_eq!(xdb.csv(sql).lines().nth(1), Some(&*format!("10,500.25,007,9999-12-30,{long}")));
    assert_eq!(xdb.csv("SELECT max(n) AS n FROM read_csv('f.csv', infer => false)"), "n\n9\n");
    assert_eq!(xdb.csv("SELECT count(*) AS n FROM 'f.csv'"), "n\n5001\n");
    xdb.write("g.csv", "a,b\n1,2\nbroken\n");
    assert_eq!(xdb.csv("SELECT b FROM 'g.csv' LIMIT 1"), "b\n2\n");
    xdb.sql("SELECT sum(b) FROM 'g.csv'").args(["--format", "csv"]).run().fails(1, &["line 3"]).stdout_is("");
}

#[test]
fn json_lines_keep_digits_strings_and_nesting() {
    let xdb = Xdb::new();
    let first = r#"{"id":18446744073709551616,"code":"7","doc":{"a":[1.10]}}"#;
    xdb.write("f.jsonl", format!("\u{feff}{first}\r\n\r\n{}", r#"{"ok":true,"code":"\u00e9","id":null}"#));
    let expected = "id,code,doc,ok\n18446744073709551616,7,\"{\"\"a\"\":[1.10]}\",\n,é,,true\n";
    assert_eq!(xdb.csv("SELECT * FROM 'f.jsonl'"), expected);
    for (content, words) in [
        ("{\"a\":1}\n{\"a\":1,}\n", ["line 2, column 8", "trailing comma"]),
        ("{\"a\":1,\"a\":2}\n", ["line 1, column a", "twice"]),
        ("[\n{\"a\":1}\n]\n", ["line 1", "one JSON document"]),
        ("{\"a\":\"\\ud800\"}\n", ["line 1, column a", "hex escape"]),
    ] {
        xdb.write("f.jsonl", content);
        xdb.run("SELECT * FROM 'f.jsonl'").fails(1, &words);
    }
}

#[test]
fn a_pattern_reads_its_files_in_order_and_pairs_their_columns_by_name() {
    let xdb = Xdb::new();
    xdb.write("d/0.csv", "");
    xdb.write("d/1.csv", "a,b\n1,x\n");
    xdb.write("d/2[1].csv", "B;A\ny;2\n");
    xdb.write("d/.hidden.csv", "nonsense");
    assert_eq!(xdb.csv("SELECT * FROM 'd/*.csv'"), "a,b\n1,x\n2,y\n");
    assert_eq!(xdb.csv("SELECT a FROM 'd/2[1].csv'"), "A\n2\n");
    xdb.write("d/3.csv", "a,c\n3,z\n");
    xdb.run("SELECT * FROM 'd/*.csv'").fails(1, &["d/3.csv has the columns (a, c)"]);
    xdb.run("SELECT * FROM 'e/*.csv'").fails(1, &["no file matches e/*.csv"]);
    xdb.run("SELECT * FROM 'e.csv'").fails(1, &["cannot read e.csv", "No such file"]);
    xdb.run("SELECT * FROM read_csv('d')").fails(1, &["it is a folder"]);
    xdb.run("SELECT * FROM 'e.xlsx'").fails(2, &["does not end in .csv"]);
}

#[test]
fn compressed_files_are_read_whole_or_not_at_all() {
    let xdb = Xdb::new();
    xdb.write("f.csv", CLEAN);
    for (name, magic) in [("f.csv.gz", &b"\x1f\x8b"[..]), ("f.jsonl.zst", &b"\x28\xb5"[..]), ("f.tsv.bz2", &b"BZ"[..])]
    {
        assert_eq!(xdb.csv(&format!("COPY (SELECT * FROM 'f.csv') TO '{name}'; SELECT * FROM '{name}'")), CLEAN);
        let bytes = std::fs::read(xdb.path(name)).unwrap();
        assert!(bytes.starts_with(magic));
        xdb.write(name, &bytes[..bytes.len() - 2]);
        xdb.run(&format!("SELECT * FROM '{name}'")).fails(1, &["cannot read", name]);
    }
    let mut archive = zip::ZipWriter::new(std::fs::File::create(xdb.path("f.zip")).unwrap());
    for (name, content) in [("1.csv", "a\n1\n"), ("__MACOSX/._1.csv", "\0"), ("2.csv", "a\n2\n")] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap();
    assert_eq!(xdb.csv("SELECT * FROM read_csv('f.zip')"), "a\n1\n2\n");
}

#[test]
fn describe_gives_the_types_that_a_query_would_see() {
    let xdb = Xdb::new();
    xdb.write("x.csv", "id,price,day,code\n1,1.5,2026-01-02,7\n2,2.25,,007\n");
    let expected = ["id,bigint,", "price,\"decimal(18,2)\",", "day,date,", "code,text,"];
    xdb.run("COPY (SELECT * FROM 'x.csv') TO 'x.parquet'").ok();
    for file in ["'x.csv'", "'x.parquet'", "read_csv('x.csv', header => true)"] {
        let described = xdb.csv(&format!("DESCRIBE {file}"));
        assert!(described.starts_with("column,type,nullable,key,default,extra\n"), "{described}");
        assert!(expected.iter().all(|line| described.contains(line)), "{described}");
    }
    xdb.run("DESCRIBE 'y.csv'").fails(1, &["cannot read y.csv"]);
}
