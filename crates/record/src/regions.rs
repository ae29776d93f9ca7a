//! From the marks in the memory that the command shares with us, to records.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use corescope::internal::{ArenaReader, MOST_REGION_EVENTS};
use corescope_events::split_list;
use corescope_perfdata::marks::{Marks, Miss, encode};
use corescope_perfdata::{CpuMode, Endian, Event, Sample};
use corescope_profile::explain_miss;

use crate::clock::Clock;
use crate::error::Error;

/// It takes a system call for each thread.
const RECLAIM_INTERVAL: Duration = Duration::from_millis(40);

/// Each event in the lists of `--region-events`, once.
pub(crate) fn event_names(lists: &[String]) -> Result<Vec<String>, Error> {
    let mut events: Vec<String> = Vec::new();
    for list in lists {
        for name in split_list(list)? {
            if !events.contains(&name) {
                events.push(name);
            }
        }
    }
    Ok(events)
}

pub(crate) struct RegionSource {
    reader: ArenaReader,
    clock: Clock,
    /// The events and notes, which wait for the first region: without one, perf sees no trace of this.
    preface: Vec<u8>,
    /// When the previous drain began. Records older than that may have been written already.
    floor: u64,
    reclaimed_at: Instant,
    missed: BTreeMap<Miss, u64>,
    notes: Vec<String>,
}

impl RegionSource {
    /// `lists` are of events in perf's syntax.
    pub fn open(lists: &[String], clock: Clock) -> Result<Self, Error> {
        let events = event_names(lists)?;
        if events.len() > MOST_REGION_EVENTS {
            return Err(Error::Usage(format!(
                "regions count at most {MOST_REGION_EVENTS} events; name fewer with --region-events"
            )));
        }
        // Each thread opens its own, where a failure could not be explained.
        let notes = match events.is_empty() {
            true => Vec::new(),
            false => corescope::Group::new(&events)?
                .notes()
                .iter()
                // Every reader warns of it in one line, and the fix is for this machine.
                .map(|note| format!("in regions, {}", note.lines().next().unwrap_or_default()))
                .collect(),
        };
        let names = events.iter().flat_map(|name| encode::event(name));
        let preface = names
            .chain(notes.iter().flat_map(|note: &String| encode::note(note)))
            .flat_map(u64::to_ne_bytes)
            .collect();
        Ok(Self {
            reader: ArenaReader::create(clock.number(), &events).map_err(Error::NoSharedMemory)?,
            clock,
            preface,
            floor: 0,
            reclaimed_at: Instant::now(),
            missed: BTreeMap::new(),
            notes,
        })
    }

    /// What the command must find in its environment.
    pub fn address(&self) -> &str {
        self.reader.address()
    }

    /// Without `has_room`, marks stay where they are, and the command counts those that do not fit.
    pub fn drain(&mut self, carrier: &Event, has_room: bool, out: &mut Vec<u8>) {
        let now = self.clock.now();
        let floor = std::mem::replace(&mut self.floor, now);
        let mut write = |task, marks: &[u8]| {
            let first = Marks::new(marks, Endian::NATIVE)
                .next()
                .and_then(|mark| mark.time());
            let mut sample = Sample::default();
            (sample.misc, sample.id, sample.task) = (
                CpuMode::User as u16,
                carrier.ids.first().copied(),
                Some(task),
            );
            (sample.time, sample.period) =
                (Some(first.unwrap_or(now).min(now).max(floor)), Some(1));
            sample.cpu = Some(0);
            let preface = std::mem::take(&mut self.preface);
            if !preface.is_empty() {
                let mut earliest = sample.clone();
                (earliest.time, earliest.raw) = (Some(floor), Some(&preface[..]));
                let _ = earliest.encode(&carrier.attr, Endian::NATIVE, out);
            }
            sample.raw = Some(marks);
            // A chunk always fits.
            let _ = sample.encode(&carrier.attr, Endian::NATIVE, out);
        };
        if has_room {
            let reclaim = self.reclaimed_at.elapsed() >= RECLAIM_INTERVAL;
            if reclaim {
                self.reclaimed_at = Instant::now();
            }
            self.reader.drain(reclaim, &mut write);
        }
        for (what, count) in self.reader.missed() {
            let total = self.missed.entry(what).or_default();
            *total = total.saturating_add(count);
            write(
                (0, 0),
                encode::missed(what, count)
                    .map(u64::to_ne_bytes)
                    .as_flattened(),
            );
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let missed = self
            .missed
            .iter()
            .map(|(what, count)| format!("{count} {}", explain_miss(*what)));
        self.notes.iter().cloned().chain(missed)
    }
}
