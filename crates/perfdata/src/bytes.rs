//! Reading and writing fields in a recording's byte order.

/// The byte order of a recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endian {
    /// Least significant byte first.
    Little,
    /// Most significant byte first.
    Big,
}

macro_rules! integer_codec {
    ($type:ty, $decode:ident, $encode:ident) => {
        /// Decodes an integer stored in this order.
        #[inline]
        pub fn $decode(self, bytes: [u8; size_of::<$type>()]) -> $type {
            match self {
                Self::Little => <$type>::from_le_bytes(bytes),
                Self::Big => <$type>::from_be_bytes(bytes),
            }
        }

        /// Encodes an integer in this order.
        #[inline]
        pub fn $encode(self, value: $type) -> [u8; size_of::<$type>()] {
            match self {
                Self::Little => value.to_le_bytes(),
                Self::Big => value.to_be_bytes(),
            }
        }
    };
}

impl Endian {
    /// The order of the running machine, which is also that of its kernel's records.
    pub const NATIVE: Self = if cfg!(target_endian = "big") {
        Self::Big
    } else {
        Self::Little
    };

    integer_codec!(u16, u16, u16_bytes);
    integer_codec!(u32, u32, u32_bytes);
    integer_codec!(u64, u64, u64_bytes);
}

/// Reads fields from the front of a slice. Every read is `None` past its end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    pub rest: &'a [u8],
    pub endian: Endian,
}

impl<'a> Cursor<'a> {
    #[inline]
    pub fn new(rest: &'a [u8], endian: Endian) -> Self {
        Self { rest, endian }
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (head, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(*head)
    }

    #[inline]
    pub fn u16(&mut self) -> Option<u16> {
        self.array().map(|bytes| self.endian.u16(bytes))
    }

    #[inline]
    pub fn u32(&mut self) -> Option<u32> {
        self.array().map(|bytes| self.endian.u32(bytes))
    }

    #[inline]
    pub fn u64(&mut self) -> Option<u64> {
        self.array().map(|bytes| self.endian.u64(bytes))
    }
}

/// Appends fields to a buffer.
pub(crate) struct Encoder<'a> {
    pub out: &'a mut Vec<u8>,
    pub endian: Endian,
}

impl<'a> Encoder<'a> {
    pub fn new(out: &'a mut Vec<u8>, endian: Endian) -> Self {
        Self { out, endian }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.out.extend_from_slice(bytes);
        self
    }

    pub fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&self.endian.u16_bytes(value))
    }

    pub fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&self.endian.u32_bytes(value))
    }

    pub fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&self.endian.u64_bytes(value))
    }
}
