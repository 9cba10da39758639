//! A result's columns, and its rows, cut into cells.

use std::ops::Range;
use std::sync::Arc;

use bytes::BytesMut;

use super::packets::{read_counted, read_length};
use crate::connector::TablePath;
use crate::connector::change_log::Unread;

/// The protocol's codes for types.
pub mod code {
    pub const OLD_DECIMAL: u8 = 0x00;
    pub const TINY: u8 = 0x01;
    pub const SHORT: u8 = 0x02;
    pub const LONG: u8 = 0x03;
    pub const FLOAT: u8 = 0x04;
    pub const DOUBLE: u8 = 0x05;
    pub const NULL: u8 = 0x06;
    pub const TIMESTAMP: u8 = 0x07;
    pub const LONG_LONG: u8 = 0x08;
    pub const INT24: u8 = 0x09;
    pub const DATE: u8 = 0x0a;
    pub const TIME: u8 = 0x0b;
    pub const DATETIME: u8 = 0x0c;
    pub const YEAR: u8 = 0x0d;
    pub const BIT: u8 = 0x10;
    pub const VECTOR: u8 = 0xf2;
    pub const JSON: u8 = 0xf5;
    pub const DECIMAL: u8 = 0xf6;
    pub const SET: u8 = 0xf8;
    pub const BLOB: u8 = 0xfc;
    pub const VAR_STRING: u8 = 0xfd;
    pub const GEOMETRY: u8 = 0xff;
}

const NOT_NULL_FLAG: u64 = 0x01;
const UNSIGNED_FLAG: u64 = 0x20;
const BINARY_COLLATION: u64 = 63;
const NULL_CELL: u8 = 0xfb;

/// What the server says about a column of a result.
#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// The table or view that it comes from, and its name there.
    pub origin: Option<(TablePath, String)>,
    pub code: u8,
    /// The most bytes in a cell of text.
    pub width: u32,
    pub is_nullable: bool,
    pub is_unsigned: bool,
    pub has_binary_collation: bool,
}

#[derive(Clone, Default)]
pub struct Row {
    pub fields: Arc<[Field]>,
    message: BytesMut,
    cells: Vec<Option<Range<usize>>>,
}

impl Field {
    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        let rest = &mut Unread(message);
        let mut text = || Some(String::from_utf8_lossy(read_counted(rest)?).into_owned());
        let (_catalog, database, _table_alias, table, alias, name) =
            (text()?, text()?, text()?, text()?, text()?, text()?);
        read_length(rest)?;
        let (collation, width, code, flags) = (rest.little(2)?, rest.little(4)?, rest.byte()?, rest.little(2)?);
        let is_stored = !database.is_empty() && !table.is_empty();
        Some(Self {
            name: if alias.is_empty() { name.clone() } else { alias },
            origin: is_stored.then_some((TablePath { database: Some(database), name: table }, name)),
            code,
            width: width as u32,
            is_nullable: flags & NOT_NULL_FLAG == 0,
            is_unsigned: flags & UNSIGNED_FLAG != 0,
            has_binary_collation: collation == BINARY_COLLATION,
        })
    }
}

impl Row {
    /// Returns a cell's raw bytes, or `None` for NULL.
    #[inline]
    pub fn cell(&self, index: usize) -> Option<&[u8]> {
        self.message.get(self.cells.get(index)?.clone()?)
    }

    /// The message is a part of the connection's buffer, which cannot be used again while it is held.
    #[inline]
    pub(super) fn release(&mut self) {
        self.message = BytesMut::new();
    }

    /// Returns `None` if the message is malformed.
    #[inline]
    pub(super) fn load(&mut self, message: BytesMut, is_binary: bool) -> Option<()> {
        self.cells.clear();
        let rest = &mut Unread(&message);
        // After a byte of zero, a binary row has a bit for each NULL, from the third bit on.
        let nulls = if is_binary { &rest.take(1 + (self.fields.len() + 2).div_ceil(8))?[1..] } else { &[] };
        for (field, bit) in self.fields.iter().zip(2..) {
            let cell = match field.code {
                _ if !is_binary && rest.0.first() == Some(&NULL_CELL) => rest.byte().and(None),
                _ if !is_binary => Some(read_counted(rest)?),
                _ if nulls[bit / 8] & (1 << (bit % 8)) != 0 => None,
                code::TINY => Some(rest.take(1)?),
                code::SHORT | code::YEAR => Some(rest.take(2)?),
                code::LONG | code::INT24 | code::FLOAT => Some(rest.take(4)?),
                code::LONG_LONG | code::DOUBLE => Some(rest.take(8)?),
                _ => Some(read_counted(rest)?),
            };
            let end = message.len() - rest.0.len();
            self.cells.push(cell.map(|cell| end - cell.len()..end));
        }
        let is_whole = rest.is_empty();
        self.message = message;
        is_whole.then_some(())
    }
}
