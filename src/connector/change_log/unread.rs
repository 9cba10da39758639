//! Reads the fields of a server's message. Each method returns `None` where the message is too short.

#[derive(Clone, Copy)]
pub struct Unread<'a>(pub &'a [u8]);

impl<'a> Unread<'a> {
    #[inline]
    pub fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// An unsigned number with its lowest byte first.
    #[inline]
    pub fn little(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// An unsigned number with its highest byte first.
    #[inline]
    pub fn big(&mut self, bytes: usize) -> Option<u64> {
        Some(self.take(bytes)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// Bytes that follow their length, which has its lowest byte first.
    #[inline]
    pub fn counted(&mut self, length_bytes: usize) -> Option<&'a [u8]> {
        let length = self.little(length_bytes)?;
        self.take(length.try_into().ok()?)
    }

    /// Bytes that end with NUL.
    pub fn terminated(&mut self) -> Option<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0)?)?;
        self.byte().map(|_| text)
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}
