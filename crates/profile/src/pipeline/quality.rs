//! All that is amiss in a recording or its analysis, with how much of it.

use std::collections::BTreeMap;

use corescope_files::name_from_bytes;
use corescope_perfdata::{ChainCut, Event, Feature, Header, Notes, SampleType};
use corescope_symbols::Arch;

use super::coverage::Coverage;
use crate::dso::{DsoId, Dsos};
use crate::frame::Frame;
use crate::itrace::TracedCalls;
use crate::stack::{Stack, StackEnd};

/// More missing binaries than this are summed up in one warning.
const MAX_MISSING_WARNINGS: usize = 5;

/// How the stacks ended.
#[derive(Clone, Debug, Default)]
pub struct StackTally {
    pub stacks: u64,
    cuts: BTreeMap<ChainCut, u64>,
}

impl StackTally {
    pub fn count(&mut self, cut: Option<ChainCut>) {
        self.stacks += 1;
        if let Some(cut) = cut {
            *self.cuts.entry(cut).or_default() += 1;
        }
    }

    pub fn truncated(&self) -> u64 {
        self.cuts.values().sum()
    }

    /// The share of stacks that were cut, and why.
    pub fn warning(&self) -> Option<String> {
        let reasons: Vec<String> = self
            .cuts
            .iter()
            .map(|(cut, count)| format!("{count} {}", reason(*cut)))
            .collect();
        let (truncated, stacks) = (self.truncated(), self.stacks);
        (truncated > 0).then(|| {
            let share = percent(truncated, stacks);
            format!(
                "{share} of stacks ({truncated} of {stacks}) are [truncated]: {}",
                reasons.join("; ")
            )
        })
    }
}

fn reason(cut: ChainCut) -> &'static str {
    match cut {
        ChainCut::CopyExhausted => {
            "reaching outside the stack copy (which --call-graph dwarf,65528 makes largest, and frame pointers can continue)"
        }
        ChainCut::MissingBinary => "passing through code whose binary is missing",
        ChainCut::NoUnwindInfo => "passing through code without unwind information",
        ChainCut::NoCopy => "taken while the kernel could not read the stack",
        ChainCut::TooDeep => {
            "with more frames than the limit (kernel.perf_event_max_stack, the CPU's branch records, or 1024 in a copy)"
        }
        ChainCut::Shortened => "shortened so that the recorder could keep up (sample less often)",
        ChainCut::Skid => {
            "copied after the sampled function had returned (sample without precision)"
        }
        ChainCut::OtherStack => {
            "on another stack than their callers, with no frame pointer that leads there"
        }
        _ => "with a frame that leads nowhere",
    }
}

/// What to say of stacks that were unwound from copies, if an event with stacks is precise. Only
/// x86 has counters whose samples are.
pub fn skid_warning(header: &Header) -> Option<String> {
    let arch = header.features.string(Feature::ARCH)?;
    Arch::from_name(&arch).filter(|arch| arch.is_x86())?;
    let is_precise = |event: &&Event| event.attr.precise_ip() > 0 || header.is_from_ibs(event);
    let has_stacks = |event: &&Event| event.attr.sample_type.contains(SampleType::CALLCHAIN);
    let event = header.events.iter().filter(has_stacks).find(is_precise)?;
    Some(format!(
        "the callers in samples of '{}' are inferred: the kernel copies the stack some instructions after \
         a precise sample, so a short function may be under the wrong caller; for exact stacks, sample without precision",
        event.name
    ))
}

pub fn loss_warning(lost: u64, samples: u64) -> Option<String> {
    let share = percent(lost, lost.saturating_add(samples));
    (lost > 0).then(|| {
        format!("{lost} samples or other records ({share}) were lost while recording; record with a lower -F or a larger -c")
    })
}

pub fn thinning_warning(thinned: u64, samples: u64) -> Option<String> {
    let share = percent(thinned, thinned.saturating_add(samples));
    (thinned > 0).then(|| {
        format!("the recorder sampled less often at times, in order to keep up: {thinned} samples ({share}) were left out, and the periods of the others are scaled to make up for them")
    })
}

pub fn throttle_warning(throttles: u64) -> Option<String> {
    (throttles > 0).then(|| {
        format!("the kernel paused sampling {throttles} times, so busy moments are under-counted; record with a lower -F")
    })
}

fn percent(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        share if part > 0 && share < 0.005 => String::from("under 0.01%"),
        share => format!("{share:.2}%"),
    }
}

/// What one worker saw.
#[derive(Default)]
pub(super) struct Tally {
    samples: u64,
    stacks: StackTally,
    /// Whether any stack came from an unwinder, and not from the kernel's chain alone.
    pub has_unwound: bool,
    /// By DSO: how many samples have a frame in it, and the number of the last that did.
    touches: Vec<(u64, u64)>,
}

impl Tally {
    #[inline]
    pub fn count(&mut self, leaf: Frame, stack: Option<&Stack>) {
        self.samples += 1;
        self.touch(leaf.dso);
        if let Some(stack) = stack {
            stack.frames.iter().for_each(|frame| self.touch(frame.dso));
            self.has_unwound |= !matches!(
                stack.end,
                StackEnd::ChainEnded | StackEnd::Cut(ChainCut::TooDeep)
            );
            self.stacks.count(match stack.end {
                StackEnd::Cut(cut) => Some(cut),
                _ => None,
            });
        }
    }

    pub fn count_leaves(&mut self, leaf: Frame, samples: u64) {
        self.count(leaf, None);
        self.samples += samples - 1;
        self.touches[leaf.dso.index()].0 += samples - 1;
    }

