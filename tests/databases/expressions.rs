//! A check or a generated column means the same in the destination, or is listed.

use super::Pair;
use crate::support::Engine::{self, MariaDb, MySql, Postgres, Sqlite};

const ROWS: [&str; 7] =
    ["3, 0, 'é'", "4, 9, 'ab'", "2, 2, 'AB'", "NULL, 1, ''", "7, NULL, ' '", "-1, 30000, NULL", "30000, 30000, 'a@b'"];

/// Each check, whether every engine must carry it, and the engines that have it.
const CHECKS: [(&str, bool, &[Engine]); 13] = [
    ("a / 2 > 1", false, &[MariaDb, MySql, Postgres, Sqlite]),
    ("a % 2 = 1", false, &[MariaDb, Postgres]),
    ("(a || b) = 1", false, &[MariaDb]),
    ("s || 'x' <> 'abx'", true, &[Postgres, Sqlite]),
    ("length(s) < 2", true, &[MariaDb, MySql, Postgres, Sqlite]),
    ("char_length(trim(s)) > 0", true, &[MariaDb, MySql, Postgres]),
    ("s IN ('ab', '')", false, &[MariaDb, MySql]),
    ("s IN ('ab', '')", true, &[Postgres, Sqlite]),
    ("s <> ''", true, &[MariaDb, MySql, Postgres]),
    ("s LIKE '%@%'", true, &[MySql, Postgres]),
    ("s LIKE 'a%'", false, &[MariaDb, Postgres, Sqlite]),
    ("a BETWEEN -1 AND 4 OR NOT (b IS NULL)", true, &[MariaDb, MySql, Postgres, Sqlite]),
    ("coalesce(a, 0) * 100000 + b < 400009", true, &[MariaDb, MySql, Sqlite]),
];

#[test]
fn a_check_refuses_the_same_rows_or_is_listed() {
    let routes = [
        (MariaDb, Postgres),
        (MariaDb, Sqlite),
        (MySql, Postgres),
        (MySql, MariaDb),
        (Postgres, MySql),
        (Postgres, Sqlite),
        (Sqlite, MariaDb),
        (Sqlite, Postgres),
    ];
    for (from, to) in routes.into_iter().filter(|(from, to)| ![from, to].iter().any(|it| it.is_version(&["mysql57"]))) {
        let checks: Vec<_> = CHECKS.iter().enumerate().filter(|(_, (.., engines))| engines.contains(&from)).collect();
        let create = |(number, (check, ..)): &(usize, &(&str, bool, &[Engine]))| {
            format!(
                "CREATE TABLE t{number} (a smallint, b smallint, s varchar(9), CONSTRAINT c{number} CHECK ({check}))"
            )
        };
        let Some(pair) = Pair::new(from, to, &checks.iter().map(create).collect::<Vec<_>>().join(";")) else {
            continue;
        };
        let left_out = pair.copy("").left_out();
        for (number, (check, is_carried, _)) in checks {
            if left_out.contains(&format!("check c{number}")) {
                assert!(!is_carried, "{check} from {from:?} to {to:?}");
                continue;
            }
            for row in ROWS {
                let answers =
                    [&pair.from, &pair.to].map(|db| db.try_exec(&format!("INSERT INTO t{number} VALUES ({row})")));
                assert_eq!(
                    answers[0].is_ok(),
                    answers[1].is_ok(),
                    "{check} of ({row}) from {from:?} to {to:?}: {answers:?}"
                );
            }
        }
    }
}

#[test]
fn a_generated_column_is_computed_alike_or_keeps_its_values() {
    let setup = "CREATE TABLE t (id int PRIMARY KEY, a int, s varchar(9), twice bigint AS (a * 2) VIRTUAL, label varchar(20) AS (concat(s, '!')) STORED,
        half decimal(9,2) AS (a / 2) STORED); INSERT INTO t (id, a, s) VALUES (1, 3, 'x'), (2, NULL, NULL)";
    for to in [Postgres, Sqlite].into_iter().filter(|to| !to.is_version(&["postgres11"])) {
        let Some(pair) = Pair::new(MySql, to, setup) else { continue };
        assert_eq!(pair.copy("").left_out(), ["generated column half"]);
        pair.to.exec("INSERT INTO t (id, a, s) VALUES (3, 2000000000, 'y')");
        assert_eq!(pair.to.rows("SELECT twice, label FROM t ORDER BY id"), ["6|x!", "NULL|NULL", "4000000000|y!"]);
        assert_eq!(pair.to.rows("SELECT id FROM t WHERE half = 1.5"), ["1"]);
    }
}
