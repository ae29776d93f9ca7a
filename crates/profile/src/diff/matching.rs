//! Which function of one build is which of the other: by name and binary, never by address.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::SIDES;
use super::collect::Run;
use crate::dso::{Dso, DsoKind};
use crate::table::{Filters, name_list};

/// A binary with this many samples, nine in ten of them without a name, has been stripped.
const SAMPLES_TO_CALL_STRIPPED: u64 = 20;

/// A function in both builds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code {
    /// All of a binary's code that has no name is one.
    pub name: Option<Arc<str>>,
    /// The short name of its binary; B's, if that was renamed.
    pub dso: Arc<str>,
}

impl Code {
    /// Code without a name goes by its binary's.
    pub fn label(&self) -> std::borrow::Cow<'_, str> {
        crate::profile::naming::label(self.name.as_deref(), &self.dso)
    }
}

pub(super) struct Matching {
    pub functions: Vec<Code>,
    /// For each frame of each run: its functions, from the one that was compiled inwards.
    pub of_frames: [Vec<Vec<usize>>; 2],
    pub renamed: Vec<[String; 2]>,
    pub warnings: Vec<String>,
}

/// What one run saw of a binary.
#[derive(Default)]
struct Seen<'a> {
    functions: FxHashSet<&'a str>,
    samples: u64,
    named_samples: u64,
    is_missing: bool,
}

impl Seen<'_> {
    fn lacks_names(&self) -> bool {
        self.is_missing && self.functions.is_empty()
            || self.samples >= SAMPLES_TO_CALL_STRIPPED && self.named_samples < self.samples / 10
    }
}

type Binaries<'a> = BTreeMap<&'a str, Seen<'a>>;

impl Matching {
    pub fn new(runs: &[Run<'_>; 2]) -> Self {
        let seen = runs.each_ref().map(survey);
        let renamed = renames(runs, &seen);
        let in_b = |name| renamed.get(name).copied().unwrap_or(name);

        let (mut as_a_whole, mut warnings) = (BTreeSet::new(), Vec::new());
        for (&name, a) in &seen[0] {
            if let Some(b) = seen[1].get(in_b(name))
                && a.lacks_names() != b.lacks_names()
                && !(if a.lacks_names() { b } else { a }).functions.is_empty()
            {
                as_a_whole.insert(in_b(name));
                let side = SIDES[usize::from(a.lacks_names())];
                warnings.push(format!(
                    "only {side} has names for the functions of {}, so it is compared as a whole",
                    in_b(name)
                ));
            }
        }

        let keys = [0, 1].map(|side| {
            let run = &runs[side];
            let keys = run.frames.iter().zip(&run.names).map(|(frame, names)| {
                let dso = binary_name(&run.recording.dsos[frame.dso]);
                let dso = if side == 0 { in_b(dso) } else { dso };
                if as_a_whole.contains(dso) {
                    return vec![(None, dso)];
                }
                let mut keys: Vec<_> = (names.iter())
                    .map(|name| (name.as_deref().map(stable_name), dso))
                    .collect();
                // A compiler's copy of a function has the function inlined into it.
                keys.dedup();
                keys
            });
            keys.collect::<Vec<_>>()
        });
        let sorted = Vec::from_iter(BTreeSet::from_iter(
            keys.iter().flatten().flatten().copied(),
        ));
        let number = |key: &_| sorted.partition_point(|other| other < key);
        let code = |&(name, dso): &(Option<&str>, &str)| Code {
            name: name.map(Arc::from),
            dso: dso.into(),
        };
        Self {
            functions: sorted.iter().map(code).collect(),
            of_frames: keys.each_ref().map(|frames| {
                let numbers = |keys: &Vec<_>| keys.iter().map(number).collect();
                frames.iter().map(numbers).collect()
            }),
            renamed: (renamed.iter())
                .map(|(&a, &b)| [a, b].map(String::from))
                .collect(),
            warnings,
        }
    }

    /// For each function, whether it passes under either of its binary's names.
    pub fn allowed_by(&self, filters: &Filters) -> Vec<bool> {
        let filters = Filters {
            symbols: (filters.symbols.iter())
                .flat_map(|list| {
                    name_list::items(list)
                        .map(stable_name)
                        .chain([list.as_str()])
                })
                .map(str::to_owned)
                .collect(),
            ..filters.clone()
        };
        let is_allowed = |code: &Code| {
            let allows = |dso: &str| filters.allow_code(dso, code.name.as_deref(), None);
            allows(&code.dso) || (self.renamed.iter()).any(|[a, b]| *b == *code.dso && allows(a))
        };
        self.functions.iter().map(is_allowed).collect()
    }
}

fn survey<'a>(run: &'a Run<'_>) -> Binaries<'a> {
    let mut samples = vec![0; run.frames.len()];
    for (&(_, leaf, _), tally) in &run.tallies {
        samples[leaf as usize] += tally.samples;
    }
    let (dsos, mut binaries) = (&run.recording.dsos, Binaries::new());
    for ((frame, names), samples) in run.frames.iter().zip(&run.names).zip(samples) {
        let seen = binaries.entry(binary_name(&dsos[frame.dso])).or_default();
        seen.is_missing |= dsos.failure(dsos.symbol_source(frame.dso)).is_some();
        seen.samples += samples;
        if let Some(name) = &names[0] {
            seen.named_samples += samples;
            seen.functions.insert(stable_name(name));
        }
    }
    binaries
}

/// From A's names to B's, for sampled binaries that the other recording never mapped.
fn renames<'a>(runs: &[Run<'_>; 2], seen: &[Binaries<'a>; 2]) -> BTreeMap<&'a str, &'a str> {
    let [mut gone, mut new] = [0, 1].map(|side| {
        let dsos = runs[1 - side].recording.dsos.iter();
        let mapped: FxHashSet<&str> = dsos.map(|(_, dso)| binary_name(dso)).collect();
        let alone = seen[side].iter().filter(|(it, _)| !mapped.contains(**it));
        alone.map(|(&name, seen)| (name, seen)).collect::<Vec<_>>()
    });
    let mut likely = Vec::new();
    for (a, ours) in &gone {
        for (b, theirs) in &new {
            let shared = ours.functions.intersection(&theirs.functions).count();
            if shared > 0 && 2 * shared >= ours.functions.len().min(theirs.functions.len()) {
                likely.push((std::cmp::Reverse(shared), *a, *b));
            }
        }
    }
    likely.sort_unstable();
    let mut renamed = BTreeMap::new();
    for (_, a, b) in likely {
        if !renamed.contains_key(a) && !renamed.values().any(|taken| *taken == b) {
            renamed.insert(a, b);
            gone.retain(|(name, _)| *name != a);
            new.retain(|(name, _)| *name != b);
        }
    }
    // Without names there is only elimination, which says nothing of the kernel or of memory.
    for binaries in [&mut gone, &mut new] {
        binaries.retain(|(name, _)| !name.starts_with('['));
    }
    if let ([(a, ours)], [(b, theirs)]) = (&gone[..], &new[..])
        && (ours.lacks_names() || theirs.lacks_names())
    {
        renamed.insert(a, b);
    }
    renamed
}

