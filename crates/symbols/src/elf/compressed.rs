//! Debug sections, which are decompressed only as far as they are read.

use std::io::{Cursor, Read};
use std::sync::{Mutex, OnceLock};

use gimli::Reader as _;
use object::elf;

use super::Elf;
use crate::source::{Bytes, MAX_TABLE};

const MAX_EXPANDED: u64 = 4 << 30;
/// Deflate cannot exceed 1,032, and real debug data stays under 20.
const MAX_RATIO: u64 = 2048;
const STEP: u64 = 64 << 10;

pub(crate) enum DebugSection {
    Plain(Bytes),
    Compressed {
        size: u64,
        stream: Mutex<Stream>,
        whole: OnceLock<Option<Bytes>>,
    },
}

pub(crate) struct Stream {
    decoder: Box<dyn Read + Send>,
    output: Vec<u8>,
}

impl Stream {
    fn fill(&mut self, end: u64, size: u64) -> Option<()> {
        // The buffer grows with what the stream delivers, not with what its header claims.
        while (self.output.len() as u64) < end {
            let filled = self.output.len();
            self.output
                .resize(size.min(filled as u64 + STEP).try_into().ok()?, 0);
            if self.decoder.read_exact(&mut self.output[filled..]).is_err() {
                self.output.truncate(filled);
                self.decoder = Box::new(std::io::empty());
                return None;
            }
        }
        Some(())
    }
}

impl DebugSection {
    pub fn size(&self) -> u64 {
        match self {
            DebugSection::Plain(bytes) => bytes.len() as u64,
            DebugSection::Compressed { size, .. } => *size,
        }
    }

    pub fn slice(&self, offset: u64, length: u64) -> Option<Bytes> {
        match self {
            DebugSection::Plain(bytes) => bytes.slice(offset, length),
            DebugSection::Compressed { size, stream, .. } => {
                let end = offset.checked_add(length).filter(|end| end <= size)?;
                let mut stream = stream.lock().ok()?;
                stream.fill(end, *size)?;
                Some(Bytes::new(
                    stream.output[offset as usize..end as usize].to_vec(),
                ))
            }
        }
    }

    /// For sections that are never read by `slice`: this takes the stream's buffer.
    pub fn whole(&self) -> Option<&Bytes> {
        match self {
            DebugSection::Plain(bytes) => Some(bytes),
            DebugSection::Compressed {
                size,
                stream,
                whole,
            } => {
                let expand = || {
                    let mut stream = stream.lock().ok()?;
                    stream.fill(*size, *size)?;
                    Some(Bytes::new(std::mem::take(&mut stream.output)))
                };
                whole.get_or_init(expand).as_ref()
            }
        }
    }
}

impl Elf {
    /// `.debug_NAME`, mapped.
    pub fn debug_section(&self, name: &str) -> Option<DebugSection> {
        self.debug_section_by(name, |offset, size| self.source.map(offset, size))
    }

    /// All of `.debug_NAME`, in memory of our own.
    pub fn read_debug_section(&self, name: &str) -> Option<Bytes> {
        let read = |offset, size| self.source.read(offset, size).ok().map(Bytes::new);
        self.debug_section_by(name, read)?.whole().cloned()
    }

    fn debug_section_by(
        &self,
        name: &str,
        load: impl Fn(u64, u64) -> Option<Bytes>,
    ) -> Option<DebugSection> {
        let Some(section) = self.section(&format!(".debug_{name}")) else {
            let section = self.section(&format!(".zdebug_{name}"))?;
            let bytes = load(section.offset, section.size)?;
            let size = u64::from_be_bytes(*bytes.strip_prefix(b"ZLIB")?.first_chunk()?);
            return compressed(elf::ELFCOMPRESS_ZLIB, size, &bytes, 12);
        };
        let bytes = load(section.offset, section.size)?;
        if !section.has(elf::SHF_COMPRESSED) {
            return Some(DebugSection::Plain(bytes));
        }
        let word = self.address_size();
        let mut header = self.reader(&bytes);
        let method = elf::CompressionType(header.read_u32().ok()?);
        header.skip(usize::from(word) - 4).ok()?;
        compressed(
            method,
            header.read_address(word).ok()?,
            &bytes,
            3 * u64::from(word),
        )
    }

    /// MiniDebugInfo: an ELF file of symbols, compressed into `.gnu_debugdata`.
    pub fn mini_debug_info(&self) -> Option<Elf> {
        const MAX_DICTIONARY_KIB: u32 = 256 << 10;
        let packed = self.read_section(self.section(".gnu_debugdata")?)?;
        let limit = MAX_TABLE.min(packed.len() as u64 * MAX_RATIO);
        let decoder = lzma_rust2::XzReader::new_mem_limit(&packed[..], false, MAX_DICTIONARY_KIB);
        let mut bytes = Vec::new();
        decoder.take(limit).read_to_end(&mut bytes).ok()?;
        Elf::from_bytes(bytes).ok()
    }
}

fn compressed(
    method: elf::CompressionType,
    size: u64,
    section: &Bytes,
    header_size: u64,
) -> Option<DebugSection> {
    let packed = (section.len() as u64).checked_sub(header_size)?;
    if size > MAX_EXPANDED.min(packed.saturating_mul(MAX_RATIO)) {
        return None;
    }
    let input = Cursor::new(section.slice(header_size, packed)?);
    let decoder: Box<dyn Read + Send> = match method {
        elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(input)),
        elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(input).ok()?),
        _ => return None,
    };
    let stream = Mutex::new(Stream {
        decoder,
        output: Vec::new(),
    });
    Some(DebugSection::Compressed {
        size,
        stream,
        whole: OnceLock::new(),
    })
}
