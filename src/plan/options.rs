//! `OPTIONS (…)` and `SET xdb.*`. One table defines, parses and documents them.

use std::path::PathBuf;
use std::time::Duration;

use super::{Content, DatabaseOptions, IfExists, OnDdl, ReplicationOptions, SyncOptions};
use crate::connector::{
    CONSISTENCY_LEVELS, Capabilities, OnConflict, Preserve, ReadOptions, WriteBehavior, parse_duration,
};
use crate::error::{Error, Result};
use crate::syntax::{Setting, flag};
use crate::value::{CoercionRules, Leniency, Recipe};

const MAX_CHANNELS: u64 = 256;
const DEFAULT_LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_LOCK_TIMEOUT: Duration = Duration::from_millis(100);

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub channels: Option<usize>,
    pub split_by: Vec<String>,
    pub chunk_rows: Option<u64>,
    pub batch_rows: Option<usize>,
    pub on_conflict: OnConflict,
    pub max_errors: Allowance,
    pub reject_file: Option<PathBuf>,
    pub max_rows_per_second: Option<u64>,
    pub max_bytes_per_second: Option<u64>,
    pub max_runtime: Option<Duration>,
    pub sleep: Duration,
    pub max_lag: Option<Duration>,
    pub replica: Option<String>,
    pub cascade: bool,
    pub lock_timeout: Option<Duration>,
    pub leniency: Leniency,
    pub coerce: CoercionRules,
    pub datax: bool,
    pub transform: Recipe,
    /// Counted from 0.
    pub writetime_column: Option<usize>,
    pub read_consistency: Option<String>,
    pub write_consistency: Option<String>,
    pub unset_nulls: bool,
    pub preserve: Preserve,
    pub ttl: Option<u32>,
    pub memory_limit: Option<u64>,
    pub no_pushdown: bool,
    pub creates_tables: bool,
    pub adds_columns: bool,
    pub file_size: Option<u64>,
    pub database: DatabaseOptions,
    pub sync: SyncOptions,
    pub replication: ReplicationOptions,
    pub differences: Option<PathBuf>,
    /// Each option that was set, as its text.
    pub written: std::collections::BTreeMap<String, String>,
}

/// How many rows may be rejected.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Allowance {
    #[default]
    None,
    Rows(u64),
    /// Of the rows read.
    Percent(f64),
}

/// The kinds of statement that take options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Transfer,
    Archive,
    Restore,
    Verify,
    Export,
    /// `UPDATE` and `DELETE`.
    Change,
    /// `COPY DATABASE`.
    Database,
    VerifyDatabase,
    Sync,
    Replicate,
    CutOver,
}

pub struct OptionSpec {
    pub name: &'static str,
    pub help: &'static str,
    pub scopes: &'static [Scope],
    set: fn(&mut Options, &str) -> Result<(), String>,
}

use Scope::{Archive, Change, CutOver, Database, Export, Replicate, Restore, Sync, Transfer, Verify, VerifyDatabase};
const WRITES: &[Scope] = &[Transfer, Archive];
const ALL_WRITES: &[Scope] = &[Transfer, Archive, Restore, Database, Sync, Replicate];
const PACED: &[Scope] = &[Transfer, Archive, Change, Database, Sync, Replicate];
const MOVES: &[Scope] = &[Transfer, Archive, Export];
const QUERIES: &[Scope] = &[Transfer, Verify, Export, Change];
const ALL: &[Scope] = &[Transfer, Archive, Verify, Export, Change, Database, VerifyDatabase, Sync, Replicate];
const DATABASE: &[Scope] = &[Database, Replicate];

macro_rules! options {
    ($($name:ident, $scopes:expr, $help:literal, |$value:ident| $($field:ident).+ = $parsed:expr;)*) => {
        pub static OPTIONS: &[OptionSpec] = &[$(OptionSpec {
            name: stringify!($name),
            help: $help,
            scopes: $scopes,
            set: |options, $value| {
                options.$($field).+ = $parsed;
                Ok(())
            },
        }),*];
    };
}

