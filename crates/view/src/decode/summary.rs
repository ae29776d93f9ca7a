//! How much each source holds.

use std::collections::BTreeMap;
use std::io::{self, Write};

use corescope_trace::{Config, Event, GapCause, Range};
use serde_json::{Value, json};

use super::decoding::Style;
use super::{Source, one_word};

#[derive(Clone, Debug, Default)]
pub struct Counts {
    bytes: u64,
    packets: u64,
    continuations: u64,
    ranges: u64,
    instructions: u64,
    gaps: Vec<(GapCause, u64)>,
    /// Of Intel PT, the bytes in those.
    skipped: u64,
    /// Of SPE.
    operations: u64,
}

impl Counts {
    pub fn add(&mut self, other: &Counts) {
        self.bytes += other.bytes;
        self.packets += other.packets;
        self.continuations += other.continuations;
        self.ranges += other.ranges;
        self.instructions += other.instructions;
        self.skipped += other.skipped;
        self.operations += other.operations;
        other
            .gaps
            .iter()
            .for_each(|&(cause, count)| self.add_gaps(cause, count));
    }

    fn add_gaps(&mut self, cause: GapCause, count: u64) {
        match self.gaps.iter_mut().find(|(known, _)| *known == cause) {
            Some((_, total)) => *total += count,
            None => self.gaps.push((cause, count)),
        }
    }

    fn all_gaps(&self) -> u64 {
        self.gaps.iter().map(|(_, count)| count).sum()
    }
}

pub struct Counting;

impl Style for Counting {
    type Output = Counts;

    fn clear(counts: &mut Counts) {
        *counts = Counts::default();
    }

    #[inline]
    fn range(&self, _: usize, range: Range, counts: &mut Counts) {
        counts.ranges += 1;
        counts.instructions += u64::from(range.instructions);
    }

    #[inline]
    fn event(&self, _: usize, _: u64, event: Event, counts: &mut Counts) {
        match event {
            Event::Gap(gap) => counts.add_gaps(gap.cause, 1),
            Event::Skipped(bytes) => counts.skipped += bytes,
            Event::Operation(_) => counts.operations += 1,
            _ => {}
        }
    }

    fn chunk(bytes: u64, packets: u64, continuations: u64, counts: &mut Counts) {
        (counts.bytes, counts.packets, counts.continuations) = (bytes, packets, continuations);
    }
}

/// The sources that have any bytes.
pub struct Summary<'a> {
    rows: Vec<(&'a Source, Counts)>,
}

impl<'a> Summary<'a> {
    pub(super) fn new(
        sources: &'a [Source],
        mut totals: Vec<Counts>,
        splits_skipped: bool,
    ) -> Self {
        if splits_skipped {
            totals
                .iter_mut()
                .for_each(|counts| counts.packets += counts.continuations);
        }
        Summary {
            rows: sources
                .iter()
                .zip(totals)
                .filter(|(_, counts)| counts.bytes > 0)
                .collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn to_json(&self) -> Value {
        let sources = self.rows.iter().map(|(source, counts)| {
            let causes: BTreeMap<_, _> = counts
                .gaps
                .iter()
                .map(|(cause, count)| (cause.to_string(), count))
                .collect();
            let mut row = json!({
                "buffer": source.buffer,
                "id": source.id,
                "protocol": source.config.protocol(),
                "bytes": counts.bytes,
                "packets": counts.packets,
                "ranges": counts.ranges,
                "instructions": counts.instructions,
                "gaps": counts.all_gaps(),
                "gap_causes": causes,
            });
            match source.config {
                Config::Pt(_) => row["skipped_bytes"] = counts.skipped.into(),
                Config::Spe => row["operations"] = counts.operations.into(),
                _ => {}
            }
            row
        });
        json!({ "sources": sources.collect::<Vec<_>>() })
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let titles = [
            "Buffer",
            "ID",
            "Protocol",
            "Bytes",
            "Packets",
            "Ranges",
            "Instructions",
            "Gaps",
        ];
        let mut lines = vec![(titles.map(String::from), String::new())];
        for (source, counts) in &self.rows {
            let [id, bytes, packets, ranges, instructions, gaps] = [
                source.id.into(),
                counts.bytes,
                counts.packets,
                counts.ranges,
                counts.instructions,
                counts.all_gaps(),
            ]
            .map(|number| number.to_string());
            let others = [
                ("skipped bytes", counts.skipped),
                ("sampled operations", counts.operations),
            ];
            let others = others.into_iter().filter(|it| it.1 > 0);
            let causes: Vec<_> = (counts.gaps.iter())
                .map(|(cause, count)| format!("{cause}: {count}"))
                .chain(others.map(|(what, count)| format!("{what}: {count}")))
                .collect();
            let remark = if causes.is_empty() {
                String::new()
            } else {
                format!("  ({})", causes.join(", "))
            };
            let protocol = source.config.protocol().into();
            lines.push((
                [
                    one_word(&source.buffer),
                    id,
                    protocol,
                    bytes,
                    packets,
                    ranges,
                    instructions,
                    gaps,
                ],
                remark,
            ));
        }
        let width = |column: usize| {
            lines
                .iter()
                .map(|(cells, _)| cells[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths: [usize; 8] = std::array::from_fn(width);
        for (cells, remark) in &lines {
            write!(out, "{:<1$}", cells[0], widths[0])?;
            for (cell, width) in cells.iter().zip(widths).skip(1) {
                write!(out, "  {cell:>width$}")?;
            }
            writeln!(out, "{remark}")?;
        }
        Ok(())
    }
}
