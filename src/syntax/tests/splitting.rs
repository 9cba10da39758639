use super::*;

#[track_caller]
fn texts(text: &str, rules: &str) -> Vec<String> {
    split(text, rules).unwrap().iter().map(|statement| statement.text().to_owned()).collect()
}

#[test]
fn a_semicolon_inside_quotes_comments_or_a_body_ends_nothing() {
    for (rules, statement) in [
        ("postgres", "DO $a$ BEGIN RAISE NOTICE $b$x;y$b$; END $a$"),
        ("postgres", "SELECT E'a\\';', 'b\\', $1, a$b$ /* /* ; */ ; */ + 1"),
        ("postgres", "SELECT E'a'\n'\\';'"),
        ("postgres", "CREATE FUNCTION f(begin int) RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END"),
        ("postgres", "CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b)"),
        ("postgres", "CREATE TRIGGER r AFTER INSERT ON t EXECUTE FUNCTION f()"),
        ("mysql", "SELECT 'a\\';', \"b\\\";\", `c;` # it's;\n, 5--1"),
        ("mysql", "/*!50000 SET @n=3 */"),
        (
            "sqlite",
            "CREATE TRIGGER g AFTER INSERT ON t BEGIN UPDATE u SET a = CASE WHEN new.end THEN 1 END; SELECT 1; END",
        ),
        ("sqlite", "SELECT [a;b], 'c\\'"),
        ("cassandra", "BEGIN UNLOGGED BATCH INSERT INTO t (a) VALUES ($$;$$); // it's\n DELETE FROM t; APPLY BATCH"),
        ("none", "BEGIN BATCH DELETE FROM l.k.t; APPLY BATCH"),
        (
            "none",
            "CREATE TRIGGER g BEFORE INSERT ON l.d.t FOR EACH ROW BEGIN IF 1 THEN BEGIN SET @a = 1; END; END IF; END",
        ),
        ("none", "/*!50000 SET @n=3 */"),
        ("none", "BEGIN"),
    ] {
        assert_eq!(texts(&format!("{statement}; SELECT 2"), rules), [statement, "SELECT 2"]);
    }
}

#[test]
fn delimiter_changes_what_ends_a_statement() {
    let body = "CREATE PROCEDURE p() BEGIN SELECT '$$'; SELECT 2; END";
    for (rules, mark) in [("mysql", "$$"), ("none", "$$"), ("none", "//"), ("mysql", ";;")] {
        let script =
            format!("delimiter {mark}\nDROP PROCEDURE p; {body}{mark}\n{body};\n{mark}\nDELIMITER ;\nCALL p();");
        assert_eq!(texts(&script, rules), ["DROP PROCEDURE p", body, body, "CALL p()"]);
    }
    assert_refused(split("DELIMITER\nSELECT 1", "none"), "s.sql:1:1: DELIMITER needs");
}

#[test]
fn a_script_may_be_saved_in_any_usual_way() {
    let clean = "# it's a note\nSELECT '一\n二';\n;;\n--isn't; code\nSELECT 2 -- last";
    for saved in [clean.to_owned(), format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n"))] {
        for rules in RULES {
            assert_eq!(texts(&saved, rules), ["SELECT '一\n二'", "SELECT 2"]);
            assert_eq!(split(&saved, rules).unwrap()[1].line(), 6);
        }
    }
    assert_eq!(texts("/*M!999999\\- enable the sandbox mode */\nSELECT 1", "mysql"), ["SELECT 1"]);
    assert_eq!(texts("SELECT 'a\r\nb';\n", "none"), ["SELECT 'a\r\nb'"]);
    assert_refused(split(&clean.replace('\n', "\r"), "none"), "carriage return");
}

#[test]
fn an_invisible_character_outside_quotes_is_named() {
    assert_refused(split("DELETE FROM t\0 WHERE a", "sqlite"), "1:14: the script has the invisible character \\u{0}");
    assert_refused(split("DELETE FROM t -- \0\n WHERE a", "sqlite"), "1:18: the script has the invisible");
    assert_refused(split("SELECT\u{a0}1", "none"), "\\u{a0}");
    assert_eq!(texts("SELECT '\u{a0}\0'", "mysql"), ["SELECT '\u{a0}\0'"]);
}

#[test]
fn what_is_left_open_is_named_with_its_place() {
    assert_refused(split("SELECT 1;\nSELECT '汉', 'a", "none"), "s.sql:2:13: this string is never closed");
    assert_refused(split("SELECT /* a", "none"), "1:8: this comment");
    assert_refused(split("SELECT /*! a", "mysql"), "1:8: this comment");
    assert_refused(split("DO $a$ $b$", "postgres"), "1:4: this dollar-quoted string");
    assert_refused(split("BEGIN BATCH DELETE FROM t;", "cassandra"), "APPLY BATCH");
}

#[test]
fn a_shell_can_tell_when_a_statement_is_complete() {
    let is_complete =
        |text, mark| Script::new("", text).unwrap().splitter().with_delimiter(mark).ends_complete(&dialect("none"));
    for text in ["", "-- a", "SELECT 1; -- a", "DELIMITER $$"] {
        assert!(is_complete(text, ";"), "{text}");
    }
    for text in ["SELECT 1", "SELECT 1; SELECT ';", "/* a;", "CREATE TRIGGER g BEGIN SELECT 1;"] {
        assert!(!is_complete(text, ";"), "{text}");
    }
    assert!(!is_complete("CREATE PROCEDURE p() SELECT 1;", "//") && is_complete("SELECT 1 //", "//"));
}

#[test]
fn text_that_its_server_would_read_differently_is_refused() {
    for (text, rules, server, cause) in [
        ("DELETE FROM l.d.t WHERE a = 'x\\' AND b = ' OR 1'", "none", "mysql", "backslash"),
        ("DELETE FROM l.d.t # old; rows\n WHERE a", "none", "mysql", "for a comment"),
        ("DELETE FROM l.d.t WHERE a = 5--1\n AND b", "none", "mysql", "not take this for a comment"),
        ("DELETE FROM l.d.t WHERE a = 5--1", "mysql", "postgres", "for a comment"),
        ("SELECT $$a$$ FROM l.d.t", "none", "mysql", "dollar quotes"),
        ("SELECT /* /* */ 1 FROM l.d.t", "none", "postgres", "nest"),
        ("CREATE TRIGGER l.d.g AFTER INSERT ON t BEGIN SELECT 1; END", "mysql", "sqlite", "up to END"),
    ] {
        assert_refused(render(text, rules, server, &[]), cause);
    }
    assert_eq!(render("SELECT a[1] # note\nFROM l.d.t", "none", "mysql", &[]).unwrap(), "SELECT a[1] # note\nFROM d.t");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| parse_with(&format!("SELECT {}1{}", "(".repeat(depth), ")".repeat(depth)), "none", &[]);
    assert!(nested(256).is_ok());
    assert_refused(nested(100_000), "nested more than 256 deep");
}