options! {
    channels, &[Transfer, Archive, Verify, Database, VerifyDatabase, Sync, Replicate, CutOver], "parallel reader and writer pairs", |v| channels = Some(count(v, MAX_CHANNELS)? as usize);
    split_by, &[Transfer, Verify], "the columns that work is cut by", |v| split_by = list(v).map(str::to_owned).collect();
    chunk_rows, &[Transfer, Archive, Restore, Verify, Change, Database, VerifyDatabase, Sync, Replicate, CutOver], "rows in each chunk", |v| chunk_rows = Some(count(v, i64::MAX as u64)?);
    batch_rows, ALL_WRITES, "rows in each write", |v| batch_rows = Some(count(v, u32::MAX.into())? as usize);
    on_conflict, &[Transfer, Archive, Restore], "'error', 'ignore' or 'update'", |v| on_conflict =
        choice(v, [("error", OnConflict::Error), ("ignore", OnConflict::Ignore), ("update", OnConflict::Update)])?;
    max_errors, MOVES, "rows that may be rejected: a count, or such as '1%'", |v| max_errors = allowance(v)?;
    reject_file, MOVES, "where rejected rows go, as JSON Lines", |v| reject_file = Some(v.into());
    max_rows_per_second, &[Transfer, Archive, Restore, Export, Change, Database, Sync, Replicate], "for the whole statement", |v| max_rows_per_second = Some(count(v, u64::MAX)?);
    max_bytes_per_second, &[Transfer, Archive, Export, Database, Sync, Replicate], "for the whole statement, such as '10MB'", |v| max_bytes_per_second = Some(size(v)?);
    max_runtime, PACED, "stop at a chunk boundary after this long", |v| max_runtime = Some(parse_duration(v)?);
    sleep, &[Transfer, Archive, Restore, Change, Database, Sync, Replicate], "a pause after each chunk", |v| sleep = parse_duration(v)?;
    max_lag, PACED, "pause while the replica is further behind", |v| max_lag = Some(parse_duration(v)?);
    replica, PACED, "the link whose lag max_lag watches", |v| replica = Some(v.to_owned());
    cascade, &[Archive, Sync], "let foreign keys cascade the delete", |v| cascade = flag(v)?;
    lock_timeout, &[Archive], "the longest that the source's rows stay locked", |v| lock_timeout = Some(lock_timeout(v)?);
    create_tables, &[Archive], "create the destinations that are missing", |v| creates_tables = flag(v)?;
    add_columns, &[Archive], "add the source's new columns to the destinations", |v| adds_columns = flag(v)?;
    file_size, &[Transfer, Archive, Database], "of a Parquet link's new files, such as '128MB'",
        |v| file_size = Some(size(v)?);
    round, ALL, "round decimals and fractional seconds to fit", |v| leniency.round = flag(v)?;
    zero_dates, &[Transfer, Archive, Export, Verify, Database, VerifyDatabase, Sync, Replicate], "'error' or 'null'", |v| leniency.zero_dates_as_null = choice(v, [("error", false), ("null", true)])?;
    coerce, &[Transfer, Export], "lenient conversions, such as 'dates, empty'", |v| coerce = coercions(v)?;
    datax, &[Transfer, Export], "with coerce, store values as DataX and its drivers would", |v| datax = flag(v)?;
    transform, &[Transfer, Export], "steps that change or drop rows on their way", |v| transform = Recipe::parse(v)?;
    writetime_column, &[Transfer], "the number of the query's column that holds each row's writetime", |v| writetime_column =
        Some(count(v, u32::MAX.into())? as usize - 1);
    read_consistency, &[Transfer, Archive, Restore, Verify, Export, Change, Database, VerifyDatabase, Sync, Replicate, CutOver], "a consistency level", |v| read_consistency = Some(consistency(v)?);
    write_consistency, ALL_WRITES, "a consistency level", |v| write_consistency = Some(consistency(v)?);
    nulls, WRITES, "'overwrite' or 'unset'", |v| unset_nulls = choice(v, [("overwrite", false), ("unset", true)])?;
    preserve, &[Transfer, Archive, Database], "'ttl', 'writetime' or both", |v| preserve = preserve(v)?;
    ttl, WRITES, "seconds until the written cells expire", |v| ttl =
        Some(v.parse().map_err(|_| format!("'{v}' is not a number of seconds"))?);
    memory_limit, QUERIES, "sorts and joins spill to disk past this", |v| memory_limit = Some(size(v)?);
    pushdown, QUERIES, "let servers filter and aggregate for the embedded engine", |v| no_pushdown = !flag(v)?;
    content, DATABASE, "'all', 'schema' or 'rows'",
        |v| database.content = choice(v, [("all", Content::All), ("schema", Content::Schema), ("rows", Content::Rows)])?;
    if_exists, DATABASE, "'error', 'truncate' or 'replace'", |v| database.if_exists = if_exists(v)?;
    names, DATABASE, "'lower' or 'keep', for tables and columns",
        |v| database.lower_names = Some(choice(v, [("lower", true), ("keep", false)])?);
    booleans, DATABASE, "make tinyint(1) a boolean in another engine", |v| database.keeps_flags = !flag(v)?;
    strict, &[Database, Replicate, CutOver], "fail if anything would be left out", |v| database.is_strict = flag(v)?;
    verify, DATABASE, "read every table back, and compare it", |v| database.skips_verification = !flag(v)?;
    source, &[Database], "'live', or 'idle' if nothing writes to it",
        |v| database.is_source_idle = choice(v, [("live", false), ("idle", true)])?;
    leftovers, &[Database, Replicate, CutOver], "a file for the text of what is left out", |v| database.leftovers = Some(v.into());
    differences, &[Verify, VerifyDatabase, CutOver], "a file for every difference, with both values",
        |v| differences = Some(v.into());
    deletes, &[Sync, Replicate], "delete the rows that the source lacks", |v| sync.keeps_extra_rows = !flag(v)?;
    max_deletes, &[Sync], "rows that may be deleted: a count, or such as '5%'",
        |v| sync.max_deletes = Some(allowance(v)?);
    on_ddl, &[Replicate], "'stop', 'recopy' or 'accept', when a table is altered",
        |v| replication.on_ddl = choice(v, [("stop", OnDdl::Stop), ("recopy", OnDdl::Recopy), ("accept", OnDdl::Accept)])?;
    recopy, &[Replicate], "the tables to copy afresh now, or '*'", |v| replication.recopy = list(v).map(str::to_owned).collect();
}

