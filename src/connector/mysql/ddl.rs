//! Renders `CREATE TABLE`, with a column type that holds each source column's values exactly.

use super::dialect::DRIVER_NAME;
use super::engine::StorageEngine;
use super::flavor::Flavor;
use super::table_options::TableOptions;
use super::{row_size, types};
use crate::connector::NewTable;
use crate::syntax::Dialect;
use crate::value::{Affinity, Column, TextType, Type};

const INNODB_KEY_BYTES: u64 = 3072;
/// MyRocks and MyISAM can index this much by default.
const OTHER_KEY_BYTES: u64 = 767;
/// No number, time or UUID takes this many bytes in a key.
const SMALL_KEY_PART: u64 = 40;
/// `varchar` and `varbinary` columns may take this much of a row's 65,535 bytes. The rest become `text` and `blob`.
const INLINE_BYTES: u64 = 48_000;
const LONGEST_INLINE: u64 = 16_000;

/// Only MariaDB has collations with these in their names.
const MARIADB_COLLATION_PARTS: [&str; 4] = ["uca1400", "nopad", "_w2", "general1400"];

/// Every server has this collation. It ignores letter case and trailing spaces.
const GENERAL_COLLATION: &str = "utf8mb4_general_ci";
/// This comment marks a key column that cannot tell `'a'` from `'a '`, although its source can. Writers look for it.
pub const PADDED_KEY: &str = "xdb: this key ignores trailing spaces";

struct TypeChooser<'a> {
    dialect: &'a Dialect,
    /// It is unknown until the link has connected.
    flavor: Option<Flavor>,
    table: TableOptions,
    /// The bytes that each key column of unbounded length may have.
    key_share: u64,
    inline_left: u64,
}

/// Chooses each column's type. The `keyed` columns get one that can be indexed whole.
pub fn declared_types(table: &NewTable, keyed: &[usize], dialect: &Dialect, flavor: Option<Flavor>) -> Vec<String> {
    let options = TableOptions::of(table, dialect);
    let engine = options.engine;
    let key_share = share_among(key_columns(table).map(|column| key_bytes(column.intended_type())).collect(), engine);
    let mut chooser = TypeChooser { dialect, flavor, table: options, key_share, inline_left: INLINE_BYTES };
    let columns = table.columns.iter().enumerate();
    let mut types: Vec<String> =
        columns.map(|(index, column)| chooser.choose(column, keyed.contains(&index))).collect();
    if engine == StorageEngine::InnoDb {
        row_size::fit_in_page(&mut types, keyed);
    }
    types
}

pub fn create_table(table: &NewTable, dialect: &Dialect, flavor: Option<Flavor>) -> String {
    let types = declared_types(table, &table.primary_key, dialect, flavor);
    let mut lines = Vec::new();
    for (index, (column, declared)) in table.columns.iter().zip(types).enumerate() {
        let in_key = table.primary_key.contains(&index);
        let null = if column.nullable && !in_key { "NULL" } else { "NOT NULL" };
        let mut line = format!("{} {declared} {null}", dialect.quote_name(&column.name));
        if table.invisible_columns.contains(&index) && flavor.is_some_and(Flavor::has_invisible_columns) {
            line += if in_key { " AUTO_INCREMENT INVISIBLE" } else { " INVISIBLE" };
        }
        lines.push(line);
    }
    if !table.primary_key.is_empty() {
        lines.push(format!("PRIMARY KEY ({})", dialect.quote_names(key_columns(table).map(|column| &column.name))));
    }
    let if_not_exists = table.guard();
    let options = table.table_options.as_ref().map(|options| format!(" {options}")).unwrap_or_default();
    format!("CREATE TABLE {if_not_exists}{} ({}){options}", table.path.quoted(dialect), lines.join(", "))
}

/// Whether a source's column tells `'a'` from `'a '`, or would if it held both.
fn counts_trailing_spaces(column: &Column) -> bool {
    mysql_type(column).is_none() || types::collation(column).is_some_and(types::is_no_pad)
}

