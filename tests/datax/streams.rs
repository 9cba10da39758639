//! streamreader and streamwriter, and the job file itself.

use serde_json::json;

use super::{Job, figure};
use crate::support::{Db, Engine};

#[test]
fn five_channels_print_fifty_lines() {
    let done = Job::new("stream-to-stream").both_ways(|done| {
        assert_eq!(done.stdout, "10\thello，你好，世界-DataX\n".repeat(50));
    });
    assert_eq!([figure(&done, "读出记录总数"), figure(&done, "读写失败总数")], ["50", "0"]);
    for label in ["任务启动时刻", "任务结束时刻", "任务总计耗时", "任务平均流量", "记录写入速度"]
    {
        assert!(figure(&done, label).starts_with(|first: char| first.is_ascii_digit()), "{done}");
    }
    done.stderr_has("job.content[0].writer.parameter.encoding: this key is ignored");
}

#[test]
fn the_writer_can_be_silent_or_replace_a_file() {
    let job = Job::new("stream-to-stream").writer("print", json!(false));
    assert_eq!(figure(&job.run().ok().stdout_is(""), "Rows read"), "50");
    let job = job.writer("path", json!("out")).writer("fileName", json!("rows")).writer("fieldDelimiter", json!("||"));
    job.both_ways(|_| assert_eq!(job.xdb.read("out/rows"), "10||hello，你好，世界-DataX\n".repeat(50)));
    assert_eq!(job.rejects().len(), 0);
}

#[test]
fn constants_and_random_values_reach_a_table() {
    let Some(db) = Db::new(Engine::MariaDb) else { return };
    db.exec(
        "CREATE TABLE t (n int, word text, share double, flag tinyint(1), day datetime, raw blob, path text,
                         exact decimal(30, 3))",
    );
    Job::new("stream-to-mysql").writing(&db).both_ways(|_| {
        let ranges = "count(*), min(n), max(n), min(length(word)), max(length(word)), min(share) >= 1, max(share) < 3";
        assert_eq!(db.value(&format!("SELECT {ranges} FROM t")), "300|5|7|2|4|1|1");
        assert_eq!(
            db.value("SELECT DISTINCT flag, day, hex(raw), path, exact FROM t"),
            r"1|2026-12-24 10:30:00|30786162|it's C:\tmp|12345678901234567890.123"
        );
        db.exec("DELETE FROM t");
    });
}

#[test]
fn lenient_json_and_variables() {
    let job = Job::new("lenient").variable("n", "2").variable("a", "1 2").variable("ab", "x");
    let line = "1 2|x|1 2b|${unset};12345678901234567890.10;two\nlines\n";
    job.both_ways(|done| assert_eq!(done.stdout, line.repeat(2))).stderr_has("${unset} has no value");
    job.xdb.write("job.json", format!("\u{feff}{}", job.xdb.read("job.json").replace(",\n", ",\r\n")));
    job.run().ok().stdout_is(&line.repeat(2));
}

#[test]
fn a_rate_sets_the_channels_and_the_pace() {
    let job = Job::new("stream-to-stream")
        .set("/job/setting/speed", json!({"channel": 9, "record": 3000, "byte": 4_000_000}))
        .set("/core/transport/channel/speed", json!({"record": 1000, "byte": 2_000_000}));
    assert!(job.script().contains("max_rows_per_second = 3000, max_bytes_per_second = 4000000"));
    assert_eq!(job.run().ok().stdout.lines().count(), 20);
}

#[test]
fn only_the_first_entry_of_content_runs() {
    let job = Job::new("stream-to-stream");
    let mut content =
        serde_json::from_str::<serde_json::Value>(&job.xdb.read("job.json")).unwrap()["job"]["content"].take();
    let first = content[0].take();
    let done = job.set("/job/content", json!([first, first])).run().ok();
    assert_eq!(done.stdout.lines().count(), 50);
    done.stderr_has("job.content[1]: this entry does not run").never_says("content[1].reader");
}

#[test]
fn the_manuals_job_runs() {
    let manual = include_str!("../../docs/datax.md");
    let block = |kind: &str| manual.split(&format!("```{kind}\n")).nth(1).unwrap().split("```").next().unwrap();
    let job = Job::of_text(block("json")).variable("day", "2026-12-24");
    job.both_ways(|done| assert_eq!(done.stdout, block("text")));
}
