//! The JIT maps and jitdumps that the recorder copied into a recording.

use std::collections::BTreeMap;

use corescope_perfdata::{JitFilePiece, JitProcess};
use corescope_symbols::{JitCode, JitMap};

/// By the number of their process, and then by path, which is empty for a map.
#[derive(Default)]
pub(crate) struct JitFiles(BTreeMap<u32, BTreeMap<Vec<u8>, JitFile>>);

#[derive(Default)]
struct JitFile {
    bytes: Vec<u8>,
    /// Each earlier size, and a time at which the file still had it.
    growth: Vec<(usize, u64)>,
}

impl JitFiles {
    pub fn add(&mut self, piece: JitFilePiece<'_>) {
        let files = self.0.entry(piece.process).or_default();
        let file = files.entry(piece.path.to_vec()).or_default();
        if piece.offset == 0 {
            *file = JitFile::default();
        }
        // Past a piece that damage has taken, entries would be read from their middle.
        if piece.offset != file.bytes.len() as u64 {
            return;
        }
        if file.growth.last().map_or(0, |it| it.1) < piece.written_after {
            file.growth.push((file.bytes.len(), piece.written_after));
        }
        file.bytes.extend_from_slice(piece.bytes);
    }

    /// The process's map, and apart from it the entries that reuse memory, in order of time.
    pub fn map(&self, process: JitProcess) -> Option<(JitMap, Vec<JitCode>)> {
        let files = self.0.get(&process.number)?;
        let map = files.get(&b""[..])?;
        // A jitdump has exact times, which those of the map must not override.
        let growth = if files.len() == 1 {
            &map.growth[..]
        } else {
            &[]
        };
        Some(JitMap::parse_growing(&map.bytes, growth))
    }

    /// As much of a process's file as the recording has.
    pub fn bytes(&self, process: JitProcess, path: &[u8]) -> &[u8] {
        let file = self
            .0
            .get(&process.number)
            .and_then(|files| files.get(path));
        file.map_or(&[], |file| &file.bytes)
    }
}
