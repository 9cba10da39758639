//! Copies into and out of Cassandra: ranges, keys, NULLs, batches and faults.

use crate::support::{Db, Engine, Outcome, Proxy, Server, Xdb};

/// A keyspace in use as link `c`, beside a SQLite file as link `s`.
pub struct Lab {
    pub cassandra: Db,
    pub sqlite: Db,
    pub xdb: Xdb,
}

impl Lab {
    pub fn new(cql: &str) -> Option<Self> {
        Some(Self::on(Db::new(Engine::Cassandra)?, cql))
    }

    fn on(cassandra: Db, cql: &str) -> Self {
        cassandra.exec(cql);
        let sqlite = Db::sqlite();
        let xdb = Xdb::new().link("c", &cassandra).link("s", &sqlite);
        Self { cassandra, sqlite, xdb }
    }

    pub fn run(&self, sql: &str) -> Outcome {
        self.xdb.run(&format!("USE c; {sql}"))
    }

    /// Fills SQLite's table `n` with `id` from 1 to `count`, and `v` from the expression.
    pub fn number(&self, count: u32, v: &str) {
        self.sqlite.exec(&format!(
            "CREATE TABLE n (id INTEGER PRIMARY KEY, v TEXT);
             WITH RECURSIVE r(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM r WHERE id < {count})
             INSERT INTO n SELECT id, {v} FROM r"
        ));
    }

    #[track_caller]
    pub fn assert_same(&self, items: &str, from: &str, to: &str) {
        let [from, to] = [from, to].map(|table| self.cassandra.rows(&format!("SELECT {items} FROM {table}")));
        assert!(!from.is_empty());
        assert_eq!(to, from);
    }
}

