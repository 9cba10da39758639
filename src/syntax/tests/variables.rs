use super::*;

#[test]
fn a_value_takes_the_form_of_its_place() {
    for (server, text, value, expected) in [
        ("mysql", "SELECT '${v}', \"$<v>\", `${v}`", "\\'\"`", "SELECT '\\\\''\"`', \"\\\\'\"\"`\", `\\'\"```"),
        ("postgres", "SELECT '${v}', E'${v}', U&'${v}'", "\\'", "SELECT /**/E'\\\\''', E'\\\\''', U&'\\\\'''"),
        ("postgres", "SELECT E''\n'${v}'", "\\'", "SELECT E''\n'\\\\'''"),
        ("postgres", "SELECT 'a\\${v}'", "'", "SELECT /**/E'a\\\\'''"),
        ("mysql", "SELECT 'a\\\\${v}'", "'", "SELECT 'a\\\\'''"),
        (
            "postgres",
            "SELECT 5-${v}, a!=${v}, ${v}::text LIMIT ${v}",
            "-1",
            "SELECT 5- -1, a!= -1, (-1)::text LIMIT -1",
        ),
        ("mysql", "SELECT ${v:ident} FROM l.${v}.t_${v}", "订单_1", "SELECT 订单_1 FROM 订单_1.t_订单_1"),
        ("mysql", "SELECT 1 FROM ${v:raw} WHERE a", "l.d.t -- c", "SELECT 1 FROM d.t -- c\n WHERE a"),
        ("mysql", "SELECT 5-${v:raw}", "-1", "SELECT 5- -1"),
        (
            "postgres",
            "SELECT '$${v} $< ${v}', $$${v}$$ /* ${x} */, 1",
            "${v}",
            "SELECT '${v} $< ${v}', $$${v}$$ /* ${x} */, 1",
        ),
        ("mysql", "SELECT /*! ${v} */", "1.5e3", "SELECT /*! 1.5e3 */"),
    ] {
        for rules in ["none", server] {
            assert_eq!(render(text, rules, server, &[("v", value)]).unwrap(), expected);
        }
    }
}

#[test]
fn a_value_that_could_become_code_is_refused() {
    for (text, value, message) in [
        ("DELETE FROM t WHERE id = ${v}", "1 OR 1=1", "1:26: the variable v stands alone"),
        ("DELETE FROM t WHERE id = ${v}", "id", "must be a number"),
        ("DELETE FROM t WHERE id = ${v}", "inf", "must be a number"),
        ("DELETE FROM t WHERE id = ${v}", "", "must be a number"),
        ("DROP TABLE t${v}", "", "letters, digits and underscores"),
        ("DROP TABLE l.${v}.t", "a.b", "letters, digits and underscores"),
        ("SELECT ${v:raw}", "1; DROP TABLE t", "may not end the statement"),
        ("SELECT '${v:raw}'", "'; DROP TABLE t; SELECT '", "may not end the statement"),
        ("SELECT ${v:raw}, ''", "'", "leaves a quote or a comment open"),
        ("SELECT 'a\\${v}'", "' OR 1 -- ", "1:11: the backslash before this variable"),
        ("SELECT '${v'", "", "1:9: this is not a well-formed variable"),
        ("SELECT ${v:upper}", "", "not a well-formed variable"),
        ("SELECT ${v}, ${nothing}", "100", "1:14: the variable nothing is NULL"),
        ("SELECT '${env:V}'", "", "the environment variable V is not set"),
    ] {
        assert_refused(render(text, "mysql", "mysql", &[("v", value)]), message);
    }
    let misspelled = parse_with("SELECT ${dyas}", "none", &[("days", "1")]).unwrap_err();
    assert_eq!(misspelled.hint(), Some("did you mean days?"));
}

#[test]
fn xdbs_own_strings_take_variables_and_places_survive_them() {
    let values = [("v", "D:\\new\\it's"), ("n", "-12345678")];
    let text = "CREATE LINK a AS 'sqlite:${v}' OPTIONS (a = ${n}, b = '${v}')";
    for rules in RULES {
        let Statement::CreateLink { url, options, .. } = parse_with(text, rules, &values).unwrap() else { panic!() };
        assert_eq!(
            [&url, &options[0].value, &options[1].value],
            ["sqlite:D:\\new\\it's", "-12345678", "D:\\new\\it's"]
        );
        assert_eq!(options[1].position.place().column, 51);
    }
}
