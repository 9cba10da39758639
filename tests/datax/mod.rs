//! `xdb datax`, on the jobs in `jobs/`.

mod cassandra;
mod dirty_rows;
mod files;
mod refusals;
mod relational;
mod resuming;
mod streams;
mod transformers;
mod values;

use std::path::Path;

use serde_json::Value;
use url::Url;

use crate::support::{Call, Outcome, Xdb};

const READER: &str = "/job/content/0/reader/parameter";
const WRITER: &str = "/job/content/0/writer/parameter";

/// A job file in a working folder of its own, with its variables.
struct Job {
    xdb: Xdb,
    variables: Vec<String>,
    /// What the printed script needs in its environment.
    passwords: Vec<(&'static str, String)>,
}

impl Job {
    fn new(name: &str) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/datax/jobs/{name}.json"));
        Self::of_text(&std::fs::read_to_string(path).unwrap())
    }

    fn of_text(text: &str) -> Self {
        let xdb = Xdb::new();
        xdb.write("job.json", text);
        Self { xdb, variables: Vec::new(), passwords: Vec::new() }
    }

    fn reading(self, server: impl AsRef<str>) -> Self {
        self.server("from", "DATAX_READER_PASSWORD", server.as_ref())
    }

    fn writing(self, server: impl AsRef<str>) -> Self {
        self.server("to", "DATAX_WRITER_PASSWORD", server.as_ref())
    }

    fn server(mut self, side: &str, variable: &'static str, url: &str) -> Self {
        let url = Url::parse(url).unwrap();
        let port = url.port().unwrap().to_string();
        let password = url.password().unwrap();
        self.passwords.push((variable, password.to_owned()));
        let parts = [url.host_str().unwrap(), &port, &url.path()[1..], url.username(), password];
        let named = ["host", "port", "db", "user", "password"].into_iter().zip(parts);
        named.fold(self, |job, (name, value)| job.variable(&format!("{side}_{name}"), value))
    }

    fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push(format!("-D{name}='{value}'"));
        self
    }

    /// Sets the key at a path such as `/job/setting/dryRun`.
    fn set(self, path: &str, value: Value) -> Self {
        let mut job: Value = serde_json::from_str(&self.xdb.read("job.json")).unwrap();
        let place = path.split('/').skip(1).fold(&mut job, |node, key| match key.parse::<usize>() {
            Ok(index) => &mut node[index],
            Err(_) => &mut node[key],
        });
        *place = value;
        self.xdb.write("job.json", job.to_string());
        self
    }

    fn reader(self, key: &str, value: Value) -> Self {
        self.set(&format!("{READER}/{key}"), value)
    }

    fn writer(self, key: &str, value: Value) -> Self {
        self.set(&format!("{WRITER}/{key}"), value)
    }

    fn call(&self) -> Call {
        self.xdb.args(["datax", "job.json", "-p", &self.variables.join(" ")]).with_report()
    }

    #[track_caller]
    fn run(&self) -> Outcome {
        self.call().run()
    }

    #[track_caller]
    fn script(&self) -> String {
        self.call().arg("--print-sql").run().ok().stdout
    }

    #[track_caller]
    fn run_script(&self) -> Outcome {
        let call = self.xdb.script(&self.script());
        self.passwords.iter().fold(call, |call, (name, password)| call.env(name, password)).run()
    }

    /// Runs the job, and then the script that it prints. `check` has to undo what it finds.
    #[track_caller]
    fn both_ways(&self, check: impl Fn(&Outcome)) -> Outcome {
        let outcome = self.run().ok();
        check(&outcome);
        check(&self.run_script().ok());
        outcome
    }

    /// The lines of every reject file.
    fn rejects(&self) -> Vec<Value> {
        let names = self.files("").into_iter().filter(|name| name.ends_with(".rejects.jsonl"));
        let text: String = names.map(|name| self.xdb.read(&name)).collect();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn files(&self, folder: &str) -> Vec<String> {
        let entries = self.xdb.path(folder).read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }
}

/// The value of the summary's line that has this label.
#[track_caller]
fn figure<'a>(outcome: &'a Outcome, label: &str) -> &'a str {
    let line = outcome.stderr.lines().find(|line| line.contains(label));
    line.and_then(|line| line.split(" : ").nth(1)).unwrap_or_else(|| panic!("no {label} in the summary\n{outcome}"))
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}
