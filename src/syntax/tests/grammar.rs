//! Holds `grammar/xdb.ebnf` and the parser together.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;

use regex::Regex;

use super::*;

const GRAMMAR: &str = include_str!("../../../grammar/xdb.ebnf");

enum Rule {
    Keyword(String),
    Named(String),
    /// Described in words.
    Special,
    Choice(Vec<Vec<Rule>>),
    Repeat(Box<Rule>, u8),
}

fn choice<'a>(symbols: &mut Peekable<impl Iterator<Item = &'a str>>) -> Rule {
    let mut alternatives = vec![Vec::new()];
    loop {
        let rule = match symbols.next().unwrap() {
            ")" | "]" | "}" | ";" => return Rule::Choice(alternatives),
            "," => continue,
            "|" => {
                alternatives.push(Vec::new());
                continue;
            }
            "(" => choice(symbols),
            "[" => Rule::Repeat(Box::new(choice(symbols)), 1),
            "{" => Rule::Repeat(Box::new(choice(symbols)), 3),
            special if special.starts_with('?') => Rule::Special,
            keyword if keyword.starts_with('"') => Rule::Keyword(keyword.trim_matches('"').to_owned()),
            name => Rule::Named(name.to_owned()),
        };
        alternatives.last_mut().unwrap().push(rule);
    }
}

fn rules() -> BTreeMap<String, Rule> {
    let symbol = Regex::new(r#"(?s)\(\*.*?\*\)|"[^"]+"|\?.*?\?|\w+|\S"#).unwrap();
    let mut symbols =
        symbol.find_iter(GRAMMAR).map(|found| found.as_str()).filter(|it| !it.starts_with("(*")).peekable();
    let mut rules = BTreeMap::new();
    while let Some(name) = symbols.next() {
        assert_eq!(symbols.next(), Some("="));
        rules.insert(name.to_owned(), choice(&mut symbols));
    }
    rules
}

fn sample(special: &str, random: &mut fastrand::Rng) -> String {
    let samples: &[&str] = match special {
        "word" => &["orders_#", "订单#", "#_a"],
        "quoted_name" => &["`a ``b #`", "\"select #\""],
        "string" => &["'it''s; #'", "''"],
        "number" => &["#", "0.5", "1e3"],
        "query" => {
            &["SELECT a, b FROM l.d.t JOIN u ON a = b", "(SELECT 1) UNION (SELECT 2)", "WITH w AS (SELECT 1) TABLE w"]
        }
        "expression" => &["a IN (1, 2) AND b IS NULL", "(SELECT max(id) FROM l.d.t) > #"],
        "assignments" => &["a = VALUES(a), b = 2"],
        "conflict_action" => &["NOTHING", "UPDATE SET a = excluded.a"],
        "table_options" => &["ENGINE=ROCKSDB"],
        _ => panic!("no sample of {special}"),
    };
    random.choice(samples).unwrap().replace('#', &random.u32(..).to_string())
}

fn generate(rule: &Rule, name: &str, rules: &BTreeMap<String, Rule>, random: &mut fastrand::Rng) -> Vec<String> {
    match rule {
        Rule::Keyword(word) => vec![if random.bool() { word.clone() } else { word.to_lowercase() }],
        Rule::Named(name) => generate(&rules[name], name, rules, random),
        Rule::Special => vec![sample(name, random)],
        Rule::Choice(alternatives) => {
            random.choice(alternatives).unwrap().iter().flat_map(|rule| generate(rule, name, rules, random)).collect()
        }
        Rule::Repeat(rule, most) => {
            (0..random.u8(..=*most)).flat_map(|_| generate(rule, name, rules, random)).collect()
        }
    }
}

/// The match is exhaustive, so a new statement cannot be added without a rule.
fn rule_of(statement: &Statement) -> &'static str {
    match statement {
        Statement::CreateLink { .. } => "create_link",
        Statement::DropLink { .. } => "drop_link",
        Statement::Use { .. } => "use",
        Statement::Let { .. } => "let",
        Statement::Set(_) => "set",
        Statement::Show(_) => "show",
        Statement::Explain { .. } => "explain",
        Statement::Optimize(_) => "optimize",
        Statement::Insert(_) => "insert",
        Statement::CreateAs(_) => "create_as",
        Statement::CreateLike(_) => "create_like",
        Statement::Export { .. } => "export",
        Statement::Archive(_) => "archive",
        Statement::Restore(_) => "restore",
        Statement::ChunkedChange { .. } => "change",
        Statement::Verify(_) => "verify",
        Statement::CopyDatabase(_) => "copy_database",
        Statement::VerifyDatabase(_) => "verify_database",
        Statement::SyncDatabase(_) => "sync_database",
        Statement::Sync(_) => "sync",
        Statement::Replicate { .. } => "replicate",
        Statement::CutOver(_) => "cut_over",
        Statement::DropReplication(_) => "drop_replication",
        Statement::Assert { .. } => "assert",
        Statement::Schedule { .. } => "schedule",
        Statement::Task(_) => "task",
        Statement::Sql(_) => "a server's",
    }
}

fn statement_rules<'a>(name: &'a str, rules: &'a BTreeMap<String, Rule>) -> Vec<&'a str> {
    match &rules[name] {
        Rule::Choice(alternatives) if matches!(name, "statement" | "explainable") => alternatives
            .iter()
            .flatten()
            .flat_map(|rule| if let Rule::Named(name) = rule { statement_rules(name, rules) } else { Vec::new() })
            .collect(),
        _ => vec![name],
    }
}

#[test]
fn every_sentence_of_the_grammar_parses_as_its_statement() {
    let rules = rules();
    let mut random = fastrand::Rng::with_seed(1);
    let names = statement_rules("statement", &rules);
    assert_eq!(names.len(), 26);
    for name in names.iter().cycle().take(3000) {
        let gap = random.choice([" ", "\n", " /* ; */ "]).unwrap();
        let sentence = generate(&rules[*name], name, &rules, &mut random).join(gap);
        let statement = parse_with(&sentence, random.choice(RULES).unwrap(), &[]);
        assert_eq!(rule_of(&statement.unwrap_or_else(|error| panic!("{sentence}: {error}"))), *name, "{sentence}");
    }
}

#[test]
fn the_grammar_and_the_parser_have_the_same_keywords() {
    let keyword = Regex::new(r#""([A-Z]{2,})""#).unwrap();
    let keywords = |text| keyword.captures_iter(text).map(|found| found[1].to_owned()).collect::<BTreeSet<_>>();
    let mut parser = keywords(concat!(
        include_str!("../parser.rs"),
        include_str!("../cursor.rs"),
        include_str!("../databases.rs"),
        include_str!("../archives.rs")
    ));
    // The parser knows these only to leave their statements to a server.
    let servers = "AGGREGATES AND CLUSTER DATA FUNCTIONS JOIN KEYSPACE KEYSPACES NO PROGRAM RETURNING SCHEMA STDOUT TYPES USING VALUES";
    parser.retain(|word| !servers.split(' ').any(|other| other == word));
    assert_eq!(parser, keywords(GRAMMAR));
}
