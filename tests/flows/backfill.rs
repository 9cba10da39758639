use super::{LOG_THE_RUN, Rig, UNLESS_BLOCKED};

#[test]
fn each_bizdate_runs_once_in_order_and_a_failure_is_resumed() {
    let rig = Rig::with_flow(&format!("SCHEDULE '0 1 * * *'; TASK work; {LOG_THE_RUN} TASK gate; {UNLESS_BLOCKED}"));
    rig.db.exec("INSERT INTO blocked VALUES ('2024-02-29')");
    let failed = rig.backfill("2024-02-28", "2024-03-01").run().fails(3, &["stopped at bizdate 2024-02-29"]);
    assert_eq!(failed.report["bizdate"], "2024-02-29");
    rig.db.exec("DELETE FROM blocked");
    rig.backfill("2024-02-28", "2024-03-01").run().ok().stderr_has("bizdate 2024-02-28: run 1 is ok");
    rig.backfill("2024-02-28", "2024-03-01").arg("--resume").run().ok();
    let expected =
        ["2024-02-28 2024-02-29 01:00:00", "2024-02-29 2024-03-01 01:00:00", "2024-03-01 2024-03-02 01:00:00"];
    assert_eq!(rig.log(), expected);
    rig.backfill("2024-02-29", "2024-02-29").arg("--again").run().ok();
    assert_eq!(rig.logged_days(), ["02-28", "02-29", "03-01", "02-29"]);
}

#[test]
fn a_day_is_done_only_for_the_same_variables_and_links() {
    let rig = Rig::with_flow("INSERT INTO a.main.log VALUES ('${shop}')");
    let elsewhere = Rig::new();
    for shop in ["shop=north", "shop=south", "shop=north"] {
        rig.backfill("2026-03-01", "2026-03-01").args(["--var", shop]).run().ok();
    }
    let link = format!("a={}", elsewhere.db.url());
    rig.backfill("2026-03-01", "2026-03-01").args(["--var", "shop=north", "--link", &link]).run().ok();
    assert_eq!((rig.log().join(" "), elsewhere.log().join(" ")), ("north south".into(), "north".into()));
}

#[test]
fn backfill_and_the_scheduler_do_not_repeat_each_other() {
    let rig = Rig::with_flow(&format!("SCHEDULE '0 1 * * *'; {LOG_THE_RUN}"));
    rig.once("2026-03-02 02:00").ok();
    rig.backfill("2026-03-01", "2026-03-02").run().ok();
    let both =
        [rig.schedule("2026-03-09 02:00").arg("--once").spawn(), rig.backfill("2026-03-01", "2026-03-08").spawn()];
    for running in both {
        running.wait().ok();
    }
    assert_eq!(rig.logged_days(), (1..=8).map(|day| format!("03-0{day}")).collect::<Vec<_>>());
}

#[test]
fn the_clock_comes_from_the_schedule() {
    for (schedule, flags, clocks) in [
        ("", &[][..], &["00:00"][..]),
        ("SCHEDULE '20 4 1 * *';", &[], &["04:20"]),
        ("SCHEDULE '30 2 * * *' TIME ZONE 'Europe/Berlin';", &[], &["03:00"]),
        ("SCHEDULE '0 0,12 * * *';", &[], &["00:00"]),
        ("SCHEDULE '0 0,12 * * *';", &["--all-times"], &["00:00", "12:00"]),
    ] {
        let rig = Rig::with_flow(&format!("{schedule} {LOG_THE_RUN}"));
        rig.backfill("2026-03-28", "2026-03-28").args(flags).run().ok();
        assert_eq!(rig.log(), clocks.iter().map(|time| format!("2026-03-28 2026-03-29 {time}:00")).collect::<Vec<_>>());
    }
}

#[test]
fn a_bad_range_and_a_dry_run_run_nothing() {
    let rig = Rig::with_flow(LOG_THE_RUN);
    for (from, to, cause) in [
        ("2026-03-02", "2026-03-01", "is after --to"),
        ("2026-12-25", "2026-12-26", "the latest is 2026-12-25"),
        ("1026-03-01", "2026-03-01", "at most 10000 runs"),
        ("01/03/2026", "2026-03-01", "--from"),
    ] {
        rig.backfill(from, to).run().fails(2, &[cause]);
    }
    rig.backfill("2026-03-01", "2026-03-02").arg("--dry-run").run().ok().stdout_has("2026-03-02 2026-03-03 00:00:00");
    assert_eq!((rig.log().len(), rig.xdb.state_dir().exists()), (0, false));
}

#[test]
fn a_day_stays_done_when_the_schedule_moves() {
    let rig = Rig::with_flow(&format!("SCHEDULE '0 1 * * *'; {LOG_THE_RUN}"));
    rig.backfill("2026-03-01", "2026-03-01").run().ok();
    rig.xdb.write("script.sql", format!("SCHEDULE '0 2 * * *'; {LOG_THE_RUN}"));
    rig.backfill("2026-03-01", "2026-03-02").run().ok();
    assert_eq!(rig.log(), ["2026-03-01 2026-03-02 01:00:00", "2026-03-02 2026-03-03 02:00:00"]);
}

#[test]
fn a_failed_day_does_not_start_over_when_its_script_gains_a_variable() {
    let rig = Rig::with_flow(&format!("{LOG_THE_RUN} {UNLESS_BLOCKED}"));
    rig.db.exec("INSERT INTO blocked VALUES ('2026-03-01')");
    rig.backfill("2026-03-01", "2026-03-01").run().fails(3, &["blocked"]);
    rig.xdb.write("script.sql", format!("{LOG_THE_RUN} ASSERT ${{n}} = 5;"));
    rig.backfill("2026-03-01", "2026-03-01").args(["--var", "n=5"]).run().fails(2, &["run 1", "other variables"]);
    assert_eq!(rig.logged_days(), ["03-01"]);
}
