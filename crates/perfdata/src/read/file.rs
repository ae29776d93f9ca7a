//! The header of a seekable file: attrs before the records, features after them.

use std::io;

use super::source::{Source, Storage};
use super::{Header, MAX_EVENTS, Notes, Reader, Records};
use crate::attr::{Attr, FULL_SIZE};
use crate::bytes::{Cursor, Endian, Words};
use crate::error::Error;
use crate::events::Event;
use crate::features::Features;
use crate::file_header::{
    FILE_HEADER_SIZE, FeatureSet, FileHeader, Lifeline, SECTION_SIZE, Section,
};

const ATTR_SIZES: std::ops::RangeInclusive<u64> = 64..=4096;
/// For all IDs together, and for all feature sections together.
const MAX_METADATA_BYTES: u64 = 1 << 30;

pub(super) fn open(storage: Storage, endian: Endian) -> Result<Reader, Error> {
    let length = storage.len();
    let fixed = FileHeader::parse(&storage.read_up_to(0, FILE_HEADER_SIZE)?, endian)
        .ok_or_else(|| Error::header(length, "the file ends there"))?;
    let mut opening = Opening {
        storage,
        endian,
        budget: 0,
        notes: Notes::default(),
    };
    let events = opening.events(&fixed)?;
    let start = fixed.data.offset;
    if start > length {
        let cause = format!("the file ends there, but its records should start at {start:#x}");
        return Err(Error::header(length, cause));
    }

    let before_data = start.saturating_sub(Lifeline::SIZE as u64);
    let lifeline = Lifeline::parse(
        &opening.storage.read_up_to(before_data, Lifeline::SIZE)?,
        endian,
    );
    let unfinished = lifeline.is_some_and(|lifeline| !lifeline.finished);
    let mut features = Features::new(endian);
    if let Some(lifeline) = lifeline {
        opening.features(lifeline.features, lifeline.table_offset, &mut features)?;
    }
    let mut end = fixed.data.end();
    if end > length {
        opening.notes.damage(format!(
            "the file is cut at offset {length:#x}: {} bytes of records and the features after them are missing",
            end - length
        ));
        end = length;
    } else if unfinished {
        opening.notes.damage(format!(
            "the recording stops at offset {end:#x} unfinished: its recorder was killed, ran out of disk space or is still running"
        ));
    } else if fixed.data.size == 0 && !opening.has_table(&fixed)? {
        opening.notes.damage(format!(
            "the header gives no size for the records at offset {start:#x}, as after a killed perf; reading to the end of the file"
        ));
        end = length;
    } else {
        opening.features(fixed.features, end, &mut features)?;
    }

    let Opening {
        storage, mut notes, ..
    } = opening;
    let header = Header {
        data: Some(start..end),
        ..Header::named(endian, events, features, &mut notes)
    };
    Ok(Reader {
        header,
        records: Records {
            sources: vec![Source::stored(storage, start..end)],
            notes,
        },
    })
}

struct Opening {
    storage: Storage,
    endian: Endian,
    /// Sections can overlap, so their total is limited as well as each one.
    budget: u64,
    notes: Notes,
}

impl Opening {
    fn renew_budget(&mut self) {
        self.budget = self.storage.len().min(MAX_METADATA_BYTES);
    }

    fn section(&mut self, section: Section) -> io::Result<Option<Vec<u8>>> {
        if section.end() > self.storage.len() || section.size > self.budget {
            return Ok(None);
        }
        self.budget -= section.size;
        self.storage
            .read_up_to(section.offset, section.size as usize)
            .map(Some)
    }

    fn events(&mut self, fixed: &FileHeader) -> Result<Vec<Event>, Error> {
        let stride = fixed.attr_stride;
        let attr_size = stride.saturating_sub(SECTION_SIZE as u64);
        if !ATTR_SIZES.contains(&attr_size) {
            return Err(Error::header(
                16,
                format!("no attr is {attr_size} bytes long"),
            ));
        }
        let count = fixed.attrs.size / stride;
        if !(1..=MAX_EVENTS as u64).contains(&count) {
            return Err(Error::header(
                32,
                format!("{count} events is not between 1 and {MAX_EVENTS}"),
            ));
        }
        self.renew_budget();
        let table = self.section(fixed.attrs)?.ok_or_else(|| {
            Error::header(
                fixed.attrs.offset.min(self.storage.len()),
                "the attrs run past the end of the file",
            )
        })?;
        if attr_size > FULL_SIZE as u64 {
            self.notes.long_attr = Some(attr_size as usize);
        }
        let mut events = Vec::new();
        for entry in table.chunks_exact(stride as usize) {
            let (attr, ids) = entry.split_at(attr_size as usize);
            let section = Section::take(&mut Cursor::new(ids, self.endian)).unwrap_or_default();
            let ids = self.section(section)?.unwrap_or_else(|| {
                let offset = fixed.attrs.offset + events.len() as u64 * stride;
                self.notes.damage(format!(
                    "the IDs of the event at offset {offset:#x} lie outside the file"
                ));
                Vec::new()
            });
            let ids = Words::new(&ids, self.endian).iter().collect();
            events.push(Event::new(Attr::decode(attr, self.endian), ids));
        }
        Ok(events)
    }

    /// Tells a finished file without records from one whose recorder never wrote the size.
    fn has_table(&self, fixed: &FileHeader) -> io::Result<bool> {
        let entry = self.storage.read_up_to(fixed.data.offset, SECTION_SIZE)?;
        let first = Section::take(&mut Cursor::new(&entry, self.endian));
        Ok(first.is_none_or(|first| first.end() <= self.storage.len()))
    }

    fn features(
        &mut self,
        set: FeatureSet,
        table_offset: u64,
        features: &mut Features,
    ) -> io::Result<()> {
        self.renew_budget();
        let table = self
            .storage
            .read_up_to(table_offset, set.iter().count() * SECTION_SIZE)?;
        let mut entries = Cursor::new(&table, self.endian);
        let mut lost = Vec::new();
        for feature in set.iter() {
            let section = Section::take(&mut entries);
            match section
                .map(|section| self.section(section))
                .transpose()?
                .flatten()
            {
                Some(payload) => features.set_payload(feature, payload),
                None => lost.push(
                    feature
                        .name()
                        .map_or_else(|| feature.0.to_string(), String::from),
                ),
            }
        }
        if !lost.is_empty() {
            self.notes.damage(format!(
                "the feature table at offset {table_offset:#x} is cut or points outside the file; lost: {}",
                lost.join(" ")
            ));
        }
        Ok(())
    }
}
