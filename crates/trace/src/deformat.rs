//! CoreSight frames: the 16-byte units in which a trace sink interleaves its sources.

const FRAME: usize = 16;
const FULL_SYNC: [u8; 4] = [0xff, 0xff, 0xff, 0x7f];
const HALF_SYNC: [u8; 2] = [0xff, 0x7f];
/// A DSTREAM probe ends each block of its capture with 8 bytes of its own.
const DSTREAM_BLOCK: usize = 512;
const DSTREAM_PAYLOAD: usize = 504;
/// The ID of padding, and of bytes whose source is not known yet.
const NO_SOURCE: u8 = 0;
/// IDs from here up mark triggers and flushes.
const FIRST_RESERVED_ID: u8 = 0x70;
const RUN_CAPACITY: usize = 4096;

/// How a capture holds its sources' bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Framing {
    /// No frames: the bytes of the one source with this ID, as TRBE writes them.
    Raw(u8),
    /// Frames from the first byte on, as an ETB, ETF or ETR stores them.
    Memory,
    /// The output of a trace port: frames after the first sync word, and sync words among them.
    Tpiu,
    /// A trace port as a DSTREAM probe stores it.
    Dstream,
}

impl Framing {
    /// Tells a trace port's frames from those in memory, by the start of a capture. Only a port
    /// sends sync words one at a time.
    pub fn detect(start: &[u8]) -> Framing {
        let words = memchr::memmem::find_iter(start, &FULL_SYNC);
        let is_barrier = |at: usize| {
            start[at - at % FRAME..]
                .chunks(4)
                .take(4)
                .all(|word| word == FULL_SYNC)
        };
        // One alone, unless it comes first, is more likely damage.
        let mut single = words.filter(|&at| !is_barrier(at) && !start[..at].ends_with(&[0xff]));
        match (single.next(), single.next()) {
            (Some(0), _) | (_, Some(_)) => Framing::Tpiu,
            _ => Framing::Memory,
        }
    }
}

/// What a [`Deformatter`] finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Piece<'a> {
    /// The next bytes of one source.
    Run {
        /// The source's trace ID.
        id: u8,
        /// The bytes.
        bytes: &'a [u8],
    },
    /// Bytes of every source may be missing here: reset their decoders. Linux writes such a
    /// barrier where a buffer wrapped.
    Barrier,
}

/// Takes a capture apart into the bytes of each source.
///
/// ```
/// use corescope_trace::{Deformatter, Framing, Piece};
///
/// let frame = [0x21, 1, 2, 3, 0x01, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
/// let mut found = Vec::new();
/// Deformatter::new(Framing::Memory).feed(&frame, |piece| {
///     if let Piece::Run { id, bytes } = piece {
///         found.push((id, bytes.to_vec()));
///     }
/// });
/// assert_eq!(found, [(0x10, vec![1, 2, 3])]);
/// ```
#[derive(Clone, Debug)]
pub struct Deformatter {
    framing: Framing,
    /// The start of a frame that the input so far has left incomplete.
    partial: [u8; FRAME],
    partial_len: usize,
    /// The last four bytes from a port, the latest on top.
    recent: u32,
    port_is_aligned: bool,
    offset_in_block: usize,
    run: Run,
}

/// Gathers the bytes of one source over many frames.
#[derive(Clone, Debug)]
struct Run {
    id: u8,
    bytes: Box<[u8; RUN_CAPACITY + FRAME]>,
    len: usize,
}

impl Deformatter {
    /// A deformatter at the start of a capture.
    pub fn new(framing: Framing) -> Deformatter {
        let bytes = Box::new([0; RUN_CAPACITY + FRAME]);
        Deformatter {
            framing,
            partial: [0; FRAME],
            partial_len: 0,
            recent: 0,
            port_is_aligned: false,
            offset_in_block: 0,
            run: Run {
                id: NO_SOURCE,
                bytes,
                len: 0,
            },
        }
    }

    /// Starts over, for a capture that does not continue the last.
    pub fn reset(&mut self) {
        *self = Deformatter::new(self.framing);
    }

