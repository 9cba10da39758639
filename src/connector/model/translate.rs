//! Writes an expression for the destination, but only where it means there what it meant in the source.

use super::parse::number;
use super::{Clock, Design, Expr, Expression, Function, IndexKey, IndexPart, TableModel};
use crate::syntax::Dialect;
use crate::value::{Affinity, Charset, Column, Type, Value};

/// The error says why the expression cannot be translated.
type Translation<T> = Result<T, &'static str>;

const UNKNOWN: &str = "it has an operator or a function that may mean something else in the destination";
const COLLATION: &str = "it compares text, and the destination compares text by other rules";
const INEXACT: &str = "the destination would compute it with other rounding";
const MISFIT: &str = "the destination's column cannot hold its value";

/// How one engine spells the things that engines spell differently.
pub trait ExpressionStyle {
    fn dialect(&self) -> &Dialect;

    /// Whether the source's own text means the same here.
    fn takes_as_written(&self, expression: &Expression) -> bool;

    fn text(&self, text: &str) -> Option<String>;

    fn bytes(&self, bytes: &[u8]) -> String {
        format!("X'{}'", hex::encode(bytes))
    }

    /// Writes a number as the default of a column of bits.
    fn bits(&self, digits: &str, _count: u8) -> Option<String> {
        Some(digits.to_owned())
    }

    /// Returns the text that stores this instant in a column of instants.
    fn instant(&self, micros: i64) -> String {
        Value::Instant(micros).to_text()
    }

    /// Writes the default of `column` that gives the current time. A column of text gets it in whole seconds.
    fn now(&self, clock: Clock, column: &Column) -> Option<String>;

    fn today(&self, clock: Clock) -> Option<String>;

    fn new_uuid(&self) -> Option<&'static str>;

    fn concat(&self, parts: &[String]) -> String {
        format!("({})", parts.join(" || "))
    }

    fn char_length(&self, text: &str) -> String {
        format!("char_length({text})")
    }

    fn byte_length(&self, text: &str) -> String {
        format!("octet_length({text})")
    }

    /// Makes an integer compute in 64 bits.
    fn widened(&self, integer: &str) -> String {
        integer.to_owned()
    }

    fn has_exact_decimals(&self) -> bool {
        true
    }

    /// Whether the column is stored in a way that does not compare or compute as its source did.
    fn loses_type(&self, _column: &Column) -> bool {
        false
    }
}

pub struct Translator<'a> {
    pub table: &'a TableModel,
    pub style: &'a dyn ExpressionStyle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Null,
    Bool,
    Integer,
    Decimal,
    Float,
    Text,
    /// An enum's value.
    Label,
    Date,
    DateTime,
    Instant,
    /// It can only be tested for NULL.
    Opaque,
}

struct Term {
    sql: String,
    kind: Kind,
}

impl Kind {
    fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    /// The kind of an expression that gives either of the two.
    fn common(self, other: Self) -> Translation<Self> {
        match (self, other) {
            (Self::Null, kind) | (kind, Self::Null) => Ok(kind),
            (Self::Integer, Self::Decimal) | (Self::Decimal, Self::Integer) => Ok(Self::Decimal),
            _ if self == other && self != Self::Opaque => Ok(self),
            _ => Err(UNKNOWN),
        }
    }
}

