//! Dynamixel Protocol 2.0, in both directions.

use crc::{CRC_16_UMTS, Crc, Digest};
use rgbs_core::HAND;

pub const HEADER: [u8; 4] = [0xFF, 0xFF, 0xFD, 0x00];
pub const BROADCAST: u8 = 0xFE;

pub const PING: u8 = 0x01;
pub const READ: u8 = 0x02;
pub const WRITE: u8 = 0x03;
pub const REBOOT: u8 = 0x08;
pub const STATUS: u8 = 0x55;
pub const SYNC_READ: u8 = 0x82;
pub const SYNC_WRITE: u8 = 0x83;
pub const FAST_SYNC_READ: u8 = 0x8A;

/// In a status's error byte: the servo has a hardware error, but the data is good. The other bits are a number.
pub const ALERT: u8 = 0x80;
/// The most that a packet's length field may say. The Dynamixel SDK has the same limit.
pub const MAX_LENGTH: usize = 1024;

/// Header, ID and length.
const PREFIX: usize = 7;
/// Inside a packet this is followed by an extra 0xFD, so that it cannot be taken for a header.
const STUFFED: [u8; 3] = [0xFF, 0xFF, 0xFD];
/// A servo's block in a fast reply holds its error, ID and CRC beside the data.
const BLOCK_OVERHEAD: usize = 4;

static CRC: Crc<u16> = Crc::<u16>::new(&CRC_16_UMTS);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Packet<'a> {
    Instruction {
        id: u8,
        code: u8,
        parameters: &'a [u8],
    },
    /// One servo's answer: a status packet, or its block of a fast reply.
    Status {
        id: u8,
        error: u8,
        data: &'a [u8],
    },
}

impl Packet<'_> {
    pub fn encode(self, out: &mut Vec<u8>) {
        let (id, first, rest): (_, &[u8], _) = match self {
            Self::Instruction { id, code, parameters } => (id, &[code], parameters),
            Self::Status { id, error, data } => (id, &[STATUS, error], data),
        };
        let start = out.len();
        out.extend(HEADER);
        out.extend([id, 0, 0]);
        for &byte in first.iter().chain(rest) {
            out.push(byte);
            if out.ends_with(&STUFFED) {
                out.push(0xFD);
            }
        }
        let length = (out.len() + 2 - start - PREFIX) as u16;
        out[start + PREFIX - 2..start + PREFIX].copy_from_slice(&length.to_le_bytes());
        out.extend(CRC.checksum(&out[start..]).to_le_bytes());
    }
}

/// Asks `ids` for `count` bytes each. They answer in that order.
pub fn sync_read(out: &mut Vec<u8>, fast: bool, address: usize, count: usize, ids: &[u8]) {
    broadcast(out, if fast { FAST_SYNC_READ } else { SYNC_READ }, address, count, ids);
}

/// Writes the low `size` bytes of each servo's value. Nothing answers, so a refusal shows only on reading back.
/// Appends nothing if there are no values.
pub fn sync_write(out: &mut Vec<u8>, address: usize, size: usize, values: impl IntoIterator<Item = (u8, i32)>) {
    let entry = |(id, value): (u8, i32)| [id].into_iter().chain(value.to_le_bytes().into_iter().take(size));
    let entries: Vec<u8> = values.into_iter().flat_map(entry).collect();
    if !entries.is_empty() {
        broadcast(out, SYNC_WRITE, address, size, &entries);
    }
}

fn broadcast(out: &mut Vec<u8>, code: u8, address: usize, count: usize, rest: &[u8]) {
    let parameters = [&(address as u16).to_le_bytes(), &(count as u16).to_le_bytes(), rest].concat();
    Packet::Instruction { id: BROADCAST, code, parameters: &parameters }.encode(out);
}

