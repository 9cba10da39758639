//! Cuts messages into packets, and joins them again.

use std::io::{self, ErrorKind};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::connector::change_log::Unread;
use crate::connector::tls::Socket;

/// A packet of this size is continued by the next one.
pub const LARGEST_PACKET: usize = 0xff_ffff;
const HEADER_BYTES: usize = 4;
const READ_BYTES: usize = 64 << 10;
/// A buffer that a huge statement has grown past this is given back.
const KEPT_BYTES: usize = 16 << 20;

/// A call that is dropped loses no byte, in either direction.
pub struct Packets {
    socket: Box<dyn Socket>,
    received: BytesMut,
    joiner: Joiner,
    queued: Vec<u8>,
    sent: usize,
}

#[derive(Default)]
pub struct Joiner {
    /// The parts of a message that is longer than one packet.
    parts: BytesMut,
    /// The packets of an exchange are numbered, in both directions together.
    next_number: u8,
}

impl Joiner {
    /// Returns `None` until a whole message has arrived.
    #[inline]
    pub fn take_message(&mut self, received: &mut BytesMut) -> Option<BytesMut> {
        loop {
            let mut header = Unread(received);
            let (length, number) = (header.little(3)? as usize, header.byte()?);
            header.take(length)?;
            self.next_number = number.wrapping_add(1);
            received.advance(HEADER_BYTES);
            if length < LARGEST_PACKET && self.parts.is_empty() {
                return Some(received.split_to(length));
            }
            self.parts.extend_from_slice(&received[..length]);
            received.advance(length);
            if length < LARGEST_PACKET {
                return Some(std::mem::take(&mut self.parts));
            }
        }
    }
}

impl Packets {
    pub fn new(socket: Box<dyn Socket>) -> Self {
        Self { socket, received: BytesMut::new(), joiner: Joiner::default(), queued: Vec::new(), sent: 0 }
    }

    pub fn into_socket(self) -> Box<dyn Socket> {
        self.socket
    }

    /// Starts an exchange with the message that these parts make.
    pub fn queue_command(&mut self, parts: &[&[u8]]) {
        self.joiner.next_number = 0;
        self.queue(parts);
    }

    pub fn queue(&mut self, parts: &[&[u8]]) {
        let mut left: usize = parts.iter().map(|part| part.len()).sum();
        let mut room = self.start_packet(left);
        for mut part in parts.iter().copied() {
            while let Some(piece) = part.split_off(..room.min(part.len())).filter(|piece| !piece.is_empty()) {
                self.queued.extend_from_slice(piece);
                (left, room) = (left - piece.len(), room - piece.len());
                if room == 0 {
                    room = self.start_packet(left);
                }
            }
        }
    }

    /// Returns how many bytes go in before another packet has to follow.
    fn start_packet(&mut self, left: usize) -> usize {
        let [low, middle, high, ..] = left.min(LARGEST_PACKET).to_le_bytes();
        self.queued.extend([low, middle, high, self.joiner.next_number]);
        self.joiner.next_number = self.joiner.next_number.wrapping_add(1);
        LARGEST_PACKET
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        while self.sent < self.queued.len() {
            match self.socket.write(&self.queued[self.sent..]).await? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => self.sent += count,
            }
        }
        self.socket.flush().await?;
        self.sent = 0;
        self.queued.clear();
        self.queued.shrink_to(KEPT_BYTES);
        Ok(())
    }

    /// Sends what is queued first.
    #[inline]
    pub async fn receive(&mut self) -> io::Result<BytesMut> {
        if !self.queued.is_empty() {
            self.flush().await?;
        }
        loop {
            if let Some(message) = self.joiner.take_message(&mut self.received) {
                return Ok(message);
            }
            self.received.reserve(READ_BYTES);
            if self.socket.read_buf(&mut self.received).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
    }
}

/// Reads a number whose first byte says how long it is.
#[inline]
pub fn read_length(rest: &mut Unread<'_>) -> Option<u64> {
    match rest.byte()? {
        0xfc => rest.little(2),
        0xfd => rest.little(3),
        0xfe => rest.little(8),
        0xfb | 0xff => None,
        small => Some(small.into()),
    }
}

#[inline]
pub fn read_counted<'a>(rest: &mut Unread<'a>) -> Option<&'a [u8]> {
    let length = read_length(rest)?;
    rest.take(length.try_into().ok()?)
}

#[inline]
pub fn push_counted(bytes: &[u8], out: &mut Vec<u8>) {
    let digits = (bytes.len() as u64).to_le_bytes();
    match bytes.len() {
        0..0xfb => out.push(digits[0]),
        0xfb..=0xffff => out.extend([0xfc, digits[0], digits[1]]),
        0x1_0000..=0xff_ffff => out.extend([0xfd, digits[0], digits[1], digits[2]]),
        _ => out.extend([0xfe].into_iter().chain(digits)),
    }
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_of_any_length_comes_back_whole() {
        for length in [0, 250, 251, 0xffff, 0x1_0000, LARGEST_PACKET - 5, LARGEST_PACKET - 4, LARGEST_PACKET + 1] {
            let (value, mut counted) = (vec![7; length], Vec::new());
            push_counted(&value, &mut counted);
            let mut packets = Packets::new(Box::new(tokio::io::empty()));
            packets.queue_command(&[&counted[..1], &[], &counted[1..]]);
            let mut received = BytesMut::from(&packets.queued[..]);
            let message = Joiner::default().take_message(&mut received).unwrap();
            assert!(received.is_empty() && read_counted(&mut Unread(&message)) == Some(&value), "{length}");
        }
    }
}
