//! The demo, and the examples in the README and the manual.

use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};
use url::Url;

use crate::support::{Db, Engine, Xdb};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths =
        docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain([Path::new(ROOT).join("README.md")]);
    paths.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn examples(page: &str, language: &str) -> Vec<String> {
    let fence = Regex::new(&format!("(?ms)^```{language}\n(.*?)^```")).unwrap();
    fence.captures_iter(page).map(|found| found[1].to_owned()).collect()
}

fn page(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

/// A database with the tables that the examples expect on this link.
fn database(link: &str, example: &str) -> Option<Db> {
    let db = Db::new(match link {
        "hot" => Engine::MariaDb,
        "shop" if example.contains("mysql://") => Engine::MariaDb,
        "history" => Engine::Postgres,
        "cold" if example.contains("cold.public") => Engine::Postgres,
        "cold" if example.contains("cold.history") => Engine::MariaDb,
        "cas" | "old" | "new" => Engine::Cassandra,
        _ => Engine::Sqlite,
    })?;
    let time = if db.engine == Engine::MariaDb { "datetime" } else { "timestamp" };
    let orders = format!(
        "CREATE TABLE orders (id int PRIMARY KEY, user_id int, customer text, price decimal(10,2), note text, trx_time {time})"
    );
    match link {
        "cas" => db.exec("CREATE TABLE users (id int PRIMARY KEY, country text); INSERT INTO users (id, country) VALUES (1, 'NO')"),
        "old" => db.exec("CREATE TABLE orders (id int PRIMARY KEY, note text); INSERT INTO orders (id, note) VALUES (1, 'a')"),
        "new" => {}
        "cold" => db.exec(&orders),
        _ => db.exec(&format!(
            "{orders}; INSERT INTO orders VALUES (1, 1, 'Ada', 80, 'a', '2020-01-01 00:00:00'), (2, 1, 'Bo', 120, 'b', '2999-01-01 00:00:00')"
        )),
    }
    Some(db)
}

/// Runs it as written, but for the servers' addresses and the databases' names.
fn run_example(example: &str) -> Option<()> {
    let (mut xdb, mut script, mut databases, mut passwords) = (Xdb::new(), example.to_owned(), Vec::new(), Vec::new());
    for link in ["hot", "cold", "shop", "history", "cas", "old", "new"] {
        let names = Regex::new(&format!(r"(^|[\s(]){link}\.(\w+)")).unwrap();
        let is_used = names.is_match(example) || example.contains(&format!("query('{link}'"));
        if !is_used || example.contains(&format!("LINK {link} AS 'sqlite::memory:'")) {
            continue;
        }
        let db = database(link, example)?;
        script = names.replace_all(&script, |found: &Captures| format!("{}{link}.{}", &found[1], db.schema())).into();
        let declaration =
            Regex::new(&format!(r"(LINK {link} +AS )'[^']*'(\s*OPTIONS \(password_env = '(\w+)')?")).unwrap();
        if let Some(found) = declaration.captures(&script) {
            let mut url = Url::parse(db.url()).unwrap();
            if let Some(variable) = found.get(3) {
                passwords.push((variable.as_str().to_owned(), url.password().unwrap_or_default().to_owned()));
                url.set_password(None).unwrap();
            }
            script = declaration.replace(&script, format!("$1'{url}'$2")).into();
        } else {
            xdb = xdb.link(link, &db);
        }
        databases.push(db);
    }
    let call = passwords.iter().fold(xdb.script(&script), |call, (name, password)| call.env(name, password));
    assert!(!call.run().ok().statements().is_empty());
    Some(())
}

#[test]
fn every_sql_example_runs() {
    let mut count = 0;
    // These pages' own tests run their examples, with the tables and files that they need.
    let elsewhere = ["dms.md", "files.md", "flows.md", "transforms.md"];
    for (path, page) in pages().iter().filter(|(path, _)| !elsewhere.iter().any(|name| path.ends_with(name))) {
        for example in examples(page, "sql") {
            println!("{}:\n{example}", path.display());
            count += usize::from(run_example(&example).is_some());
        }
    }
    assert!(count >= 3);
}

/// Runs lines of the form `xdb ARGUMENTS [> FILE]`, and returns what the last one printed.
fn run_commands(xdb: &Xdb, commands: &str) -> String {
    let run = |line: &str| {
        let words = shlex::split(line).unwrap();
        let (command, file) = words.split_at(words.iter().position(|word| word == ">").unwrap_or(words.len()));
        let printed = xdb.args(&command[1..]).run().ok().stdout;
        if let [_, path] = file {
            xdb.write(path, &printed);
        }
        printed
    };
    commands.lines().map(run).collect::<Vec<_>>().pop().unwrap()
}

#[test]
fn the_commands_that_plan_and_work() {
    let Some((old, new)) = database("old", "").zip(database("old", "")) else { return };
    let xdb = Xdb::new();
    xdb.write("xdb.toml", format!("links.old.url = '{}'\nlinks.new.url = '{}'", old.url(), new.url()));
    let commands = examples(&page("docs/scale-out.md"), "sh")[0]
        .replace("old.shop", &format!("old.{}", old.schema()))
        .replace("new.shop", &format!("new.{}", new.schema()));
    assert!(run_commands(&xdb, &commands).contains("rows_written"));
    assert!(xdb.read("plan.json").contains("token"));
}

#[test]
fn the_command_that_installs_completions() {
    assert!(run_commands(&Xdb::new(), &examples(&page("docs/shell.md"), "sh")[0]).contains("--dry-run"));
}

#[test]
fn the_config_example_loads() {
    let xdb = Xdb::new();
    xdb.write("xdb.toml", &examples(&page("docs/command-line.md"), "toml")[0]);
    let done = xdb.sql("SHOW LINKS; USE cold; SELECT ${days} + 1 AS n").args(["--format", "csv"]).run().ok();
    done.stdout_has("mysql://app@db1/shop").stdout_has("n\n91\n");
}

#[test]
fn every_link_between_pages_has_its_target() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches('#').trim().chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, page) in pages() {
        for found in link.captures_iter(&page) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            assert!(target.exists(), "{}: {}", path.display(), &found[0]);
            if let Some(wanted) = found.get(2) {
                let text = fs::read_to_string(&target).unwrap();
                let exists = text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str());
                assert!(exists, "{}: {}", path.display(), &found[0]);
            }
        }
    }
}

#[test]
fn the_demo_runs_twice_and_keeps_every_order() {
    let (xdb, demo) = (Xdb::new(), format!("{ROOT}/scripts/demo.sql"));
    for _ in 0..2 {
        let call = xdb.args(["-f", &demo, "--var", "days=30", "--now", "2026-12-25 01:00", "--format", "csv"]);
        call.run().ok().stdout_is(
            "kept_in,orders,oldest,newest\n\
             shop,720,2026-11-25 00:00:00,2026-12-24 23:00:00\n\
             archive,8040,2025-12-25 00:00:00,2026-11-24 23:00:00\n",
        );
    }
}
