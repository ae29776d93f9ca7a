//! Finding the files in which a JIT compiler named its code.

use std::ffi::OsStr;
use std::io::{self, Cursor};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Missing, Reason, Request, SearchPaths, under, verify};
use crate::source::{Bytes, open_regular, read_regular};
use crate::{JitDump, JitMap};

impl SearchPaths {
    /// The names in `/tmp/perf-PID.map`, also from inside the container of a live process.
    pub fn jit_map(&self, pid: u32) -> Option<JitMap> {
        let (folder, name) = (
            self.folder(|| String::from("jit")),
            format!("perf-{pid}.map"),
        );
        if let Some(text) = folder.get(&name) {
            return Some(JitMap::parse(&text));
        }
        if self.is_archive_only() {
            return None;
        }
        let in_container = || {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            let ids = status
                .lines()
                .find_map(|line| line.strip_prefix("NSpid:"))?;
            let inner: u32 = ids.split_whitespace().next_back()?.parse().ok()?;
            let (root, path) = (
                format!("/proc/{pid}/root"),
                format!("/tmp/perf-{inner}.map"),
            );
            Some(under(root.as_ref(), path.as_ref()))
        };
        let live = self.symfs.is_none().then(in_container).flatten();
        let plain = under(&self.root(), &Path::new("/tmp").join(&name));
        // Anyone can write to /tmp, so a stranger's file is not believed.
        let is_trusted = |path: &PathBuf| {
            let owner = |path: &Path| path.metadata().map(|metadata| metadata.uid()).ok();
            let user = rustix::process::geteuid().as_raw();
            self.symfs.is_some() || user == 0 || owner(path).is_some_and(|it| it == 0 || it == user)
        };
        let mut places = live.into_iter().chain([plain]).filter(is_trusted);
        let text = Bytes::new(places.find_map(|path| read_regular(&path).ok())?);
        folder.keep(&name, &text);
        Some(JitMap::parse(&text))
    }

    /// The jitdump file that a process mapped.
    pub fn jit_dump(&self, request: &Request) -> Result<JitDump, Missing> {
        const ROLE: &str = "jitdump";
        let folder = self.folder(|| request.bundle_name());
        let packed = folder.get(ROLE);
        if let Some(dump) = packed.and_then(|bytes| JitDump::read(Cursor::new(bytes)).ok()) {
            return Ok(dump);
        }
        let mut missing = self.not_in_archive()?;
        let read = |place: &Path| -> io::Result<Option<JitDump>> {
            let file = open_regular(place)?;
            // Its writer may outlive the recording, so its time proves nothing.
            if verify::is_replaced(&file, request)? {
                return Ok(None);
            }
            if !folder.is_gathering() {
                return JitDump::read(file).map(Some);
            }
            let bytes = Bytes::new(read_regular(place)?);
            let dump = JitDump::read(Cursor::new(&bytes))?;
            folder.keep(ROLE, &bytes);
            Ok(Some(dump))
        };
        for root in self.roots(request) {
            let place = under(&root, Path::new(OsStr::from_bytes(request.path)));
            match read(&place).map_err(Reason::of) {
                Ok(Some(dump)) => return Ok(dump),
                Ok(None) => missing.note(place.display(), Reason::Mismatch, verify::REPLACED),
                Err((reason, detail)) => missing.note(place.display(), reason, detail),
            }
        }
        Err(missing)
    }
}