impl Translator<'_> {
    pub fn condition(&self, expression: &Expression) -> Translation<String> {
        self.as_written_or(expression, |tree| self.of_kind(tree, Kind::Bool))
    }

    /// Returns the expression of a generated column. After a report, `None` leaves the column an ordinary one.
    /// `obstacle` is the engine's own reason why it cannot compute the column.
    pub fn generated(&self, column: usize, obstacle: Option<&'static str>, design: &mut Design) -> Option<String> {
        let expression = &self.table.columns[column].generated.as_ref()?.expression;
        let translate = |tree: &Expr| {
            let term = self.term(tree)?;
            let wanted = self.kind_of(column);
            if term.kind.common(wanted) == Ok(wanted) { Ok(term.sql) } else { Err(INEXACT) }
        };
        let translated = obstacle.map_or_else(|| self.as_written_or(expression, translate), Err);
        let report = |reason| {
            let reason = format!("{reason}; the column is now an ordinary one, with its values copied");
            design.left_out(self.table, "generated column", &self.table.column(column).name, reason, &expression.text);
        };
        translated.map_err(report).ok()
    }

    /// Returns a literal, or an expression in parentheses. It reports a default that it has to leave out.
    pub fn default(&self, column: usize, design: &mut Design) -> Option<String> {
        let expression = self.table.columns[column].default.as_ref().filter(|it| it.tree != Some(Expr::Null))?;
        let column = self.table.column(column);
        match expression.tree.as_ref().ok_or(UNKNOWN).and_then(|tree| self.default_value(tree, column)) {
            Ok(sql) => Some(sql),
            Err(_) if self.style.takes_as_written(expression) => Some(format!("({})", expression.text)),
            Err(reason) => {
                design.left_out(self.table, "default", &column.name, reason, &expression.text);
                None
            }
        }
    }

    /// Writes a part of an index, without its prefix and its order.
    pub fn index_key(&self, part: &IndexPart) -> Translation<String> {
        let translate = |tree: &Expr| match tree {
            Expr::Call(Function::Lower, arguments) if let [text] = arguments.as_slice() => {
                Ok(format!("lower({})", self.of_kind(text, Kind::Text)?))
            }
            _ => self.term(tree).map(|term| term.sql),
        };
        match &part.key {
            IndexKey::Column(column) => Ok(self.column_name(*column)),
            IndexKey::Expression(expression) => Ok(format!("({})", self.as_written_or(expression, translate)?)),
        }
    }

    pub fn column_name(&self, column: usize) -> String {
        self.style.dialect().quote_name(&self.table.column(column).name)
    }

    /// Writes the check that keeps negative numbers out of a column that was unsigned, where nothing else does.
    pub fn unsigned_check(&self, column: usize) -> Option<String> {
        let is_unsigned = self.table.columns[column].is_unsigned
            || matches!(self.table.column(column).intended_type(), Type::Int { min: 0, .. });
        let is_guarded = self.table.columns[column].counter.is_some() || self.table.foreign_keys_of(column).count() > 0;
        let is_number = self.kind_of(column).is_number();
        (is_unsigned && is_number && !is_guarded).then(|| format!("CHECK ({} >= 0)", self.column_name(column)))
    }

    fn as_written_or(
        &self,
        expression: &Expression,
        translate: impl Fn(&Expr) -> Translation<String>,
    ) -> Translation<String> {
        if self.style.takes_as_written(expression) {
            return Ok(expression.text.clone());
        }
        translate(expression.tree.as_ref().ok_or(UNKNOWN)?)
    }

    fn default_value(&self, tree: &Expr, column: &Column) -> Translation<String> {
        let ty = column.intended_type();
        let is_text = matches!(ty, Type::Text(_));
        let call = |sql: Option<String>| sql.map(|sql| format!("({sql})")).ok_or("the destination has no such default");
        match (tree, ty) {
            (Expr::Call(Function::Now(clock), _), Type::Instant { .. })
                if *clock == Clock::Session || is_dynamic(column) =>
            {
                call(self.style.now(Clock::Utc, column))
            }
            (Expr::Call(Function::Now(clock), _), Type::DateTime { .. }) => call(self.style.now(*clock, column)),
            (Expr::Call(Function::Now(Clock::Utc), _), _) if is_text => call(self.style.now(Clock::Utc, column)),
            (Expr::Call(Function::Now(clock) | Function::Today(clock), _), Type::Date(_)) => {
                call(self.style.today(*clock))
            }
            (Expr::Call(Function::NewUuid, _), Type::Uuid | Type::Text(_)) => {
                call(self.style.new_uuid().map(str::to_owned))
            }
            (Expr::Bool(flag), _) if !is_text => self.constant(if *flag { "1" } else { "0" }, column),
            (Expr::Number(text) | Expr::Text(text), _) => self.constant(text, column),
            (Expr::Bytes(bytes), Type::Bytes { .. }) => Ok(self.style.bytes(bytes)),
            (Expr::Bytes(bytes), Type::Text(_)) => self.constant(str::from_utf8(bytes).map_err(|_| MISFIT)?, column),
            _ => Err(UNKNOWN),
        }
    }

    /// Writes a literal for the value that the source stores when it is given `text` for this column.
    fn constant(&self, text: &str, column: &Column) -> Translation<String> {
        let ty = column.intended_type();
        let quoted = |text: &str| self.style.text(text).ok_or(MISFIT);
        if let Some(array) = column.array_type().filter(|_| *ty == Type::Json) {
            let mut json = String::new();
            return array.write_json(text, &mut json).map_err(|_| MISFIT).and_then(|()| quoted(&json));
        }
        let mut scratch = String::new();
        match (Value::parse(text, ty, &mut scratch).map_err(|_| MISFIT)?, ty) {
            (Value::Bool(flag), _) => Ok(flag.to_string()),
            (value @ (Value::Int(_) | Value::Decimal(_)), Type::Bits(count)) => {
                self.style.bits(&value.to_text(), *count).ok_or(MISFIT)
            }
            (Value::Int(_) | Value::Decimal(_) | Value::Float(_) | Value::Double(_), _) => match number(text) {
                Some(_) if self.style.loses_type(column) => quoted(text),
                Some(_) => Ok(text.to_owned()),
                None => Err(MISFIT),
            },
            (Value::Bytes(bytes), _) => Ok(self.style.bytes(bytes)),
            (Value::ZeroDate(_) | Value::Date(i32::MIN | i32::MAX), _) => Err(MISFIT),
            (Value::DateTime(i64::MIN | i64::MAX) | Value::Instant(i64::MIN | i64::MAX), _) => Err(MISFIT),
            (Value::Instant(micros), _) => quoted(&self.style.instant(micros)),
            (value, _) => quoted(&value.to_text()),
        }
    }

    fn kind_of(&self, column: usize) -> Kind {
        let column = self.table.column(column);
        match column.intended_type() {
            _ if self.style.loses_type(column) => Kind::Opaque,
            Type::Bool => Kind::Bool,
            Type::Int { .. } | Type::Year => Kind::Integer,
            Type::Decimal { .. } => Kind::Decimal,
            Type::Float { .. } | Type::Double { .. } => Kind::Float,
            Type::Text(_) | Type::Dynamic(Affinity::Text) => Kind::Text,
            Type::Enum(_) => Kind::Label,
            Type::Date(_) => Kind::Date,
            Type::DateTime { .. } => Kind::DateTime,
            Type::Instant { .. } => Kind::Instant,
            _ => Kind::Opaque,
        }
    }

    fn reads(&self, tree: &Expr, is_wanted: impl Fn(&Column) -> bool) -> bool {
        tree.reads(&|column| is_wanted(self.table.column(column)))
    }

    fn of_kind(&self, tree: &Expr, kind: Kind) -> Translation<String> {
        let term = self.term(tree)?;
        if term.kind == kind { Ok(term.sql) } else { Err(UNKNOWN) }
    }

    /// Every term that has an operator is in parentheses, so precedence never matters.
    fn term(&self, tree: &Expr) -> Translation<Term> {
        let (sql, kind) = match tree {
            Expr::Null => ("NULL".to_owned(), Kind::Null),
            Expr::Bool(flag) => (flag.to_string(), Kind::Bool),
            Expr::Number(digits) => (digits.clone(), if digits.contains('.') { Kind::Decimal } else { Kind::Integer }),
            Expr::Text(text) => (self.style.text(text).ok_or(MISFIT)?, Kind::Text),
            Expr::Bytes(_) => return Err(UNKNOWN),
            Expr::Column(column) => (self.column_name(*column), self.kind_of(*column)),
            Expr::Compare(left, operator, right) => {
                let [left, right] = self.operands(left, operator, right)?;
                (format!("({left} {operator} {right})"), Kind::Bool)
            }
            Expr::In(operand, list) => {
                let pairs =
                    list.iter().map(|item| self.operands(operand, "=", item)).collect::<Translation<Vec<_>>>()?;
                let items: Vec<_> = pairs.iter().map(|[_, item]| item.as_str()).collect();
                (format!("({} IN ({}))", pairs.first().ok_or(UNKNOWN)?[0], items.join(", ")), Kind::Bool)
            }
            Expr::Arithmetic(left, operator, right) => return self.arithmetic(left, operator, right),
            Expr::Logic(left, operator, right) => {
                let (left, right) = (self.of_kind(left, Kind::Bool)?, self.of_kind(right, Kind::Bool)?);
                (format!("({left} {operator} {right})"), Kind::Bool)
            }
            Expr::Not(operand) => (format!("(NOT {})", self.of_kind(operand, Kind::Bool)?), Kind::Bool),
            Expr::IsNull(operand) => (format!("({} IS NULL)", self.term(operand)?.sql), Kind::Bool),
            Expr::Like(_, pattern) if !has_no_case(pattern) || pattern.contains('\\') => return Err(COLLATION),
            Expr::Like(operand, pattern) => {
                let pattern = self.style.text(pattern).ok_or(MISFIT)?;
                (format!("({} LIKE {pattern})", self.of_kind(operand, Kind::Text)?), Kind::Bool)
            }
            Expr::Case(arms, other) => {
                let Term { sql: other, mut kind } = self.term(other)?;
                let mut sql = "(CASE".to_owned();
                for (condition, result) in arms {
                    let result = self.term(result)?;
                    kind = kind.common(result.kind)?;
                    sql += &format!(" WHEN {} THEN {}", self.of_kind(condition, Kind::Bool)?, result.sql);
                }
                (format!("{sql} ELSE {other} END)"), kind)
            }
            Expr::Call(function, arguments) => return self.call(*function, arguments),
        };
        Ok(Term { sql, kind })
    }

    /// Writes the two sides of a comparison.
    fn operands(&self, left: &Expr, operator: &str, right: &Expr) -> Translation<[String; 2]> {
        if matches!(left, Expr::Number(_) | Expr::Text(_)) && !matches!(right, Expr::Number(_) | Expr::Text(_)) {
            return self.operands(right, operator, left).map(|[right, left]| [left, right]);
        }
        let is_equality = matches!(operator, "=" | "<>");
        let (ours, theirs) = (self.term(left)?, self.term(right)?);
        let column = if let Expr::Column(column) = left { Some(self.table.column(*column)) } else { None };
        let other = match (ours.kind, right, column) {
            (Kind::Text, ..) if theirs.kind == Kind::Text && is_equality => return self.text_operands(left, right),
            (Kind::Text, ..) => return Err(COLLATION),
            (Kind::Bool, Expr::Number(digits), _) if is_equality && matches!(digits.as_str(), "0" | "1") => {
                (digits == "1").to_string()
            }
            (Kind::Label, Expr::Text(label), Some(Column { ty: Type::Enum(labels), .. }))
                if is_equality && labels.contains(label) =>
            {
                theirs.sql
            }
            (Kind::Date | Kind::DateTime, Expr::Text(text), Some(column)) => {
                let literal = self.constant(text, column)?;
                // A source that keeps dates as text has compared the spelling.
                if is_dynamic(column) && literal != theirs.sql { return Err(UNKNOWN) } else { literal }
            }
            // Engines differ in whether a single-precision value is rounded before it is compared with a fraction.
            (_, _, Some(Column { ty: Type::Float { .. }, .. })) if theirs.kind != Kind::Integer => return Err(INEXACT),
            (kind, ..) if kind.is_number() && theirs.kind.is_number() => theirs.sql,
            (Kind::Bool, ..) if theirs.kind == Kind::Bool && is_equality => theirs.sql,
            (kind @ (Kind::Date | Kind::DateTime | Kind::Instant), ..) if theirs.kind == kind => theirs.sql,
            _ => return Err(UNKNOWN),
        };
        Ok([ours.sql, other])
    }

    /// The destination's text is equal only if it is the same, so the source's looser rules are spelled out.
    fn text_operands(&self, left: &Expr, right: &Expr) -> Translation<[String; 2]> {
        let either_reads = |has: fn(&super::Collation) -> bool| {
            [left, right].iter().any(|side| side.reads(&|column| has(&self.table.columns[column].collation)))
        };
        if either_reads(|it| it.ignores_case) && !matches!(right, Expr::Text(text) if has_no_case(text)) {
            return Err(COLLATION);
        }
        let ignores_spaces = either_reads(|it| it.ignores_trailing_spaces);
        let side = |tree: &Expr| match tree {
            Expr::Text(text) if ignores_spaces => self.style.text(text.trim_end_matches(' ')).ok_or(MISFIT),
            _ if ignores_spaces => Ok(format!("rtrim({})", self.term(tree)?.sql)),
            _ => Ok(self.term(tree)?.sql),
        };
        Ok([side(left)?, side(right)?])
    }

    fn arithmetic(&self, left: &Expr, operator: &str, right: &Expr) -> Translation<Term> {
        let (ours, theirs) = (self.term(left)?, self.term(right)?);
        let either_reads = |is_wanted: fn(&Column) -> bool| self.reads(left, is_wanted) || self.reads(right, is_wanted);
        let kind = ours.kind.common(theirs.kind).map_err(|_| INEXACT)?;
        let first = match kind {
            // The source refuses a negative difference of unsigned numbers.
            Kind::Integer if operator == "-" && either_reads(|it| matches!(it.ty, Type::Int { min: 0, .. })) => {
                return Err(UNKNOWN);
            }
            Kind::Integer => self.style.widened(&ours.sql),
            Kind::Decimal if self.style.has_exact_decimals() && !either_reads(is_dynamic) => ours.sql,
            Kind::Decimal | Kind::Float => return Err(INEXACT),
            _ => return Err(UNKNOWN),
        };
        Ok(Term { sql: format!("({first} {operator} {})", theirs.sql), kind })
    }

    fn call(&self, function: Function, arguments: &[Expr]) -> Translation<Term> {
        let text = |tree| self.of_kind(tree, Kind::Text);
        let is_utf8 = |column: &Column| match column.intended_type() {
            Type::Text(text) => {
                !text.padded && matches!(text.charset, Charset::Unicode | Charset::Bmp | Charset::Ascii)
            }
            _ => false,
        };
        let (sql, kind) = match (function, arguments) {
            (Function::AsText, [only]) => (text(only)?, Kind::Text),
            (Function::AsNumber | Function::Abs, [only]) => {
                let term = self.term(only)?;
                match (function, term.kind) {
                    (Function::AsNumber, Kind::Integer | Kind::Decimal) => return Ok(term),
                    (Function::Abs, kind) if kind.is_number() => (format!("abs({})", term.sql), kind),
                    _ => return Err(UNKNOWN),
                }
            }
            (Function::Trim, [only]) => (format!("trim({})", text(only)?), Kind::Text),
            (Function::CharLength, [only]) => (self.style.char_length(&text(only)?), Kind::Integer),
            (Function::ByteLength, [only]) if !self.reads(only, |column| !is_utf8(column)) => {
                (self.style.byte_length(&text(only)?), Kind::Integer)
            }
            (Function::Concat, [_, ..]) => {
                (self.style.concat(&arguments.iter().map(text).collect::<Translation<Vec<_>>>()?), Kind::Text)
            }
            (Function::Coalesce, [_, _, ..]) => {
                let terms = arguments.iter().map(|tree| self.term(tree)).collect::<Translation<Vec<_>>>()?;
                let kind = terms.iter().try_fold(Kind::Null, |kind, term| kind.common(term.kind))?;
                let list: Vec<_> = terms.into_iter().map(|term| term.sql).collect();
                (format!("coalesce({})", list.join(", ")), kind)
            }
            _ => return Err(UNKNOWN),
        };
        Ok(Term { sql, kind })
    }
}

/// Whether the source stores the column without regard to its declared type.
fn is_dynamic(column: &Column) -> bool {
    matches!(column.ty, Type::Dynamic(_))
}

/// Whether every collation finds the same texts equal to this one.
fn has_no_case(text: &str) -> bool {
    text.chars().all(|next| next.is_ascii() && !next.is_ascii_alphabetic() && !next.is_ascii_control())
}
