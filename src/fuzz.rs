//! What `scripts/dev/fuzz` feeds with arbitrary input. Each target may refuse its input, and must not panic.

use crate::connector::{DRIVERS, fuzz_binlog, fuzz_pgoutput};
use crate::datax::{Job, Parameters};
use crate::syntax::{Binding, Dialect, Lexer, Script, Select, Statement, StatementText, Variables, mask_passwords};

/// Runs the target of this name. Before a text, two bytes choose the quoting rules of the script and of the server.
pub fn run(target: &str, input: &[u8]) {
    match target {
        "binlog" => return fuzz_binlog(input),
        "pgoutput" => return fuzz_pgoutput(input),
        _ => {}
    }
    let [script, server, text @ ..] = input else { return };
    let Ok(text) = str::from_utf8(text) else { return };
    let rules =
        |byte: &u8| DRIVERS.get(usize::from(*byte) % (DRIVERS.len() + 1)).map_or(Dialect::STANDARD, |it| it.dialect);
    let script = rules(script);
    let server = rules(server);
    match target {
        "splitter" => splitter(text, &script),
        "templates" => templates(text, &script, &server),
        "parser" => parser(text, &script, &server),
        "datax" => datax(text),
        _ => panic!("there is no target {target}"),
    }
}

/// Every variable has this value.
struct SameValue<'a>(&'a str);

impl Variables for SameValue<'_> {
    fn lookup(&self, _name: &str) -> Binding {
        Binding::Text(self.0.to_owned())
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

fn split(text: &str, rules: &Dialect) -> Vec<StatementText> {
    let Ok(script) = Script::new("", text) else { return Vec::new() };
    let mut splitter = script.splitter();
    std::iter::from_fn(|| splitter.next(rules).ok().flatten()).collect()
}

fn splitter(text: &str, rules: &Dialect) {
    mask_passwords(text);
    let statements = split(text, rules);
    assert!(statements.iter().map(|statement| statement.text().len()).sum::<usize>() <= text.len());
    for statement in statements {
        statement.position().place();
    }
}

/// Whatever a value holds, it stays inside its string and its name.
fn templates(text: &str, rules: &Dialect, server: &Dialect) {
    let (script, value) = text.split_once('\0').unwrap_or(("", text));
    if let Some(Ok(Statement::Sql(sql))) =
        split("SELECT 'a${v}' FROM l.d.`$<v>`", rules).pop().map(|it| it.parse(&SameValue(value)))
        && let Ok(sql) = sql.render(server)
    {
        assert_eq!(Lexer::new(&sql, server).count(), 6, "{sql}");
    }
    for statement in split(script, rules) {
        let _ = (statement.variables(), statement.parse(&SameValue(value)).map(|parsed| inspect(parsed, server)));
    }
}

fn parser(text: &str, rules: &Dialect, server: &Dialect) {
    if let Some(query) = Select::find(text, rules) {
        let _ = (query.obstacle_to_splitting(), query.pinned_columns(), query.with_predicate("1", true));
    }
    for statement in split(text, rules) {
        let _ = statement.parse(&SameValue("1")).map(|parsed| inspect(parsed, server));
    }
}

fn inspect(statement: Statement, server: &Dialect) {
    let sql = match statement {
        Statement::Sql(sql) | Statement::Let { expression: sql, .. } | Statement::Export { query: sql, .. } => sql,
        Statement::Insert(insert) => insert.query,
        Statement::CreateAs(create) => create.query,
        _ => return,
    };
    let _ = (sql.render(server), sql.render_for_engine(), sql.effect(), sql.as_subquery(), sql.pieces());
}

fn datax(text: &str) {
    let _ = Job::read("job.json", text, &Parameters::default()).map(|job| job.script());
}
