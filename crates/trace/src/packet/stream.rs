//! Joins the packets that the end of one piece of input has cut.

/// No packet is longer.
pub const LONGEST_PACKET: usize = 48;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stream {
    /// The start of a packet, or packets that wait for a later one.
    held: Vec<u8>,
    /// The offset of the first byte that no packet has used.
    offset: u64,
}

impl Stream {
    pub fn at(offset: u64) -> Stream {
        Stream {
            held: Vec::new(),
            offset,
        }
    }

    /// The offset of the next byte to be fed.
    pub fn end(&self) -> u64 {
        self.offset + self.held.len() as u64
    }

    /// The incomplete packet at the end, and its offset.
    pub fn rest(&self) -> Option<(&[u8], u64)> {
        (!self.held.is_empty()).then_some((&self.held, self.offset))
    }

    /// `consume` gets bytes and their offset, and says how many of them it is done with.
    /// It needs no more than `reach` bytes to get on.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        reach: usize,
        mut consume: impl FnMut(&[u8], u64) -> usize,
    ) {
        if !self.held.is_empty() {
            let old = self.held.len();
            self.held
                .extend_from_slice(&bytes[..bytes.len().min(reach)]);
            let used = consume(&self.held, self.offset);
            self.offset += used as u64;
            if used < old {
                debug_assert!(bytes.len() <= reach);
                self.held.drain(..used);
                return;
            }
            self.held.clear();
            bytes = &bytes[used - old..];
        }
        let used = consume(bytes, self.offset);
        self.offset += used as u64;
        self.held.extend_from_slice(&bytes[used..]);
    }
}
