//! Triggers that do what MySQL's `ON UPDATE CURRENT_TIMESTAMP` does.
//!
//! The column moves only if the row has changed, and the `UPDATE` did not set the column, even to its own value. Only a
//! trigger `OF` the column sees that it was set. So a first trigger leaves a mark, and a second one reads it.

use super::dialect::DIALECT;
use super::literal::quote;
use super::schema_writer::NAME_LIMIT;
use crate::connector::model::{Phase, SchemaObject, TableModel};
use crate::journal::digest;
use crate::value::Type;

pub fn triggers(table: &TableModel, column: usize) -> SchemaObject {
    let name = &table.column(column).name;
    let named = |prefix: &str| DIALECT.quote_name(&NAME_LIMIT.fit(&format!("xdb_{prefix}_{name}")));
    let (function, quoted, on) = (named("touch"), DIALECT.quote_name(name), DIALECT.quote_name(table.name()));
    let body = format!(
        "DECLARE mark text := 'xdb.set_' || TG_RELID || '_{}';
BEGIN
  IF TG_NARGS = 0 THEN
    PERFORM set_config(mark, 'yes', true);
  ELSIF current_setting(mark, true) = 'yes' THEN
    PERFORM set_config(mark, '', true);
  ELSIF (CASE WHEN TG_NARGS = 1 THEN NEW *<> OLD ELSE to_jsonb(NEW) - TG_ARGV[1:] <> to_jsonb(OLD) - TG_ARGV[1:] END) THEN
    NEW.{quoted} := date_trunc(TG_ARGV[0], statement_timestamp());
  END IF;
  RETURN NEW;
END",
        digest(name)
    );
    let in_seconds =
        matches!(table.column(column).ty, Type::DateTime { digits: 0, .. } | Type::Instant { digits: 0, .. });
    // A generated column has no value yet when these triggers fire, so the second is told to leave it out.
    let generated = (0..table.columns.len()).filter(|other| table.columns[*other].generated.is_some());
    let mut arguments = vec![quote(if in_seconds { "second" } else { "microseconds" })];
    arguments.extend(generated.map(|other| quote(&table.column(other).name)));
    let sql = format!(
        "CREATE OR REPLACE FUNCTION {function}() RETURNS trigger LANGUAGE plpgsql AS {};
CREATE TRIGGER {} BEFORE UPDATE OF {quoted} ON {on} FOR EACH ROW EXECUTE FUNCTION {function}();
CREATE TRIGGER {} BEFORE UPDATE ON {on} FOR EACH ROW EXECUTE FUNCTION {function}({})",
        quote(&body),
        named("1"),
        named("2"),
        arguments.join(", ")
    );
    SchemaObject::new(Phase::Programs, "on update", name, sql).on(table.name())
}
