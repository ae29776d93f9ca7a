//! A unit's line table.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use corescope_files::name_from_bytes;
use gimli::{AttributeValue, DebugLine, DebugLineOffset, LineProgramHeader, constants as dw};

use super::DebugInfo;
use super::ranges::RangeMap;
use super::unit::Unit;
use crate::elf::Reader;

/// Longer names are not paths.
const MAX_PATH: usize = 4096;

pub(super) struct Lines {
    /// The rows of each run of contiguous code.
    sequences: RangeMap<Range<usize>>,
    rows: Vec<Row>,
    folders: Vec<String>,
    /// By their number in the table.
    files: Vec<Option<SourceFile>>,
}

struct Row {
    address: u64,
    file: u32,
    line: u32,
}

struct SourceFile {
    folder: usize,
    name: String,
    path: OnceLock<Arc<str>>,
}

/// A file and a line, either of which may be unknown.
pub(super) type Place = (Option<Arc<str>>, Option<u32>);

impl Lines {
    pub fn read(info: &DebugInfo, unit: &Unit) -> Option<Lines> {
        let main = &info.main;
        let AttributeValue::DebugLineRef(offset) = unit.root_attribute(dw::DW_AT_stmt_list)? else {
            return None;
        };
        let bytes = main.piece_at(main.line.as_ref()?, offset.0 as u64)?;
        let section = DebugLine::new(&bytes, main.endian);
        let program = section.program(DebugLineOffset(0), unit.encoding.address_size, None, None);
        let mut program = program.ok()?.rows();
        let (mut rows, mut sequences) = (Vec::<Row>::with_capacity(bytes.len() / 4), Vec::new());
        let mut first = 0;
        while let Ok(Some((_, row))) = program.next_row() {
            let address = row.address();
            if row.end_sequence() {
                match rows
                    .get(first)
                    .filter(|row| row.address >= info.lowest_address)
                {
                    Some(start) => sequences.push((start.address..address, first..rows.len())),
                    None => rows.truncate(first),
                }
                first = rows.len();
                continue;
            }
            let line = row
                .line()
                .and_then(|line| line.get().try_into().ok())
                .unwrap_or(0);
            let row = Row {
                address,
                file: row.file_index().try_into().unwrap_or(u32::MAX),
                line,
            };
            match rows[first..].last_mut() {
                Some(last) if last.address == address => *last = row,
                Some(last) if (last.file, last.line) == (row.file, row.line) => {}
                _ => rows.push(row),
            }
        }
        rows.shrink_to_fit();
        let (folders, files) = read_files(info, unit, program.header());
        Some(Lines {
            sequences: RangeMap::new(sequences),
            rows,
            folders,
            files,
        })
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.sequences.ranges()
    }

    pub fn find(&self, address: u64) -> Option<Place> {
        let rows = &self.rows[self.sequences.find(address).next()?.clone()];
        let row = rows[..rows.partition_point(|row| row.address <= address)].last()?;
        Some((
            self.file(row.file),
            Some(row.line).filter(|&line| line != 0),
        ))
    }

    pub fn file(&self, number: u32) -> Option<Arc<str>> {
        let file = self.files.get(number as usize)?.as_ref()?;
        let folder = self.folders.get(file.folder).map_or("", String::as_str);
        Some(
            file.path
                .get_or_init(|| join(folder, &file.name).into())
                .clone(),
        )
    }
}

fn read_files(
    info: &DebugInfo,
    unit: &Unit,
    header: &LineProgramHeader<Reader>,
) -> (Vec<String>, Vec<Option<SourceFile>>) {
    let text = |value| {
        let bytes = unit
            .string(info, &info.main, value)
            .filter(|it| it.len() <= MAX_PATH)?;
        Some(name_from_bytes(bytes).into_owned())
    };
    let build_folder = unit
        .root_attribute(dw::DW_AT_comp_dir)
        .and_then(text)
        .unwrap_or_default();
    // Before DWARF 5, the first folder and the first file are not listed.
    let unlisted = usize::from(header.version() < 5);
    let mut folders = vec![build_folder.clone(); unlisted];
    for folder in header.include_directories() {
        let folder = text(*folder).unwrap_or_default();
        folders.push(if folders.is_empty() {
            folder
        } else {
            join(&build_folder, &folder)
        });
    }
    let files = header.file_names().iter().map(|file| {
        let folder = file.directory_index().try_into().ok()?;
        Some(SourceFile {
            folder,
            name: text(file.path_name())?,
            path: OnceLock::new(),
        })
    });
    (folders, (0..unlisted).map(|_| None).chain(files).collect())
}

fn join(folder: &str, name: &str) -> String {
    match name.starts_with('/') || folder.is_empty() {
        true => name.to_owned(),
        false => [folder.strip_suffix('/').unwrap_or(folder), name].join("/"),
    }
}
