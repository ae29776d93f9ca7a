//! Whether a file is the one that was recorded.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{Reason, Request};
use crate::elf::Elf;
use crate::source::{Source, open_regular};
use crate::{Arch, CodeMapping, Identity};

pub(super) const REPLACED: &str = "replaced since the recording";

/// What a recording says of a file beside its [`Identity`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Clues {
    pub arch: Option<Arch>,
    pub is_big_endian: Option<bool>,
    pub code: Option<CodeMapping>,
    /// See [`Binary::layout`](crate::Binary::layout).
    pub layout: Option<u64>,
    /// The recording names no machine, so only the file's inode says that it is this one.
    pub needs_inode: bool,
}

impl Clues {
    fn contradiction(&self, elf: &Elf) -> Option<&'static str> {
        let is_big_endian = elf.endian == gimli::RunTimeEndian::Big;
        if self.is_big_endian.is_some_and(|it| it != is_big_endian)
            || self.arch.is_some_and(|arch| !elf.runs_on(arch))
        {
            return Some("built for another architecture");
        }
        self.other_layout(elf)
    }

    pub(super) fn other_layout(&self, elf: &Elf) -> Option<&'static str> {
        let is_same = match self.layout {
            Some(layout) => layout == elf.layout(),
            None => elf.may_map_as_code(self.code?),
        };
        (!is_same).then_some("its code is not where the recording mapped it")
    }
}

/// Opens `path` if nothing says that it is another file. A copy has an inode and a time of its
/// own, which prove nothing.
pub(super) fn open(path: &Path, request: &Request, is_copy: bool) -> Result<Elf, (Reason, String)> {
    let attempt = || {
        let file = open_regular(path)?;
        let elf = Elf::from_source(Source::from_file_at(file.try_clone()?, path)?)?;
        let difference = match request.identity {
            Identity::BuildId(_) | Identity::Content(_) => difference(&file, &elf, request)?,
            _ => match request.clues.contradiction(&elf) {
                None if !is_copy => difference(&file, &elf, request)?,
                contradiction => contradiction.map(String::from),
            },
        };
        Ok((elf, difference))
    };
    match attempt().map_err(Reason::of)? {
        (elf, None) => Ok(elf),
        (_, Some(difference)) => Err((Reason::Mismatch, difference)),
    }
}

fn difference(file: &File, elf: &Elf, request: &Request) -> io::Result<Option<String>> {
    Ok(match *request.identity {
        Identity::BuildId(recorded) => match elf.build_id() {
            Some(id) if id == recorded => request.clues.other_layout(elf).map(String::from),
            Some(id) => Some(format!("build ID {id}, not {recorded}")),
            None => Some(format!("no build ID, not {recorded}")),
        },
        Identity::Content(recorded) => {
            (elf.content_hash()? != Some(recorded)).then(|| "other contents".into())
        }
        Identity::Inode { inode, .. }
            if request.clues.needs_inode && file.metadata()?.ino() != inode =>
        {
            Some("another machine's, or replaced since the recording".into())
        }
        Identity::Inode { .. } if is_replaced(file, request)? => Some(REPLACED.into()),
        Identity::Inode { .. } | Identity::Unknown => {
            let modified = file.metadata()?.modified()?;
            let is_newer = request
                .recorded_at
                .is_some_and(|recorded| modified > recorded);
            is_newer.then(|| "modified since the recording".into())
        }
    })
}

/// Whether the recording gives an inode of this machine, and `file` has another.
pub(super) fn is_replaced(file: &File, request: &Request) -> io::Result<bool> {
    Ok(match *request.identity {
        Identity::Inode {
            major,
            minor,
            inode: inode @ 1..,
            generation,
        } if request.same_machine => !is_inode(file, (major, minor), inode, generation)?,
        _ => false,
    })
}

/// Device numbers alone decide nothing: they change at boot, and btrfs and overlayfs show `stat`
/// other ones than they show perf.
pub(super) fn is_inode(
    file: &File,
    device: (u32, u32),
    inode: u64,
    generation: u64,
) -> io::Result<bool> {
    const OVERLAYFS: u64 = 0x794c_7630;
    let metadata = file.metadata()?;
    if rustix::fs::fstatfs(file)?.f_type as u64 == OVERLAYFS {
        // The recorded inode may be that of a layer underneath.
        let own = (
            rustix::fs::major(metadata.dev()),
            rustix::fs::minor(metadata.dev()),
        );
        return Ok(own != device || metadata.ino() == inode);
    }
    // A rebuilt file often gets the number of the one that it replaced.
    let is_reused =
        generation != 0 && generation_of(file).is_some_and(|it| it != generation as u32);
    Ok(metadata.ino() == inode && !is_reused)
}

fn generation_of(file: &File) -> Option<u32> {
    // The request is declared with a long, but file systems write an int.
    let mut generation = [0u32; 2];
    // SAFETY: the descriptor is open, and the buffer is as large as the request declares.
    let status = unsafe {
        libc::ioctl(
            file.as_raw_fd(),
            libc::FS_IOC_GETVERSION,
            &raw mut generation,
        )
    };
    (status == 0).then_some(generation[0])
}
