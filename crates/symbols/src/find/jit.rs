//! Finding the files in which a JIT compiler named its code.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::{self, Cursor};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{LiveProcess, Missing, Reason, Request, SearchPaths, under, verify};
use crate::source::{Bytes, open_regular, read_regular};
use crate::{JitDump, JitMap};

const NEWER: &str = "written after the recording, maybe by a later process; --symfs / accepts it";
/// Two readings of a process's start differ by this much, as the time of day is corrected.
const START_TOLERANCE: Duration = Duration::from_millis(100);

/// A process that generated code, as a recording describes it.
#[derive(Clone, Copy, Debug, Default)]
pub struct JitRequest<'a> {
    pub pid: u32,
    /// Its PID in its own namespace and its start, if the recorder looked for its map itself.
    pub seen_alive: Option<(u32, SystemTime)>,
    pub recorded_at: Option<SystemTime>,
    /// As much of the file as the recording has. A runtime may have flushed more since, and a file
    /// that goes on from there is the same one.
    pub copy: &'a [u8],
}

impl JitRequest<'_> {
    fn live_process(&self) -> Option<LiveProcess> {
        LiveProcess::of(self.pid).filter(|live| match self.seen_alive {
            Some((_, start)) => {
                let difference = start.duration_since(live.started_at);
                difference.unwrap_or_else(|error| error.duration()) < START_TOLERANCE
            }
            None => self.recorded_at.is_none_or(|time| live.started_at <= time),
        })
    }

    fn is_continued_by(&self, file: &[u8]) -> bool {
        !self.copy.is_empty() && file.len() > self.copy.len() && file.starts_with(self.copy)
    }

    fn is_older_than(&self, file: &Metadata) -> bool {
        (self.recorded_at.zip(file.modified().ok())).is_some_and(|(then, written)| written > then)
    }

    /// Why a map in this machine's `/tmp` is not that of the process, which has ended.
    fn doubt(&self, map: &Metadata) -> Option<&'static str> {
        let reader = rustix::process::geteuid().as_raw();
        if reader != 0 && ![0, reader].contains(&map.uid()) {
            Some("another user's")
        } else if self.is_older_than(map) {
            Some(NEWER)
        } else {
            (self.seen_alive).map(|_| "another process's; --symfs / accepts it")
        }
    }
}

impl SearchPaths {
    /// The names in `/tmp/perf-PID.map`, also from inside the container of a live process.
    pub fn jit_map(&self, request: &JitRequest) -> Result<JitMap, Missing> {
        let folder = self.folder(|| String::from("jit"));
        let name = format!("perf-{}.map", request.pid);
        // Several processes of a recording may have had this PID.
        let packed_name = match request.seen_alive {
            Some((_, start)) => {
                let start = start
                    .duration_since(SystemTime::UNIX_EPOCH)
                    .unwrap_or_default();
                format!("perf-{}-{}.map", request.pid, start.as_nanos())
            }
            None => name.clone(),
        };
        if let Some(text) = folder.get(&packed_name) {
            return Ok(JitMap::parse(&text));
        }
        let mut missing = self.not_in_archive()?;
        let live = request.live_process().filter(|_| self.is_local());
        let in_tmp = |name: &str| under(&self.root(), &Path::new("/tmp").join(name));
        let mut places = Vec::from_iter(live.iter().map(|it| it.tmp.join(it.map_name())));
        places.push(in_tmp(&name));
        if let Some((inner_pid, _)) = request.seen_alive.filter(|it| it.0 != request.pid) {
            places.push(in_tmp(&format!("perf-{inner_pid}.map")));
        }
        let read = |place: &Path| {
            let metadata = place.symlink_metadata().map_err(Reason::of)?;
            let doubt = match &live {
                _ if self.symfs.is_some() => None,
                Some(live) => (!live.may_own(&metadata)).then_some("another process's"),
                None => request.doubt(&metadata),
            };
            let Some(doubt) = doubt else {
                return read_regular(place).map_err(Reason::of);
            };
            let text = (!request.copy.is_empty()).then(|| read_regular(place).ok());
            (text.flatten().filter(|text| request.is_continued_by(text)))
                .ok_or((Reason::Mismatch, doubt.to_owned()))
        };
        for place in places {
            match read(&place).map(Bytes::new) {
                Ok(text) => {
                    folder.keep(&packed_name, &text);
                    return Ok(JitMap::parse(&text));
                }
                Err((reason, detail)) => missing.note(place.display(), reason, detail),
            }
        }
        Err(missing)
    }

    /// The jitdump file that `process` mapped, unless it adds nothing to the recording's copy.
    pub fn jit_dump(&self, request: &Request, process: &JitRequest) -> Result<JitDump, Missing> {
        const ROLE: &str = "jitdump";
        let folder = self.folder(|| request.bundle_name());
        let is_wanted = |bytes: &[u8]| process.copy.is_empty() || process.is_continued_by(bytes);
        let packed = folder.get(ROLE).filter(|bytes| is_wanted(bytes));
        if let Some(dump) = packed.and_then(|bytes| JitDump::read(Cursor::new(bytes)).ok()) {
            return Ok(dump);
        }
        let mut missing = self.not_in_archive()?;
        let has_ended = self.is_local() && process.live_process().is_none();
        let read = |place: &Path| -> io::Result<Result<JitDump, &str>> {
            let file = open_regular(place)?;
            if verify::is_replaced(&file, request)? {
                return Ok(Err(verify::REPLACED));
            }
            // A later process with the same PID empties the file, and so keeps its inode.
            let (metadata, has_copy) = (file.metadata()?, !process.copy.is_empty());
            if has_ended && !has_copy && process.is_older_than(&metadata) {
                return Ok(Err(NEWER));
            }
            if !folder.is_gathering() && !has_copy {
                return JitDump::read(file).map(Ok);
            }
            let is_longer = metadata.len() > process.copy.len() as u64;
            let bytes = is_longer.then(|| read_regular(place)).transpose()?;
            let Some(bytes) = bytes.map(Bytes::new).filter(|bytes| is_wanted(bytes)) else {
                return Ok(Err("it does not go on from the recording's copy"));
            };
            let dump = JitDump::read(Cursor::new(&bytes))?;
            folder.keep(ROLE, &bytes);
            Ok(Ok(dump))
        };
        for root in self.roots(request) {
            let place = under(&root, Path::new(OsStr::from_bytes(request.path)));
            match read(&place).map_err(Reason::of) {
                Ok(Ok(dump)) => return Ok(dump),
                Ok(Err(doubt)) => missing.note(place.display(), Reason::Mismatch, doubt),
                Err((reason, detail)) => missing.note(place.display(), reason, detail),
            }
        }
        Err(missing)
    }
}
