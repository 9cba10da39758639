//! Work that a released xdb left unfinished, which every later one has to finish.
//!
//! `jobs/` has the scripts. Each folder named for a release (`bcac3e3` is 0.1.0) has, for each job, the database and the journal
//! as that release's binary left them when it was killed. Nothing in such a folder is ever edited. To record one:
//!
//! ```sh
//! XDB_TEST_BINARY=path/to/xdb XDB_RECORD_RELEASE=version cargo test released::record -- --ignored
//! ```

mod fixture;

use self::fixture::{Fixture, Job};

const RELEASES: [&str; 2] = ["bcac3e3", "0.2.0"];
const EVERY_ROW_ONCE: &str = "SELECT count(*), count(DISTINCT id), sum(id) FROM";

const CHUNKED_COPY: Job = Job {
    name: "chunked-copy",
    arguments: &["-f", "copy.sql", "--var", "first=1", "--var", "db_password=hunter2", "--resume"],
    killed_after: ("COMMIT", 4),
};
const CHUNKED_CREATE: Job =
    Job { name: "chunked-create", arguments: &["-f", "create.sql", "--resume"], killed_after: ("FROM STDIN", 3) };
const ARCHIVE: Job = Job { name: "archive", arguments: &["-f", "archive.sql"], killed_after: ("DELETE FROM", 2) };
const FLOW: Job = Job { name: "flow", arguments: &["-f", "flow.sql", "--resume"], killed_after: ("FROM STDIN", 3) };
const BACKFILL: Job = Job {
    name: "backfill",
    arguments: &["backfill", "-f", "backfill.sql", "--from", "2026-03-01", "--to", "2026-03-03"],
    killed_after: ("FROM STDIN", 7),
};
const DATAX: Job = Job {
    name: "datax",
    arguments: &["datax", "datax.json", "-p", "-Dlabel=first -Dpassword=xdb", "--resume"],
    killed_after: ("FROM STDIN", 2),
};
const PLAN: Job =
    Job { name: "plan", arguments: &["work", "plan.json", "--split", "1"], killed_after: ("INSERT INTO", 2) };

fn fixtures(job: &'static Job) -> impl Iterator<Item = Fixture> {
    RELEASES.iter().filter_map(move |release| Fixture::load(release, job))
}

#[test]
fn a_chunked_copy_whose_commit_is_in_doubt() {
    for fixture in fixtures(&CHUNKED_COPY) {
        // The copy's upper bound was worked out before this row came.
        fixture.db.exec("INSERT INTO hot.t (id, name) VALUES (51, 'later')");
        fixture.call().run().ok().stderr_has("resuming run 1");
        assert_eq!(fixture.db.value(&format!("{EVERY_ROW_ONCE} cold.t")), "50|50|1275");
        assert_eq!(fixture.db.rows("SELECT * FROM cold.log"), ["before", "after"]);
    }
}

#[test]
fn a_chunked_create_table() {
    for fixture in fixtures(&CHUNKED_CREATE) {
        let anew = fixture.call_with(&["-c", &fixture.xdb.read("create.sql")]).run();
        anew.fails(1, &["run 1 has filled only part of it"]);
        fixture.call().run().ok();
        assert_eq!(fixture.db.value(&format!("{EVERY_ROW_ONCE} cold.made")), "50|50|1275");
    }
}

#[test]
fn an_archive_between_its_copy_and_its_delete() {
    for fixture in fixtures(&ARCHIVE) {
        assert_eq!([fixture.db.count("hot.t"), fixture.db.count("cold.t")], [40, 20]);
        // Only the journal's digests can tell that the different row in the destination is xdb's own copy.
        fixture.db.exec("UPDATE hot.t SET name = 'changed' WHERE id = 15");
        fixture.call().run().ok();
        assert_eq!(fixture.db.value(&format!("{EVERY_ROW_ONCE} cold.t")), "50|50|1275");
        assert_eq!(
            fixture.db.value("SELECT name, (SELECT count(*) FROM hot.t) FROM cold.t WHERE id = 15"),
            "changed|0"
        );
    }
}

#[test]
fn a_flow() {
    for fixture in fixtures(&FLOW) {
        fixture.call().run().ok();
        assert_eq!(fixture.db.value(&format!("{EVERY_ROW_ONCE} cold.t")), "50|50|1275");
        assert_eq!(fixture.db.rows("SELECT * FROM cold.log"), ["before", "after"]);
    }
}

#[test]
fn a_backfill() {
    for fixture in fixtures(&BACKFILL) {
        fixture.call().run().ok();
        let days = fixture.db.rows(&format!("{EVERY_ROW_ONCE} cold.daily GROUP BY day"));
        assert_eq!(days, ["35|35|630"; 3]);
        assert_eq!(fixture.db.rows("SELECT * FROM cold.log"), ["2026-03-01", "2026-03-02", "2026-03-03"]);
    }
}

#[test]
fn a_datax_job() {
    for fixture in fixtures(&DATAX) {
        fixture.call().run().ok();
        assert_eq!(fixture.db.value(&format!("{EVERY_ROW_ONCE} cold.t")), "50|50|1275");
        assert_eq!(fixture.db.rows("SELECT * FROM cold.log"), ["first", "after"]);
    }
}

#[test]
fn a_plan_file() {
    for fixture in fixtures(&PLAN) {
        for split in ["1", "2"] {
            fixture.call_with(&["work", "plan.json", "--split", split]).run().ok();
        }
        assert_eq!(fixture.db.value(&format!("{EVERY_ROW_ONCE} cold.t")), "50|50|1275");
    }
}

#[test]
#[ignore = "it records the fixtures of a release"]
fn record() {
    let release = std::env::var("XDB_RECORD_RELEASE").expect("XDB_RECORD_RELEASE names the release");
    for job in [&CHUNKED_COPY, &CHUNKED_CREATE, &ARCHIVE, &FLOW, &BACKFILL, &DATAX, &PLAN] {
        let fixture = Fixture::new(job).expect("a PostgreSQL server");
        fixture.db.exec(&fixture.xdb.read("tables.sql"));
        if job.name == PLAN.name {
            let planned = fixture.call_with(&["plan", "--splits", "3", "-f", "plan.sql"]).run().ok();
            fixture.xdb.write("plan.json", planned.stdout);
            fixture.call_with(&["work", "plan.json", "--split", "0"]).run().ok();
        }
        fixture.run_and_kill();
        fixture.save(&release);
    }
}
