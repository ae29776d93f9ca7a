//! Making an archive.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::num::NonZeroUsize;

use corescope_profile::touch_all_code;
use corescope_symbols::{Bundle, SearchPaths};

use crate::error::Error;
use crate::input::Input;
use crate::{MARKER, MAX_BYTES, MAX_MEMBERS, RECORDING, VERSION};

pub struct Packed {
    /// Binaries, debug files and lists of symbols.
    pub files: usize,
    /// Those of a report, with one for each binary that is missing.
    pub warnings: Vec<String>,
}

struct Member<'a> {
    name: String,
    size: u64,
    contents: Box<dyn Read + 'a>,
}

impl<'a> Member<'a> {
    fn of_bytes(name: &str, bytes: &'a [u8]) -> Self {
        Self {
            name: name.to_owned(),
            size: bytes.len() as u64,
            contents: Box::new(bytes),
        }
    }

    fn of_file(name: String, mut file: &'a File) -> io::Result<Self> {
        file.rewind()?;
        Ok(Self {
            name,
            size: file.metadata()?.len(),
            contents: Box::new(file),
        })
    }
}

/// Writes the recording, and exactly the files that its reports read.
pub fn pack(
    mut input: Input,
    paths: SearchPaths,
    threads: NonZeroUsize,
    out: impl Write,
) -> Result<Packed, Error> {
    input.settle()?;
    let gathered = Bundle::default();
    let (mut recording, records) = input.read(SearchPaths {
        gathered: Some(gathered.clone()),
        ..paths
    })?;
    let warnings = touch_all_code(&mut recording, records, threads)?.warnings(&recording.dsos);
    let files = gathered.files().map_err(Error::Changed)?;

    let mut members = vec![
        Member::of_bytes(MARKER, VERSION.as_bytes()),
        Member::of_file(RECORDING.to_owned(), &input.data)?,
    ];
    for (number, file) in &input.threads {
        members.push(Member::of_file(format!("{RECORDING}.{number}"), file)?);
    }
    members.extend(
        files
            .iter()
            .map(|(name, bytes)| Member::of_bytes(name, bytes.as_ref())),
    );
    if members.len() > MAX_MEMBERS || members.iter().map(|it| it.size).sum::<u64>() > MAX_BYTES {
        return Err(Error::TooLarge);
    }
    write(members, out).map_err(Error::Output)?;
    Ok(Packed {
        files: files.len(),
        warnings,
    })
}

/// With no owners or times, so that the same input gives the same bytes.
fn write(members: Vec<Member<'_>>, out: impl Write) -> io::Result<()> {
    let mut compressor = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    let mut tar = tar::Builder::new(compressor);
    for Member {
        name,
        size,
        contents,
    } in members
    {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::Regular);
        header.set_path(&name)?;
        header.set_size(size);
        header.set_mode(0o600);
        header.set_uid(0);
        header.set_gid(0);
        header.set_cksum();
        // A recording may still be growing.
        let mut contents = contents.take(size);
        tar.append(&header, &mut contents)?;
        if contents.limit() > 0 {
            return Err(io::Error::other(
                "the recording shrank while it was being packed",
            ));
        }
    }
    tar.into_inner()?.finish()?.flush()
}
