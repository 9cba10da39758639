//! The options of `COPY DATABASE`, `SYNC` and `REPLICATE`. Each field's default is the option's.

use std::path::PathBuf;

use super::Allowance;

#[derive(Clone, Debug, Default)]
pub struct DatabaseOptions {
    pub content: Content,
    pub if_exists: IfExists,
    /// `None` leaves it to the two engines.
    pub lower_names: Option<bool>,
    /// `tinyint(1)` stays a number.
    pub keeps_flags: bool,
    pub is_strict: bool,
    pub skips_verification: bool,
    pub is_source_idle: bool,
    pub leftovers: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Content {
    #[default]
    All,
    Schema,
    Rows,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum IfExists {
    #[default]
    Error,
    Truncate,
    Replace,
}

#[derive(Clone, Debug, Default)]
pub struct SyncOptions {
    pub keeps_extra_rows: bool,
    pub max_deletes: Option<Allowance>,
}

#[derive(Clone, Debug, Default)]
pub struct ReplicationOptions {
    pub on_ddl: OnDdl,
    pub recopy: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDdl {
    #[default]
    Stop,
    Recopy,
    /// The user has made the same change in the destination.
    Accept,
}
