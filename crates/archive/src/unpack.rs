//! Reading an archive that anyone may have made.
//!
//! Members go to temporary files that have no name. So their own names never become paths, and
//! nothing stays behind, however the process ends.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;

use corescope_files::Mapping;
use corescope_symbols::Bundle;

use crate::error::Error;
use crate::input::Input;
use crate::{MARKER, MAX_BYTES, MAX_MEMBERS, RECORDING, VERSION};

const HEADER_SIZE: usize = 512;
/// tar pads its end to a whole number of its records.
const MAX_PADDING: u64 = 1 << 20;

struct Piece(Arc<Mapping>, Range<usize>);

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

fn temporary() -> Result<File, Error> {
    tempfile::tempfile().map_err(Error::Temporary)
}

pub(crate) fn unpack(file: File) -> Result<Input, Error> {
    // The first header is read apart, to tell damage from another kind of file.
    let (mut plain, mut first) = (zstd::Decoder::new(file)?, [0; HEADER_SIZE]);
    plain.read_exact(&mut first).map_err(damaged)?;
    let mut tar = tar::Archive::new(first.chain(plain));
    // Raw, as extended headers would be read into memory whatever their size.
    let mut entries = tar.entries().map_err(damaged)?.raw(true);
    check_marker(entries.next())?;

    // By thread, with the main file first.
    let mut recording = BTreeMap::new();
    let (mut spool, mut spooled, mut pieces) = (temporary()?, 0, Vec::new());
    let mut total = 0_u64;
    for (count, entry) in (2..).zip(entries) {
        let entry = entry.map_err(damaged)?;
        let (name, size) = (
            String::from_utf8_lossy(&entry.path_bytes()).into_owned(),
            entry.size(),
        );
        if !entry.header().entry_type().is_file() {
            return Err(damaged(format!("{name:?} is not a regular file")));
        }
        total = total.saturating_add(size);
        if count > MAX_MEMBERS || total > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        if let Some(thread) = part_of_recording(&name) {
            let mut file = temporary()?;
            copy(entry, size, &mut file)?;
            file.rewind()?;
            recording.insert(thread, file);
        } else {
            copy(entry, size, &mut spool)?;
            pieces.push((name, spooled..spooled + size as usize));
            spooled += size as usize;
        }
    }
    // The checksum comes last.
    let mut rest = tar.into_inner().take(MAX_PADDING);
    if io::copy(&mut rest, &mut io::sink()).map_err(damaged)? == MAX_PADDING {
        return Err(damaged("more follows its end"));
    }

    let data = recording
        .remove(&None)
        .ok_or_else(|| damaged("it holds no recording"))?;
    let mapping = Arc::new(Mapping::whole(&spool).map_err(Error::Temporary)?);
    let bundle = Bundle::default();
    for (name, range) in pieces {
        bundle.insert(name, Piece(Arc::clone(&mapping), range));
    }
    let threads = recording
        .into_iter()
        .filter_map(|(thread, file)| Some((thread?, file)));
    Ok(Input {
        threads: threads.collect(),
        packed: Some(bundle),
        ..Input::bare(data)
    })
}

fn check_marker(first: Option<io::Result<tar::Entry<'_, impl Read>>>) -> Result<(), Error> {
    let entry = match first {
        Some(Ok(entry)) if *entry.path_bytes() == *MARKER.as_bytes() => entry,
        _ => return Err(Error::Foreign),
    };
    if entry.size() > 32 {
        return Err(damaged("its version marker is too long"));
    }
    match io::read_to_string(entry).map_err(damaged)? {
        version if version == VERSION => Ok(()),
        version => Err(Error::Version(version.trim().to_owned())),
    }
}

/// The thread whose file this is, or no thread for the main one.
fn part_of_recording(name: &str) -> Option<Option<u32>> {
    match name.strip_prefix(RECORDING)? {
        "" => Some(None),
        suffix => suffix.strip_prefix('.')?.parse().ok().map(Some),
    }
}

fn copy(mut from: impl Read, size: u64, to: &mut File) -> Result<(), Error> {
    // Some file systems do not tell their size.
    if let Ok(disk) = rustix::fs::fstatvfs(&*to)
        && disk.f_blocks > 0
        && size > disk.f_bavail.saturating_mul(disk.f_frsize)
    {
        return Err(Error::Temporary(io::ErrorKind::StorageFull.into()));
    }
    let mut buffer = vec![0; size.min(1 << 18) as usize];
    let mut left = size;
    while left > 0 {
        let chunk = &mut buffer[..left.min(1 << 18) as usize];
        from.read_exact(chunk).map_err(damaged)?;
        to.write_all(chunk).map_err(Error::Temporary)?;
        left -= chunk.len() as u64;
    }
    Ok(())
}
