//! The table or file that a plan works on, for status lines and logs.

use std::fmt;

use super::{Plan, ServerStatement};
use crate::connector::{Link, TablePath};

#[derive(Clone, Debug)]
pub enum Subject {
    Table(LinkTable),
    Archive { source: LinkTable, destination: LinkTable },
    File(String),
}

/// A table's name, with the name of its link.
#[derive(Clone, Debug)]
pub struct LinkTable {
    pub link: String,
    pub table: String,
}

impl Plan {
    /// What the plan writes to. For a `VERIFY` it is the left table. `None` if there is no single table or file.
    pub fn subject(&self) -> Option<Subject> {
        match self {
            Self::Server(server) => changed_table(server).map(|path| Subject::table(&server.link, &path)),
            Self::Transfer(plan) => Some(Subject::table(&plan.target.link, &plan.target.write.table.path)),
            Self::Change(plan) => Some(Subject::table(&plan.target.link, &plan.target.table.path)),
            Self::Create(creation) => Some(Subject::table(&creation.link, &creation.table.path)),
            Self::CreateAndFill(plan) => Some(Subject::table(&plan.creation.link, &plan.creation.table.path)),
            Self::Archive(plan) => Some(Subject::pair(plan.root())),
            Self::Restore(plan) => Some(Subject::pair(&plan.members[0])),
            Self::Export(plan) => Some(Subject::File(plan.destination.path.clone())),
            Self::CopyDatabase(plan) => Some(Subject::database(&plan.destination)),
            Self::VerifyDatabase(plan) => Some(Subject::database(&plan.places[0])),
            Self::Replication(plan) => Some(Subject::databases(&plan.source, &plan.destination)),
            Self::Sync(plan) => Some(plan.subject.clone()),
            Self::Verify(plan) => {
                let left = plan.sides[0].source.server()?;
                Some(Subject::table(&left.link, &left.table.as_ref()?.path))
            }
            Self::Query(_) | Self::Prepare(_) | Self::Optimize(_) | Self::Nothing(_) => None,
        }
    }
}

/// An `UPDATE` or `DELETE` that names several tables may change any of them, so none is named.
fn changed_table(server: &ServerStatement) -> Option<TablePath> {
    let sql = &server.written;
    let mut paths = sql.tables().iter().map(|name| server.link.path(name.database.as_ref(), &name.table));
    let first = paths.next()?;
    let is_target = sql.starts_with(&["INSERT", "REPLACE"])
        || (sql.starts_with(&["UPDATE", "DELETE"]) && paths.all(|path| path == first));
    is_target.then_some(first)
}

impl Subject {
    pub fn table(link: &Link, path: &TablePath) -> Self {
        Self::Table(LinkTable::new(link, path))
    }

    fn pair(plan: &super::Archive) -> Self {
        let [source, destination] =
            [&plan.source, &plan.destination].map(|side| LinkTable::new(&side.link, &side.table.path));
        Self::Archive { source, destination }
    }

    pub fn database(place: &super::database::Place) -> Self {
        Self::Table(LinkTable { link: place.link.name.clone(), table: place.database.clone() })
    }

    pub fn databases(source: &super::database::Place, destination: &super::database::Place) -> Self {
        let [source, destination] = [source, destination]
            .map(|place| LinkTable { link: place.link.name.clone(), table: place.database.clone() });
        Self::Archive { source, destination }
    }

    /// Rewrites every name in it.
    pub fn map_text(&self, rewrite: impl Fn(&str) -> String) -> Self {
        let table = |name: &LinkTable| LinkTable { link: rewrite(&name.link), table: rewrite(&name.table) };
        match self {
            Self::Table(name) => Self::Table(table(name)),
            Self::Archive { source, destination } => {
                Self::Archive { source: table(source), destination: table(destination) }
            }
            Self::File(path) => Self::File(rewrite(path)),
        }
    }
}

impl LinkTable {
    fn new(link: &Link, path: &TablePath) -> Self {
        Self { link: link.name.clone(), table: path.to_string() }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Table(table) => table.fmt(f),
            Self::Archive { source, destination } => write!(f, "{source} to {destination}"),
            Self::File(path) if path == "-" => f.write_str("standard output"),
            Self::File(path) => f.write_str(path),
        }
    }
}

impl fmt::Display for LinkTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.link, self.table)
    }
}
