//! Holding each mapped file open, so that it can be read after it is deleted or replaced.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};

use corescope_perfdata::{CpuMode, FileId, Mmap};
use corescope_symbols::{Binary, BuildId, Identity, identify, read_build_id};
use rustc_hash::FxHashMap;
use rustix::fs::{MemfdFlags, Mode, OFlags};

const VDSO: &[u8] = b"[vdso]";

/// A file as it was when it was mapped.
pub(crate) struct Pin {
    pub file: File,
    pub path: PathBuf,
    stamp: Stamp,
    identity: OnceLock<Option<Identity>>,
}

/// The size and the time of the last write.
type Stamp = (u64, i64, i64);

fn stamp_of(file: &File) -> Option<Stamp> {
    let metadata = file.metadata().ok()?;
    Some((metadata.size(), metadata.mtime(), metadata.mtime_nsec()))
}

impl Pin {
    pub fn is_unchanged(&self) -> bool {
        stamp_of(&self.file) == Some(self.stamp)
    }

    /// Its build ID, or else a hash, which takes reading all of it.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity
            .get_or_init(|| identify(&self.file).ok().filter(|_| self.is_unchanged()))
            .as_ref()
    }
}

/// Which mapping a record is about.
pub(crate) type MappingKey = (u32, u64, Option<u64>);
pub(crate) type Pinned = (MappingKey, Arc<Pin>);

pub(crate) fn mapping_key(mmap: &Mmap<'_>, time: Option<u64>) -> MappingKey {
    (mmap.pid, mmap.start, time)
}

/// The files that are open, by what the kernel said of them.
#[derive(Default)]
pub(crate) struct Pins(FxHashMap<(Vec<u8>, Identity), Weak<Pin>>);

impl Pins {
    pub fn pin(&mut self, mmap: &Mmap<'_>, time: Option<u64>) -> Option<Pinned> {
        let is_file = mmap.path.starts_with(b"/") && !mmap.path.starts_with(b"//");
        (mmap.mode == CpuMode::User && mmap.is_executable() && (is_file || mmap.path == VDSO))
            .then_some(())?;
        let claimed = match mmap.file {
            // A task of the other word size has another vdso.
            _ if !is_file => Identity::Inode {
                major: 0,
                minor: 0,
                inode: is_narrow(mmap.start).into(),
                generation: 0,
            },
            FileId::BuildId(id) => Identity::BuildId(BuildId::new(id)?),
            FileId::Inode {
                major,
                minor,
                inode,
                generation,
            } => Identity::Inode {
                major,
                minor,
                inode,
                generation,
            },
            _ => return None,
        };
        let key = (mmap.path.to_vec(), claimed);
        let known = self
            .0
            .get(&key)
            .and_then(Weak::upgrade)
            .filter(|pin| pin.is_unchanged());
        let pin = known.or_else(|| {
            let file = if is_file {
                open_mapped(mmap, &key.1)?
            } else {
                copy_vdso(mmap).ok()?
            };
            let path = PathBuf::from(OsStr::from_bytes(mmap.path));
            let pin = Arc::new(Pin {
                stamp: stamp_of(&file)?,
                file,
                path,
                identity: OnceLock::new(),
            });
            if self.0.len() == self.0.capacity() {
                self.0.retain(|_, pin| pin.strong_count() > 0);
            }
            self.0.insert(key, Arc::downgrade(&pin));
            Some(pin)
        })?;
        Some((mapping_key(mmap, time), pin))
    }
}

fn is_narrow(address: u64) -> bool {
    u32::try_from(address).is_ok()
}

fn open_mapped(mmap: &Mmap<'_>, claimed: &Identity) -> Option<File> {
    let process = PathBuf::from(format!("/proc/{}", mmap.pid));
    let path = Path::new(OsStr::from_bytes(mmap.path));
    let places = [
        process.join(format!(
            "map_files/{:x}-{:x}",
            mmap.start,
            mmap.start.wrapping_add(mmap.length)
        )),
        process.join("root").join(path.strip_prefix("/").ok()?),
        path.to_owned(),
        process.join("exe"),
    ];
    places
        .into_iter()
        .filter(|place| place.is_file())
        .find_map(|place| {
            let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
            let file = File::from(rustix::fs::open(place, flags, Mode::empty()).ok()?);
            let matches = match *claimed {
                Identity::BuildId(id) => read_build_id(&file).ok()? == Some(id),
                // On stacked file systems the device is not the one that `stat` gives.
                Identity::Inode { inode, .. } => file.metadata().ok()?.ino() == inode,
                _ => false,
            };
            matches.then_some(file)
        })
}

fn copy_vdso(mmap: &Mmap<'_>) -> io::Result<File> {
    let own = Binary::own_vdso().filter(|_| is_narrow(mmap.start) == (usize::BITS == 32));
    let image = match own {
        Some((_, image)) => image,
        None => {
            let mut image = vec![0; mmap.length.min(1 << 20) as usize];
            File::open(format!("/proc/{}/mem", mmap.pid))?.read_exact_at(&mut image, mmap.start)?;
            image
        }
    };
    let mut file = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC)?);
    file.write_all(&image)?;
    Ok(file)
}
