//! The statements that write to a table, and what each of their markers is bound to.

use std::collections::HashMap;

use super::types::{CqlType, Definition};
use super::{DRIVER, quote};
use crate::connector::{TableKind, Write, WriteOptions, WritePlan};
use crate::error::{Error, Result};

/// Twenty years.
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

/// Indexes are those of the cells in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// Every column, and the row marker, which keeps a row alive without any cell.
    Insert,
    /// The static columns alone.
    Statics,
    /// The regular columns, without the row marker.
    Update,
    /// More elements for a non-frozen collection.
    Append(usize),
    /// One field of a non-frozen UDT.
    Field(usize, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    Cell(usize),
    Timestamp,
    Ttl,
}

pub struct Layout {
    pub targets: Vec<Target>,
    pub options: WriteOptions,
    /// The form of each statement, its text and its markers. `Insert` is the first.
    pub statements: Vec<(String, Vec<Marker>)>,
    pub forms: HashMap<Form, usize>,
    table: String,
}

impl Role {
    pub fn is_key(self) -> bool {
        matches!(self, Self::Partition | Self::Clustering)
    }
}

impl Layout {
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
        let table = write.table.path.quoted(&DRIVER.dialect);
        let options = write.options.clone();
        let mut layout = Self { targets, options, statements: Vec::new(), forms: HashMap::new(), table };
        layout.check(write)?;
        for form in layout.needed_forms() {
            layout.forms.insert(form, layout.statements.len());
            layout.statements.push(layout.statement(form));
        }
        Ok(layout)
    }

    fn check(&self, write: &Write) -> Result<()> {
        use crate::connector::OnConflict::{Clause, Ignore};
        let (table, options) = (&write.table, &write.options);
        let refuse = |reason: &str| Err(Error::failed(format_args!("cannot write to {}: {reason}", table.path)));
        let only_statics = self.has(Role::Static) && !self.has(Role::Regular) && !self.has(Role::Clustering);
        let key = if only_statics { &table.primary_key[..table.partition_key_len] } else { &table.primary_key };
        if table.kind == TableKind::View {
            refuse("it is a materialized view")
        } else if table.columns.iter().any(|column| Definition::of(&column.column).is_ok_and(|it| it.is_counter())) {
            refuse("it is a counter table, and a counter can only be added to, which is not safe to repeat")
        } else if let Some(missing) = key.iter().find(|index| !write.columns.contains(index)) {
            refuse(&format!("the key column {} gets no value", table.columns[*missing].column.name))
        } else if matches!(options.on_conflict, Ignore | Clause(_)) {
            refuse("every Cassandra write is an upsert, so a row whose key is taken cannot be treated differently")
        } else if options.ttl.is_some() && options.preserve.ttl {
            refuse("ttl and preserve = 'ttl' contradict each other")
        } else if options.ttl.is_some_and(|ttl| ttl > LONGEST_TTL) {
            refuse(&format!("ttl is at most {LONGEST_TTL} seconds"))
        } else {
            Ok(())
        }
    }

    pub fn has(&self, role: Role) -> bool {
        self.targets.iter().any(|target| target.role == role)
    }

    /// The non-frozen lists, which double if they are written twice with one timestamp.
    pub fn lists(&self) -> Vec<&str> {
        self.targets.iter().filter(|target| target.definition.is_open_list()).map(|it| it.name.as_str()).collect()
    }

    pub fn plan(&self) -> WritePlan {
        let (mut notices, lists) = (Vec::new(), self.lists());
        if self.options.preserve.writetime && !lists.is_empty() {
            notices.push(format!(
                "non-frozen lists take the current writetime, because a repeated one doubles them: {}",
                lists.join(", ")
            ));
        }
        WritePlan { sql: self.statement(Form::Insert).0, notices }
    }

    /// The same for tables whose statements are interchangeable.
    pub fn shape(&self) -> String {
        self.targets.iter().map(|target| format!("{:?} {};", target.role, target.definition.ty.name())).collect()
    }

    fn needed_forms(&self) -> Vec<Form> {
        let mut forms = vec![Form::Insert];
        forms.extend(self.has(Role::Static).then_some(Form::Statics));
        if !self.options.preserve.any() {
            return forms;
        }
        forms.extend(self.has(Role::Regular).then_some(Form::Update));
        for (at, target) in self.targets.iter().enumerate().filter(|(_, target)| target.definition.is_multi_cell()) {
            match &target.definition.ty {
                CqlType::Udt { fields, .. } => forms.extend((0..fields.len()).map(|field| Form::Field(at, field))),
                _ => forms.push(Form::Append(at)),
            }
        }
        forms
    }

    fn statement(&self, form: Form) -> (String, Vec<Marker>) {
        let name = |at: usize| quote(&self.targets[at].name);
        match form {
            Form::Insert => self.insert(self.cells(|_| true)),
            Form::Statics => self.insert(self.cells(|role| matches!(role, Role::Partition | Role::Static))),
            Form::Update => {
                let cells = self.cells(|role| role == Role::Regular);
                self.update(&self.equations(&cells).join(", "), &cells)
            }
            Form::Append(at) => self.update(&format!("{0} = {0} + ?", name(at)), &[at]),
            Form::Field(at, field) => {
                let CqlType::Udt { fields, .. } = &self.targets[at].definition.ty else { return Default::default() };
                self.update(&format!("{}.{} = ?", name(at), quote(&fields[field].0)), &[at])
            }
        }
    }

    fn insert(&self, cells: Vec<usize>) -> (String, Vec<Marker>) {
        let (using, stamp) = self.using();
        let names = DRIVER.dialect.quote_names(cells.iter().map(|at| &self.targets[*at].name));
        let cql =
            format!("INSERT INTO {} ({names}) VALUES ({}) {using}", self.table, vec!["?"; cells.len()].join(", "));
        (cql, cells.into_iter().map(Marker::Cell).chain(stamp).collect())
    }

    fn update(&self, assignments: &str, cells: &[usize]) -> (String, Vec<Marker>) {
        let (using, mut markers) = self.using();
        let is_static = cells.iter().all(|at| self.targets[*at].role == Role::Static);
        let key = self.cells(|role| role == Role::Partition || (role == Role::Clustering && !is_static));
        markers.extend(cells.iter().chain(&key).copied().map(Marker::Cell));
        let condition = self.equations(&key).join(" AND ");
        (format!("UPDATE {} {using} SET {assignments} WHERE {condition}", self.table), markers)
    }

    /// Without `TTL`, the table's default applies.
    fn using(&self) -> (String, Vec<Marker>) {
        match self.options.ttl {
            Some(ttl) => (format!("USING TIMESTAMP ? AND TTL {ttl}"), vec![Marker::Timestamp]),
            None if self.options.preserve.ttl => {
                ("USING TIMESTAMP ? AND TTL ?".into(), vec![Marker::Timestamp, Marker::Ttl])
            }
            None => ("USING TIMESTAMP ?".into(), vec![Marker::Timestamp]),
        }
    }

    fn cells(&self, wanted: impl Fn(Role) -> bool) -> Vec<usize> {
        (0..self.targets.len()).filter(|at| wanted(self.targets[*at].role)).collect()
    }

    fn equations(&self, cells: &[usize]) -> Vec<String> {
        cells.iter().map(|at| format!("{} = ?", quote(&self.targets[*at].name))).collect()
    }
}
