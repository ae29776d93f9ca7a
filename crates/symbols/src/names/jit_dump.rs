//! The jitdump format, `jit-PID.dump`: where code was placed, and when.

use std::io::{self, BufReader, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use gimli::{Endianity, RunTimeEndian};
use rustc_hash::FxHashMap;

use super::Symbol;
use crate::source::{c_string, invalid, open_regular};

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const FILE_HEADER: usize = 40;
const RECORD_HEADER: usize = 16;
/// A record's fixed fields and name. The code after them is skipped.
const MAX_KEPT: u64 = 4096;

/// The names that a JIT compiler gave to its code over time.
pub struct JitDump {
    /// By address.
    placements: Vec<Placement>,
    /// The furthest end among the placements up to each.
    reach: Vec<u64>,
    pid: u32,
    processor_clock: bool,
}

struct Placement {
    start: u64,
    size: u64,
    time: u64,
    name: Arc<[u8]>,
}

impl JitDump {
    /// Reads every whole record: the writer may have been killed, or may still be running.
    pub fn open(path: &Path) -> io::Result<JitDump> {
        let mut input = BufReader::with_capacity(1 << 16, open_regular(path)?);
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
            placements.push(Placement {
                start,
                size,
                time,
                name,
            });
        }
        placements.sort_by_key(|placement| placement.start);
        let reach = placements.iter().scan(0, |reach: &mut u64, placement| {
            *reach = placement.start.saturating_add(placement.size).max(*reach);
            Some(*reach)
        });
        Ok(JitDump {
            reach: reach.collect(),
            placements,
            pid: endian.read_u32(&header[20..]),
            processor_clock: endian.read_u64(&header[32..]) & 1 != 0,
        })
    }

    /// The process that wrote the file, as it saw itself.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Whether times are the processor's own counter, and not `CLOCK_MONOTONIC` nanoseconds.
    pub fn uses_processor_clock(&self) -> bool {
        self.processor_clock
    }

    /// The code that was last placed over `address`, up to `time` on the file's clock.
    pub fn symbol(&self, address: u64, time: u64) -> Option<Symbol<'_>> {
        let end = self
            .placements
            .partition_point(|placement| placement.start <= address);
        let first = self.reach[..end].partition_point(|&reach| reach <= address);
        let covers = |it: &&Placement| address - it.start < it.size && it.time <= time;
        let latest = self.placements[first..end]
            .iter()
            .filter(covers)
            .max_by_key(|it| it.time)?;
        Some(Symbol {
            is_label: false,
            start: latest.start,
            size: latest.size,
            raw_name: &latest.name,
        })
    }
}

/// The kind and time of the next record, with its beginning in `body`.
fn read_record(
    input: &mut BufReader<std::fs::File>,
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