/// The one packet with which `asked` servos answer a fast sync read. It is not stuffed, and it stops short if there
/// are fewer `blocks`, each of which is an ID, an error byte and the data.
pub fn fast_reply<'a>(out: &mut Vec<u8>, asked: usize, blocks: impl IntoIterator<Item = (u8, u8, &'a [u8])>) {
    let (mut crc, mut summed) = (CRC.digest(), out.len());
    for (index, (id, error, data)) in blocks.into_iter().enumerate() {
        if index == 0 {
            let [low, high] = ((1 + asked * (data.len() + BLOCK_OVERHEAD)) as u16).to_le_bytes();
            out.extend(HEADER);
            out.extend([BROADCAST, low, high, STATUS]);
        }
        out.extend([error, id]);
        out.extend(data);
        crc.update(&out[summed..]);
        summed = out.len();
        out.extend(crc.clone().finalize().to_le_bytes());
    }
}

/// Where the first header in `bytes` starts.
pub(crate) fn find_header(bytes: &[u8]) -> Option<usize> {
    bytes.windows(HEADER.len()).position(|window| window == HEADER)
}

/// Finds the packets in a stream, and drops whatever fails its CRC. A fast reply must be from all sixteen servos,
/// since only that tells the size of its blocks.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    unstuffed: Vec<u8>,
    fast: Option<FastReply>,
}

struct FastReply {
    /// Each block's CRC covers the whole packet up to there.
    crc: Digest<'static, u16>,
    block_size: usize,
    blocks_left: usize,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8], mut found: impl FnMut(Packet)) {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.extend(bytes);
        let mut rest = &buffer[..];
        while let Some(used) = self.next(rest, &mut found) {
            rest = &rest[used..];
        }
        buffer.drain(..buffer.len() - rest.len());
        self.buffer = buffer;
    }

    /// How many bytes wait for the rest of their packet. There are never more than one packet's.
    pub fn waiting(&self) -> usize {
        self.buffer.len()
    }

    /// Returns how many bytes it is done with, or `None` if it needs more.
    fn next(&mut self, bytes: &[u8], found: &mut impl FnMut(Packet)) -> Option<usize> {
        if let Some(reply) = &mut self.fast {
            let (block, crc) = bytes.get(..reply.block_size)?.split_at(reply.block_size - 2);
            reply.crc.update(block);
            if reply.crc.clone().finalize().to_le_bytes() != crc {
                // The reply may have stopped short, and then these bytes start the next one.
                self.fast = None;
                return Some(0);
            }
            reply.crc.update(crc);
            reply.blocks_left -= 1;
            found(Packet::Status { id: block[1], error: block[0], data: &block[2..] });
            self.fast.take_if(|reply| reply.blocks_left == 0);
            return Some(block.len() + crc.len());
        }
        let prefix: &[u8; PREFIX + 1] = bytes.first_chunk()?;
        let [.., id, low, high, code] = *prefix;
        let length = usize::from(u16::from_le_bytes([low, high]));
        if !prefix.starts_with(&HEADER) || !(3..=MAX_LENGTH).contains(&length) {
            return Some(1);
        }
        if (id, code) == (BROADCAST, STATUS) {
            let (mut crc, block_size) = (CRC.digest(), (length - 1) / HAND);
            crc.update(prefix);
            if block_size >= BLOCK_OVERHEAD && block_size * HAND == length - 1 {
                self.fast = Some(FastReply { crc, block_size, blocks_left: HAND });
            }
            return Some(prefix.len());
        }
        let Some(packet) = bytes.get(..PREFIX + length) else {
            // Stuffing keeps headers out of a packet, so one here means that this packet was cut short.
            return find_header(&bytes[1..]).map(|at| at + 1);
        };
        let (covered, crc) = packet.split_at(packet.len() - 2);
        if CRC.checksum(covered).to_le_bytes() != crc {
            return Some(1);
        }
        let body = &covered[PREFIX..];
        self.unstuffed.clear();
        self.unstuffed.extend((0..body.len()).filter(|&at| !body[..at].ends_with(&STUFFED)).map(|at| body[at]));
        match self.unstuffed[..] {
            [STATUS, error, ref data @ ..] => found(Packet::Status { id, error, data }),
            _ => found(Packet::Instruction { id, code, parameters: &self.unstuffed[1..] }),
        }
        Some(packet.len())
    }
}
