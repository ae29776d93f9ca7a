//! The holes in a decoded trace, and what is said of them.

use corescope_files::name_from_bytes;
use corescope_trace::GapCause;
use rustc_hash::FxHashMap;

use crate::dso::{DsoId, DsoKind, Dsos};

/// More files than this are summed up.
const MOST_NAMED: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Hole {
    Decoding(GapCause),
    /// The ring was full.
    Lost,
    /// The unit was set to leave the path out.
    Untraced,
    /// A virtual machine ran.
    Guest,
}

impl Hole {
    /// Whether the packets are all there, and only the way between them is not known.
    pub fn is_of_the_path(self) -> bool {
        use GapCause::{MissingCode, MissingTarget, WrongCode};
        matches!(
            self,
            Hole::Decoding(MissingCode | WrongCode | MissingTarget)
        )
    }

    /// perf's number for the same mishap in Intel PT.
    pub fn code(self) -> u32 {
        match self {
            Hole::Decoding(GapCause::BadPacket | GapCause::BadSequence) => 3,
            Hole::Decoding(GapCause::Truncated) => 4,
            Hole::Decoding(GapCause::MissingCode) => 5,
            Hole::Decoding(GapCause::WrongCode) => 6,
            Hole::Decoding(GapCause::Overflow) => 7,
            Hole::Lost | Hole::Decoding(GapCause::LostBytes) => 8,
            _ => 9,
        }
    }

    /// `offset` is among the bytes of the source.
    pub fn message(self, offset: Option<u64>) -> String {
        let cause = match self {
            Hole::Decoding(cause) => cause.to_string(),
            Hole::Lost => "the ring was full".into(),
            Hole::Untraced => "the path was not traced".into(),
            Hole::Guest => "a virtual machine ran, whose code is not known".into(),
        };
        offset.map_or(cause.clone(), |offset| {
            format!("{cause}, at offset {offset:#x}")
        })
    }
}

#[derive(Default)]
pub(super) struct Gaps {
    /// By cause, and by the file that is to blame.
    counts: FxHashMap<(Hole, Option<DsoId>), u64>,
    /// The bytes of Intel PT that were of no use in them.
    pub skipped: u64,
}

pub(super) fn lack(dso: DsoId, dsos: &Dsos) -> String {
    let path = name_from_bytes(&dsos[dso].path);
    let reason = match (&dsos[dso].kind, dsos.failure(dso)) {
        _ if dso == DsoId::UNKNOWN => return "code at addresses that no record maps".into(),
        (DsoKind::Kernel { .. }, _) => "name its image with --vmlinux",
        (DsoKind::Module, _) => "record with 'perf record --kcore'",
        (DsoKind::File | DsoKind::NarrowVdso, Some(failure)) => failure,
        (DsoKind::File, None) => {
            "the file has no code there, or only its symbols were found; put it under --symfs"
        }
        _ => "generated code is not kept",
    };
    format!("the code of {path}: {reason}")
}

impl Gaps {
    pub fn count(&mut self, hole: Hole, dso: Option<DsoId>) {
        let is_of_code = matches!(
            hole,
            Hole::Decoding(GapCause::MissingCode | GapCause::WrongCode)
        );
        *self
            .counts
            .entry((hole, dso.filter(|_| is_of_code)))
            .or_default() += 1;
    }

    pub fn warnings(&self, dsos: &Dsos) -> Vec<String> {
        let describe = |(&(hole, dso), &count): (&(Hole, Option<DsoId>), &u64)| {
            let cause = match (hole, dso) {
                (Hole::Decoding(GapCause::MissingCode), Some(dso)) => {
                    format!(" for want of {}", lack(dso, dsos))
                }
                (_, Some(dso)) => format!(
                    " where it does not match {}; that may be another build, or have changed as it ran",
                    name_from_bytes(&dsos[dso].path)
                ),
                (Hole::Lost, _) => {
                    " where the ring was full; record with a larger -m ,PAGES or a --filter".into()
                }
                _ => format!(": {}", hole.message(None)),
            };
            (std::cmp::Reverse(count), cause)
        };
        let mut all: Vec<_> = self.counts.iter().map(describe).collect();
        all.sort();
        let rest: u64 = all.iter().skip(MOST_NAMED).map(|it| it.0.0).sum();
        all.truncate(MOST_NAMED);
        all.extend((rest > 0).then(|| {
            (
                std::cmp::Reverse(rest),
                " for other reasons, which --itrace=e lists".into(),
            )
        }));
        let sentence = |(std::cmp::Reverse(count), cause): (_, String)| match count {
            1_u64 => format!("the trace has a gap{cause}"),
            _ => format!("the trace has {count} gaps{cause}"),
        };
        let skipped = (self.skipped > 0)
            .then(|| format!("{} bytes of trace were skipped in those gaps", self.skipped));
        all.into_iter().map(sentence).chain(skipped).collect()
    }
}

/// The fragments in which something changed at a point that the trace does not tell.
#[derive(Clone, Copy, Default)]
pub(super) struct Doubts {
    pub of_code: u64,
    pub of_threads: u64,
    /// Not fragments, but timestamps that were passed over.
    pub of_times: u64,
}

impl Doubts {
    pub fn and(self, other: Self) -> Self {
        Self {
            of_code: self.of_code + other.of_code,
            of_threads: self.of_threads + other.of_threads,
            of_times: self.of_times + other.of_times,
        }
    }

    pub fn warnings(self) -> impl Iterator<Item = String> {
        let doubts = [
            (
                self.of_code,
                "a process replaced its code",
                "the old code may have been read for the new",
                "timestamps",
            ),
            (
                self.of_threads,
                "a CPU changed threads",
                "one thread may have been taken for another",
                "context IDs",
            ),
        ];
        doubts.into_iter().filter(|it| it.0 > 0).map(|(count, change, risk, remedy)| {
            format!("in {count} of the trace's buffers, {change} at a point that the trace does not tell, so {risk}; record with {remedy}")
        }).chain((self.of_times > 0).then(|| {
            format!("{} of the trace's timestamps lie far beyond the end of the recording, and were passed over", self.of_times)
        }))
    }
}
