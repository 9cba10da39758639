use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

/// Text made of the characters and words that the lexer and the parser act on.
fn awkward_text(longest: usize) -> impl Strategy<Value = String> {
    let pieces = "' \" ` \\ ; $ $$ ${v} ${v:raw} $<v> ${ } -- # // /* */ /*! ( ) [ ] , . * @ : = - E 1 é 汉 \n \r \0 l.d.t \
                  mysql://u: password=";
    let words = "SELECT FROM WHERE WITH AS INSERT INTO DELETE UPDATE CREATE TABLE TRIGGER BEGIN END DELIMITER OPTIONS \
                 LET EXPLAIN ARCHIVE VERIFY TASK ON WHEN COPY TO LIKE DISTINCT";
    let pieces: Vec<_> =
        pieces.split(' ').map(str::to_owned).chain(words.split(' ').map(|word| format!(" {word} "))).collect();
    prop::collection::vec(select(pieces), 0..longest).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn quoted_text_never_moves_a_split(
        contents in prop::collection::vec(awkward_text(8), 1..4),
        rules in select(&RULES[..]),
        gap in select(&[";", " ;\n", "; -- it's;\n", ";/* ' */;"][..]),
    ) {
        let quoting = dialect(rules);
        let statement = |content: &String| format!("SELECT {} AS {}", quoting.quote_text(content), quoting.quote_name(content));
        let statements: Vec<_> = contents.iter().map(statement).collect();
        let found = split(&(statements.join(gap) + "\n"), rules).unwrap();
        prop_assert_eq!(found.iter().map(StatementText::text).collect::<Vec<_>>(), statements);
    }

    #[test]
    fn a_value_stays_data(value in awkward_text(8), rules in select(&RULES[..]), server in select(&RULES[..])) {
        let quoting = dialect(server);
        let rendered = render("SELECT 'a${v}', 1 FROM l.d.`${v}`", rules, server, &[("v", &value)]).unwrap();
        let text = quoting.quote_value(&format!("a{value}"));
        let name = quoting.quote_name(&value);
        prop_assert_eq!(&rendered, &format!("SELECT {text}, 1 FROM d.{name}"));
        prop_assert_eq!(Lexer::new(&rendered, &quoting).count(), if text.starts_with("/**/") { 10 } else { 8 });
    }

    #[test]
    fn no_text_causes_a_panic(
        start in select(&["", "SELECT ", "LET a = ", "INSERT INTO t SELECT ", "CREATE ", "DELETE "][..]),
        text in prop_oneof![5 => awkward_text(12), 1 => any::<String>()],
        value in awkward_text(3),
        rules in select(&RULES[..]),
        server in select(&RULES[..]),
    ) {
        let text = format!("{start}{text}");
        mask_passwords(&text);
        if let Some(query) = Select::find(&text, &dialect(rules)) {
            let _ = (query.obstacle_to_splitting(), query.pinned_columns(), query.with_predicate("1", true), query.with_more_items("1"));
        }
        for statement in split(&text, rules).unwrap_or_default() {
            if let Ok(Statement::Sql(sql) | Statement::Let { expression: sql, .. } | Statement::Insert(Insert { query: sql, .. })) =
                statement.parse(&Values(&[("v", &value)]))
            {
                let _ = (sql.render(&dialect(server)), sql.render_for_engine(), sql.effect(), sql.as_subquery());
            }
        }
    }
}
