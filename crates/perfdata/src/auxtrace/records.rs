//! The records that announce, carry and label hardware trace.

use super::coresight::is_trace_id;
use crate::attr::Attr;
use crate::bytes::{Cursor, Encoder, Endian, until_nul};
use crate::events::SampleId;
use crate::record::{self, Record, RecordType};

/// The only type of `AUXTRACE_ERROR`.
const ERROR_OF_DECODER: u32 = 1;
const MESSAGE_CAPACITY: usize = 64;

/// `AUXTRACE`: a copy of part of a trace ring. See [`Held::payload`](crate::Held::payload).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Buffer {
    /// The number of bytes that follow the record, with up to 7 of padding.
    pub size: u64,
    /// Where they start among all that was written to the ring.
    pub offset: u64,
    /// A number that grows with time; for Intel PT, the TSC when the copy was made.
    pub reference: u64,
    /// The ring's number.
    pub ring: u32,
    /// The ring's thread. It means nothing if there is a `cpu`.
    pub tid: Option<u32>,
    /// The ring's CPU, unless the ring followed a thread.
    pub cpu: Option<u32>,
}

bitflags::bitflags! {
    /// `PERF_AUX_FLAG_*`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct SpanFlags: u64 {
        /// The ring was full, so trace is missing after this span.
        const TRUNCATED = 1 << 0;
        /// The ring was being overwritten, and the span's offset is that of its end.
        const OVERWRITE = 1 << 1;
        /// The span has gaps.
        const PARTIAL = 1 << 2;
        /// A sample collided with another.
        const COLLISION = 1 << 3;
        /// CoreSight trace of one CPU, without frames.
        const CORESIGHT_RAW = 1 << 8;
        const _ = !0;
    }
}

/// `AUX`: the hardware wrote a stretch of trace. Its [`SampleId`] names the CPU or thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// Its place, on the scale of [`Buffer::offset`].
    pub offset: u64,
    /// Its length in bytes.
    pub size: u64,
    /// What befell it.
    pub flags: SpanFlags,
}

/// `AUX_OUTPUT_HW_ID`: how the hardware labels the trace of the CPU in its [`SampleId`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HardwareId(pub u64);

impl HardwareId {
    /// CoreSight's label: a trace ID, and from Linux 6.12 the sink within which it is unique.
    /// `None` if the ID is a reserved one, or the label's major version is unknown.
    pub fn coresight(self) -> Option<(u8, Option<u32>)> {
        let (major, minor, id) = (self.0 >> 60, self.0 >> 56 & 0xf, self.0 as u8);
        let sink = (minor > 0).then_some((self.0 >> 8) as u32);
        (major == 0 && is_trace_id(id)).then_some((id, sink))
    }

    #[doc(hidden)]
    pub fn of_coresight(id: u8, sink: Option<u32>) -> Self {
        Self(u64::from(id) | sink.map_or(0, |sink| 1 << 56 | u64::from(sink) << 8))
    }
}

/// `AUXTRACE_ERROR`: a decoder lost the trace here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Failure<'a> {
    /// The decoder's number for the cause.
    pub code: u32,
    pub cpu: Option<u32>,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    /// The last known address, or 0.
    pub ip: u64,
    pub time: Option<u64>,
    /// At most 63 bytes.
    pub message: &'a [u8],
}

/// A decoded record about hardware trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum TraceRecord<'a> {
    Buffer(Buffer),
    Span(Span),
    HardwareId(HardwareId),
    /// `ITRACE_START`: the thread that was running when tracing began.
    Start {
        pid: u32,
        tid: u32,
    },
    Failure(Failure<'a>),
}

impl<'a> TraceRecord<'a> {
    /// Decodes `record`, if it is one of these and whole.
    pub fn parse(record: Record<'a>) -> Option<Self> {
        let body = || record.body();
        Some(match record.kind {
            RecordType::AUXTRACE => Self::Buffer(Buffer::parse(body())?),
            RecordType::AUX => Self::Span(Span::parse(body())?),
            RecordType::AUX_OUTPUT_HW_ID => Self::HardwareId(HardwareId(body().u64()?)),
            RecordType::ITRACE_START => {
                let mut c = body();
                let (pid, tid) = (c.u32()?, c.u32()?);
                Self::Start { pid, tid }
            }
            RecordType::AUXTRACE_ERROR => Self::Failure(Failure::parse(body())?),
            _ => return None,
        })
    }

