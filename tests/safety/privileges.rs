//! Accounts that may do less than a superuser, and so see less.

use super::*;

const ALL_MYSQLS: [Engine; 4] = [Engine::MariaDb, Engine::MySql, Engine::MySql57, Engine::MySql80];

fn add_child(db: &Db, name: &str, rule: &str) {
    db.exec(&format!("CREATE TABLE `{name}` (parent bigint, FOREIGN KEY (parent) REFERENCES t (id) {rule})"));
}

#[test]
fn an_account_that_only_reads_a_child_still_sees_its_cascade() {
    for from in Db::each(&ALL_MYSQLS) {
        let to = Db::sqlite();
        to.numbered(0);
        add_child(from.numbered(5), "plain", "ON UPDATE CASCADE");
        let account = from.account(&["SELECT ON *", "DELETE ON t"]);
        let xdb = links(&account, &to);
        xdb.run(&archive_sql(&from, &to, "id = 1", "")).ok();

        add_child(&from, "an odd é name", "ON DELETE CASCADE");
        from.exec("INSERT INTO `an odd é name` VALUES (2)");
        for xdb in [xdb, links(&from, &to)] {
            xdb.run(&archive_sql(&from, &to, "id = 2", "")).fails(1, &["cascade the delete to", "an odd é name"]);
        }
        assert_eq!((from.count("`an odd é name`"), from.count("t"), to.count("t")), (1, 4, 1));
    }
}

#[test]
fn an_account_that_cannot_see_every_child_is_warned_or_refused() {
    for from in Db::each(&ALL_MYSQLS) {
        let to = Db::sqlite();
        to.numbered(0);
        add_child(from.numbered(5), "hidden", "ON DELETE CASCADE");
        let account = from.account(&["SELECT, DELETE ON t"]);
        let (xdb, sql) = (links(&account, &to), archive_sql(&from, &to, "id = 1", ""));
        // From version 8 on, MySQL shows every account every foreign key.
        if from.engine == Engine::MariaDb || from.is_mysql57() {
            xdb.run(&sql).ok().stderr_has("cannot see every table");
            from.exec(&format!("GRANT PROCESS ON *.* TO {}", account.name));
        }
        xdb.run(&sql).fails(1, &["cascade the delete to", "hidden"]);
    }
}

#[test]
fn a_policy_that_keeps_xdb_from_locking_rows_is_named() {
    let Some(from) = Db::new(Engine::Postgres) else { return };
    let to = Db::sqlite();
    to.numbered(0);
    from.numbered(20).exec(
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY;
         CREATE POLICY reads ON t FOR SELECT USING (id < 20); CREATE POLICY deletes ON t FOR DELETE USING (true);
         CREATE POLICY updates ON t FOR UPDATE USING (id <= 3)",
    );
    let account = from.account(&["SELECT, UPDATE, DELETE ON t"]);
    let (xdb, sql) = (links(&account, &to), archive_sql(&from, &to, "id > 0", ""));
    xdb.run(&sql).fails(1, &["row security policy", "UPDATE policy"]);
    assert_eq!((from.count("t"), to.count("t")), (20, 0));
    xdb.run("COPY (SELECT * FROM a.public.t) TO 'out.csv'").ok().stderr_has("only the rows that its policies allow");

    from.exec("ALTER POLICY updates ON t USING (true)");
    xdb.run(&sql).ok().stderr_has("only the rows that its policies show");
    to.assert_numbered(19);
}

#[test]
fn an_account_that_may_only_insert_can_copy_and_resume() {
    for (from, to) in pairs(&[(Engine::Sqlite, Engine::MariaDb), (Engine::Sqlite, Engine::Postgres)]) {
        from.numbered(50);
        let account = to.numbered(0).account(&["INSERT ON t"]);
        let xdb = links(&from, &account);
        xdb.script(&copy_sql(&from, &to, "chunk_rows = 20, sleep = '1h', max_runtime = '2s'")).run().exits(4);
        xdb.script(&copy_sql(&from, &to, "chunk_rows = 20")).arg("--resume").run().ok();
        to.assert_numbered(50);
    }
}

#[test]
fn an_account_that_may_not_drop_can_still_create_a_table_in_chunks() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::MariaDb) else { return };
    from.numbered(50);
    let account = to.account(&["CREATE, INSERT, SELECT ON *"]);
    let sql = format!(
        "CREATE TABLE IF NOT EXISTS {} AS SELECT * FROM a.main.t OPTIONS (chunk_rows = 20)",
        to.table("b", "t")
    );
    for _ in 0..2 {
        links(&from, &account).run(&sql).ok();
    }
    to.assert_numbered(50);
    assert_eq!(to.rows("SHOW TABLES"), ["t"]);
}

#[test]
fn an_account_that_cannot_drop_a_draft_makes_none() {
    let Some((from, to)) = Db::pair(Engine::Sqlite, Engine::MySql) else { return };
    from.numbered(5);
    let account = to.account(&["CREATE, SELECT, INSERT ON *"]);
    let create = format!("CREATE TABLE {} AS SELECT * FROM a.main.t", to.table("b", "t"));
    links(&from, &account).run(&create).fails(1, &["DROP command denied"]);
    assert_eq!(to.rows("SHOW TABLES"), [""; 0]);
}
