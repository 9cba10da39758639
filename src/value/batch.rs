//! A batch of rows. Every wire protocol here is row by row, so a batch is too: fixed-size cells, with text and bytes
//! in two shared buffers, and no allocation per cell.

use std::io::{self, Read, Write};
use std::sync::Arc;

use super::Value;

/// Readers hand a batch on once it is this large.
pub const BATCH_BYTES: usize = 256 * 1024;

/// Offsets are 32 bits. No server sends a row over 1 GiB, and a batch ends with the row that fills it.
#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    len: u32,
}

#[derive(Clone, Copy, Debug)]
enum Cell {
    Null,
    Bool(bool),
    Int(i64),
    Float(f32),
    Double(f64),
    Decimal(Span),
    Text(Span),
    Bytes(Span),
    Date(i32),
    Time(i64),
    DateTime(i64),
    Instant(i64),
    ZeroDate(Span),
    Wire(Span),
}

/// A value that is stored in a batch, but is in no row yet.
#[derive(Clone, Copy)]
pub(super) struct Staged(Cell);

#[derive(Clone, Debug, Default)]
pub struct Batch {
    width: usize,
    cells: Vec<Cell>,
    text: String,
    bytes: Vec<u8>,
    /// For rows straight from a text file, the file and the line on which each starts.
    origins: Option<(Arc<str>, Vec<u64>)>,
}

impl Span {
    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

impl Cell {
    const PACKED: usize = 9;

    fn pack(self) -> [u8; Self::PACKED] {
        let span = |span: Span| u64::from(span.start) << 32 | u64::from(span.len);
        let (tag, bits) = match self {
            Cell::Null => (0, 0),
            Cell::Bool(v) => (1, v.into()),
            Cell::Int(v) => (2, v as u64),
            Cell::Float(v) => (3, v.to_bits().into()),
            Cell::Double(v) => (4, v.to_bits()),
            Cell::Decimal(v) => (5, span(v)),
            Cell::Text(v) => (6, span(v)),
            Cell::Bytes(v) => (7, span(v)),
            Cell::Date(v) => (8, v as u64),
            Cell::Time(v) => (9, v as u64),
            Cell::DateTime(v) => (10, v as u64),
            Cell::Instant(v) => (11, v as u64),
            Cell::ZeroDate(v) => (12, span(v)),
            Cell::Wire(v) => (13, span(v)),
        };
        let mut packed = [tag; Self::PACKED];
        packed[1..].copy_from_slice(&bits.to_ne_bytes());
        packed
    }

    fn unpack(&[tag, ref bits @ ..]: &[u8; Self::PACKED]) -> Self {
        let bits = u64::from_ne_bytes(*bits);
        let span = Span { start: (bits >> 32) as u32, len: bits as u32 };
        match tag {
            0 => Cell::Null,
            1 => Cell::Bool(bits != 0),
            2 => Cell::Int(bits as i64),
            3 => Cell::Float(f32::from_bits(bits as u32)),
            4 => Cell::Double(f64::from_bits(bits)),
            5 => Cell::Decimal(span),
            6 => Cell::Text(span),
            7 => Cell::Bytes(span),
            8 => Cell::Date(bits as i32),
            9 => Cell::Time(bits as i64),
            10 => Cell::DateTime(bits as i64),
            11 => Cell::Instant(bits as i64),
            12 => Cell::ZeroDate(span),
            _ => Cell::Wire(span),
        }
    }
}

impl Batch {
    pub fn new(width: usize) -> Self {
        Self { width, ..Self::default() }
    }

