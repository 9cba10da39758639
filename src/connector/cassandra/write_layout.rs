//! The statements that write to a table, and what each of their markers is bound to.

use std::collections::HashMap;

use super::definition::Definition;
use super::dialect::{DIALECT, quote};
use super::types::CqlType;
use crate::connector::{TableKind, Write, WriteOptions, WritePlan};
use crate::error::{Error, Result};

/// Cassandra allows a TTL of twenty years at most.
const LONGEST_TTL: u32 = 630_720_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Partition,
    Clustering,
    Static,
    Regular,
}

pub struct Target {
    pub name: String,
    pub definition: Definition,
    pub role: Role,
}

/// Says which cells a statement writes. An index is that of a cell in the row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StatementKind {
    /// It writes every column, and the row marker, which keeps a row alive without any cell.
    Insert,
    /// It writes the static columns alone.
    StaticsOnly,
    /// It writes the regular columns, without the row marker.
    Update,
    /// It adds elements to a non-frozen collection.
    Append(usize),
    /// It sets one field of a non-frozen UDT.
    Field(usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BindMarker {
    Cell(usize),
    Timestamp,
    Ttl,
}

#[derive(Default)]
pub struct WriteStatement {
    pub cql: String,
    pub markers: Vec<BindMarker>,
}

pub struct WriteLayout {
    pub targets: Vec<Target>,
    pub options: WriteOptions,
    /// The `Insert` is the first.
    pub statements: Vec<WriteStatement>,
    /// This gives the index in `statements` for each kind.
    pub statement_indexes: HashMap<StatementKind, usize>,
    table: String,
}

impl Role {
    pub fn is_key(self) -> bool {
        matches!(self, Self::Partition | Self::Clustering)
    }
}

impl WriteLayout {
    pub fn new(write: &Write) -> Result<Self> {
        let mut targets = Vec::new();
        for (index, column) in write.columns.iter().zip(write.targets()) {
            let definition = Definition::of(column)?;
            let role = match write.table.primary_key.iter().position(|key| key == index) {
                Some(at) if at < write.table.partition_key_len => Role::Partition,
                Some(_) => Role::Clustering,
                None if definition.is_static => Role::Static,
                None => Role::Regular,
            };
            targets.push(Target { name: column.name.clone(), definition, role });
        }
        let table = write.table.path.quoted(&DIALECT);
        let options = write.options.clone();
        let mut layout = Self { targets, options, statements: Vec::new(), statement_indexes: HashMap::new(), table };
        layout.check(write)?;
        for kind in layout.needed_kinds() {
            layout.statement_indexes.insert(kind, layout.statements.len());
            layout.statements.push(layout.statement(kind));
        }
        Ok(layout)
    }

    fn check(&self, write: &Write) -> Result<()> {
        use crate::connector::OnConflict::{Clause, Ignore};
        let Write { table, options, .. } = write;
        let refuse = |reason: &str| Err(Error::failed(format_args!("cannot write to {}: {reason}", table.path)));
        let only_statics = self.has(Role::Static) && !self.has(Role::Regular) && !self.has(Role::Clustering);
        let key = if only_statics { &table.primary_key[..table.partition_key_len] } else { &table.primary_key };
        if table.kind == TableKind::View {
            refuse("it is a materialized view")
        } else if Definition::is_counter_table(table) {
            refuse("it is a counter table, and a counter can only be incremented, which is not safe to retry")
        } else if let Some(missing) = key.iter().find(|index| !write.columns.contains(index)) {
            refuse(&format!("the key column {} gets no value", table.columns[*missing].column.name))
        } else if matches!(options.on_conflict, Ignore | Clause(_)) {
            refuse(
                "every Cassandra write is an upsert, so rows whose key already exists cannot be ignored or given a conflict clause",
            )
        } else if options.ttl.is_some() && options.preserve.ttl {
            refuse("the options ttl and preserve = 'ttl' contradict each other; use only one")
        } else if options.ttl.is_some_and(|ttl| ttl > LONGEST_TTL) {
            refuse(&format!("ttl is at most {LONGEST_TTL} seconds"))
        } else {
            Ok(())
        }
    }

    pub fn has(&self, role: Role) -> bool {
        self.targets.iter().any(|target| target.role == role)
    }

    /// A non-frozen list gets its elements twice if it is written twice with one timestamp.
    pub fn non_frozen_lists(&self) -> Vec<&str> {
        self.targets.iter().filter(|target| target.definition.is_non_frozen_list()).map(|it| it.name.as_str()).collect()
    }

    pub fn plan(&self) -> WritePlan {
        let mut notices = Vec::new();
        let non_frozen_lists = self.non_frozen_lists();
        if self.options.preserve.writetime && !non_frozen_lists.is_empty() {
            notices.push(format!(
                "non-frozen lists take the current writetime, because a retry with the old one would duplicate their elements: {}",
                non_frozen_lists.join(", ")
            ));
        }
        WritePlan { sql: self.statement(StatementKind::Insert).cql, notices, speed_advice: None }
    }

    /// The signature is the same for tables whose statements are interchangeable.
    pub fn signature(&self) -> String {
        self.targets.iter().map(|target| format!("{:?} {};", target.role, target.definition.ty.name())).collect()
    }

    fn needed_kinds(&self) -> Vec<StatementKind> {
        let mut kinds = vec![StatementKind::Insert];
        if self.has(Role::Static) {
            kinds.push(StatementKind::StaticsOnly);
        }
        if !self.options.preserve.any() {
            return kinds;
        }
        if self.has(Role::Regular) {
            kinds.push(StatementKind::Update);
        }
        for (at, target) in self.targets.iter().enumerate().filter(|(_, target)| target.definition.is_multi_cell()) {
            match &target.definition.ty {
                CqlType::Udt { fields, .. } => {
                    kinds.extend((0..fields.len()).map(|field| StatementKind::Field(at, field)))
                }
                _ => kinds.push(StatementKind::Append(at)),
            }
        }
        kinds
    }

    fn statement(&self, kind: StatementKind) -> WriteStatement {
        let name = |at: usize| quote(&self.targets[at].name);
        match kind {
            StatementKind::Insert => self.insert(self.cells(|_| true)),
            StatementKind::StaticsOnly => {
                self.insert(self.cells(|role| matches!(role, Role::Partition | Role::Static)))
            }
            StatementKind::Update => {
                let cells = self.cells(|role| role == Role::Regular);
                self.update(&self.equations(&cells).join(", "), &cells)
            }
            StatementKind::Append(at) => self.update(&format!("{0} = {0} + ?", name(at)), &[at]),
            StatementKind::Field(at, field) => {
                let CqlType::Udt { fields, .. } = &self.targets[at].definition.ty else { return Default::default() };
                self.update(&format!("{}.{} = ?", name(at), quote(&fields[field].0)), &[at])
            }
        }
    }

    fn insert(&self, cells: Vec<usize>) -> WriteStatement {
        let (using, using_markers) = self.using();
        let names = DIALECT.quote_names(cells.iter().map(|at| &self.targets[*at].name));
        let cql =
            format!("INSERT INTO {} ({names}) VALUES ({}) {using}", self.table, vec!["?"; cells.len()].join(", "));
        WriteStatement { cql, markers: cells.into_iter().map(BindMarker::Cell).chain(using_markers).collect() }
    }

    fn update(&self, assignments: &str, cells: &[usize]) -> WriteStatement {
        let (using, mut markers) = self.using();
        let is_static = cells.iter().all(|at| self.targets[*at].role == Role::Static);
        let key = self.cells(|role| role == Role::Partition || (role == Role::Clustering && !is_static));
        markers.extend(cells.iter().chain(&key).copied().map(BindMarker::Cell));
        let condition = self.equations(&key).join(" AND ");
        WriteStatement { cql: format!("UPDATE {} {using} SET {assignments} WHERE {condition}", self.table), markers }
    }

    /// Without `TTL`, the table's default applies.
    fn using(&self) -> (String, Vec<BindMarker>) {
        match self.options.ttl {
            Some(ttl) => (format!("USING TIMESTAMP ? AND TTL {ttl}"), vec![BindMarker::Timestamp]),
            None if self.options.preserve.ttl => {
                ("USING TIMESTAMP ? AND TTL ?".into(), vec![BindMarker::Timestamp, BindMarker::Ttl])
            }
            None => ("USING TIMESTAMP ?".into(), vec![BindMarker::Timestamp]),
        }
    }

    fn cells(&self, wanted: impl Fn(Role) -> bool) -> Vec<usize> {
        (0..self.targets.len()).filter(|at| wanted(self.targets[*at].role)).collect()
    }

    fn equations(&self, cells: &[usize]) -> Vec<String> {
        cells.iter().map(|at| format!("{} = ?", quote(&self.targets[*at].name))).collect()
    }
}
