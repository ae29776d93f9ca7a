//! The symbols that simpleperf and hiperf store, for the code that they sampled.

use crate::bytes::{Cursor, Endian, until_nul};
use crate::features::{Feature, Features};
use crate::record::{HEADER_SIZE, Record, RecordType};

/// simpleperf and hiperf agree on these two types of file.
const KERNEL: u64 = 0;
const MODULE: u64 = 1;
const SIMPLEPERF_ELF: u64 = 2;
const SIMPLEPERF_DEX: u64 = 3;
/// An offset that simpleperf does not know.
const UNSET: u64 = u64::MAX;
/// Real lists have some tens of megabytes.
const MAX_KALLSYMS: usize = 1 << 30;

/// What a table's addresses are measured from. Sums wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressing {
    /// They are those of the samples.
    Kernel,
    /// They are an offset in the file, plus this.
    FileOffset(u64),
    /// They are the distance from the start of the mapping, plus this.
    MappingOffset(u64),
}

/// The sampled functions of one file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SymbolTable {
    /// The path that mappings use for the file.
    pub path: Vec<u8>,
    /// How to get from a sample to an address in `symbols`.
    pub addressing: Addressing,
    /// Each address, size and name. The size may be 0, and a Thumb address may be odd.
    pub symbols: Vec<(u64, u32, Vec<u8>)>,
}

impl SymbolTable {
    /// The sections that hold tables.
    pub const FEATURES: [Feature; 3] = [
        Feature::SIMPLEPERF_FILE,
        Feature::SIMPLEPERF_FILE2,
        Feature::HIPERF_SYMBOLS,
    ];

    /// Every table that is whole.
    pub fn all(features: &Features) -> Vec<Self> {
        let section = |feature| {
            Cursor::new(
                features.payload(feature).unwrap_or_default(),
                features.endian(),
            )
        };
        let [old, new, mut hiperf] = Self::FEATURES.map(section);
        let count = hiperf.u32().unwrap_or(0);
        entries(old)
            .filter_map(simpleperf_file)
            .chain(entries(new).filter_map(|entry| simpleperf_file2(entry.rest)))
            .chain((0..count).map_while(|_| hiperf_file(&mut hiperf)))
            .collect()
    }
}

fn entries(mut c: Cursor<'_>) -> impl Iterator<Item = Cursor<'_>> {
    std::iter::from_fn(move || Some(Cursor::new(sized(&mut c)?, c.endian)))
}

fn sized<'a>(c: &mut Cursor<'a>) -> Option<&'a [u8]> {
    let size = c.u32()?;
    c.take(size.into())
}

/// `address` lies at `offset` in a program's file, or in a module's memory.
fn simpleperf_addressing(kind: u64, address: u64, offset: Option<u64>) -> Option<Addressing> {
    let bias = offset
        .filter(|&it| it != UNSET)
        .map(|it| address.wrapping_sub(it));
    match (kind, bias) {
        (KERNEL, _) => Some(Addressing::Kernel),
        (SIMPLEPERF_ELF, Some(bias)) => Some(Addressing::FileOffset(bias)),
        (SIMPLEPERF_ELF | MODULE, _) => Some(Addressing::MappingOffset(bias.unwrap_or(address))),
        (SIMPLEPERF_DEX, _) => Some(Addressing::FileOffset(0)),
        _ => None,
    }
}

fn simpleperf_file(mut c: Cursor<'_>) -> Option<SymbolTable> {
    let (path, kind, address, count) = (c.c_string()?.to_vec(), c.u32()?, c.u64()?, c.u32()?);
    let symbol = |_| Some((c.u64()?, c.u32()?, c.c_string()?.to_vec()));
    let symbols = (0..count).map(symbol).collect::<Option<_>>()?;
    // The first versions end before the offset.
    let addressing = simpleperf_addressing(kind.into(), address, c.u64())?;
    Some(SymbolTable {
        path,
        addressing,
        symbols,
    })
}

