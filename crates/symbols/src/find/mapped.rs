//! Opening the file that a live process has just mapped, before it is deleted or replaced.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use corescope_files::Mapping;

use super::{DebugSearch, verify};
use crate::elf::Elf;
use crate::source::{Bytes, Stamp, open_regular};
use crate::{Binary, CodeMapping, Identity};

/// A mapping of a file, as the kernel reports it.
pub struct MappedFile<'a> {
    pub pid: u32,
    pub path: &'a Path,
    /// A build ID or an inode.
    pub identity: Identity,
    pub mapping: CodeMapping,
    pub is_code: bool,
}

/// How a binary's contents stay within reach.
#[derive(Clone, Copy)]
pub enum Hold {
    Copy,
    Descriptor,
    /// It takes no descriptor, but does not tell when the file is written to.
    Mapping,
}

impl MappedFile<'_> {
    /// Each file that it may be. `map_files` comes late, as it needs privilege and waits for the
    /// process's lock on its mappings, while a short program may already be deleted.
    pub fn candidates(&self) -> impl Iterator<Item = File> {
        let process = PathBuf::from(format!("/proc/{}", self.pid));
        let CodeMapping {
            address, length, ..
        } = self.mapping;
        let end = address.wrapping_add(length);
        let places = [
            (process.join("root")).join(self.path.strip_prefix("/").unwrap_or(self.path)),
            self.path.to_owned(),
            process.join(format!("map_files/{address:x}-{end:x}")),
            process.join("exe"),
        ];
        let files = places
            .into_iter()
            .filter_map(|place| open_regular(&place).ok());
        files.filter(|file| self.may_be(file).unwrap_or(false))
    }

    fn may_be(&self, file: &File) -> io::Result<bool> {
        Ok(match self.identity {
            Identity::Inode {
                major,
                minor,
                inode,
                generation,
            } => {
                file.metadata()?.ino() == inode
                    && verify::is_inode(file, (major, minor), inode, generation)?
            }
            _ => true,
        })
    }

    /// The candidate `file` as a binary, if it has the build ID and the layout that were mapped.
    pub fn binary(&self, mut file: File, hold: Hold) -> Option<Binary> {
        let elf = match hold {
            Hold::Copy => {
                let (stamp, mut bytes) = (Stamp::of(&file).ok()?, Vec::new());
                file.read_to_end(&mut bytes).ok()?;
                stamp.check(&file).ok()?;
                Elf::from_bytes(bytes).ok()?
            }
            Hold::Descriptor => Elf::from_file(file).ok()?,
            Hold::Mapping => Elf::from_shared(Bytes::new(Mapping::whole(&file).ok()?)).ok()?,
        };
        let is_other = matches!(self.identity, Identity::BuildId(id) if elf.build_id() != Some(id));
        let binary = Binary::new(elf, self.path, DebugSearch::beside(self.path));
        (!is_other && self.fits(&binary)).then_some(binary)
    }

    /// Whether `binary` has its code where this maps some. An inode needs no such proof.
    pub fn fits(&self, binary: &Binary) -> bool {
        let is_by_inode = matches!(self.identity, Identity::Inode { .. });
        is_by_inode || !self.is_code || binary.elf.may_map_as_code(self.mapping)
    }
}
