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

    #[inline]
    pub fn u64_if(&mut self, present: bool) -> Option<Option<u64>> {
        if present {
            self.u64().map(Some)
        } else {
            Some(None)
        }
    }

    #[inline]
    pub fn take(&mut self, length: u64) -> Option<&'a [u8]> {
        let (head, rest) = self.rest.split_at_checked(usize::try_from(length).ok()?)?;
        self.rest = rest;
        Some(head)
    }

    #[inline]
    pub fn words(&mut self, count: u64) -> Option<Words<'a>> {
        Some(Words::new(self.take(count.checked_mul(8)?)?, self.endian))
    }

    pub fn c_string(&mut self) -> Option<&'a [u8]> {
        let length = memchr::memchr(0, self.rest)?;
        Some(&self.take(length as u64 + 1)?[..length])
    }

    /// A feature's string: a length, then that many bytes of NUL-padded text.
    pub fn sized_string(&mut self) -> Option<String> {
        let length = self.u32()?;
        Some(String::from_utf8_lossy(until_nul(self.take(length.into())?)).into_owned())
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

    pub fn u64_if(&mut self, present: bool, value: Option<u64>) -> &mut Self {
        if present {
            self.u64(value.unwrap_or(0))
        } else {
            self
        }
    }

    pub fn words(&mut self, words: impl IntoIterator<Item = u64>) -> &mut Self {
        for word in words {
            self.u64(word);
        }
        self
    }

    pub fn copy_words(&mut self, words: Words<'_>) -> &mut Self {
        match words.endian == self.endian {
            true => self.bytes(words.words.as_flattened()),
            false => self.words(words.iter()),
        }
    }

    /// Writes `bytes` and then zeros, `length` bytes in all.
    pub fn padded(&mut self, bytes: &[u8], length: usize) -> &mut Self {
        let end = self.out.len() + length;
        self.bytes(bytes).out.resize(end, 0);
        self
    }

    pub fn c_string(&mut self, text: &[u8]) -> &mut Self {
        self.padded(text, (text.len() + 1).next_multiple_of(8))
    }

    pub fn sized_string(&mut self, text: &str) -> &mut Self {
        let length = (text.len() + 1).next_multiple_of(8);
        self.u32(length as u32).padded(text.as_bytes(), length)
    }
}

pub(crate) fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// An array of 64-bit words inside a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Words<'a> {
    words: &'a [[u8; 8]],
    endian: Endian,
}

impl<'a> Words<'a> {
    /// The whole words in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self {
            words: bytes.as_chunks().0,
            endian,
        }
    }

    /// The number of words.
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The word at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> Option<u64> {
        self.words.get(index).map(|word| self.endian.u64(*word))
    }

    /// Every word, in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + use<'a> {
        let endian = self.endian;
        self.words.iter().map(move |word| endian.u64(*word))
    }

    pub(crate) fn endian(&self) -> Endian {
        self.endian
    }
}
