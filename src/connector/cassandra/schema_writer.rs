//! Writes the DDL for one keyspace.

use super::create;
use super::dialect::{DIALECT, quote};
use crate::connector::ForeignKey;
use crate::connector::model::{Design, NativeSchema, SchemaObject, SchemaWriter, TableModel};
use crate::error::{Error, Result};
use crate::syntax::{TokenList, Tokens};

const NO_SUCH_THING: &str = "Cassandra has nothing that does the same";

pub struct Writer {
    pub keyspace: String,
}

/// Replaces each token for which `replacement` gives a text.
fn with_tokens(cql: &str, replacement: impl Fn(Tokens<'_>, usize) -> Option<String>) -> String {
    let list = TokenList::new(cql, &DIALECT);
    let tokens = list.tokens();
    let mut replaced = cql.to_owned();
    for at in (0..tokens.len()).rev() {
        if let Some(text) = replacement(tokens, at) {
            replaced.replace_range(tokens.span(at..at + 1), &text);
        }
    }
    replaced
}

/// Returns a table's text with `bigint` for each `counter`, if it has any.
pub fn with_plain_counters(cql: &str) -> Option<String> {
    let is_counter_type = |tokens: Tokens<'_>, at: usize| {
        tokens.is(at, "counter") && tokens.is_name(at.wrapping_sub(1)) && !tokens.is_symbol(at + 1, b'.')
    };
    let replaced = with_tokens(cql, |tokens, at| is_counter_type(tokens, at).then(|| "bigint".to_owned()));
    (replaced != cql).then_some(replaced)
}

impl SchemaWriter for Writer {
    fn create_database(&self, source: Option<&NativeSchema>) -> Result<String> {
        let Some(source) = source else {
            return Err(Error::failed(format_args!("keyspace {} does not exist", self.keyspace))
                .with_hint("create it first, with the replication that you want"));
        };
        Ok(format!("CREATE KEYSPACE IF NOT EXISTS {} WITH {}", quote(&self.keyspace), source.database_options))
    }

    fn adopt(&self, object: &mut SchemaObject, source: &NativeSchema, _design: &mut Design) {
        let new_keyspace = |tokens: Tokens<'_>, at: usize| {
            let name = DIALECT.resolve_identifier(&tokens.identifier(at)?);
            (name == source.database && tokens.is_symbol(at + 1, b'.')).then(|| quote(&self.keyspace))
        };
        object.statements = vec![with_tokens(&object.text(), new_keyspace)];
    }

    fn design(&self, tables: &[TableModel], design: &mut Design) -> Result<()> {
        for table in tables {
            let new_table = table.plain_table();
            let statements = create::statements(&new_table)?;
            design.objects.push(SchemaObject { statements, ..SchemaObject::table(table.name(), "") });
            design.keep_only_columns_and_key(table, |column| new_table.primary_key.contains(&column), NO_SUCH_THING);
        }
        Ok(())
    }

    fn drop_tables(&self, names: &[String], _foreign_keys: &[ForeignKey]) -> Vec<String> {
        names.iter().map(|name| format!("DROP TABLE IF EXISTS {}", quote(name))).collect()
    }

    fn empty_tables(&self, names: &[String]) -> Vec<String> {
        names.iter().map(|name| format!("TRUNCATE {}", quote(name))).collect()
    }
}
