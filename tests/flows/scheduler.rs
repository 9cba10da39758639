//! `--now` sets the scheduler's clock, so these tests choose the day.

use super::{LOG_THE_RUN, Rig, UNLESS_BLOCKED};

fn daily() -> Rig {
    Rig::with_flow(&format!("SCHEDULE '0 1 * * *'; TASK gate; {UNLESS_BLOCKED} TASK work; {LOG_THE_RUN}"))
}

fn in_berlin(cron: &str) -> Rig {
    Rig::with_flow(&format!("SCHEDULE '{cron}' TIME ZONE 'Europe/Berlin'; {LOG_THE_RUN}"))
}

#[test]
fn next_prints_the_coming_times_across_both_changes() {
    for (cron, now, times) in [
        ("30 2 * * *", "2026-03-28 12:00", ["03-29 03:00:00 +02:00", "03-30 02:30:00 +02:00", "03-31 02:30:00 +02:00"]),
        (
            "30 2,9 * * *",
            "2026-10-25 00:00",
            ["10-25 02:30:00 +02:00", "10-25 09:30:00 +01:00", "10-26 02:30:00 +01:00"],
        ),
        ("30 * * * *", "2026-03-29 01:00", ["03-29 01:30:00 +01:00", "03-29 03:30:00 +02:00", "03-29 04:30:00 +02:00"]),
        ("30 * * * *", "2026-10-25 01:45", ["10-25 02:30:00 +02:00", "10-25 02:30:00 +01:00", "10-25 03:30:00 +01:00"]),
        ("0 0 1 ? * MON", "2026-01-01", ["01-05 01:00:00 +01:00", "01-12 01:00:00 +01:00", "01-19 01:00:00 +01:00"]),
    ] {
        let rig = in_berlin(cron);
        let listed = rig.schedule(now).args(["--next", "3", "--format", "csv"]).run().ok().stdout;
        let found: Vec<_> = listed.lines().skip(1).map(|line| &line.split(',').nth(1).unwrap()[5..]).collect();
        assert_eq!((found, rig.xdb.state_dir().exists()), (times.to_vec(), false));
    }
}

#[test]
fn a_time_in_the_skipped_hour_runs_when_the_gap_ends() {
    let rig = in_berlin("30 2 * * *");
    rig.once("2026-03-28 12:00").ok();
    let mut running = rig.schedule("2026-03-29 01:59:59").spawn();
    running.wait_for_output("next run at 2026-03-30 02:30:00 +02:00");
    running.signal(libc::SIGTERM);
    running.wait().ok();
    assert_eq!(rig.log(), ["2026-03-27 2026-03-28 02:30:00", "2026-03-28 2026-03-29 03:00:00"]);
}

#[test]
fn a_time_in_the_repeated_hour_runs_once_and_an_hourly_flow_twice() {
    for (cron, runs) in [("30 2 * * *", 1), ("30 * * * *", 2)] {
        let rig = in_berlin(cron);
        for now in ["02:31:00+02:00", "02:29:00+01:00", "02:31:00+01:00", "02:31:00+02:00", "03:00:00+01:00"] {
            rig.once(&format!("2026-10-25T{now}")).ok();
        }
        assert_eq!(rig.log(), vec!["2026-10-24 2026-10-25 02:30:00"; runs]);
    }
}

#[test]
fn missed_runs_are_caught_up_in_order_each_with_its_own_clock() {
    let rig = daily();
    let mut running = rig.schedule("2026-02-26 12:00").spawn();
    running.wait_for_output("next run at 2026-02-27 01:00:00");
    running.kill();
    let mut running = rig.schedule("2026-03-01 09:00").spawn();
    running.wait_for_output("next run at 2026-03-02 01:00:00");
    let expected =
        ["2026-02-26 2026-02-27 01:00:00", "2026-02-27 2026-02-28 01:00:00", "2026-02-28 2026-03-01 01:00:00"];
    assert_eq!(rig.log(), expected);
}

#[test]
fn past_the_limit_the_gap_is_a_failure_that_names_its_backfill() {
    let rig = daily();
    rig.once("2026-03-02 02:00").ok();
    let limited =
        |now| rig.schedule(now).args(["--once", "--max-catch-up", "2", "--on-failure", "cat > gap.json"]).run();
    limited("2026-03-04 02:00").ok();
    let advice = "xdb backfill -f script.sql --from 2026-03-04 --to 2026-03-06 --all-times";
    limited("2026-03-09 02:00").fails(1, &[advice]);
    assert!(rig.xdb.read("gap.json").contains(advice));
    rig.xdb.args(advice.split(' ').skip(1)).with_links().args(["--now", "2026-03-10"]).run().ok();
    assert_eq!(rig.logged_days(), ["03-01", "03-02", "03-03", "03-07", "03-08", "03-04", "03-05", "03-06"]);
}

#[test]
fn a_failed_run_is_resumed_before_any_later_one() {
    let rig = daily();
    rig.db.exec("INSERT INTO blocked VALUES ('2026-03-01')");
    rig.once("2026-03-02 02:00").fails(3, &["blocked"]);
    rig.schedule("2026-03-04 02:00").args(["--once", "--max-catch-up", "1"]).run().fails(3, &["resuming run 1"]);
    assert!(rig.log().is_empty());
    rig.db.exec("DELETE FROM blocked");
    rig.xdb.write("script.sql", rig.xdb.read("script.sql").replace("0 1 * * *", "45 0 * * *"));
    rig.once("2026-03-04 02:00").ok();
    assert_eq!(rig.log()[0], "2026-03-01 2026-03-02 01:00:00");
    assert_eq!(rig.logged_days(), ["03-01", "03-02", "03-03"]);
}

