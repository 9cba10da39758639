//! What the catalog says about a published table. The log has no DDL, so a change shows only as a difference in this.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::super::literal::quote;
use super::super::session::Session;
use super::leaves;
use crate::connector::change_log::Follower;
use crate::error::{Error, Result};

const FIRST_USER_OID: u32 = 16_384;

/// A column's type, and those within it: an array's element, a domain's base, a range's bound and a composite's fields.
const INNER_TYPES: &str = "WITH RECURSIVE used (id) AS (SELECT a.atttypid UNION
    SELECT part FROM used JOIN pg_type t ON t.oid = used.id, unnest(ARRAY[typelem, typbasetype]
      || ARRAY(SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid)
      || ARRAY(SELECT f.atttypid FROM pg_attribute f WHERE f.attrelid = typrelid)) part) SELECT id FROM used";

/// Destinations store this under the names of its fields, and compare `version`, so none of these may change.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// The oids of the tables that store its rows.
    pub leaves: Vec<u32>,
    /// The name, the type and the modifier of each column that is not generated.
    pub columns: Vec<(String, u32, i32)>,
    /// A digest of what the log does not show: each column's own version, enum labels, and the key.
    pub version: String,
    /// It changes if the table has been out of the publication.
    pub publication: String,
}

#[derive(Deserialize)]
struct Named {
    name: String,
    #[serde(flatten)]
    definition: Definition,
}

impl Definition {
    pub fn parse(text: &str) -> Result<Self> {
        serde_json::from_str(text)
            .map_err(|error| Error::failed(format_args!("a table's stored definition is damaged: {error}")))
    }

    /// Their order does not count.
    pub fn has_columns<'a>(&self, mut columns: impl Iterator<Item = &'a (String, u32, i32)> + Clone) -> bool {
        columns.clone().count() == self.columns.len() && columns.all(|it| self.columns.contains(it))
    }
}

/// A column's `xmin` changes with `ALTER COLUMN`, which can rewrite every value and log none.
pub async fn read(session: &mut Session, follower: &Follower, only: Option<&str>) -> Result<BTreeMap<String, String>> {
    let columns = "FROM pg_attribute a WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped";
    let query = format!(
        "SELECT relname AS name, leaves::int8[] AS leaves,
           ARRAY(SELECT json_build_array(attname, atttypid::int8, atttypmod) {columns} AND NOT ({}) ORDER BY attnum) AS columns,
           md5(concat_ws('/',
             (SELECT string_agg(concat_ws(' ', attnum, a.xmin,
                (SELECT string_agg(enumlabel, ',' ORDER BY enumtypid, enumsortorder) FROM pg_enum
                 WHERE atttypid >= {FIRST_USER_OID} AND enumtypid IN ({INNER_TYPES}))),
                ',' ORDER BY attnum) {columns}),
             (SELECT string_agg(indkey::text, ',' ORDER BY indkey::text) FROM pg_index
                WHERE indrelid = c.oid AND (indisprimary OR indisreplident)))) AS version,
           md5(concat((SELECT string_agg(concat_ws(' ', m.oid, pubinsert, pubupdate, pubdelete, pubtruncate), ',' ORDER BY m.oid)
                FROM pg_publication_rel m JOIN pg_publication p ON p.oid = prpubid WHERE pubname = {} AND prrelid = ANY (leaves))
           )) AS publication
         FROM (SELECT root, array_remove(array_agg(leaf ORDER BY leaf), NULL) AS leaves FROM ({}) l GROUP BY root) roots
           JOIN pg_class c ON c.oid = root",
        session.version.is_generated(),
        quote(&follower.name),
        leaves(session, follower, only)
    );
    let as_text = |it: Named| Ok((it.name, serde_json::to_string(&it.definition).map_err(Error::failed)?));
    session.records(&query).await?.into_iter().map(as_text).collect()
}