    /// A few rows of text, such as a plan or a catalog listing.
    pub fn of_text<R: IntoIterator<Item = Option<String>>>(width: usize, rows: impl IntoIterator<Item = R>) -> Self {
        let mut batch = Self::new(width);
        for cell in rows.into_iter().flatten() {
            batch.push(cell.as_deref().map_or(Value::Null, Value::Text));
        }
        batch
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of complete rows.
    pub fn len(&self) -> usize {
        self.cells.len().checked_div(self.width).unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The memory that the rows take.
    pub fn size(&self) -> usize {
        self.cells.len() * size_of::<Cell>() + self.text.len() + self.bytes.len()
    }

    /// About the size of the rows on a wire.
    pub fn payload(&self) -> usize {
        self.cells.len() * size_of::<i32>() + self.text.len() + self.bytes.len()
    }

    /// Cuts it into batches of at most `rows` rows.
    pub fn split(self, rows: usize) -> Vec<Self> {
        let len = self.len();
        if len <= rows {
            return vec![self];
        }
        (0..len).step_by(rows).map(|start| self.select_rows(start..len.min(start + rows))).collect()
    }

    pub fn is_full(&self) -> bool {
        self.size() >= BATCH_BYTES
    }

    /// Hands over the rows, leaving an empty batch with room for as many.
    pub fn take(&mut self) -> Self {
        let room = |used: usize| (used + used / 8).min(2 * BATCH_BYTES);
        let next = Self {
            width: self.width,
            cells: Vec::with_capacity(room(self.cells.len())),
            text: String::with_capacity(room(self.text.len())),
            bytes: Vec::with_capacity(room(self.bytes.len())),
            origins: None,
        };
        std::mem::replace(self, next)
    }

    /// Makes room for this many rows in all, if they are like those that it has. Growing by doubling would take up to
    /// twice the memory.
    pub fn reserve_like(&mut self, rows: usize) {
        let (present, missing) = (self.len().max(1), rows.saturating_sub(self.len()));
        let more = |used: usize| (used + used / 16).div_ceil(present) * missing;
        self.cells.reserve_exact(missing * self.width);
        self.text.reserve_exact(more(self.text.len()));
        self.bytes.reserve_exact(more(self.bytes.len()));
    }

    /// Appends the next cell; rows fill from left to right.
    #[inline]
    pub fn push(&mut self, value: Value<'_>) {
        let cell = self.store(value);
        self.cells.push(cell);
    }

    pub fn push_row<'a>(&mut self, row: impl IntoIterator<Item = Value<'a>>) {
        for value in row {
            self.push(value);
        }
    }

    #[inline]
    pub fn set(&mut self, row: usize, column: usize, value: Value<'_>) {
        self.cells[row * self.width + column] = self.store(value);
    }

    #[inline]
    pub(super) fn stage(&mut self, value: Value<'_>) -> Staged {
        Staged(self.store(value))
    }

    #[inline]
    pub(super) fn place(&mut self, row: usize, column: usize, staged: Staged) {
        self.cells[row * self.width + column] = staged.0;
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Value<'_> {
        self.load(self.cells[row * self.width + column])
    }

    #[inline]
    pub fn row(&self, row: usize) -> impl ExactSizeIterator<Item = Value<'_>> + Clone {
        self.cells[row * self.width..][..self.width].iter().map(|cell| self.load(*cell))
    }

    /// Records where the last row came from. Either all the rows of a batch have this, from one file, or none.
    pub fn note_origin(&mut self, file: &Arc<str>, line: u64) {
        self.origins.get_or_insert_with(|| (file.clone(), Vec::new())).1.push(line);
    }

    /// The file and line of a row, for a message.
    pub fn origin(&self, row: usize) -> Option<String> {
        let (file, lines) = self.origins.as_ref()?;
        Some(format!("{file}, line {}", lines.get(row)?))
    }

    /// A copy of the given rows.
    pub fn select_rows(&self, rows: impl IntoIterator<Item = usize>) -> Self {
        let mut selected = Self::new(self.width);
        for row in rows {
            selected.push_row(self.row(row));
            selected.inherit_origin(self, row);
        }
        selected
    }

    /// Gives the last row the origin of a row in another batch.
    pub(super) fn inherit_origin(&mut self, other: &Self, row: usize) {
        if let Some((file, lines)) = &other.origins {
            self.note_origin(file, lines[row]);
        }
    }

