//! A symbol table sorted by address, with one name for each.

use std::cmp::Reverse;

use super::{Symbol, demangle};
use crate::source::{MAX_TABLE, c_string};

/// In rising order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Binding {
    Weak,
    Local,
    Global,
}

#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    pub address: u64,
    pub size: u64,
    /// A symbol without a size reaches to the next one, but not past this address.
    pub limit: u64,
    /// The offset of a NUL-terminated string.
    pub name: u32,
    pub binding: Binding,
}

#[derive(Default)]
pub(crate) struct TableBuilder {
    candidates: Vec<Candidate>,
    names: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Table {
    starts: Vec<u64>,
    entries: Vec<Entry>,
    names: Vec<u8>,
}

struct Entry {
    end: u64,
    name: u32,
    /// The nearest earlier entry that ends after this one, or `u32::MAX`.
    enclosing: u32,
    is_label: bool,
}

impl TableBuilder {
    pub fn add(&mut self, address: u64, size: u64, name: &[u8]) {
        self.add_within(address, size, address, name);
    }

    /// See [`Candidate::limit`].
    pub fn add_within(&mut self, address: u64, size: u64, limit: u64, name: &[u8]) {
        if (self.names.len() + name.len()) as u64 >= MAX_TABLE {
            return;
        }
        let offset = self.names.len() as u32;
        self.candidates.push(Candidate {
            address,
            size,
            limit,
            name: offset,
            binding: Binding::Global,
        });
        self.names.extend_from_slice(name);
        self.names.push(0);
    }

    /// Adds symbols whose names are offsets into `names`.
    pub fn add_all(&mut self, candidates: Vec<Candidate>, names: Vec<u8>) {
        if self.names.is_empty() {
            (self.candidates, self.names) = (candidates, names);
            return;
        }
        self.names.push(0);
        let base = self.names.len();
        self.candidates
            .extend(candidates.into_iter().filter_map(|candidate| {
                let name = base.checked_add(candidate.name as usize)?.try_into().ok()?;
                Some(Candidate { name, ..candidate })
            }));
        self.names.extend_from_slice(&names);
    }

    pub fn finish(self) -> Table {
        let TableBuilder {
            mut candidates,
            names,
        } = self;
        // Stable, because the order among aliases takes part in the choice.
        if !candidates.is_sorted_by_key(|candidate| candidate.address) {
            candidates.sort_by_key(|candidate| candidate.address);
        }
        let mut starts = Vec::with_capacity(candidates.len());
        let mut entries: Vec<Entry> = Vec::with_capacity(candidates.len());
        let mut groups = candidates
            .chunk_by_mut(|a, b| a.address == b.address)
            .peekable();
        while let Some(aliases) = groups.next() {
            let next = groups.peek().map_or(u64::MAX, |group| group[0].address);
            let is_label = aliases.iter().all(|alias| alias.size == 0);
            // As in perf, only the last of several aliases is given a size that it lacks.
            if let Some(last) = aliases.last_mut().filter(|last| last.size == 0) {
                last.size = next.min(last.limit).saturating_sub(last.address);
            }
            let Some(best) = choose(aliases, &names) else {
                continue;
            };
            let end = best.address.saturating_add(best.size);
            let mut enclosing = (entries.len() as u32).wrapping_sub(1);
            while let Some(entry) = entries.get(enclosing as usize).filter(|it| it.end <= end) {
                enclosing = entry.enclosing;
            }
            starts.push(best.address);
            entries.push(Entry {
                end,
                name: best.name,
                enclosing,
                is_label,
            });
        }
        Table {
            starts,
            entries,
            names,
        }
    }
}

/// perf's choice: a size, the strongest binding, the fewest leading underscores, the longest
/// name, and then the first.
fn choose<'a>(aliases: &'a [Candidate], names: &[u8]) -> Option<&'a Candidate> {
    let sized = aliases.iter().filter(|alias| alias.size != 0);
    let binding = sized.clone().map(|alias| alias.binding).max()?;
    let mut strongest = sized.filter(|alias| alias.binding == binding);
    let first = strongest.clone().next()?;
    let raw_name = |alias: &Candidate| c_string(names, alias.name as usize);
    if strongest
        .clone()
        .skip(1)
        .all(|alias| raw_name(alias) == raw_name(first))
    {
        return strongest.next();
    }
    strongest.min_by_key(|alias| {
        let name = demangle(raw_name(alias));
        (
            name.bytes().take_while(|&byte| byte == b'_').count(),
            Reverse(name.len()),
        )
    })
}

impl Table {
    /// The innermost symbol that covers `address`.
    pub fn find(&self, address: u64) -> Option<Symbol<'_>> {
        let mut index = self
            .starts
            .partition_point(|&start| start <= address)
            .checked_sub(1)?;
        loop {
            let entry = self.entries.get(index)?;
            if address < entry.end {
                let start = self.starts[index];
                let raw_name = c_string(&self.names, entry.name as usize);
                return Some(Symbol {
                    start,
                    size: entry.end - start,
                    raw_name,
                    is_label: entry.is_label,
                });
            }
            index = entry.enclosing as usize;
        }
    }
}
