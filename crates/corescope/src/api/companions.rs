//! The events that are counted beside a sampled one, and each sample's part of them.

use std::collections::{HashMap, HashSet};

use corescope_perfdata::{AttrFlags, Sample};

use super::error::{Error, Result, failed_to};
use super::opened::{Instance, Opened, VALUES};
use crate::diagnosis::Cause;
use crate::shares::Shares;

/// When a [`Sampler`](crate::Sampler) reads the events that it counts beside the sampled one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reads {
    /// The kernel reads them with each sample, which gets all that was counted since the one
    /// before. Precise samples then each cost an interrupt. AMD's IBS cannot do this.
    InEachSample,
    /// Each drain reads them, and shares the counts among its samples by their periods. This is
    /// coarser, but the CPU may batch precise samples.
    AtEachDrain,
}

#[derive(Debug)]
pub(super) enum Companions {
    /// The last totals, by the sampled instance's ID and, where it is inherited, by thread.
    InSamples(HashMap<(u64, u32), Vec<u64>>),
    AtDrains(Box<Apart>),
}

/// A group of its own, on the sampler's threads and CPUs.
#[derive(Debug)]
pub(super) struct Apart {
    pub opened: Opened,
    /// One for each thread or CPU, and on a hybrid CPU for each core type.
    shares: Vec<Shares>,
    /// Positions in `shares`: by the ID of a sampled instance, and for each counted one.
    of_sampled: HashMap<u64, usize>,
    of_counted: Vec<Option<usize>>,
}

impl Companions {
    /// Replaces `counts` with this sample's.
    pub fn serve(
        &mut self,
        sample: &Sample<'_>,
        flags: AttrFlags,
        counts: &mut Vec<u64>,
    ) -> Option<()> {
        match self {
            Self::InSamples(totals) => {
                let thread = sample.task.filter(|_| flags.contains(AttrFlags::INHERIT));
                let before = totals
                    .entry((sample.id?, thread.map_or(0, |(_, tid)| tid)))
                    .or_default();
                before.resize(counts.len(), 0);
                let now = sample.counters?.iter().skip(1);
                for ((count, before), now) in counts.iter_mut().zip(before).zip(now) {
                    // A total that fell belongs to a new thread with a reused ID.
                    *count = now.value.checked_sub(*before).unwrap_or(now.value);
                    *before = now.value;
                }
            }
            Self::AtDrains(apart) => {
                let parts = apart.shares_of(sample)?.serve(sample.period?);
                counts.splice(.., parts);
            }
        }
        Some(())
    }
}

impl Apart {
    pub fn new(sampled: &Opened, opened: Opened) -> Result<Self> {
        let pmus = |opened: &Opened| -> HashSet<_> {
            opened.instances.iter().map(|it| it.pmu.clone()).collect()
        };
        // What a core type counted belongs to its own samples, if both sides have the same types.
        let by_core_type = pmus(sampled) == pmus(&opened);
        let place_of = |instance: &Instance| {
            let pmu = instance.pmu.clone().filter(|_| by_core_type);
            (instance.site.tid(), instance.site.cpu, pmu)
        };
        let (mut places, mut of_sampled) = (HashMap::new(), HashMap::new());
        for instance in &sampled.instances {
            let next = places.len();
            let place = *places.entry(place_of(instance)).or_insert(next);
            of_sampled.insert(
                instance
                    .leader()
                    .id()
                    .map_err(failed_to("identify an event"))?,
                place,
            );
        }
        let counted = opened.instances.iter().map(place_of);
        Ok(Self {
            shares: vec![Shares::new(opened.names.len()); places.len()],
            of_counted: counted.map(|it| places.get(&it).copied()).collect(),
            of_sampled,
            opened,
        })
    }

    pub fn read(&mut self) -> Result<()> {
        self.shares.iter_mut().for_each(|it| it.totals.fill(0));
        let mut words = vec![0; VALUES + self.opened.names.len()];
        for (instance, place) in self.opened.instances.iter().zip(&self.of_counted) {
            if !instance
                .leader()
                .read_words(&mut words)
                .map_err(failed_to("read the counters"))?
            {
                return Err(Error::new(
                    Cause::GroupDoesNotFit,
                    "the counted events found no free counters beside the sampled one; count fewer",
                ));
            }
            if let Some(place) = *place {
                let totals = self.shares[place].totals.iter_mut();
                totals
                    .zip(&words[VALUES..])
                    .for_each(|(total, value)| *total += value);
            }
        }
        Ok(())
    }

    pub fn shares_of(&mut self, sample: &Sample<'_>) -> Option<&mut Shares> {
        Some(&mut self.shares[*self.of_sampled.get(&sample.id?)?])
    }
}