fn binary_name(dso: &Dso) -> &str {
    match dso.kind {
        // Its short name has the process ID in it.
        DsoKind::Jit { .. } | DsoKind::Dumped { .. } => "[JIT]",
        DsoKind::Generated { .. } => stable_name(&dso.short_name),
        _ => &dso.short_name,
    }
}

/// Without what changes from build to build. Demangling has already dropped Rust's hashes.
fn stable_name(name: &str) -> &str {
    const COPIES: [&str; 9] = [
        "constprop",
        "isra",
        "part",
        "cold",
        "lto_priv",
        "llvm",
        "__uniq",
        "specialized",
        "localalias",
    ];
    // A BPF program's tag is a hash of its code.
    if let Some((tag, own)) = name
        .strip_prefix("bpf_prog_")
        .and_then(|rest| rest.split_once('_'))
        && tag.len() == 16
    {
        return own;
    }
    let mut name = name.split_once("@@").map_or(name, |(name, _version)| name);
    loop {
        let (rest, is_numbered) = match name.rsplit_once('.') {
            Some((rest, number)) if number.bytes().all(|it| it.is_ascii_digit()) => (rest, true),
            _ => (name, false),
        };
        match rest.rsplit_once('.') {
            Some((rest, "cold" | "localalias")) => name = rest,
            Some((rest, kind)) if is_numbered && COPIES.contains(&kind) => name = rest,
            _ => return name,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::stable_name;

    #[test]
    fn a_compilers_copies_have_the_name_of_their_function() {
        for name in [
            "solve.constprop.0",
            "solve.part.0.isra.12",
            "solve.constprop.3.cold",
            "solve.cold.1",
            "solve.lto_priv.0",
            "solve.__uniq.2281337.llvm.918273645",
            "solve@@GLIBC_2.34",
            "bpf_prog_6deef7357e7b4530_solve",
        ] {
            assert_eq!(stable_name(name), "solve");
        }
    }

    #[test]
    fn other_names_with_dots_stay_apart() {
        for name in ["main.init.0", "main.part", "pkg.f.func1.2", "puts@plt", "."] {
            assert_eq!(stable_name(name), name);
        }
    }
}
