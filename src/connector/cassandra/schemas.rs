//! Reads and writes whole keyspaces, through the server's own `DESCRIBE`.

use std::collections::BTreeMap;

use async_trait::async_trait;

use super::catalog::where_keyspace;
use super::connection::CqlConnection;
use super::dialect::DIALECT;
use super::schema_writer::{Writer, with_plain_counters};
use crate::connector::model::{
    Defined, Finding, IndexModel, IndexPart, NativeSchema, Outcome, Phase, SchemaObject, SchemaWriter, Schemas,
    TableModel, relation_id,
};
use crate::connector::{Connection, IndexKind, Introspection, TableKind, TablePath};
use crate::error::{Error, Kind, Result};
use crate::syntax::TokenList;

/// Finds the table after `ON` or `FROM`, in the text of an index or a view.
fn base_table(cql: &str) -> Option<String> {
    let list = TokenList::new(cql, &DIALECT);
    let tokens = list.tokens();
    let at = (0..tokens.len()).find(|at| tokens.is_any(*at, &["ON", "FROM"]))?;
    Some(DIALECT.resolve_identifier(&tokens.identifier(tokens.name_end(at + 1) - 1)?))
}

/// Makes an object from a row of `DESCRIBE`. A view is filled by the writes to its table, so it comes before them.
fn object(kind: &str, name: &str, cql: &str) -> SchemaObject {
    let cql = cql.trim_end().trim_end_matches(';');
    let name = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(name);
    let table = base_table(cql).unwrap_or_default();
    match kind {
        "table" => SchemaObject::table(name, cql),
        "index" => SchemaObject::new(Phase::Indexes, kind, name, cql).on(&table),
        "materialized_view" => {
            let object = SchemaObject::new(Phase::Tables, "materialized view", name, cql);
            SchemaObject {
                needs: vec![relation_id(&table)],
                drop: Some(format!("DROP MATERIALIZED VIEW IF EXISTS {}", DIALECT.quote_name(name))),
                ..object
            }
        }
        _ => SchemaObject { is_modelled: kind == "type", ..SchemaObject::new(Phase::Tables, kind, name, cql) },
    }
}

#[async_trait]
impl Schemas for CqlConnection {
    async fn stored_tables(&mut self, keyspace: &str) -> Result<Vec<String>> {
        let tables = self.cluster.tables(Some(keyspace)).await?.into_iter();
        Ok(tables.filter(|(_, kind)| *kind == TableKind::Table).map(|(name, _)| name).collect())
    }

    async fn read_tables(&mut self, keyspace: &str, names: &[String]) -> Result<Vec<TableModel>> {
        let sizes = self.table_sizes(Some(keyspace), names).await?;
        let mut models = Vec::new();
        for name in names {
            let path = TablePath { database: Some(keyspace.to_owned()), name: name.clone() };
            let mut model = TableModel::new(self.cluster.table(&path).await?.ok_or_else(|| path.missing())?);
            model.bytes = sizes.iter().find(|size| size.table == *name).and_then(|size| size.data_bytes).unwrap_or(0);
            let key = model.table.primary_key.iter().copied().map(IndexPart::column).collect();
            model.indexes.push(IndexModel::new("PRIMARY", IndexKind::Primary, key));
            model.note_unmapped(
                Outcome::Changed,
                "table options",
                name,
                "any TTLs and table options are not carried, and a static column becomes an ordinary one",
            );
            models.push(model);
        }
        Ok(models)
    }

    async fn read_objects(&mut self, keyspace: &str, _tables: &[TableModel]) -> Result<NativeSchema> {
        let described = self
            .cluster
            .rows::<(String, String, String, String)>(format!("DESCRIBE KEYSPACE {}", DIALECT.quote_name(keyspace)));
        let described =
            described.await.map_err(|error| error.with_hint("copying a keyspace needs Cassandra 4.0 or later"))?;
        let mut schema = NativeSchema { database: keyspace.to_owned(), ..NativeSchema::default() };
        for (_, kind, name, cql) in described {
            if kind == "keyspace" {
                schema.database_options =
                    cql.split_once(" WITH ").unwrap_or_default().1.trim_end_matches(';').to_owned();
                continue;
            }
            let mut object = object(&kind, &name, &cql);
            let types = schema.objects.iter().filter(|other| other.kind == "type" && cql.contains(&other.name));
            object.needs.extend(types.map(|other| other.id.clone()));
            if let Some(cql) = with_plain_counters(&object.text()).filter(|_| kind == "table") {
                let reason = "a counter cannot be given a value, so its counter columns became bigint";
                schema.hidden.push(Finding::about(&object, Outcome::Changed, reason));
                object.statements = vec![cql];
            }
            schema.objects.push(object);
        }
        let triggers =
            format!("SELECT table_name, trigger_name FROM system_schema.triggers {}", where_keyspace(keyspace));
        for (table, name) in self.cluster.rows::<(String, String)>(triggers).await? {
            let reason = "its class is a file on the source's nodes";
            schema.hidden.push(Finding::new(Outcome::LeftOut, Some(&table), "trigger", &name, reason));
        }
        Ok(schema)
    }

    async fn column_listing(&mut self, keyspace: &str) -> Result<BTreeMap<String, String>> {
        let cql =
            format!("SELECT table_name, column_name, type FROM system_schema.columns {}", where_keyspace(keyspace));
        let mut listing = BTreeMap::<String, String>::new();
        for (table, column, ty) in self.cluster.rows::<(String, String, String)>(cql).await? {
            listing.entry(table).or_default().extend([&column, " ", &ty, ","]);
        }
        Ok(listing)
    }

    async fn schema_writer(&mut self, keyspace: &str, _replaced: &[String]) -> Result<Box<dyn SchemaWriter>> {
        Ok(Box::new(Writer { keyspace: keyspace.to_owned() }))
    }

    async fn define(&mut self, keyspace: Option<&str>, cql: &str) -> Result<Defined> {
        if let Some(keyspace) = keyspace.filter(|name| self.cluster.keyspace.as_deref() != Some(name)) {
            self.use_database(keyspace).await?;
        }
        let says_it_exists = |error: &Error| {
            ["already exist", "is a duplicate of existing"].iter().any(|it| error.message().contains(it))
        };
        match self.execute(cql).await {
            Ok(_) => Ok(Defined::Done),
            Err(error) if error.kind() != Kind::Failed => Err(error),
            Err(error) if says_it_exists(&error) => Ok(Defined::Exists(error)),
            Err(error) => Ok(Defined::Refused(error)),
        }
    }
}