#[test]
fn the_scheduler_outlives_a_failure_and_an_abandoned_run_frees_the_next() {
    let rig = daily();
    rig.db.exec("INSERT INTO blocked VALUES ('2026-03-01')");
    let mut running = rig.schedule("2026-03-02 01:00").spawn();
    running.wait_for_output("next run at 2026-03-03 01:00:00");
    rig.xdb.args(["runs", "1", "--abandon"]).run().ok();
    running.signal(libc::SIGINT);
    running.wait().ok().stderr_has("later runs wait");
    rig.once("2026-03-03 02:00").ok().stderr_has("run 1 is abandoned");
    assert_eq!(rig.logged_days(), ["03-02"]);
}

#[test]
fn a_slow_run_delays_the_next_times_and_drops_none() {
    let rig = Rig::with_flow(
        "SCHEDULE '* * * * * *'; LET second = SECOND(now());
         TASK enter; INSERT INTO a.main.log VALUES ('in ${second}');
         TASK wait OPTIONS (retries = 1000, retry_delay = '500ms'); ASSERT (SELECT count(*) FROM a.main.blocked) = 0;
         TASK leave; INSERT INTO a.main.log VALUES ('out ${second}');",
    );
    rig.db.exec("INSERT INTO blocked VALUES ('now')");
    let mut running = rig.schedule("2026-03-02 01:00").spawn();
    running.wait_for_output("retry 6 of");
    rig.schedule("2026-03-02 01:00").run().fails(1, &["already has a scheduler running"]);
    rig.xdb.args(["-f", "script.sql"]).with_links().run().fails(1, &["already running"]);
    rig.xdb.args(["runs", "1", "--abandon"]).run().fails(1, &["is running"]);
    assert_eq!(rig.log(), ["in 0"]);
    rig.db.exec("DELETE FROM blocked");
    running.wait_until("three runs are over", || rig.log().len() >= 6);
    assert_eq!(rig.log()[..6], ["in 0", "out 0", "in 1", "out 1", "in 2", "out 2"]);
}

#[test]
fn the_scheduler_waits_for_a_run_started_by_hand() {
    let gate = format!("TASK gate OPTIONS (retries = 1000, retry_delay = '100ms'); {UNLESS_BLOCKED}");
    let rig = Rig::with_flow(&format!("SCHEDULE '0 1 * * *'; {gate} {LOG_THE_RUN}"));
    rig.db.exec("INSERT INTO blocked VALUES ('2026-01-01')");
    let mut by_hand = rig.xdb.args(["-f", "script.sql", "--now", "2026-01-02"]).with_links().spawn();
    by_hand.wait_for_output("retry 1 of");
    let mut scheduler = rig.schedule("2026-03-02 02:00").arg("--once").spawn();
    scheduler.wait_for_output("waiting for another process");
    rig.db.exec("DELETE FROM blocked");
    by_hand.wait().ok();
    scheduler.wait().ok();
    assert_eq!(rig.logged_days(), ["01-01", "03-01"]);
}

#[test]
fn a_failing_flow_holds_up_no_other_and_a_bad_one_stops_the_start() {
    let rig = daily();
    let both = || rig.schedule("2026-03-02 02:00").args(["--once", "-f", "other.sql"]).run();
    for (text, cause) in [("SELECT 1", "has no SCHEDULE"), ("SCHEDULE '@daily'; TASK a AFTER b;", "no task named b")] {
        rig.xdb.write("other.sql", text);
        both().fails(2, &[cause]);
    }
    rig.schedule("2026-03-02").args(["--var", "bizdate=2026-01-01"]).run().fails(2, &["bizdate is set"]);
    assert!(rig.log().is_empty());
    rig.xdb.write("other.sql", "SCHEDULE '@daily'; ASSERT false");
    both().fails(3, &["other.sql: error:", "other.sql is not up to date"]);
    assert_eq!(rig.logged_days(), ["03-01"]);
}

#[test]
fn a_deployment_that_repoints_a_link_keeps_the_flows_history() {
    let rig = daily();
    let text = rig.xdb.read("script.sql");
    let link = rig.xdb.path("script.sql");
    let deploy = |release| {
        std::fs::remove_file(&link).unwrap();
        std::os::unix::fs::symlink(rig.xdb.write(release, &text), &link).unwrap();
    };
    rig.db.exec("INSERT INTO blocked VALUES ('2026-03-01')");
    deploy("1/flow.sql");
    rig.once("2026-03-02 02:00").exits(3);
    rig.db.exec("DELETE FROM blocked");
    deploy("2/flow.sql");
    rig.once("2026-03-04 02:00").ok().stderr_has("resuming run 1");
    assert_eq!(rig.logged_days(), ["03-01", "03-02", "03-03"]);
}

#[test]
fn a_restart_with_other_variables_finishes_the_old_run_with_the_old_ones() {
    for first in [&[][..], &["--var", "days=30"]] {
        let body = "LET days = 30; INSERT INTO a.main.log VALUES ('${days}');";
        let rig =
            Rig::with_flow(&format!("SCHEDULE '0 1 * * *'; TASK copy; {body} TASK purge; {UNLESS_BLOCKED} {body}"));
        rig.db.exec("INSERT INTO blocked VALUES ('2026-03-01')");
        rig.schedule("2026-03-02 02:00").arg("--once").args(first).run().exits(3);
        rig.db.exec("DELETE FROM blocked");
        rig.schedule("2026-03-03 02:00").args(["--once", "--var", "days=7"]).run().ok();
        assert_eq!(rig.log(), ["30", "30", "7", "7"]);
    }
}