pub fn is_from_mysql(column: &Column) -> bool {
    mysql_type(column).is_some()
}

/// Returns the column's declared type, if it comes from MySQL or MariaDB.
fn mysql_type(column: &Column) -> Option<&str> {
    let native = column.native.as_ref()?;
    (native.driver == DRIVER_NAME).then_some(&native.name)
}

fn key_columns(table: &NewTable) -> impl Iterator<Item = &Column> {
    table.primary_key.iter().filter_map(|index| table.columns.get(*index))
}

pub fn max_key_bytes(engine: StorageEngine) -> u64 {
    if engine == StorageEngine::InnoDb { INNODB_KEY_BYTES } else { OTHER_KEY_BYTES }
}

/// Divides the bytes of an index among the key's columns. Short columns take what they need, and the others
/// share the rest.
pub fn share_among(mut needs: Vec<u64>, engine: StorageEngine) -> u64 {
    let mut left = max_key_bytes(engine);
    needs.sort_unstable();
    for (index, need) in needs.iter().enumerate() {
        let share = left / (needs.len() - index) as u64;
        if *need > share {
            return share;
        }
        left -= need;
    }
    INNODB_KEY_BYTES
}

pub fn key_bytes(ty: &Type) -> u64 {
    match ty {
        Type::Text(text) => text.max_chars.or(text.max_bytes).map_or(u64::MAX, |chars| chars.saturating_mul(4)),
        Type::Bytes { max_len, .. } => max_len.unwrap_or(u64::MAX),
        Type::Json | Type::Other | Type::Enum(_) | Type::Set(_) | Type::Interval { .. } | Type::Dynamic(_) => u64::MAX,
        _ => SMALL_KEY_PART,
    }
}