#[test]
fn any_number_of_token_ranges_gives_each_row_once() {
    let Some(lab) = Lab::new(r#"CREATE TABLE t ("A" int, b text, PRIMARY KEY (("A", b)))"#) else { return };
    lab.number(500, "'k' || id");
    lab.run("INSERT INTO t SELECT id, v FROM s.main.n").ok();
    for (channels, ranges) in [(1, 4), (3, 12), (256, 1024)] {
        let copy = format!("INSERT INTO t{channels} SELECT * FROM t OPTIONS (channels = {channels})");
        let done = lab.run(&format!("CREATE TABLE t{channels} LIKE t; EXPLAIN {copy}; {copy}")).ok();
        assert_eq!(done.stdout_has(&format!(" {ranges} ranges")).total("rows_read"), 500);
        lab.assert_same("*", "t", &format!("t{channels}"));
    }
    for (condition, reason, rows) in [
        (r#""A" IN (1, 2) AND b = 'k2'"#, "restricts the partition key", 1),
        (r#"token("A", b) >= -9223372036854775807"#, "restricts token()", 500),
    ] {
        let done = lab.run(&format!("INSERT INTO t1 SELECT * FROM t WHERE {condition} OPTIONS (channels = 2)"));
        assert_eq!(done.ok().stderr_has(reason).total("rows_written"), rows);
    }
}

#[test]
fn a_null_is_left_unset_only_in_an_empty_table() {
    let Some(lab) = Lab::new("CREATE TABLE t (id int PRIMARY KEY, v text)") else { return };
    lab.number(3, "CASE WHEN id > 1 THEN 'x' END");
    let copy = "INSERT INTO t SELECT id, v FROM s.main.n";
    lab.run(copy).ok();
    // A tombstone would hide a write from the past.
    lab.cassandra.exec("UPDATE t USING TIMESTAMP 1 SET v = 'old' WHERE id = 1");
    assert_eq!(lab.cassandra.value("SELECT v FROM t WHERE id = 1"), "old");
    lab.sqlite.exec("UPDATE n SET v = NULL WHERE id = 2");
    lab.run(&format!("{copy} OPTIONS (nulls = 'unset')")).ok();
    assert_eq!(lab.cassandra.rows("SELECT id, v FROM t"), ["1|old", "2|x", "3|x"]);
    lab.run(&format!("{copy} OPTIONS (ttl = 5000)")).ok();
    assert_eq!(lab.cassandra.rows("SELECT id, v FROM t"), ["1|NULL", "2|NULL", "3|x"]);
    let ttl: u32 = lab.cassandra.value("SELECT ttl(v) FROM t WHERE id = 3").parse().unwrap();
    assert!((4800..=5000).contains(&ttl));
}

#[test]
fn rows_that_share_a_key_collapse_whole_and_only_on_request() {
    let Some(lab) = Lab::new("CREATE TABLE t (customer int PRIMARY KEY, up int, down int, odd int)") else { return };
    lab.sqlite.exec("CREATE TABLE orders (id INTEGER PRIMARY KEY, customer INT, down INT, odd INT)");
    lab.number(600, "NULL");
    lab.sqlite.exec("INSERT INTO orders SELECT id, id % 3, 1000 - id, nullif(id % 2, 0) FROM n");
    let copy = "INSERT INTO t (customer, up, down, odd) SELECT customer, id, down, odd FROM s.main.orders";
    lab.run(copy).fails(1, &["covers no unique key", "on_conflict"]);
    lab.run(&format!("{copy} OPTIONS (on_conflict = 'update', channels = 4, chunk_rows = 50)")).ok();
    for row in lab.cassandra.rows("SELECT up + down, up % 2, odd FROM t") {
        assert!(["1000|1|1", "1000|0|NULL"].contains(&row.as_str()), "{row}");
    }
    lab.run(&format!("{copy} OPTIONS (on_conflict = 'update', channels = 1)")).ok();
    assert_eq!(lab.cassandra.rows("SELECT * FROM t"), ["1|402|NULL|598", "0|400|NULL|600", "2|401|1|599"]);
}

#[test]
fn a_write_that_cannot_be_done_as_asked_is_refused() {
    let Some(lab) = Lab::new(
        "CREATE TABLE users (user_id int PRIMARY KEY, last text, first text);
         CREATE TABLE hits (id int PRIMARY KEY, n counter); UPDATE hits SET n = n + 7 WHERE id = 1",
    ) else {
        return;
    };
    lab.sqlite
        .exec("CREATE TABLE u (id INTEGER PRIMARY KEY, last TEXT, first TEXT); INSERT INTO u VALUES (1, 'a', 'b')");
    for (sql, reason) in [
        ("INSERT INTO users SELECT * FROM s.main.u", "wrong columns"),
        ("INSERT INTO users SELECT id, last, first FROM s.main.u", "last is column 2 of the query, but 3"),
        ("INSERT INTO hits SELECT id, id FROM s.main.u", "counter"),
        (
            "INSERT INTO users (last) SELECT last FROM s.main.u OPTIONS (on_conflict = 'update')",
            "user_id gets no value",
        ),
        ("INSERT IGNORE INTO users (user_id) SELECT id FROM s.main.u", "upsert"),
        ("CREATE TABLE keyless AS SELECT last FROM s.main.u", "needs a primary key"),
        ("OPTIMIZE TABLE users", "compaction"),
    ] {
        lab.run(sql).fails(1, &[reason]);
    }
    assert_eq!(lab.cassandra.count("users"), 0);
    lab.run("CREATE TABLE s.main.hits AS SELECT * FROM hits").ok();
    assert_eq!(lab.sqlite.rows("SELECT * FROM hits"), ["1|7"]);
}

#[test]
fn without_a_column_list_the_same_names_pair_by_name() {
    let Some(lab) = Lab::new("CREATE TABLE t (id int PRIMARY KEY, b text, a text)") else { return };
    lab.sqlite.exec("CREATE TABLE u (B TEXT, id INTEGER PRIMARY KEY, a TEXT); INSERT INTO u VALUES ('b', 1, 'a')");
    lab.xdb.write("u.csv", "b,a,id\nb,a,1\n");
    let check = |table: &str, columns: &str, way: &str| {
        assert_eq!(lab.cassandra.rows(&format!("SELECT {columns} FROM {table}")), ["1|a|b"], "{way}");
        lab.cassandra.exec(&format!("DELETE FROM {table} WHERE id = 1"));
    };
    for query in [
        "SELECT id, b, a FROM s.main.u",
        "SELECT * FROM s.main.u",
        "SELECT * FROM 'u.csv'",
        "SELECT id, b AS x, a AS y FROM (SELECT id, a AS b, b AS a FROM s.main.u)",
        "SELECT id, 4000000000000000 AS at, b, a FROM s.main.u OPTIONS (writetime_column = 2)",
    ] {
        lab.run(&format!("INSERT INTO t {query}")).ok();
        check("t", "id, a, b", query);
    }
    lab.run("CREATE TABLE made AS SELECT id, b, a FROM s.main.u; VERIFY s.main.u AGAINST made").ok();
    check("made", r#"id, a, "B""#, "CREATE TABLE");

    let copy = format!("INSERT INTO {} SELECT a, id, b FROM s.main.u", lab.cassandra.table("c", "made"));
    lab.xdb.write("plan.json", lab.xdb.args(["plan", "--splits", "1", "-c", &copy]).with_links().run().ok().stdout);
    lab.xdb.args(["work", "plan.json", "--split", "0"]).with_links().run().ok();
    check("made", r#"id, a, "B""#, "a plan file");
}

#[test]
fn preserved_metadata_follows_columns_that_pair_by_name() {
    let Some(lab) = Lab::new(
        "CREATE TABLE t (k int, j int, a text, b text, PRIMARY KEY (k, j));
         CREATE TABLE turned (k int, j int, a text, b text, PRIMARY KEY (j, k));
         UPDATE t USING TIMESTAMP 10 SET a = 'a' WHERE k = 1 AND j = 2;
         UPDATE t USING TIMESTAMP 20 SET b = 'b' WHERE k = 1 AND j = 2",
    ) else {
        return;
    };
    lab.run("INSERT INTO turned SELECT k, j, b, a FROM t OPTIONS (preserve = 'writetime')").ok();
    lab.assert_same("k, j, a, b, writetime(a), writetime(b)", "t", "turned");
}

#[test]
fn a_bad_partition_key_is_one_error_and_can_be_rejected() {
    let Some(lab) = Lab::new("CREATE TABLE t (k text PRIMARY KEY, id int)") else { return };
    lab.number(40, "CASE id WHEN 10 THEN NULL WHEN 20 THEN '' ELSE 'k' || id END");
    let copy = |condition: &str, options: &str| {
        lab.run(&format!(
            "INSERT INTO t SELECT v, id FROM s.main.n WHERE {condition} OPTIONS (on_conflict = 'update'{options})"
        ))
    };
    copy("id < 15", "").fails(1, &["column k", "NULL", "may also hold rows"]);
    copy("id > 15", "").fails(1, &["column k", "cannot be empty"]);
    let done = copy("id > 0", ", max_errors = 2").ok();
    assert_eq!((done.total("rows_written"), done.total("rows_rejected"), lab.cassandra.count("t")), (38, 2, 38));
}

#[test]
fn a_likeness_keeps_names_order_types_and_static_only_partitions() {
    let Some(lab) = Lab::new(
        r#"CREATE TYPE "Spot" (x int, "Y" frozen<list<int>>);
           CREATE TABLE "Log" ("Id" int, id int, "order" text, s text STATIC, z frozen<"Spot">, a set<int>,
                               f frozen<list<int>>, PRIMARY KEY ("Id", id)) WITH CLUSTERING ORDER BY (id DESC);
           INSERT INTO "Log" ("Id", id, "order", s, z, a, f) VALUES (1, 2, 'o', 'shared', {x: 1, "Y": [2]}, {3}, []);
           INSERT INTO "Log" ("Id", id) VALUES (1, 3);
           INSERT INTO "Log" ("Id", s) VALUES (9, 'alone')"#,
    ) else {
        return;
    };
    let other = Db::new(Engine::Cassandra).unwrap();
    let [like, copy] = [r#""Like""#, "copy"].map(|table| other.table("c", table));
    lab.run(&format!(
        r#"CREATE TABLE {like} LIKE "Log" WITH comment = 'mine'; INSERT INTO {like} SELECT * FROM "Log";
           CREATE TABLE {copy} AS SELECT * FROM "Log""#
    ))
    .ok();
    let columns = |db: &Db, table: &str| {
        let about = format!("keyspace_name = '{}' AND table_name = '{}'", db.name, table.trim_matches('"'));
        db.rows(&format!("SELECT column_name, kind, type, clustering_order FROM system_schema.columns WHERE {about}"))
    };
    for table in [r#""Like""#, "copy"] {
        assert_eq!(columns(&other, table), columns(&lab.cassandra, "Log"));
        lab.assert_same("JSON *", r#""Log""#, &format!("{}.{table}", other.name));
    }
}

#[test]
fn batches_and_pages_follow_the_size_of_the_rows() {
    let Some(lab) =
        Lab::new("CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE l (id int PRIMARY KEY, v list<tinyint>)")
    else {
        return;
    };
    lab.number(300, "hex(zeroblob(CASE id WHEN 150 THEN 1000000 ELSE 2000 END))");
    lab.run(
        "INSERT INTO t SELECT * FROM s.main.n OPTIONS (batch_rows = 100); CREATE TABLE s.main.t AS SELECT * FROM t",
    )
    .ok();
    assert_eq!(lab.sqlite.count("n JOIN t USING (id, v)"), 300);
    // The server weighs a list several times heavier than its bytes, so it refuses the first batches.
    let list = format!("[{}1]", "1,".repeat(200));
    lab.run(&format!("INSERT INTO l SELECT id, '{list}' FROM s.main.n")).ok();
    assert_eq!(lab.cassandra.rows("SELECT v FROM l"), [list.as_str(); 300]);
}

#[test]
fn a_cut_connection_leaves_no_gap_and_doubles_no_list() {
    let Some(lab) = Lab::new("CREATE TABLE t (p int, id int, v list<text>, PRIMARY KEY (p, id))") else { return };
    lab.number(5000, r#"'["a", "mark' || id || '"]'"#);
    let proxy = Proxy::new(&lab.cassandra);
    let xdb = Xdb::new().link("c", &proxy).link("s", &lab.sqlite);
    proxy.cut_after("mark2500", 1);
    xdb.run("USE c; INSERT INTO t SELECT 1, id, v FROM s.main.n").ok();
    assert!(proxy.sprung());
    let lists: Vec<_> = (1..=5000).map(|id| format!("['a','mark{id}']")).collect();
    assert!(lab.cassandra.rows("SELECT v FROM t") == lists);
    proxy.cut_after_bytes(120_000);
    xdb.run("USE c; CREATE TABLE s.main.t AS SELECT id, v FROM t WHERE p = 1").ok();
    assert!(proxy.sprung());
    assert_eq!(lab.sqlite.value("SELECT count(*), count(DISTINCT id) FROM t"), "5000|5000");
}

#[test]
fn random_partitioner_has_ranges_too() {
    let partitioner = "-Dcassandra.partitioner=org.apache.cassandra.dht.RandomPartitioner";
    let Some(server) = Server::start(Engine::Cassandra, partitioner) else { return };
    let lab = Lab::on(server.db(), "CREATE TABLE t (id int PRIMARY KEY, v text)");
    lab.number(500, "id");
    lab.run("INSERT INTO t SELECT * FROM s.main.n; CREATE TABLE d AS SELECT * FROM t").ok().never_says("one reader");
    assert_eq!(lab.cassandra.count("d"), 500);
    lab.assert_same("*", "t", "d");
}

#[test]
fn a_partition_of_200_000_rows_is_paged_with_no_gap() {
    let Some(lab) = Lab::new("CREATE TABLE t (p int, id int, PRIMARY KEY (p, id))") else { return };
    lab.number(200_000, "NULL");
    lab.run("INSERT INTO t SELECT 1, id FROM s.main.n").ok();
    let proxy = Proxy::new(&lab.cassandra);
    proxy.cut_after_bytes(800_000);
    Xdb::new()
        .link("c", &proxy)
        .link("s", &lab.sqlite)
        .run("USE c; CREATE TABLE s.main.t AS SELECT id FROM t WHERE p = 1")
        .ok();
    assert!(proxy.sprung());
    assert_eq!(lab.sqlite.value("SELECT count(*), count(DISTINCT id) FROM t"), "200000|200000");
}

#[test]
fn keys_that_may_merge_on_the_way_are_pointed_out() {
    let Some(lab) = Lab::new(
        "CREATE TABLE t (k int PRIMARY KEY, v text); CREATE TABLE shared (p int, k int, s int STATIC, PRIMARY KEY (p, k))",
    ) else {
        return;
    };
    let Some(source) = Db::new(Engine::Postgres) else { return };
    source.exec(
        "CREATE TABLE t (id int UNIQUE, code text UNIQUE, price numeric UNIQUE, tags text[]);
         INSERT INTO t VALUES (1, '1', 1.1, '{a,b}'), (2, '01', 1.2, '{}');
         CREATE TABLE parent (id int PRIMARY KEY, code text); CREATE TABLE heir () INHERITS (parent)",
    );
    let xdb = Xdb::new().link("c", &lab.cassandra).link("p", &source);
    let insert = |sql: &str| xdb.run(&format!("USE c; INSERT INTO {sql}")).ok();
    for query in [
        "code, code FROM p.public.t",
        "id, code FROM p.public.parent",
        "id, unnest(tags) FROM p.public.t",
        "price, code FROM p.public.t OPTIONS (round = true)",
    ] {
        insert(&format!("t SELECT {query}")).stderr_has("will overwrite each other");
    }
    insert("t SELECT id, code FROM p.public.t OPTIONS (round = true)").never_says("overwrite");
    insert("shared SELECT 1, id, id FROM p.public.t").stderr_has("column s").stderr_has("is static");
    insert("shared SELECT * FROM shared").never_says("is static");
}

#[test]
fn an_empty_collection_that_reads_back_as_null_is_pointed_out() {
    let Some(lab) = Lab::new(
        "CREATE TYPE spot (x int);
         CREATE TABLE t (id int PRIMARY KEY, l list<int>, s set<int>, m map<int, int>, u spot, f frozen<list<int>>)",
    ) else {
        return;
    };
    lab.number(1, "NULL");
    let insert = |column: &str, json: &str, options: &str| {
        lab.run(&format!("INSERT INTO t (id, {column}) SELECT id, '{json}' FROM s.main.n {options}")).ok()
    };
    for (column, json) in [("l", "[]"), ("s", "[]"), ("m", "{}"), ("u", "{}")] {
        insert(column, json, "").stderr_has(&format!("read back as NULL in its non-frozen columns: {column}"));
    }
    insert("l", "[]", "OPTIONS (max_errors = 1)").stderr_has("read back as NULL");
    insert("l", "[0]", "").never_says("read back as NULL");
    insert("f", "[]", "").never_says("read back as NULL");
}