impl Options {
    /// For `SET xdb.name`.
    pub fn set(&mut self, setting: &Setting) -> Result<()> {
        self.set_by_name(&setting.name, &setting.value).map_err(|error| error.at(setting.position.place()))
    }

    pub fn set_by_name(&mut self, name: &str, value: &str) -> Result<()> {
        (find(name)?.set)(self, value.trim()).map_err(|why| Error::usage(format_args!("option {name}: {why}")))?;
        self.written.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    /// These options, overridden by a statement's own.
    pub fn with(&self, settings: &[Setting], scope: Scope) -> Result<Self> {
        let mut options = self.clone();
        // Several chunks at once arrive out of key order, so only the statement itself may ask for them.
        if scope == Archive {
            options.channels = None;
        }
        for (index, setting) in settings.iter().enumerate() {
            let spec = find(&setting.name).map_err(|error| error.at(setting.position.place()))?;
            let refuse =
                |why| Err(Error::usage(format_args!("option {} {why}", spec.name)).at(setting.position.place()));
            if !spec.scopes.contains(&scope) {
                return refuse("does not apply to this statement");
            }
            if settings[..index].iter().any(|earlier| earlier.name == setting.name) {
                return refuse("is given twice");
            }
            options.set(setting)?;
        }
        // These statements promise equal values, whatever `SET` has said.
        if matches!(scope, Archive | Restore | Verify | Database | VerifyDatabase | Sync | Replicate | CutOver) {
            options.coerce = CoercionRules::default();
            options.datax = false;
            options.transform = Recipe::default();
            options.writetime_column = None;
        }
        if scope == Restore {
            let on_conflict = options.on_conflict.clone();
            options.leave_no_row_behind(scope);
            options = Self { on_conflict, leniency: Leniency::default(), max_runtime: None, ..options };
        }
        if matches!(scope, Database | Sync | Replicate | CutOver) {
            options.leave_no_row_behind(scope);
        }
        if DATABASE.contains(&scope)
            && options.database.content == Content::Rows
            && options.database.if_exists == IfExists::Replace
        {
            return Err(Error::usage("content = 'rows' keeps the tables, so if_exists cannot be 'replace'")
                .with_hint("use 'truncate'"));
        }
        if PACED.contains(&scope) && options.max_lag.is_some() != options.replica.is_some() {
            return Err(Error::usage("options max_lag and replica go together: set both or neither"));
        }
        Ok(options)
    }

    /// Undoes what `SET` has said about rows that may be skipped, rejected or left to expire.
    fn leave_no_row_behind(&mut self, scope: Scope) {
        self.on_conflict = OnConflict::Error;
        self.max_errors = Allowance::None;
        self.reject_file = None;
        self.ttl = None;
        self.unset_nulls = false;
        self.split_by.clear();
        if scope != Database {
            self.preserve = Preserve::default();
        }
    }

    /// A check allows changed values only if the statement itself says so.
    pub fn for_verify(&self, settings: &[Setting], scope: Scope) -> Result<Self> {
        Self { leniency: Leniency::default(), preserve: Preserve::default(), ..self.clone() }.with(settings, scope)
    }

    /// Whether a transfer commits in chunks. Without transactions, there is no other way.
    pub fn is_chunked(&self, destination: &Capabilities) -> bool {
        destination.writes != WriteBehavior::Transactional
            || self.channels.unwrap_or(destination.default_channels) > 1
            || self.chunk_rows.is_some()
    }

    /// Whether a statement may have to wait between its chunks.
    pub fn is_paced(&self) -> bool {
        let has_rate = self.max_rows_per_second.is_some() || self.max_bytes_per_second.is_some();
        has_rate || !self.sleep.is_zero() || self.max_lag.is_some()
    }

    pub fn lock_timeout_or_default(&self) -> Duration {
        self.lock_timeout.unwrap_or(DEFAULT_LOCK_TIMEOUT)
    }

    pub fn read_options(&self) -> ReadOptions {
        ReadOptions {
            consistency: self.read_consistency.clone(),
            preserve: self.preserve,
            numeric_json: self.coerce.collections,
        }
    }
}

fn find(name: &str) -> Result<&'static OptionSpec> {
    let unknown =
        || Error::usage(format_args!("unknown option {name}")).suggesting(name, OPTIONS.iter().map(|spec| spec.name));
    OPTIONS.iter().find(|spec| spec.name == name).ok_or_else(unknown)
}

