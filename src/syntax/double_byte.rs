//! Character sets in which the second byte of a character can be a backslash, a backtick or another ASCII symbol.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoubleByte {
    Big5,
    /// This covers GB 18030 too, whose longer characters hold no ASCII but digits.
    Gbk,
    ShiftJis,
}

impl DoubleByte {
    /// Whether the text starts with a character of two bytes.
    pub(super) fn starts(self, text: &[u8]) -> bool {
        match self {
            Self::Big5 => matches!(text, [0xa1..=0xf9, 0x40..=0x7e | 0xa1..=0xfe, ..]),
            Self::Gbk => matches!(text, [0x81..=0xfe, 0x40..=0x7e | 0x80..=0xfe, ..]),
            Self::ShiftJis => matches!(text, [0x81..=0x9f | 0xe0..=0xfc, 0x40..=0x7e | 0x80..=0xfc, ..]),
        }
    }
}