    /// Adds the cells of the only row of `constants` to the end of every row.
    pub fn with_constants(mut self, constants: &Self) -> Self {
        let added: Vec<Cell> = constants.row(0).map(|value| self.store(value)).collect();
        self.cells =
            self.cells.chunks_exact(self.width.max(1)).flat_map(|row| row.iter().chain(&added)).copied().collect();
        self.width += added.len();
        self
    }

    /// The same rows with only the given columns, in that order.
    pub fn select_columns(mut self, columns: &[usize]) -> Self {
        let rows = self.cells.chunks_exact(self.width.max(1));
        self.cells = rows.flat_map(|row| columns.iter().map(|column| row[*column])).collect();
        self.width = columns.len();
        self
    }

    /// Use this only for temporary files, because the layout is not a stored format.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        for len in [self.width, self.cells.len(), self.text.len(), self.bytes.len()] {
            out.write_all(&len.to_ne_bytes())?;
        }
        self.cells.iter().try_for_each(|cell| out.write_all(&cell.pack()))?;
        out.write_all(self.text.as_bytes())?;
        out.write_all(&self.bytes)
    }

    pub fn read_from(input: &mut impl Read) -> io::Result<Self> {
        let mut take = |len: usize| {
            let mut bytes = vec![0; len];
            input.read_exact(&mut bytes).map(|()| bytes)
        };
        let header = take(4 * size_of::<usize>())?;
        let [width, cells, text, bytes] = std::array::from_fn(|at| usize::from_ne_bytes(header.as_chunks().0[at]));
        let cells = take(cells * Cell::PACKED)?.as_chunks().0.iter().map(Cell::unpack).collect();
        let text = String::from_utf8(take(text)?).map_err(io::Error::other)?;
        Ok(Self { width, cells, text, bytes: take(bytes)?, origins: None })
    }

    #[inline]
    fn store(&mut self, value: Value<'_>) -> Cell {
        match value {
            Value::Null => Cell::Null,
            Value::Bool(v) => Cell::Bool(v),
            Value::Int(v) => Cell::Int(v),
            Value::Float(v) => Cell::Float(v),
            Value::Double(v) => Cell::Double(v),
            Value::Decimal(v) => Cell::Decimal(self.store_text(v)),
            Value::Text(v) => Cell::Text(self.store_text(v)),
            Value::Bytes(v) => Cell::Bytes(self.store_bytes(v)),
            Value::Date(v) => Cell::Date(v),
            Value::Time(v) => Cell::Time(v),
            Value::DateTime(v) => Cell::DateTime(v),
            Value::Instant(v) => Cell::Instant(v),
            Value::ZeroDate(v) => Cell::ZeroDate(self.store_text(v)),
            Value::Wire(v) => Cell::Wire(self.store_bytes(v)),
        }
    }

    #[inline]
    fn load(&self, cell: Cell) -> Value<'_> {
        match cell {
            Cell::Null => Value::Null,
            Cell::Bool(v) => Value::Bool(v),
            Cell::Int(v) => Value::Int(v),
            Cell::Float(v) => Value::Float(v),
            Cell::Double(v) => Value::Double(v),
            Cell::Decimal(v) => Value::Decimal(&self.text[v.range()]),
            Cell::Text(v) => Value::Text(&self.text[v.range()]),
            Cell::Bytes(v) => Value::Bytes(&self.bytes[v.range()]),
            Cell::Date(v) => Value::Date(v),
            Cell::Time(v) => Value::Time(v),
            Cell::DateTime(v) => Value::DateTime(v),
            Cell::Instant(v) => Value::Instant(v),
            Cell::ZeroDate(v) => Value::ZeroDate(&self.text[v.range()]),
            Cell::Wire(v) => Value::Wire(&self.bytes[v.range()]),
        }
    }

    #[inline]
    fn store_text(&mut self, text: &str) -> Span {
        let span = Span { start: self.text.len() as u32, len: text.len() as u32 };
        self.text.push_str(text);
        span
    }

    #[inline]
    fn store_bytes(&mut self, bytes: &[u8]) -> Span {
        let span = Span { start: self.bytes.len() as u32, len: bytes.len() as u32 };
        self.bytes.extend_from_slice(bytes);
        span
    }
}