    /// Appends the record. Those of the kernel end with the parts of `id` that `attr` asks for.
    #[doc(hidden)]
    pub fn encode(&self, id: &SampleId, attr: &Attr, endian: Endian, out: &mut Vec<u8>) {
        let kind = match self {
            Self::Buffer(_) => RecordType::AUXTRACE,
            Self::Span(_) => RecordType::AUX,
            Self::HardwareId(_) => RecordType::AUX_OUTPUT_HW_ID,
            Self::Start { .. } => RecordType::ITRACE_START,
            Self::Failure(_) => RecordType::AUXTRACE_ERROR,
        };
        record::encode(out, endian, kind, 0, |e| {
            match *self {
                Self::Buffer(buffer) => buffer.put(e),
                Self::Span(span) => e.words([span.offset, span.size, span.flags.bits()]),
                Self::HardwareId(id) => e.u64(id.0),
                Self::Start { pid, tid } => e.u32(pid).u32(tid),
                Self::Failure(failure) => failure.put(e),
            };
            if kind.is_from_kernel() {
                id.encode(attr, e);
            }
        });
    }
}

fn known(number: u32) -> Option<u32> {
    (number != u32::MAX).then_some(number)
}

fn stored(number: Option<u32>) -> u32 {
    number.unwrap_or(u32::MAX)
}

impl Buffer {
    #[doc(hidden)]
    pub fn new(ring: u32, tid: Option<u32>, cpu: Option<u32>, offset: u64) -> Self {
        Self {
            ring,
            tid,
            cpu,
            offset,
            ..Self::default()
        }
    }

    fn parse(mut c: Cursor<'_>) -> Option<Self> {
        Some(Self {
            size: c.u64()?,
            offset: c.u64()?,
            reference: c.u64()?,
            ring: c.u32()?,
            tid: known(c.u32()?),
            cpu: known(c.u32()?),
        })
    }

    fn put<'e, 'o>(self, e: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        e.words([self.size, self.offset, self.reference]);
        e.u32(self.ring).u32(stored(self.tid));
        e.u32(stored(self.cpu)).u32(0)
    }

    /// Appends the record with the size of `trace`, and then `trace`, padded.
    #[doc(hidden)]
    pub fn encode_with(mut self, trace: &[u8], endian: Endian, out: &mut Vec<u8>) {
        let size = trace.len().next_multiple_of(8);
        self.size = size as u64;
        record::encode(out, endian, RecordType::AUXTRACE, 0, |e| {
            self.put(e);
        });
        Encoder::new(out, endian).padded(trace, size);
    }
}

impl Span {
    #[doc(hidden)]
    pub fn new(offset: u64, size: u64, flags: SpanFlags) -> Self {
        Self {
            offset,
            size,
            flags,
        }
    }

    fn parse(mut c: Cursor<'_>) -> Option<Self> {
        let (offset, size, flags) = (c.u64()?, c.u64()?, c.u64()?);
        Some(Self::new(offset, size, SpanFlags::from_bits_retain(flags)))
    }
}

impl<'a> Failure<'a> {
    fn parse(mut c: Cursor<'a>) -> Option<Self> {
        let (_type, code) = (c.u32()?, c.u32()?);
        let (cpu, pid, tid) = (known(c.u32()?), known(c.u32()?), known(c.u32()?));
        let (format, ip) = (c.u32()?, c.u64()?);
        let time = c.u64_if(format > 0)?.filter(|time| *time != 0);
        Some(Self {
            code,
            cpu,
            pid,
            tid,
            ip,
            time,
            message: until_nul(&c.rest[..c.rest.len().min(MESSAGE_CAPACITY - 1)]),
        })
    }

    fn put<'e, 'o>(self, e: &'e mut Encoder<'o>) -> &'e mut Encoder<'o> {
        const FORMAT_WITH_TIME: u32 = 1;
        e.u32(ERROR_OF_DECODER).u32(self.code);
        for number in [self.cpu, self.pid, self.tid] {
            e.u32(stored(number));
        }
        e.u32(FORMAT_WITH_TIME).u64(self.ip);
        e.u64(self.time.unwrap_or(0))
            .c_string(&self.message[..self.message.len().min(MESSAGE_CAPACITY - 1)])
    }
}