impl TypeChooser<'_> {
    fn choose(&mut self, column: &Column, in_key: bool) -> String {
        let declared = mysql_type(column)
            .and_then(|native| self.native_type(native, &column.ty, in_key))
            .unwrap_or_else(|| self.mapped_type(column.intended_type(), in_key));
        let is_text_key = in_key && declared.starts_with("varchar");
        let keeps_spaces = types::split_collation(&declared).1.is_some_and(types::is_no_pad);
        if !is_text_key || keeps_spaces || self.flavor.is_none() || !counts_trailing_spaces(column) {
            return declared;
        }
        match column.intended_type() {
            // On such a server or engine, only a binary type compares trailing spaces.
            ty @ Type::Text(TextType { padded: false, .. }) | ty @ Type::Dynamic(Affinity::Text) => {
                format!("varbinary({})", key_bytes(ty).min(self.key_share))
            }
            _ => format!("{declared} COMMENT '{PADDED_KEY}'"),
        }
    }

    /// Spells a MySQL or MariaDB type for this server, if the server has it.
    fn native_type(&self, native: &str, ty: &Type, in_key: bool) -> Option<String> {
        let (declared, collation) = types::split_collation(native);
        let mariadb_since = |major, minor| self.flavor.is_none_or(|flavor| flavor.is_mariadb_since(major, minor));
        let mysql_since = |major, minor| self.flavor.is_none_or(|flavor| flavor.is_mysql_since(major, minor));
        let base = types::base(declared);
        let declared = match (base, ty) {
            ("uuid", _) if !mariadb_since(10, 7) => return None,
            ("inet4" | "inet6", _) if !mariadb_since(10, 10) => "varchar(45) CHARACTER SET ascii".to_owned(),
            ("vector", _) if !mariadb_since(11, 7) && !mysql_since(9, 0) => return None,
            ("geomcollection", _) => "geometrycollection".to_owned(),
            (_, Type::Enum(labels) | Type::Set(labels)) => self.with_labels(base, labels),
            ("enum" | "set", _) => return None,
            _ if in_key && base.ends_with("text") => format!("varchar({})", self.key_share / 4),
            _ if in_key && base.ends_with("blob") => return None,
            _ => declared.to_owned(),
        };
        let mut collation = collation.map(|name| self.nearest_collation(name, in_key));
        if in_key {
            collation = collation.map(|name| self.indexable(&name));
        }
        Some(types::with_collation(declared, collation.as_deref()))
    }

    /// Returns the nearest collation that this server has, and never one that makes two distinct keys equal by padding.
    fn nearest_collation(&self, name: &str, in_key: bool) -> String {
        let Some(flavor) = self.flavor else { return name.to_owned() };
        let nearest = nearest_collation(name, flavor);
        if nearest == name || nearest != GENERAL_COLLATION {
            nearest
        } else if in_key {
            flavor.exact_collation().to_owned()
        } else if self.table.is_utf8mb4() && self.table.collation.ends_with("_ci") {
            self.table.collation.clone()
        } else {
            nearest
        }
    }

    /// Returns the collation if the table's engine can index it, and otherwise a binary one, which merges no keys.
    fn indexable(&self, collation: &str) -> String {
        let binary = format!("{}_bin", collation.split('_').next().unwrap_or_default());
        let found = [collation, &binary].into_iter().find(|name| self.table.engine.can_index(name));
        found.unwrap_or("utf8mb4_bin").to_owned()
    }

    fn exact_collation(&self) -> &'static str {
        self.flavor.map_or("utf8mb4_bin", Flavor::exact_collation)
    }

    fn with_labels(&self, base: &str, labels: &[String]) -> String {
        format!("{base}({})", labels.iter().map(|label| self.dialect.quote_text(label)).collect::<Vec<_>>().join(","))
    }

    fn mapped_type(&mut self, ty: &Type, in_key: bool) -> String {
        let digits = |digits: &u8| *digits.min(&6);
        match ty {
            Type::Bool => "tinyint(1)".to_owned(),
            Type::Int { min, max } => integer(*min, *max),
            Type::Year => "year".to_owned(),
            Type::Bits(bits) => format!("bit({bits})"),
            Type::Float { .. } => "float".to_owned(),
            Type::Double { .. } | Type::Dynamic(Affinity::Real) => "double".to_owned(),
            Type::Decimal { precision, scale, .. } => {
                decimal(*precision, *scale).unwrap_or_else(|| self.text(None, in_key))
            }
            Type::Dynamic(Affinity::Integer) => "bigint".to_owned(),
            Type::Dynamic(Affinity::Numeric) => "decimal(65,30)".to_owned(),
            Type::Text(text) => self.text(text.max_chars.or(text.max_bytes), in_key),
            Type::Bytes { max_len: Some(len @ ..=255), fixed: true } => format!("binary({len})"),
            Type::Bytes { max_len, .. } => match self.inline_bytes(*max_len, in_key) {
                Some(len) => format!("varbinary({len})"),
                None => "longblob".to_owned(),
            },
            Type::Date(_) => "date".to_owned(),
            Type::Time { digits: fraction, .. } => format!("time({})", digits(fraction)),
            Type::Instant { digits: fraction, range } if *range == types::INSTANTS => {
                format!("timestamp({})", digits(fraction))
            }
            // TIMESTAMP ends in 2038, so other engines' instants are kept as their time in UTC.
            Type::DateTime { digits: fraction, .. } | Type::Instant { digits: fraction, .. } => {
                format!("datetime({})", digits(fraction))
            }
            Type::Json if !in_key => "json".to_owned(),
            Type::Uuid if in_key && !self.table.engine.can_index("ascii_general_ci") => {
                "char(36) COLLATE utf8mb4_general_ci".to_owned()
            }
            Type::Uuid => "char(36) CHARACTER SET ascii".to_owned(),
            Type::Enum(labels) if !labels.is_empty() && labels.iter().all(|label| is_plain_label(label)) => {
                format!("{} COLLATE utf8mb4_bin", self.with_labels("enum", labels))
            }
            Type::Interval { .. } => self.text(Some(100), in_key),
            Type::Json | Type::Enum(_) | Type::Set(_) | Type::Other | Type::Dynamic(_) => self.text(None, in_key),
        }
    }

    fn text(&mut self, max_chars: Option<u64>, in_key: bool) -> String {
        let declared = match self.inline_bytes(max_chars.map(|chars| chars.saturating_mul(4)), in_key) {
            Some(bytes) => format!("varchar({})", bytes / 4),
            None => "longtext".to_owned(),
        };
        if in_key {
            format!("{declared} COLLATE {}", self.indexable(self.exact_collation()))
        } else if self.table.is_utf8mb4() {
            // Naming the character set would replace the database's collation, and later joins would fail.
            declared
        } else {
            format!("{declared} CHARACTER SET utf8mb4")
        }
    }

    /// Returns the bytes to declare for a column that can, or as a key must, be stored in the row.
    fn inline_bytes(&mut self, bytes: Option<u64>, in_key: bool) -> Option<u64> {
        if in_key {
            return Some(bytes.unwrap_or(u64::MAX).min(self.key_share));
        }
        let bytes = bytes.filter(|bytes| *bytes <= LONGEST_INLINE)?;
        self.inline_left = self.inline_left.checked_sub(bytes)?;
        Some(bytes)
    }
}

