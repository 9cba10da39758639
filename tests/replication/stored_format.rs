//! A state that was stored in format 1 opens in every later release. Nothing in `format_1/` is ever edited.

use super::*;

const TABLES: &str = "
    CREATE TABLE p (id int unsigned PRIMARY KEY, a varchar(9), b decimal(5,2), c datetime(3), d timestamp NULL,
        e enum('x'), f blob, g double, h bit(3), i date, j time, k json) COLLATE utf8mb4_general_ci;
    CREATE TABLE c (id int PRIMARY KEY, p int unsigned, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)";

#[test]
fn it_goes_on_from_a_state_of_format_1_and_refuses_a_later_format() {
    let Some(pair) = Pair::new(MariaDb, Sqlite) else { return };
    pair.change(TABLES);
    pair.catch_up();
    let store = |item: &str, content: String| {
        pair.destination.exec(&format!("UPDATE xdb_replication SET content = {content} WHERE item = '{item}'"));
    };
    let quoted = |json: &str| format!("'{}'", json.replace('\'', "''"));
    store("table p", quoted(include_str!("format_1/table_p.json")));
    store("table c", quoted(include_str!("format_1/table_c.json")));
    let of_this_server = "source_database position.server position.file.name position.file.created position.offset \
        position.transactions";
    let kept: String = of_this_server.split(' ').map(|path| format!(", '$.{path}', content ->> '$.{path}'")).collect();
    store("head", format!("json_set({}{kept})", quoted(include_str!("format_1/head.json"))));

    pair.change(
        "INSERT INTO p VALUES (4294967295, 'é', 1.5, '2020-01-02 03:04:05.678', NULL, 'x', 'b', 0.5, 5, '2020-01-02',
            '-01:00:00', '{}');
         INSERT INTO p (id) VALUES (2); INSERT INTO c VALUES (1, 4294967295), (2, 2); DELETE FROM p WHERE id = 2",
    );
    pair.catch_up();
    pair.assert_same("SELECT id, a, c, e, hex(f), g, h + 0, i, j, k FROM p; SELECT * FROM c");

    store("head", "json_set(content, '$.format', 2)".to_owned());
    pair.replicate("", "").fails(1, &["has format 2", "use a newer xdb"]);
}