fn simpleperf_file2(message: &[u8]) -> Option<SymbolTable> {
    let (mut path, mut kind, mut address, mut offset) = (&[][..], 0, 0, None);
    let mut symbols = Vec::new();
    for_each_field(message, |number, value| {
        match (number, value) {
            (1, Value::Bytes(text)) => path = text,
            (2, Value::Number(number)) => kind = number,
            (3, Value::Number(number)) => address = number,
            (4, Value::Bytes(symbol)) => symbols.push(simpleperf_symbol(symbol)?),
            // The details of an ELF file, and of a module.
            (6 | 7, Value::Bytes(details)) => {
                offset = Some(0);
                for_each_field(details, |number, value| {
                    if let (1, Value::Number(number)) = (number, value) {
                        offset = Some(number);
                    }
                    Some(())
                })?;
            }
            _ => {}
        }
        Some(())
    })?;
    let addressing = simpleperf_addressing(kind, address, offset)?;
    Some(SymbolTable {
        path: path.to_vec(),
        addressing,
        symbols,
    })
}

fn simpleperf_symbol(message: &[u8]) -> Option<(u64, u32, Vec<u8>)> {
    let (mut address, mut size, mut name) = (0, 0, &[][..]);
    for_each_field(message, |number, value| {
        match (number, value) {
            (1, Value::Number(number)) => address = number,
            (2, Value::Number(number)) => size = number.try_into().ok()?,
            (3, Value::Bytes(text)) => name = text,
            _ => {}
        }
        Some(())
    })?;
    Some((address, size, name.to_vec()))
}

enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Walks a protobuf message. `None` if it is damaged.
fn for_each_field<'a>(
    message: &'a [u8],
    mut visit: impl FnMut(u64, Value<'a>) -> Option<()>,
) -> Option<()> {
    let mut c = Cursor::new(message, Endian::Little);
    while !c.rest.is_empty() {
        let tag = varint(&mut c)?;
        let value = match tag & 7 {
            0 => Value::Number(varint(&mut c)?),
            1 => Value::Number(c.u64()?),
            2 => Value::Bytes(varint(&mut c).and_then(|size| c.take(size))?),
            5 => Value::Number(c.u32()?.into()),
            _ => return None,
        };
        visit(tag >> 3, value)?;
    }
    Some(())
}

fn varint(c: &mut Cursor<'_>) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let [byte] = c.array()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

fn hiperf_file(c: &mut Cursor<'_>) -> Option<SymbolTable> {
    let text = |c: &mut Cursor<'_>| Some(until_nul(sized(c)?).to_vec());
    let (path, kind, address, offset) = (text(c)?, c.u32()?, c.u64()?, c.u64()?);
    let (_build_id, count) = (sized(c)?, c.u32()?);
    let symbol = |_| Some((c.u64()?, c.u32()?, text(c)?));
    let symbols = (0..count).map(symbol).collect::<Option<_>>()?;
    let addressing = match kind.into() {
        KERNEL => Addressing::Kernel,
        MODULE => Addressing::MappingOffset(0),
        _ => Addressing::FileOffset(address.wrapping_sub(offset)),
    };
    Some(SymbolTable {
        path,
        addressing,
        symbols,
    })
}

/// Puts together simpleperf's copy of `/proc/kallsyms`, which is too long for one record.
#[derive(Default)]
pub struct KallsymsRecords {
    pieces: Vec<u8>,
}

impl KallsymsRecords {
    /// The text, if this record completes it.
    pub fn feed(&mut self, record: Record<'_>) -> Option<Vec<u8>> {
        let text = |whole: &[u8]| {
            let mut c = Cursor::new(whole, record.endian);
            let (kind, _size) = (c.u32()?, c.u32()?);
            (RecordType(kind) == RecordType::SIMPLEPERF_KERNEL_SYMBOLS).then_some(())?;
            Some(until_nul(sized(&mut c)?).to_vec())
        };
        match record.kind {
            RecordType::SIMPLEPERF_KERNEL_SYMBOLS => text(record.bytes),
            RecordType::SIMPLEPERF_SPLIT if self.pieces.len() < MAX_KALLSYMS => {
                self.pieces.extend_from_slice(&record.bytes[HEADER_SIZE..]);
                None
            }
            RecordType::SIMPLEPERF_SPLIT_END => text(&std::mem::take(&mut self.pieces)),
            _ => None,
        }
    }
}
