//! Asks every question about code that some view of a recording could, so that each file that
//! holds an answer is searched for.

use std::num::NonZeroUsize;

use corescope_perfdata::Records;
use rustc_hash::FxHashSet;

use crate::error::Error;
use crate::frame::Frame;
use crate::itrace::{Purpose, TraceKind};
use crate::pipeline::{Analysis, Consumer, Observed, Quality, Scope, analyse};
use crate::recording::Recording;

#[derive(Default)]
struct Frames(FxHashSet<Frame>);

impl Consumer for Frames {
    fn needs_names(&self) -> bool {
        true
    }

    fn sample(&mut self, observed: &Observed<'_>) {
        let Observed {
            sample,
            task,
            leaf,
            stack,
            ..
        } = *observed;
        self.0.insert(leaf);
        self.0.extend(stack.iter().flat_map(|stack| &stack.frames));
        let branches = sample.branches.iter().flat_map(|branches| branches.iter());
        let addresses = branches
            .flat_map(|branch| [branch.from, branch.to])
            .chain(sample.addr);
        self.0.extend(addresses.map(|address| task.locate(address)));
    }
}

/// Unwinds every stack, and finds the names and lines of every address.
pub fn touch_all_code(
    recording: &mut Recording,
    mut records: Records,
    threads: NonZeroUsize,
) -> Result<Quality, Error> {
    if let Some(kind) = recording.trace_kind() {
        let letters = if kind == TraceKind::ArmSpe { "i" } else { "b" };
        let options = letters.parse().map_err(Error::Usage)?;
        recording.decode_trace(&mut records, options, Purpose::Analysis)?;
    }
    let recording = &*recording;
    let scope = Scope {
        stacks: true,
        ..Scope::new(threads)
    };
    let Analysis {
        consumers: parts,
        quality,
        ..
    } = analyse(recording, records, &scope, Frames::default)?;
    let frames: FxHashSet<Frame> = parts.into_iter().flat_map(|part| part.0).collect();
    for frame in frames {
        recording.dsos.symbol(frame);
        recording.dsos.source_frames(frame);
    }
    // Their fields may point anywhere in the kernel. No symbol is at 0, so every list is asked.
    if (0..recording.header.events.len()).any(|event| recording.tracepoint(event).is_some()) {
        recording.dsos.kernel_symbol(0);
    }
    Ok(quality)
}
