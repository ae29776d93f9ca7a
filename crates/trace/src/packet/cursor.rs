//! Reads the fields of one packet. `None` means that its bytes have not all arrived.

#[derive(Clone)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    used: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Cursor { bytes, used: 0 }
    }

    pub fn used(&self) -> usize {
        self.used
    }

    #[inline]
    pub fn peek(&self) -> Option<u8> {
        self.bytes.get(self.used).copied()
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.used += 1;
        Some(byte)
    }

    /// A little-endian number of up to 8 bytes.
    #[inline]
    pub fn number(&mut self, size: usize) -> Option<u64> {
        let mut bytes = [0; 8];
        bytes[..size].copy_from_slice(self.bytes.get(self.used..self.used + size)?);
        self.used += size;
        Some(u64::from_le_bytes(bytes))
    }

    /// New low bits for `old`, seven to a byte whose top bit says that more follow. The byte
    /// that reaches `width` bits is the last, and may use all eight.
    pub fn low_bits(&mut self, old: u64, width: u32) -> Option<u64> {
        let (mut value, mut shift) = (0, 0);
        while width - shift > 8 {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            shift += 7;
            if byte & 0x80 == 0 {
                return Some(old >> shift << shift | value);
            }
        }
        Some((value | u64::from(self.byte()?) << shift) & u64::MAX >> (64 - width))
    }

    /// A number of up to 32 bits in that encoding.
    pub fn varying(&mut self) -> Option<u32> {
        self.low_bits(0, 32).map(|value| value as u32)
    }
}