    #[inline]
    fn touch(&mut self, dso: DsoId) {
        if dso.index() >= self.touches.len() {
            self.touches.resize(dso.index() + 1, (0, 0));
        }
        let (count, last) = &mut self.touches[dso.index()];
        *count += u64::from(std::mem::replace(last, self.samples) != self.samples);
    }
}

#[derive(Default)]
pub struct Quality {
    pub(super) notes: Notes,
    pub(super) lost_records: u64,
    pub(super) lost_samples: u64,
    pub(crate) thinned: u64,
    pub(crate) coverage: Coverage,
    pub(super) trace_records: u64,
    pub(super) of_trace: Vec<String>,
    /// Kept for a timeline.
    pub(crate) calls: TracedCalls,
    pub(super) unwatched: Option<String>,
    pub(super) has_shared_counts: bool,
    pub(super) of_regions: Vec<String>,
    /// Of a recording with stack copies that cannot be unwound.
    pub(super) unknown_arch: Option<String>,
    pub(super) skid: Option<String>,
    pub samples: u64,
    pub stacks: StackTally,
    touches: Vec<u64>,
}

impl Quality {
    pub(super) fn add(&mut self, tally: &Tally) {
        self.samples += tally.samples;
        self.stacks.stacks += tally.stacks.stacks;
        for (cut, count) in &tally.stacks.cuts {
            *self.stacks.cuts.entry(*cut).or_default() += count;
        }
        self.touches
            .resize(self.touches.len().max(tally.touches.len()), 0);
        self.touches
            .iter_mut()
            .zip(&tally.touches)
            .for_each(|(total, (count, _))| *total += count);
    }

    /// Recorders close with a total of what the rings' own records have already told.
    pub fn lost(&self) -> u64 {
        self.lost_records.max(self.lost_samples)
    }

    /// Whether samples are missing of which no record gives the number.
    pub(crate) fn has_uncounted_gaps(&self) -> bool {
        self.is_damaged() || self.coverage.throttles > 0
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.notes.is_damaged()
    }

    /// The DSOs that samples have a frame in.
    pub fn sampled_dsos<'a>(&'a self, dsos: &'a Dsos) -> impl Iterator<Item = (DsoId, u64)> + 'a {
        dsos.iter()
            .map(|(id, _)| id)
            .zip(self.touches.iter().copied())
            .filter(|(_, count)| *count > 0)
    }

    /// One sentence for each finding.
    pub fn warnings(&self, dsos: &Dsos) -> Vec<String> {
        let mut warnings = self.notes.messages();
        warnings.extend(loss_warning(self.lost(), self.samples));
        warnings.extend(thinning_warning(self.thinned, self.samples));
        warnings.extend(throttle_warning(self.coverage.throttles));
        warnings.extend_from_slice(&self.coverage.warnings);
        warnings.extend(
            self.unwatched
                .clone()
                .filter(|_| self.lost() == 0 && !self.notes.is_damaged()),
        );
        if self.has_shared_counts {
            warnings.push(String::from(
                "the events of --also-count have exact totals, but each sample's part of them is an estimate",
            ));
        }
        warnings.extend_from_slice(&self.of_trace);
        if self.trace_records > 0 {
            warnings.push(format!(
                "{} buffers of hardware trace are not decoded: only samples are shown",
                self.trace_records
            ));
        }
        warnings.extend(
            self.unknown_arch
                .iter()
                .map(|name| format!("stacks of the architecture {name} cannot be unwound")),
        );
        warnings.extend(self.missing_binaries(dsos));
        warnings.extend(self.stored_names(dsos));
        warnings.extend(self.stacks.warning());
        warnings.extend(self.skipped_callers());
        warnings.extend(self.skid.clone());
        warnings.extend_from_slice(&self.of_regions);
        warnings
    }

    fn skipped_callers(&self) -> Option<String> {
        let count = *self.touches.get(DsoId::SKIPPED.index())?;
        (count > 0).then(|| {
            format!(
                "{} of stacks lack callers at [skipped], where only frame pointers led on and a function kept none",
                percent(count, self.stacks.stacks)
            )
        })
    }

    fn stored_names(&self, dsos: &Dsos) -> Option<String> {
        let count = self
            .sampled_dsos(dsos)
            .filter(|(id, _)| dsos.has_stored_names(*id))
            .count();
        (count > 0).then(|| {
            format!("{count} of the binaries are named from the recording's own symbols, without lines or unwinding; --symfs gives the files themselves")
        })
    }

    fn missing_binaries(&self, dsos: &Dsos) -> Vec<String> {
        let mut touches = BTreeMap::new();
        for (id, count) in self.sampled_dsos(dsos) {
            // A module's samples nearly always have frames in the kernel too, or else are its own.
            let total: &mut u64 = touches.entry(dsos.symbol_source(id)).or_default();
            *total = if self.stacks.stacks > 0 {
                count.max(*total)
            } else {
                count + *total
            };
        }
        let mut missing: Vec<_> = touches
            .into_iter()
            .filter_map(|(id, count)| Some((count, id, dsos.failure(id)?)))
            .collect();
        missing.sort_by_key(|&(count, id, _)| (std::cmp::Reverse(count), id));
        let describe = |(count, id, failure): (u64, DsoId, &str)| {
            let path = name_from_bytes(&dsos[id].path);
            format!(
                "no symbols for {path}, which is in {} of samples: {failure}",
                percent(count, self.samples)
            )
        };
        let others = match missing.len() > MAX_MISSING_WARNINGS {
            true => missing.split_off(MAX_MISSING_WARNINGS - 1),
            false => Vec::new(),
        };
        let summary = others.first().map(|(count, ..)| {
            format!(
                "no symbols for {} more binaries, of which the largest is in {} of samples; 'report --sort dso,symbol' shows them",
                others.len(),
                percent(*count, self.samples)
            )
        });
        missing.into_iter().map(describe).chain(summary).collect()
    }
}