fn count(text: &str, max: u64) -> Result<u64, String> {
    match text.parse() {
        Ok(count) if count > max => Err(format!("{text} is above the limit of {max}")),
        Ok(count) if count > 0 => Ok(count),
        _ => Err(format!("'{text}' is not a whole number above zero")),
    }
}

fn lock_timeout(text: &str) -> Result<Duration, String> {
    let limit = parse_duration(text)?;
    if limit < MIN_LOCK_TIMEOUT {
        return Err(format!("'{text}' is too short: the minimum is {}", humantime::format_duration(MIN_LOCK_TIMEOUT)));
    }
    Ok(limit)
}

fn size(text: &str) -> Result<u64, String> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    bytes.filter(|bytes| *bytes > 0).ok_or_else(|| format!("'{text}' is not a size, such as '64MB'"))
}

fn choice<T, const N: usize>(text: &str, choices: [(&str, T); N]) -> Result<T, String> {
    let names = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    let chosen = choices.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    chosen.map(|(_, value)| value).ok_or_else(|| format!("'{text}' is none of {names}"))
}

fn if_exists(text: &str) -> Result<IfExists, String> {
    choice(text, [("error", IfExists::Error), ("truncate", IfExists::Truncate), ("replace", IfExists::Replace)])
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(|item| item.trim().trim_matches(['`', '"'])).filter(|item| !item.is_empty())
}

fn consistency(text: &str) -> Result<String, String> {
    choice(text, CONSISTENCY_LEVELS.map(|level| (level, level))).map(str::to_owned)
}

fn allowance(text: &str) -> Result<Allowance, String> {
    let allowance = match text.strip_suffix('%') {
        Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Allowance::Percent),
        None => text.parse().ok().map(|rows| if rows == 0 { Allowance::None } else { Allowance::Rows(rows) }),
    };
    allowance.ok_or_else(|| format!("'{text}' is neither a count nor a percentage such as '1%'"))
}

fn coercions(text: &str) -> Result<CoercionRules, String> {
    list(text).try_fold(CoercionRules::default(), |rules, item| {
        let choices = [
            ("dates", CoercionRules { dates: true, ..rules }),
            ("zero_dates", CoercionRules { zero_dates: true, ..rules }),
            ("empty", CoercionRules { empty: true, ..rules }),
            ("fractions", CoercionRules { fractions: true, ..rules }),
            ("booleans", CoercionRules { booleans: true, ..rules }),
            ("padding", CoercionRules { padding: true, ..rules }),
            ("hex_text", CoercionRules { hex_text: true, ..rules }),
            ("collections", CoercionRules { collections: true, ..rules }),
        ];
        choice(item, choices)
    })
}

fn preserve(text: &str) -> Result<Preserve, String> {
    list(text).try_fold(Preserve::default(), |kept, item| {
        choice(item, [("ttl", Preserve { ttl: true, ..kept }), ("writetime", Preserve { writetime: true, ..kept })])
    })
}
