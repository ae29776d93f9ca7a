//! Taking hold of each file as it is mapped, so that it can be read after it is deleted or replaced.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::{Arc, OnceLock, Weak};

use corescope_perfdata::{CpuMode, FileId, Mmap};
use corescope_profile::{is_anonymous, is_jitdump};
use corescope_symbols::{Binary, BuildId, CodeMapping, Hold, Identity, MappedFile};
use rustc_hash::FxHashMap;
use rustix::process::{Resource, getrlimit};

use crate::budget::{Budget, Share};
use crate::jit_process::{JitProcesses, WatchedProcess};

const VDSO: &[u8] = b"[vdso]";
/// A file up to this size is read at once. It then takes no descriptor, and may be overwritten.
const MAX_SMALL_FILE: u64 = 128 << 10;
const MAX_MEMORY: u64 = 32 << 20;
const MAX_DESCRIPTORS: u64 = 8192;
const MAX_MAPPINGS: u64 = 16_384;

/// A binary as it was when it was mapped.
pub(crate) struct Pin {
    pub binary: Binary,
    /// Of the file that was opened.
    stamp: Option<Stamp>,
    identity: OnceLock<Option<Identity>>,
    _share: Option<Share>,
}

/// The inode, the size and the time of the last change.
pub(crate) type Stamp = (u64, u64, i64, i64);

pub(crate) fn stamp_of(file: &Metadata) -> Stamp {
    (file.ino(), file.size(), file.ctime(), file.ctime_nsec())
}

impl Pin {
    pub fn new(binary: Binary, share: Option<Share>) -> Self {
        Self {
            binary,
            stamp: None,
            identity: OnceLock::new(),
            _share: share,
        }
    }

    /// Its build ID, or else a hash, which takes reading all of it.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity
            .get_or_init(|| self.binary.identity().ok())
            .as_ref()
    }
}

/// What only a live process can give for one of its mappings.
pub(crate) enum Pinned {
    Binary(Arc<Pin>),
    /// For generated code, or with the file for a jitdump.
    Jit(Arc<WatchedProcess>, Option<(File, Share)>),
}

/// Which mapping a record is about.
pub(crate) type MappingKey = (u32, u64, Option<u64>);

pub(crate) fn mapping_key(mmap: &Mmap<'_>, time: Option<u64>) -> MappingKey {
    (mmap.pid, mmap.start, time)
}

pub(crate) struct Pins {
    /// By what the kernel said of them.
    open: FxHashMap<(Vec<u8>, Identity), Weak<Pin>>,
    pub descriptors: Budget,
    memory: Budget,
    mappings: Budget,
    pub jit_processes: JitProcesses,
}

