//! What all records share: a type, flags and a size.

use crate::bytes::{Cursor, Encoder, Endian};

/// Declares an open set of wire numbers, so that unknown ones survive.
macro_rules! named_numbers {
    ($type:ident: $($name:ident = $value:literal),+ $(,)?) => {
        #[allow(missing_docs)]
        impl $type {
            $(pub const $name: Self = Self($value);)+

            /// perf's name for this number, if it has one.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($value => Some(stringify!($name)),)+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use named_numbers;

/// The type of a record: `PERF_RECORD_*`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordType(pub u32);

named_numbers! { RecordType:
    MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8,
    SAMPLE = 9, MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14,
    SWITCH_CPU_WIDE = 15, NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19,
    TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21, CALLCHAIN_DEFERRED = 22, ATTR = 64,
    EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68, ID_INDEX = 69,
    AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73, CPU_MAP = 74,
    STAT_CONFIG = 75, STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78, TIME_CONV = 79,
    FEATURE = 80, COMPRESSED = 81, FINISHED_INIT = 82, COMPRESSED2 = 83, BPF_METADATA = 84,
    SIMPLEPERF_KERNEL_SYMBOLS = 0x8001, SIMPLEPERF_SPLIT = 0x8004, SIMPLEPERF_SPLIT_END = 0x8005,
}

impl RecordType {
    /// Not a record, but a piece of what follows one: see [`Records::with_payloads`](crate::Records::with_payloads).
    #[doc(hidden)]
    pub const PAYLOAD: Self = Self(u32::MAX);

    /// Whether the kernel defines this type. Only such records carry an event ID and a time.
    #[inline]
    pub fn is_from_kernel(self) -> bool {
        self.0 < Self::ATTR.0
    }

    #[inline]
    pub(crate) fn is_compressed(self) -> bool {
        matches!(self, Self::COMPRESSED | Self::COMPRESSED2)
    }
}

/// The privilege level that a sample or a mapping belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum CpuMode {
    Unknown = 0,
    Kernel = 1,
    User = 2,
    Hypervisor = 3,
    GuestKernel = 4,
    GuestUser = 5,
}

impl CpuMode {
    /// The mode in a record's `misc` flags.
    #[inline]
    pub fn from_misc(misc: u16) -> Self {
        match misc & 7 {
            1 => Self::Kernel,
            2 => Self::User,
            3 => Self::Hypervisor,
            4 => Self::GuestKernel,
            5 => Self::GuestUser,
            _ => Self::Unknown,
        }
    }
}

pub(crate) const HEADER_SIZE: usize = 8;

/// One record, not yet decoded.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Its type.
    pub kind: RecordType,
    /// `PERF_RECORD_MISC_*` flags.
    pub misc: u16,
    /// All of its bytes, with the header.
    pub bytes: &'a [u8],
    /// Their order.
    pub endian: Endian,
}

impl<'a> Record<'a> {
    /// The record at the start of `bytes`, if it is all there.
    #[inline]
    pub fn at(bytes: &'a [u8], endian: Endian) -> Option<Self> {
        let (kind, misc, size) = header(bytes, endian)?;
        let bytes = bytes.get(..size).filter(|_| size >= HEADER_SIZE)?;
        Some(Self {
            kind,
            misc,
            bytes,
            endian,
        })
    }

    /// The records that fill `bytes`, up to the first that is not whole.
    pub fn all(mut bytes: &'a [u8], endian: Endian) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let record = Self::at(bytes, endian)?;
            bytes = &bytes[record.bytes.len()..];
            Some(record)
        })
    }

    /// The privilege level in its flags.
    #[inline]
    pub fn mode(&self) -> CpuMode {
        CpuMode::from_misc(self.misc)
    }

    /// The size of what follows it without being counted in its header.
    #[inline]
    #[doc(hidden)]
    pub fn payload_size(&self) -> u64 {
        match self.kind {
            RecordType::AUXTRACE => self.body().u64().unwrap_or(0),
            RecordType::TRACING_DATA if self.inner_tracing_data().is_none() => {
                u64::from(self.body().u32().unwrap_or(0)).next_multiple_of(8)
            }
            _ => 0,
        }
    }

    /// Appends a copy that ends in one more word, unless that outgrows a record.
    #[doc(hidden)]
    pub fn copy_with_word(&self, word: u64, out: &mut Vec<u8>) {
        encode(out, self.endian, self.kind, self.misc, |e| {
            e.bytes(self.body().rest).u64(word);
        });
    }

    /// simpleperf puts the tracepoint formats inside this record, where perf puts them after it.
    pub(crate) fn inner_tracing_data(&self) -> Option<&'a [u8]> {
        let data = self.bytes.get(HEADER_SIZE + 4..)?;
        (self.kind == RecordType::TRACING_DATA && data.len() > 4).then_some(data)
    }

    #[inline]
    pub(crate) fn body(&self) -> Cursor<'a> {
        Cursor::new(&self.bytes[HEADER_SIZE..], self.endian)
    }

    #[inline]
    pub(crate) fn u64_at(&self, offset: usize) -> Option<u64> {
        Cursor::new(self.bytes.get(offset..)?, self.endian).u64()
    }
}

#[inline]
pub(crate) fn header(bytes: &[u8], endian: Endian) -> Option<(RecordType, u16, usize)> {
    let mut c = Cursor::new(bytes.first_chunk::<HEADER_SIZE>()?, endian);
    Some((RecordType(c.u32()?), c.u16()?, c.u16()?.into()))
}

/// Appends a record whose body `fill` writes. One that outgrows the 16-bit size field is
/// left out, and the result is `false`.
pub(crate) fn encode(
    out: &mut Vec<u8>,
    endian: Endian,
    kind: RecordType,
    misc: u16,
    fill: impl FnOnce(&mut Encoder<'_>),
) -> bool {
    let start = out.len();
    fill(Encoder::new(out, endian).u32(kind.0).u16(misc).u16(0));
    let size = u16::try_from(out.len() - start);
    match size {
        Ok(size) => out[start + 6..start + 8].copy_from_slice(&endian.u16_bytes(size)),
        Err(_) => out.truncate(start),
    }
    size.is_ok()
}