    /// Reads the next bytes of the capture, which may be cut anywhere. Padding, and bytes
    /// before the first trace ID, are dropped.
    pub fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(Piece)) {
        match self.framing {
            Framing::Raw(_) if bytes.is_empty() => {}
            Framing::Raw(id) => found(Piece::Run { id, bytes }),
            Framing::Memory => self.feed_memory(bytes, &mut found),
            Framing::Tpiu => self.feed_port(bytes, &mut found),
            Framing::Dstream => {
                while !bytes.is_empty() {
                    let in_payload = self.offset_in_block < DSTREAM_PAYLOAD;
                    let end = if in_payload {
                        DSTREAM_PAYLOAD
                    } else {
                        DSTREAM_BLOCK
                    };
                    let part;
                    (part, bytes) = bytes.split_at(bytes.len().min(end - self.offset_in_block));
                    self.offset_in_block = (self.offset_in_block + part.len()) % DSTREAM_BLOCK;
                    if in_payload {
                        self.feed_port(part, &mut found);
                    }
                }
            }
        }
        self.run.flush(&mut found);
    }

    fn feed_memory(&mut self, mut bytes: &[u8], found: &mut impl FnMut(Piece)) {
        if self.partial_len > 0 {
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(FRAME - self.partial_len));
            self.partial[self.partial_len..][..part.len()].copy_from_slice(part);
            self.partial_len += part.len();
            if self.partial_len < FRAME {
                return;
            }
            self.run.add_frame(&self.partial, found);
        }
        let (frames, rest) = bytes.as_chunks();
        for frame in frames {
            self.run.add_frame(frame, found);
        }
        self.partial[..rest.len()].copy_from_slice(rest);
        self.partial_len = rest.len();
    }

    fn feed_port(&mut self, mut bytes: &[u8], found: &mut impl FnMut(Piece)) {
        while let Some((&byte, rest)) = bytes.split_first() {
            if self.port_is_aligned
                && self.partial_len == 0
                && let Some((frame, rest)) = bytes.split_first_chunk::<FRAME>()
                && is_frame(frame)
            {
                self.run.add_frame(frame, found);
                self.recent = u32::from_le_bytes([frame[12], frame[13], frame[14], frame[15]]);
                bytes = rest;
            } else {
                self.add_port_byte(byte, found);
                bytes = rest;
            }
        }
    }

    fn add_port_byte(&mut self, byte: u8, found: &mut impl FnMut(Piece)) {
        self.recent = self.recent >> 8 | u32::from(byte) << 24;
        if self.recent.to_le_bytes() == FULL_SYNC {
            // Its first three bytes were taken for the start of a frame.
            if self.port_is_aligned && self.partial_len != FULL_SYNC.len() - 1 {
                self.run.break_off(found);
            }
            (self.port_is_aligned, self.partial_len) = (true, 0);
        } else if self.port_is_aligned {
            self.partial[self.partial_len] = byte;
            self.partial_len += 1;
            if self.partial_len.is_multiple_of(2)
                && self.partial[..self.partial_len].ends_with(&HALF_SYNC)
            {
                self.partial_len -= HALF_SYNC.len();
            } else if self.partial_len == FRAME {
                self.partial_len = 0;
                self.port_is_aligned = is_frame(&self.partial);
                self.run.add_frame(&self.partial, found);
            }
        }
    }
}

/// No frame holds `ff` at an even offset, so that sync words cannot be taken for data.
fn is_frame(bytes: &[u8; FRAME]) -> bool {
    bytes.iter().step_by(2).all(|&byte| byte != 0xff)
}

impl Run {
    /// An even byte is an ID if its low bit is set. The last byte holds one bit for each even
    /// byte: the low bit of data, or whether an ID applies only after the next byte.
    #[inline(always)]
    fn add_frame(&mut self, frame: &[u8; FRAME], found: &mut impl FnMut(Piece)) {
        const EVEN_LOW_BITS: u128 = u128::MAX / 0xffff;
        if self.len >= RUN_CAPACITY {
            self.flush(found);
        }
        let whole = u128::from_le_bytes(*frame);
        if whole & EVEN_LOW_BITS != 0 {
            return self.add_frame_with_ids(frame, found);
        }
        // Moves bit n of a nibble to bit 16 n.
        let spread =
            |nibble: u8| u128::from((u64::from(nibble) * 0x2000_4000_8001) & EVEN_LOW_BITS as u64);
        let data = whole | spread(frame[15] & 0xf) | spread(frame[15] >> 4) << 64;
        self.bytes[self.len..][..FRAME].copy_from_slice(&data.to_le_bytes());
        self.len += FRAME - 1;
    }

    #[inline(never)]
    fn add_frame_with_ids(&mut self, frame: &[u8; FRAME], found: &mut impl FnMut(Piece)) {
        if !is_frame(frame) {
            return self.break_off(found);
        }
        for (index, &[even, odd]) in frame.as_chunks().0.iter().enumerate() {
            let flag = frame[15] >> index & 1;
            let (is_id, has_odd) = (even & 1 == 1, index < 7);
            if !is_id {
                self.push(even | flag);
            } else if flag == 0 {
                self.switch_to(even >> 1, found);
            }
            if has_odd {
                self.push(odd);
            }
            if is_id && flag == 1 {
                self.switch_to(even >> 1, found);
            }
        }
    }

    fn push(&mut self, byte: u8) {
        self.bytes[self.len] = byte;
        self.len += 1;
    }

    fn switch_to(&mut self, id: u8, found: &mut impl FnMut(Piece)) {
        if id != self.id {
            self.flush(found);
            self.id = id;
        }
    }

    fn break_off(&mut self, found: &mut impl FnMut(Piece)) {
        self.switch_to(NO_SOURCE, found);
        found(Piece::Barrier);
    }

    fn flush(&mut self, found: &mut impl FnMut(Piece)) {
        let bytes = &self.bytes[..std::mem::take(&mut self.len)];
        if !bytes.is_empty() && self.id != NO_SOURCE && self.id < FIRST_RESERVED_ID {
            found(Piece::Run { id: self.id, bytes });
        }
    }
}
