use super::*;

#[test]
fn passwords_are_masked() {
    for (text, masked) in [
        ("mysql://app:s3cret@db/shop", "mysql://app:***@db/shop"),
        ("AS 'postgres://app:a@b/c#d e''f@db:5432/x' -- me@x", "AS 'postgres://app:***@db:5432/x' -- me@x"),
        ("mysql://app:two words@db", "mysql://app:***@db"),
        ("mysql://me@corp:123@db and mysql://u:$<p>@h", "mysql://me@corp:***@db and mysql://u:***@h"),
        ("'mysql://app:s3cret'", "'mysql://app:***'"),
        ("postgres://db/x?password=p@ss&sslmode=require", "postgres://db/x?password=***&sslmode=require"),
        ("'host=a password=s3cret port=1'", "'host=a password=*** port=1'"),
        (
            "ALTER USER a IDENTIFIED WITH p BY 'it''s' REPLACE \"old\"",
            "ALTER USER a IDENTIFIED WITH p BY '***' REPLACE \"***\"",
        ),
        ("CREATE ROLE a PASSWORD E'x\\'y' LOGIN", "CREATE ROLE a PASSWORD E'***' LOGIN"),
        ("SET PASSWORD FOR 'a'@'b' = 'x'", "SET PASSWORD FOR 'a'@'b' = '***'"),
        ("SET PASSWORD = PASSWORD('x')", "SET PASSWORD = PASSWORD('***')"),
        ("MASTER_PASSWORD='x', {\"password\": \"y\"}", "MASTER_PASSWORD='***', {\"password\": \"***\"}"),
        ("LET secret = 'x'; let db_pass='y'; LET a = 'z'", "LET secret = '***'; let db_pass='***'; LET a = 'z'"),
        ("IDENTIFIED WITH BY 'x'; IDENTIFIED 'y'", "IDENTIFIED WITH BY '***'; IDENTIFIED '***'"),
        ("IDENTIFIED WITH 'p' BY 'x'", "IDENTIFIED WITH 'p' BY '***'"),
        ("identified by 'never closed", "identified by '***"),
    ] {
        assert_eq!(mask_passwords(text), masked);
    }
    for text in [
        "'mysql://app@db:3306/shop' -- a@b",
        "cassandra://a:9042,b:9042/k",
        "postgres://[::1]:5432",
        "password_env = 'P'",
    ] {
        assert_eq!(mask_passwords(text), text);
    }
}

#[test]
fn an_excerpt_hides_a_password_announced_on_an_earlier_line() {
    let error = parse_with("CREATE USER a IDENTIFIED BY\n  's3cret' ${x}", "none", &[]).unwrap_err();
    assert_eq!(error.place().unwrap().excerpt, "  '***' ${x}");
}

#[test]
fn any_part_of_an_echoed_password_is_masked() {
    let masked = mask_echoes("input 'x' after (...r3t-word' and ['s3cr3]...)", "PASSWORD 's3cr3t-word', PASSWORD 'x'");
    assert_eq!(masked, "input '***' after (...***' and ['***]...)");
}

#[test]
fn rarer_spellings_are_masked_for_display() {
    for text in [
        "CREATE ROLE r PASSWORD $x$s3cret$x$",
        "CREATE ROLE r PASSWORD /* new */ U&'s3cret'",
        "SET @password:='s3cret'",
        "SET @`password` = _utf8mb4 X's3cret' COLLATE `utf8mb4_bin`",
        "SET app.password TO 's3cret'",
        "SELECT set_config('app.password', 's3cret', false)",
        "SELECT 1 FROM u WHERE \"password\" = 's3cret'",
    ] {
        assert_eq!(crate::syntax::mask_for_display(text), text.replace("s3cret", "***"));
    }
}