/// Returns the collation itself if the server has it, and otherwise the one that compares most like it.
pub fn nearest_collation(name: &str, flavor: Flavor) -> String {
    if has_collation(flavor, name) {
        return name.to_owned();
    }
    let family = if flavor.is_mariadb_since(10, 10) {
        "utf8mb4_uca1400_nopad"
    } else if flavor.is_mysql_since(8, 0) {
        "utf8mb4_0900"
    } else if name.ends_with("_ci") {
        return GENERAL_COLLATION.to_owned();
    } else {
        return flavor.exact_collation().to_owned();
    };
    match ["as_cs", "as_ci"].into_iter().find(|strength| name.ends_with(strength)) {
        Some(strength) => format!("{family}_{strength}"),
        None if name.ends_with("_ci") => format!("{family}_ai_ci"),
        None => flavor.exact_collation().to_owned(),
    }
}

fn has_collation(flavor: Flavor, name: &str) -> bool {
    if name.contains("_0900_") && !flavor.is_mysql_since(8, 0) {
        return false;
    }
    if name.contains("uca1400") && !flavor.is_mariadb_since(10, 10) {
        return false;
    }
    flavor.mariadb || !MARIADB_COLLATION_PARTS.iter().any(|part| name.contains(part))
}

/// The server trims a label, and its catalog cannot show one outside the Basic Multilingual Plane.
fn is_plain_label(label: &str) -> bool {
    !label.ends_with(' ') && label.chars().all(|next| next <= '\u{ffff}' && next != '?')
}

fn integer(min: i128, max: i128) -> String {
    let holds = |ty: Type| matches!(ty, Type::Int { min: least, max: most } if least <= min && max <= most);
    for (name, bits) in [("tinyint", 8), ("smallint", 16), ("mediumint", 24), ("int", 32), ("bigint", 64)] {
        if holds(Type::signed(bits)) {
            return name.to_owned();
        } else if holds(Type::unsigned(bits)) {
            return format!("{name} unsigned");
        }
    }
    "decimal(39,0)".to_owned()
}

/// Returns `None` if the type has more digits than a `decimal` can.
pub fn decimal(precision: Option<u16>, scale: Option<i16>) -> Option<String> {
    let scale = i32::from(scale.unwrap_or(30));
    let fraction = scale.max(0);
    let digits = precision.map_or(65, |precision| (i32::from(precision) - scale).max(0) + fraction);
    (digits <= 65 && fraction <= 30).then(|| format!("decimal({},{fraction})", digits.max(1)))
}
