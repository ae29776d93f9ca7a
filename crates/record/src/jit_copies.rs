//! Copying the JIT maps and jitdumps of sampled processes into the recording, as they grow.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use corescope_perfdata::write::Writer;
use corescope_perfdata::{Endian, JitFilePiece, JitProcess};
use corescope_profile::DsoId;
use rustc_hash::FxHashMap;

use crate::budget::Share;
use crate::jit_process::WatchedProcess;

/// Readers take no larger file.
const MAX_FILE: u64 = 1 << 30;
const FLUSH_BYTES: usize = 4 << 20;
const CHECKED_BYTES: usize = 64;

pub(crate) struct JitCopies {
    /// By the DSO of their generated code.
    processes: FxHashMap<DsoId, Followed>,
    last_number: u32,
    event_id: u64,
    is_marked: bool,
}

struct Followed {
    number: u32,
    process: Arc<WatchedProcess>,
    is_sampled: bool,
    map: Progress,
    dumps: Vec<((File, Share), Progress)>,
}

/// How much of a file is in the recording.
#[derive(Default)]
struct Progress {
    /// Empty for a map.
    path: Vec<u8>,
    offset: u64,
    /// The bytes before the offset. If they change, the file was written anew.
    last_bytes: Vec<u8>,
    /// The samples before this time were taken while the file ended at the offset.
    checked_at: u64,
}

impl JitCopies {
    pub fn new(event_id: u64) -> Self {
        Self {
            processes: FxHashMap::default(),
            last_number: 0,
            event_id,
            is_marked: false,
        }
    }

    /// How the recording describes a program whose first mapping of generated code has come.
    pub fn describe(&mut self, process: &WatchedProcess) -> JitProcess {
        self.last_number += 1;
        let started_at = process
            .facts
            .started_at
            .duration_since(SystemTime::UNIX_EPOCH);
        JitProcess {
            number: self.last_number,
            inner_pid: process.facts.inner_pid,
            started_at: started_at.unwrap_or_default().as_nanos() as u64,
        }
    }

    pub fn follow(&mut self, code: DsoId, described: JitProcess, process: Arc<WatchedProcess>) {
        self.processes.entry(code).or_insert_with(|| Followed {
            number: described.number,
            process,
            is_sampled: false,
            map: Progress::default(),
            dumps: Vec::new(),
        });
    }

    pub fn add_dump(&mut self, code: DsoId, path: &[u8], file: (File, Share), writer: &mut Writer) {
        if let Some(followed) = self.processes.get_mut(&code) {
            let path = path.to_vec();
            followed.dumps.retain(|(_, it)| it.path != path);
            followed.dumps.push((
                file,
                Progress {
                    path,
                    ..Progress::default()
                },
            ));
            // Readers need a dump as soon as it is mapped.
            self.mark(writer);
        }
    }

    pub fn sampled(&mut self, code: DsoId, writer: &mut Writer) {
        if let Some(followed) = self.processes.get_mut(&code) {
            followed.is_sampled = true;
            self.mark(writer);
        }
    }

    pub fn follows(&self, code: DsoId) -> bool {
        self.processes.contains_key(&code)
    }

    fn mark(&mut self, writer: &mut Writer) {
        if !std::mem::replace(&mut self.is_marked, true) {
            let out = writer.pending_uncompressed();
            JitFilePiece::default().encode(self.event_id, Endian::NATIVE, out);
        }
    }

    /// Copies what the files have gained, and then lets go of the code that is no longer
    /// `is_mapped`. `now` is a time of the records that has passed.
    pub fn copy(
        &mut self,
        now: u64,
        is_mapped: impl Fn(DsoId) -> bool,
        writer: &mut Writer,
    ) -> io::Result<()> {
        for followed in self.processes.values_mut().filter(|it| it.is_sampled) {
            let (process, map) = (&followed.process, followed.process.map());
            let dumps = (followed.dumps.iter_mut()).map(|(file, progress)| (&file.0, progress));
            for (file, progress) in dumps.chain(map.as_deref().zip(Some(&mut followed.map))) {
                while let Some(bytes) = progress.read_on(file, process) {
                    let piece = JitFilePiece {
                        process: followed.number,
                        path: &progress.path,
                        offset: progress.offset - bytes.len() as u64,
                        written_after: progress.checked_at,
                        bytes: &bytes,
                    };
                    piece.encode(self.event_id, Endian::NATIVE, writer.pending_uncompressed());
                    if writer.pending_uncompressed().len() >= FLUSH_BYTES {
                        writer.flush()?;
                    }
                    // A runtime that never stops writing must not keep the writer here.
                    if bytes.len() < JitFilePiece::MAX_BYTES {
                        break;
                    }
                }
                progress.checked_at = now + 1;
            }
        }
        self.processes.retain(|code, _| is_mapped(*code));
        Ok(())
    }

    /// A second mark keeps the copies usable if damage takes the first.
    pub fn finish(mut self, now: u64, writer: &mut Writer) -> io::Result<()> {
        self.copy(now, |_| false, writer)?;
        if std::mem::take(&mut self.is_marked) {
            self.mark(writer);
        }
        Ok(())
    }
}

impl Progress {
    /// The next piece of `file`, if it has one that `process` wrote.
    fn read_on(&mut self, file: &File, process: &WatchedProcess) -> Option<Vec<u8>> {
        let mut last_bytes = vec![0; self.last_bytes.len()];
        let read = file.read_exact_at(&mut last_bytes, self.offset - self.last_bytes.len() as u64);
        let is_anew = read.is_err() || last_bytes != self.last_bytes;
        let offset = if is_anew { 0 } else { self.offset };
        let size = file
            .metadata()
            .ok()?
            .len()
            .min(MAX_FILE)
            .checked_sub(offset)?;
        let mut bytes = vec![0; size.min(JitFilePiece::MAX_BYTES as u64) as usize];
        (!bytes.is_empty()).then_some(())?;
        file.read_exact_at(&mut bytes, offset).ok()?;
        (!process.had_ended_before(&file.metadata().ok()?)).then_some(())?;
        if is_anew {
            self.checked_at = 0;
        }
        self.offset = offset + bytes.len() as u64;
        self.last_bytes = bytes[bytes.len().saturating_sub(CHECKED_BYTES)..].to_vec();
        Some(bytes)
    }
}
