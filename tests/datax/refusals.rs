//! A job that cannot run is refused before `preSql`, with the place in its JSON.

use serde_json::{Value, json};

use super::Job;
use crate::support::{Db, Engine, Xdb};

#[test]
fn each_fault_is_named_before_anything_is_touched() {
    let Some((from, to)) = Db::pair(Engine::MariaDb, Engine::MariaDb) else { return };
    from.numbered(3);
    to.numbered(1);
    let transformer = |name: &str, column: u32, paras: Value| json!([{"name": name, "parameter": {"columnIndex": column, "paras": paras}}]);
    let cases = [
        ("content/0/reader/name", json!("oraclereader"), "job.content[0].reader.name: the plugin oraclereader"),
        ("content/0/writer/name", json!("hdfswriter"), "job.content[0].writer.name: the plugin hdfswriter"),
        (
            "content/0/transformer",
            json!([{"name": "dx_groovy"}]),
            "job.content[0].transformer[0].name: the transformer dx_groovy",
        ),
        ("content/0/transformer", transformer("dx_substr", 1, json!(["1"])), "transformer[0].parameter.paras: "),
        ("content/0/transformer", transformer("dx_filter", 1, json!(["~", "a"])), "transformer[0].parameter.paras: "),
        ("content/0/transformer", transformer("dx_substr", 2, json!(["0", "1"])), "column 3, but the rows have 2"),
        ("content", json!([]), "job.content: this key is required"),
        ("setting/speed", json!({"channel": 0}), "job.setting.speed: "),
        ("setting/speed/channel", json!("many"), "job.setting.speed.channel: 'many'"),
        ("setting/errorLimit/percentage", json!(5), "job.setting.errorLimit.percentage: "),
        ("setting/keyVersion", json!("v1"), "job.setting.keyVersion: "),
        ("content/0/reader/parameter/username", json!(" "), "reader.parameter.username: this key is required"),
        ("content/0/reader/parameter/where", json!("name = 'open"), "reader.parameter.where: a quote"),
        ("content/0/reader/parameter/where", json!("1; DELETE FROM t"), "reader.parameter.where: "),
        ("content/0/reader/parameter/where", json!("id > ${least}"), "${least} has no value"),
        ("content/0/reader/parameter/column", json!(["id", "nothing"]), "reader.parameter.connection[0].table[0]: "),
        ("content/0/reader/parameter/column", json!(["id"]), "column"),
        ("content/0/reader/parameter/splitPk", json!("nothing"), "no column nothing"),
        ("content/0/reader/parameter/connection/0/querySql", json!(["SELECT 1"]), "connection[0].table: "),
        ("content/0/reader/parameter/connection/0/table", json!(["t", "missing"]), "connection[0].table[1]: "),
        ("content/0/reader/parameter/connection/0/table", json!(["t[0-99999999999]"]), "more than 100000 tables"),
        ("content/0/reader/parameter/connection/0/jdbcUrl", json!(["jdbc:oracle:thin"]), "connection[0].jdbcUrl[0]: "),
        ("content/0/writer/parameter/connection/0/table", json!(["missing"]), "missing"),
        ("content/0/writer/parameter/connection/0/table", json!(["t", "t"]), "writer.parameter.connection: 2 tables"),
        ("content/0/writer/parameter/column", json!(["id", "'x'"]), "writer.parameter.column[1]: "),
        ("content/0/writer/parameter/writeMode", json!("merge"), "writer.parameter.writeMode: 'merge'"),
        ("content/0/writer/parameter/postSql", json!(["SELECT 'open"]), "writer.parameter.postSql[0]: "),
    ];
    for (path, value, message) in cases {
        let job = Job::new("mysql-to-mysql").reading(&from).writing(&to).writer("preSql", json!(["DELETE FROM t"]));
        job.set(&format!("/job/{path}"), value).run().fails(1, &["job.json", message]);
        to.assert_numbered(1);
    }
}

#[test]
fn broken_json_is_named_by_its_line() {
    Job::of_text("{\n  \"job\": ${n}\n}").run().fails(1, &["job.json", "line 2", "-p"]);
    Job::of_text("").run().fails(1, &["no JSON"]);
    Job::of_text("[1]").run().fails(1, &["job: this key is required"]);
    Job::of_text(&"[".repeat(100_000)).run().fails(1, &["nesting"]);
    Job::of_text(&" ".repeat(17 << 20)).run().fails(1, &["16 MiB"]);
}

#[test]
fn the_launchers_exit_codes() {
    let xdb = Xdb::new();
    xdb.args(["datax"]).run().exits(255);
    xdb.args(["datax", "job.json", "--no-such-flag"]).run().exits(255);
    xdb.args(["datax", "--help"]).run().ok();
    xdb.args(["datax", "missing.json"]).run().fails(1, &["missing.json"]);
    let job = Job::new("stream-to-stream");
    job.call().args(["-p", "-Dday=2026-12-24 10:00"]).run().fails(1, &["word 2", "quotes"]);
    job.call().args(["--jvm=-Xms1g -Xmx1g", "--loglevel", "debug"]).run().ok().stderr_has("ignored");
}