impl Pins {
    /// Call it once the events are open: half of the descriptors that they leave are for files.
    pub fn new() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let in_use = fs::read_dir("/proc/self/fd").map_or(0, Iterator::count) as u64;
        let descriptors = Budget::new((limit.saturating_sub(in_use) / 2).min(MAX_DESCRIPTORS));
        Self {
            open: FxHashMap::default(),
            descriptors: descriptors.clone(),
            memory: Budget::new(MAX_MEMORY),
            mappings: Budget::new(MAX_MAPPINGS),
            jit_processes: JitProcesses::new(descriptors),
        }
    }

    pub fn pin(&mut self, mmap: &Mmap<'_>, time: Option<u64>) -> Option<(MappingKey, Pinned)> {
        // The data of a binary needs the same layout as its code.
        let is_of_binary = mmap.is_executable() || matches!(mmap.file, FileId::BuildId(_));
        (mmap.mode == CpuMode::User && is_of_binary).then_some(())?;
        let pinned = if is_anonymous(mmap.path) {
            Pinned::Jit(self.jit_processes.watch(mmap.pid, time), None)
        } else if is_jitdump(mmap.path) {
            let dump = mapped_file(mmap)?.candidates().next();
            let dump = dump.zip(self.descriptors.take(1));
            Pinned::Jit(self.jit_processes.watch(mmap.pid, time), dump)
        } else if mmap.path == VDSO {
            Pinned::Binary(self.pin_vdso(mmap)?)
        } else {
            Pinned::Binary(self.pin_file(&mapped_file(mmap)?)?)
        };
        Some((mapping_key(mmap, time), pinned))
    }

    fn pin_file(&mut self, mapped: &MappedFile<'_>) -> Option<Arc<Pin>> {
        let key = (
            mapped.path.as_os_str().as_bytes().to_vec(),
            mapped.identity.clone(),
        );
        let known = self.open.get(&key).and_then(Weak::upgrade);
        // A path and a build ID may come to stand for another file, as after `patchelf`.
        let known_as = |file: &Metadata| {
            known
                .clone()
                .filter(|pin| pin.stamp == Some(stamp_of(file)))
        };
        if let Some(pin) = mapped.path.metadata().ok().and_then(|it| known_as(&it))
            && mapped.fits(&pin.binary)
        {
            return Some(pin);
        }
        let opened = mapped.candidates().find_map(|file| {
            let metadata = file.metadata().ok()?;
            known_as(&metadata).or_else(|| self.open_pin(mapped, file, &metadata).map(Arc::new))
        });
        // A file that is gone by now is the known one, if it has the same build ID and layout.
        let is_same = |pin: &Arc<Pin>| {
            matches!(mapped.identity, Identity::BuildId(_)) && pin.binary.is_unchanged()
        };
        let pin = opened.or(known.filter(is_same));
        Some(self.remember(key, pin.filter(|pin| mapped.fits(&pin.binary))?))
    }

    fn open_pin(&self, mapped: &MappedFile<'_>, file: File, metadata: &Metadata) -> Option<Pin> {
        let is_small = metadata.len() <= MAX_SMALL_FILE;
        let copy = is_small.then(|| Some((Hold::Copy, self.memory.take(metadata.len())?)));
        let (hold, share) = (copy.flatten())
            .or_else(|| Some((Hold::Descriptor, self.descriptors.take(1)?)))
            .or_else(|| Some((Hold::Mapping, self.mappings.take(1)?)))?;
        Some(Pin {
            stamp: Some(stamp_of(metadata)),
            ..Pin::new(mapped.binary(file, hold)?, Some(share))
        })
    }

    fn pin_vdso(&mut self, mmap: &Mmap<'_>) -> Option<Arc<Pin>> {
        // A task of the other word size has another vdso.
        let is_narrow = u32::try_from(mmap.start).is_ok();
        let key = ([VDSO, &[is_narrow.into()]].concat(), Identity::Unknown);
        if let Some(known) = self.open.get(&key).and_then(Weak::upgrade) {
            return Some(known);
        }
        let image = match Binary::own_vdso().filter(|_| is_narrow == (usize::BITS == 32)) {
            Some((_, image)) => image,
            None => {
                let mut image = vec![0; mmap.length.min(1 << 20) as usize];
                let memory = File::open(format!("/proc/{}/mem", mmap.pid)).ok()?;
                memory.read_exact_at(&mut image, mmap.start).ok()?;
                image
            }
        };
        let binary = Binary::from_bytes(image, Path::new(OsStr::from_bytes(VDSO))).ok()?;
        Some(self.remember(key, Arc::new(Pin::new(binary, None))))
    }

    fn remember(&mut self, key: (Vec<u8>, Identity), pin: Arc<Pin>) -> Arc<Pin> {
        if self.open.len() == self.open.capacity() {
            self.open.retain(|_, pin| pin.strong_count() > 0);
        }
        self.open.insert(key, Arc::downgrade(&pin));
        pin
    }
}

fn mapped_file<'a>(mmap: &Mmap<'a>) -> Option<MappedFile<'a>> {
    (mmap.path.starts_with(b"/") && !mmap.path.starts_with(b"//")).then_some(())?;
    Some(MappedFile {
        pid: mmap.pid,
        path: Path::new(OsStr::from_bytes(mmap.path)),
        identity: match mmap.file {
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
        },
        mapping: CodeMapping {
            address: mmap.start,
            offset: mmap.offset,
            length: mmap.length,
        },
        is_code: mmap.is_executable(),
    })
}
