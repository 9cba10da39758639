//! Three nodes at replication factor 3, which are killed while xdb works.

use crate::support::{CassandraCluster, Client, Db, Running, Xdb};

const ROWS: u64 = 1200;
/// The throttle keeps each job at work until a node is killed.
const SLOWLY: &str = "chunk_rows = 100, max_rows_per_second = 100";

/// A copy into the cluster, a copy out of it and an archive into it, which run side by side.
struct Jobs {
    /// This ends the names of the jobs' tables in the cluster.
    round: u8,
    archived: Db,
    copied_out: Db,
    running: Vec<Running>,
}

impl Jobs {
    /// Returns when each job has moved some rows. Each ends by opening a new session, and with a `VERIFY`.
    fn start(round: u8, url: &str, model: &Db, observer: &Client) -> Self {
        let archived = Db::sqlite();
        archived.numbered(ROWS);
        let copied_out = Db::sqlite();
        copied_out.numbered(0);
        let xdb = || Xdb::new().link("c", url).link("m", model).link("a", &archived).link("o", &copied_out);
        xdb().run(&format!("USE c.k; CREATE TABLE copy{round} LIKE t; CREATE TABLE archive{round} LIKE t")).ok();
        let statements = [
            (format!("INSERT INTO c.k.copy{round} SELECT * FROM m.main.t OPTIONS ({SLOWLY})"), format!("copy{round}")),
            (format!("INSERT INTO o.main.t SELECT * FROM c.k.t OPTIONS ({SLOWLY})"), "t".to_owned()),
            (
                format!("ARCHIVE FROM a.main.t WHERE id > 0 INTO c.k.archive{round} OPTIONS ({SLOWLY})"),
                format!("archive{round}"),
            ),
        ];
        let spawn = |(sql, table)| xdb().sql(&format!("{sql}; USE c.k; VERIFY m.main.t AGAINST {table}")).spawn();
        let mut running = Vec::from(statements.map(spawn));
        let first_row = format!("SELECT id FROM k.copy{round} WHERE id = 1");
        running[0].wait_until("it copies in", || observer.try_exec(&first_row).is_ok_and(|rows| !rows.is_empty()));
        running[1].wait_until("it copies out", || copied_out.count("t") > 0);
        running[2].wait_until("it archives", || archived.count("t") < ROWS);
        Self { round, archived, copied_out, running }
    }

    fn finish(&mut self) {
        for job in self.running.drain(..) {
            assert_eq!(job.wait().ok().total("rows_written"), ROWS);
        }
        self.copied_out.assert_numbered(ROWS);
        assert_eq!(self.archived.count("t"), 0);
    }

    fn assert_no_row_is_lost(&self, observer: &Client) {
        let mut expected: Vec<_> = (1..=ROWS).map(|id| format!("{id}|n{id}")).collect();
        expected.sort();
        for table in ["copy", "archive"] {
            let mut found = observer.rows(&format!("SELECT id, name FROM k.{table}{}", self.round));
            found.sort();
            assert!(found == expected, "{table}{} has {} rows", self.round, found.len());
        }
    }
}

#[test]
fn no_row_is_lost_while_nodes_are_killed_and_restarted() {
    let Some(cluster) = CassandraCluster::start() else { return };
    let model = Db::sqlite();
    model.numbered(ROWS);
    let all_nodes = cluster.url(&[1, 2, 3]);
    let setup = "USE c; CREATE KEYSPACE k WITH replication = {'class': 'NetworkTopologyStrategy', 'datacenter1': 3};
        CREATE TABLE c.k.t AS SELECT * FROM m.main.t";
    Xdb::new().link("c", &all_nodes).link("m", &model).run(setup).ok();
    let observer = cluster.connect(3);

    // The only contact point dies, and stays down.
    let mut first = Jobs::start(1, &cluster.url(&[1]), &model, &observer);
    cluster.control("crash", &[1]);
    first.finish();

    // The first contact point is down from the start. With a second node the quorum goes, also that for logins.
    let mut second = Jobs::start(2, &all_nodes, &model, &observer);
    cluster.control("crash", &[2]);
    cluster.control("up", &[1, 2]);
    second.finish();

    let observer = cluster.connect(1);
    first.assert_no_row_is_lost(&observer);
    second.assert_no_row_is_lost(&observer);
}
