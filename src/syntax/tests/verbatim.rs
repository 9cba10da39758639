//! Splitting a server's own scripts.

use crate::syntax::{Blocks, Dialect, DoubleByte, Part, ScriptRules, Unsplit, VerbatimSplitter};

const MYSQL: Dialect = Dialect {
    backslash_escapes: true,
    double_quoted_strings: true,
    escape_strings: false,
    dollar_quotes: false,
    hash_comments: true,
    executable_comments: true,
    blocks: Blocks::None,
    ..Dialect::STANDARD
};
const POSTGRES: Dialect = Dialect { nested_comments: true, blocks: Blocks::Atomic, ..Dialect::STANDARD };

/// The statements of a script that arrives `step` bytes at a time.
fn split(script: &[u8], step: usize, rules: &ScriptRules) -> Vec<Vec<u8>> {
    let mut splitter = VerbatimSplitter::default();
    let mut statements = Vec::new();
    let mut start = 0;
    let mut arrived = 0;
    loop {
        let rest = Unsplit { text: &script[start..arrived], is_all: arrived == script.len() };
        match splitter.next(rest, rules).unwrap() {
            Some((part, taken)) => {
                match part {
                    Part::Statement { length, .. } => statements.push(rest.text[..length].to_vec()),
                    Part::Connect(database) => statements.push(database.into_bytes()),
                    Part::Nothing => {}
                }
                start += taken;
            }
            None if rest.is_all => return statements,
            None => arrived = script.len().min(arrived + step),
        }
    }
}

fn assert_splits(script: &[u8], dialect: Dialect, double_byte: Option<DoubleByte>, expected: &[&[u8]]) {
    for step in 1..=script.len() {
        assert_eq!(split(script, step, &ScriptRules { dialect, double_byte }), expected, "{step} bytes at a time");
    }
}

#[test]
fn the_statements_do_not_depend_on_how_the_bytes_arrive() {
    assert_splits(
        b"\xef\xbb\xbf/*M!999999\\- enable the sandbox mode */ \n--a;\n# b;\n/* c; */ /*!40101 SET a=1 */;;\n\
          INSERT INTO t VALUES ('\xff\\';''',\\N, '${x}') -- d;\n;\r\nDELIMITER $$\r\nBEGIN a; END$$ b$$\ndelimiter ;\nc",
        MYSQL,
        None,
        &[b"/*!40101 SET a=1 */", b"INSERT INTO t VALUES ('\xff\\';''',\\N, '${x}')", b"BEGIN a; END", b"b", b"c"],
    );
    assert_splits(
        b"\\restrict k\nSELECT '\\', E'\\';', $a$;$a$;\n\\unrestrict k\n\\encoding SQL_ASCII\n\\connect shop\n\
          CREATE FUNCTION f() BEGIN ATOMIC a; b; END;",
        POSTGRES,
        None,
        &[b"SELECT '\\', E'\\';', $a$;$a$", b"shop", b"CREATE FUNCTION f() BEGIN ATOMIC a; b; END"],
    );
}

#[test]
fn the_second_byte_of_a_character_is_never_a_symbol() {
    for set in [DoubleByte::Big5, DoubleByte::Gbk, DoubleByte::ShiftJis] {
        let first: &[u8] = b"SELECT '\xe0\\', `\xe0``, \xe0\\, '\\\xe0\\''";
        assert_splits(&[first, b"; b;"].concat(), MYSQL, Some(set), &[first, b"b"]);
    }
}
