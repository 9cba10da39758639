//! The examples of `docs/flows.md` and `docs/dms.md`.

use crate::support::{Client, Xdb};

const FLOWS: &str = include_str!("../../docs/flows.md");
const DMS: &str = include_str!("../../docs/dms.md");

fn blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// As a shell would split it, where only single quotes are used.
fn words(command: &str) -> Vec<&str> {
    let split = |(at, part)| if at % 2 == 0 { str::split_whitespace(part).collect() } else { vec![part] };
    command.split(" #").next().unwrap().split('\'').enumerate().flat_map(split).collect()
}

fn with_the_example() -> Xdb {
    let xdb = Xdb::new();
    xdb.write("flow.sql", blocks(FLOWS, "sql").next().unwrap());
    xdb.write("xdb.toml", "");
    xdb
}

fn orders(xdb: &Xdb) -> [u64; 2] {
    ["shop.db", "cold.db"].map(|file| Client::connect(&format!("sqlite:{}", xdb.path(file).display())).count("orders"))
}

#[test]
fn the_commands_of_the_flows_page() {
    let xdb = with_the_example();
    for command in blocks(FLOWS, "sh").flat_map(str::lines) {
        xdb.args(&words(command)[1..]).run().ok();
    }
    assert_eq!(orders(&xdb), [0, 5]);
    assert!(xdb.read("last-good.json").contains("back_up"));
    let metrics = xdb.read("xdb.prom");
    for name in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        assert!(FLOWS.contains(name), "{name} is not in the manual");
    }
}

#[test]
fn the_commands_for_systemd_cron_and_airflow() {
    for language in ["ini", "crontab", "python"] {
        let xdb = with_the_example();
        let block = blocks(FLOWS, language).next().unwrap();
        let command = block.split("/usr/local/bin/xdb ").nth(1).unwrap().split(['\n', '"']).next().unwrap();
        let command = command.replace("/etc/xdb/", "").replace("/var/lib/xdb", "state").replace("{day}", "2026-03-01");
        let mut running = xdb.args(words(&command)).args(["--now", "2026-03-02 01:00"]).spawn();
        running.wait_for_output("run 1 succeeded");
        assert_eq!(orders(&xdb), [0, 1]);
    }
}

#[test]
fn the_offsets_and_formats_of_the_dms_page() {
    let csv =
        |sql: &str| Xdb::new().sql(sql).args(["--now", "2021-08-12 01:05:09", "--format", "csv"]).run().ok().stdout;
    assert_eq!(csv(blocks(DMS, "sql").next().unwrap()), "six_months_ago,month\n2021-02-11,202108\n");
    let mut script = String::new();
    let mut expected = String::new();
    for row in DMS.split("## Offsets").nth(1).unwrap().lines().filter(|line| line.ends_with("` |")) {
        let cells: Vec<_> = row.trim_end_matches(" |").rsplit(" | ").map(|cell| cell.trim_matches('`')).collect();
        let expression =
            if cells[1].starts_with('%') { format!("DATE_FORMAT(t, '{}')", cells[1]) } else { cells[1].into() };
        let moment = "now() - INTERVAL 1 DAY";
        let expression = expression.replace("(t", &format!("({moment}")).replace(" t)", &format!(" {moment})"));
        script += &format!("LET v = {expression}; SELECT '${{v}}' AS v;\n");
        expected += &format!("v\n{}\n", cells[0]);
    }
    assert_eq!((csv(&script), script.lines().count()), (expected, 21));
}
