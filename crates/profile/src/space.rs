//! What is mapped where, cheap to copy so that each sample can keep the view of its own time.

use std::sync::Arc;

use crate::dso::DsoId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub start: u64,
    pub end: u64,
    /// Added to an address, with wrapping, it gives a frame's offset.
    pub bias: u64,
    pub dso: DsoId,
    pub executable: bool,
}

/// A JIT compiler makes mappings by the ten thousand. Only this many are ever copied at once.
const MAX_RECENT: usize = 128;

#[derive(Clone, Debug, Default)]
pub(crate) struct Space {
    /// Both are sorted and without overlap. `recent` lies over `settled`.
    recent: Vec<Mapping>,
    settled: Arc<Vec<Mapping>>,
    /// The program that `exec` replaced. Samples inside that call still return to it.
    pub before_exec: Option<Arc<Space>>,
    /// The functions of a jitdump. They lie over the anonymous code of that DSO, which a runtime
    /// maps anew whenever it changes its protection.
    dumped: Option<(DsoId, Arc<Space>)>,
}

impl Space {
    pub fn after_exec(&self) -> Self {
        let before = Self {
            before_exec: None,
            ..self.clone()
        };
        Self {
            before_exec: Some(Arc::new(before)),
            ..Self::default()
        }
    }

    pub fn map(&mut self, mapping: Mapping) {
        if mapping.start >= mapping.end {
            return;
        }
        overlay(&mut self.recent, mapping);
        if self.recent.len() > MAX_RECENT {
            let settled = Arc::make_mut(&mut self.settled);
            self.recent
                .drain(..)
                .for_each(|mapping| overlay(settled, mapping));
        }
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.recent.iter().chain(self.settled.iter())
    }

    pub fn is_empty(&self) -> bool {
        self.mappings().next().is_none()
    }

    pub fn lowest_address(&self) -> Option<u64> {
        self.mappings().map(|mapping| mapping.start).min()
    }

    /// Whether `new` would give another meaning to an address that has code.
    pub fn has_other_code_in(&self, new: &Mapping) -> bool {
        [&self.recent, &*self.settled].into_iter().any(|mappings| {
            let from = &mappings[mappings.partition_point(|old| old.end <= new.start)..];
            let mut covered = from.iter().take_while(|old| old.start < new.end);
            covered.any(|old| old.executable && (old.dso, old.bias) != (new.dso, new.bias))
        })
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let mapping = self.find_mapped(address)?;
        match &self.dumped {
            Some((anonymous, dumped)) if mapping.dso == *anonymous => {
                dumped.find_mapped(address).or(Some(mapping))
            }
            _ => Some(mapping),
        }
    }

    #[inline]
    fn find_mapped(&self, address: u64) -> Option<&Mapping> {
        search(&self.recent, address).or_else(|| search(&self.settled, address))
    }

    pub fn map_dumped(&mut self, anonymous: DsoId, function: Mapping) {
        // A forked child that writes a dump of its own is done with its parent's.
        self.dumped.take_if(|(earlier, _)| *earlier != anonymous);
        let (_, dumped) = self
            .dumped
            .get_or_insert_with(|| (anonymous, Arc::default()));
        Arc::make_mut(dumped).map(function);
    }
}

#[inline]
fn search(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
    let mapping = mappings.get(mappings.partition_point(|mapping| mapping.end <= address))?;
    (mapping.start <= address).then_some(mapping)
}

/// Inserts `new`, keeping the parts of older mappings that stick out on either side.
fn overlay(mappings: &mut Vec<Mapping>, new: Mapping) {
    let first = mappings.partition_point(|old| old.end <= new.start);
    let end = mappings.partition_point(|old| old.start < new.end);
    let covered = &mappings[first..end];
    let below = covered
        .first()
        .filter(|old| old.start < new.start)
        .map(|old| Mapping {
            end: new.start,
            ..*old
        });
    let above = covered
        .last()
        .filter(|old| old.end > new.end)
        .map(|old| Mapping {
            start: new.end,
            ..*old
        });
    mappings.splice(first..end, below.into_iter().chain([new]).chain(above));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_newest_mapping_of_an_address_wins(ranges in prop::collection::vec((0..2000_u64, 0..20_u64), 0..600)) {
            let mut space = Space::default();
            let mut newest = vec![None; 2100];
            for (bias, (start, length)) in (0..).zip(ranges) {
                space.map(Mapping { start, end: start + length, bias, dso: DsoId::UNKNOWN, executable: true });
                newest[start as usize..][..length as usize].fill(Some(bias));
            }
            for (address, bias) in (0..).zip(newest) {
                prop_assert_eq!(space.find(address).map(|mapping| mapping.bias), bias);
            }
        }
    }
}
