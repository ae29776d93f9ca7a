//! The jitdump format, `jit-PID.dump`: where code was placed, and when.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek};
use std::ops::Range;
use std::sync::Arc;

use gimli::{Endianity, RunTimeEndian};
use rustc_hash::FxHashMap;

use crate::source::{c_string, invalid};

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 16;
/// A record's fixed fields and name. The code after them is skipped.
const MAX_KEPT: u64 = 4096;

/// The names that a JIT compiler gave to its code over time.
pub struct JitDump {
    /// By time.
    placements: Vec<JitCode>,
    processor_clock: bool,
}

/// A function, from the moment that it was placed until other code takes its addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitCode {
    pub time: u64,
    pub addresses: Range<u64>,
    /// `None` where several functions were, and nothing tells which one a sample is in.
    pub name: Option<Arc<[u8]>>,
}

impl JitDump {
    /// Reads every whole record: the writer may have been killed, or may still be running.
    pub fn read(input: impl Read + Seek) -> io::Result<JitDump> {
        let mut input = BufReader::with_capacity(1 << 16, input);
        let mut header = [0; FILE_HEADER];
        input
            .read_exact(&mut header)
            .map_err(|_| invalid("too short for a jitdump file"))?;
        let endian = match &header[..4] {
            b"DTiJ" => RunTimeEndian::Little,
            b"JiTD" => RunTimeEndian::Big,
            _ => return Err(invalid("not a jitdump file")),
        };
        let header_size = u64::from(endian.read_u32(&header[8..]));
        input.seek(io::SeekFrom::Start(header_size.max(FILE_HEADER as u64)))?;

        let mut placements = Vec::new();
        let mut names: FxHashMap<u64, Arc<[u8]>> = FxHashMap::default();
        let mut body = Vec::new();
        while let Some((kind, time)) = read_record(&mut input, endian, &mut body) {
            let field = |at: usize| endian.read_u64(&body[at..]);
            let (start, size, name) = match kind {
                CODE_LOAD if body.len() > 40 => {
                    let name = Arc::<[u8]>::from(c_string(&body, 40));
                    names.insert(field(32), name.clone());
                    (field(16), field(24), name)
                }
                CODE_MOVE if body.len() >= 48 => match names.get(&field(40)) {
                    Some(name) => (field(24), field(32), name.clone()),
                    None => continue,
                },
                _ => continue,
            };
            if let Some(end) = start.checked_add(size).filter(|_| size > 0) {
                placements.push(JitCode {
                    time,
                    addresses: start..end,
                    name: Some(name),
                });
            }
        }
        placements.sort_by_key(|placement| placement.time);
        Ok(JitDump {
            placements,
            processor_clock: endian.read_u64(&header[32..]) & 1 != 0,
        })
    }

    /// The code in order of time, each lying over all that came before. Unless the samples and
    /// the file both follow `CLOCK_MONOTONIC`, it is all there from time 0.
    pub fn code(self, samples_are_monotonic: bool) -> Vec<JitCode> {
        let mut code = self.placements;
        if samples_are_monotonic && !self.processor_clock {
            return code;
        }
        let reused = reused(&code);
        code.iter_mut().for_each(|it| it.time = 0);
        code.extend(reused.into_iter().map(|addresses| JitCode {
            time: 0,
            addresses,
            name: None,
        }));
        code
    }
}

/// The addresses that had more than one name.
fn reused(code: &[JitCode]) -> Vec<Range<u64>> {
    let mut edges: Vec<_> = code
        .iter()
        .flat_map(|it| {
            [
                (it.addresses.start, true, &it.name),
                (it.addresses.end, false, &it.name),
            ]
        })
        .collect();
    edges.sort_unstable_by_key(|&(address, opens, _)| (address, opens));
    let (mut open, mut ranges, mut since) = (BTreeMap::<_, usize>::new(), Vec::new(), None);
    for (address, opens, name) in edges {
        let count = open.entry(name).or_default();
        *count = if opens { *count + 1 } else { *count - 1 };
        if *count == 0 {
            open.remove(name);
        }
        match open.len() {
            2.. => since = since.or(Some(address)),
            _ => ranges.extend(since.take().map(|start| start..address)),
        }
    }
    ranges
}

/// The kind and time of the next record, with its beginning in `body`.
fn read_record(
    input: &mut BufReader<impl Read + Seek>,
    endian: RunTimeEndian,
    body: &mut Vec<u8>,
) -> Option<(u32, u64)> {
    let mut header = [0; RECORD_HEADER];
    input.read_exact(&mut header).ok()?;
    let size = u64::from(endian.read_u32(&header[4..])).checked_sub(RECORD_HEADER as u64)?;
    let kept = size.min(MAX_KEPT);
    body.resize(kept as usize, 0);
    input.read_exact(body).ok()?;
    input.seek_relative((size - kept) as i64).ok()?;
    Some((endian.read_u32(&header), endian.read_u64(&header[8..])))
}
