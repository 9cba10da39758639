//! What a column can hold. A connector describes its columns in these terms, limits included, so that one set of
//! conversions serves every pair of drivers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{ArrayType, Spelling};

/// Each variant names the [`Value`](super::Value)s that a writer gets for it after conversion. Parquet links store
/// these types under the names of their variants and fields, so none may be renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Type {
    /// `Bool`.
    Bool,
    /// `Int`, or `Decimal` past `i64`.
    Int { min: i128, max: i128 },
    /// `Int`: 0, or 1901 to 2155.
    Year,
    /// A string of 1 to 64 bits, as an unsigned number: `Int`, or `Decimal` past `i64`.
    Bits(u8),
    /// `Float`. `non_finite` says whether NaN and the infinities fit; `fixed` is a declared precision and scale.
    Float { non_finite: bool, fixed: Option<(u16, i16)> },
    /// `Double`, with the same limits.
    Double { non_finite: bool, fixed: Option<(u16, i16)> },
    /// `Decimal`. Without a `precision` there is no limit on digits; without a `scale`, none on fractions.
    Decimal { precision: Option<u16>, scale: Option<i16>, non_finite: bool },
    /// `Text`.
    Text(TextType),
    /// `Bytes`. A `fixed` column pads shorter values, so only the exact length fits.
    Bytes { max_len: Option<u64>, fixed: bool },
    /// `Date`, or `ZeroDate` where the range allows it.
    Date(DateRange),
    /// `Time`, in nanoseconds from `min` to `max`, with `digits` of a second.
    Time { digits: u8, min: i64, max: i64 },
    /// `DateTime`, or `ZeroDate` where the range allows it.
    DateTime { digits: u8, range: DateRange },
    /// `Instant`, or `ZeroDate` where the range allows it.
    Instant { digits: u8, range: DateRange },
    /// `Time` for a plain span, or `Text` such as `+1 mons -2 days +03:00:00` for one with days or months.
    Interval { digits: u8 },
    /// `Text` that is valid JSON.
    Json,
    /// `Text`, hyphenated and in lower case.
    Uuid,
    /// `Text` that equals one of the labels.
    Enum(#[serde(with = "labels")] Arc<[String]>),
    /// `Text`: some of the labels, in their declared order, joined by commas.
    Set(#[serde(with = "labels")] Arc<[String]>),
    /// `Text` in the server's own notation, which its connector or server checks: arrays, ranges, addresses.
    Other,
    /// Each cell has its own type: `Int`, `Double`, `Text` or `Bytes`, chosen so that the column's affinity does not
    /// change the value.
    Dynamic(Affinity),
}

/// What a dynamically typed column turns values into, where it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Affinity {
    Integer,
    Real,
    Numeric,
    Text,
    None,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextType {
    pub max_chars: Option<u64>,
    /// Bytes are counted in the column's own character set.
    pub max_bytes: Option<u64>,
    pub charset: Charset,
    /// `CHAR(n)`: trailing spaces are padding, so a value that ends in one would not come back the same.
    /// Readers of such columns strip the padding.
    pub padded: bool,
    pub allows_nul: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Charset {
    Unicode,
    /// The Basic Multilingual Plane only, so no emoji.
    Bmp,
    /// Windows-1252, with its five unassigned bytes as the C1 controls.
    Latin1,
    Ascii,
    /// Any other. The server, in strict mode, refuses what it cannot store.
    ServerChecked,
}

/// The first and last moments that fit, in microseconds since 1970-01-01 00:00.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DateRange {
    pub min: i64,
    pub max: i64,
    pub infinities: bool,
    pub zero_dates: bool,
}

impl DateRange {
    /// Every finite moment.
    pub const ANY: Self = Self { min: i64::MIN + 1, max: i64::MAX - 1, infinities: false, zero_dates: false };
}

impl TextType {
    pub const UNLIMITED: Self =
        Self { max_chars: None, max_bytes: None, charset: Charset::Unicode, padded: false, allows_nul: true };
}

impl Type {
    pub const TEXT: Self = Self::Text(TextType::UNLIMITED);
    pub const BYTES: Self = Self::Bytes { max_len: None, fixed: false };
    pub const BIGINT: Self = Self::signed(64);
    pub const DOUBLE: Self = Self::Double { non_finite: true, fixed: None };

    pub const fn signed(bits: u32) -> Self {
        Self::Int { min: -(1 << (bits - 1)), max: (1 << (bits - 1)) - 1 }
    }

    pub const fn unsigned(bits: u32) -> Self {
        Self::Int { min: 0, max: (1 << bits) - 1 }
    }
}

/// How a `Json` column stores a document, with the more faithful way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum JsonStore {
    Text,
    /// Parsed: a repeated key keeps one value, and each number is a 64-bit integer or a double.
    TreeOfDoubles,
}

/// A type as its server spells it in `CREATE TABLE`, such as `decimal(10,2) unsigned`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NativeType {
    pub driver: &'static str,
    pub name: String,
}

/// A column of a table or of a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: String,
    pub ty: Type,
    /// Some computed columns have no native type. Text without one comes from a file, where `0x…` means bytes.
    pub native: Option<NativeType>,
    pub nullable: bool,
    /// For a `Dynamic` column, the type that its declaration suggests. A table that is created from the
    /// column gets this type, but any cell may hold another.
    pub declared: Option<Type>,
    pub json: JsonStore,
    /// What a server of the same driver needs to declare the column again, if the native type is not enough. The
    /// native type only says how values are encoded.
    pub definition: Option<String>,
    /// The column was text in a file, and its type spells some values differently, such as `1.50` for `1.5`.
    pub respelled: bool,
    /// How a file's text spells numbers and dates, where the user has stated that.
    pub spelling: Option<Arc<Spelling>>,
    /// Read it through [`Column::array_type`].
    pub array: Option<Arc<ArrayType>>,
    /// A `Json` column that holds a set: its server puts the elements of each array in an order of its own.
    pub sorts_elements: bool,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self {
            name: name.into(),
            ty,
            native: None,
            nullable: true,
            declared: None,
            definition: None,
            respelled: false,
            spelling: None,
            json: JsonStore::Text,
            array: None,
            sorts_elements: false,
        }
    }

    /// Marks a column that comes from neither a catalog nor a file, so that its text is never read as hex bytes.
    pub fn computed(mut self) -> Self {
        if self.native.is_none() && matches!(self.ty, Type::Text(_)) {
            self.native = Some(NativeType { driver: "", name: String::new() });
        }
        self
    }

    pub fn has_native_type(&self) -> bool {
        self.native.as_ref().is_some_and(|native| !native.name.is_empty())
    }

    /// The array type, if the column holds arrays. A column that was derived from an array column has none once its
    /// type has changed.
    pub fn array_type(&self) -> Option<&Arc<ArrayType>> {
        if self.ty == Type::Other && self.has_native_type() { self.array.as_ref() } else { None }
    }

    /// The type to give a column that is created to hold this one's values.
    pub fn intended_type(&self) -> &Type {
        self.declared.as_ref().unwrap_or(&self.ty)
    }
}

mod labels {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(labels: &[String], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(labels)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<[String]>, D::Error> {
        Vec::deserialize(deserializer).map(Arc::from)
    }
}
