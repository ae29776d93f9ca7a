//! Adding up samples, in memory that follows the number of distinct stacks.

use corescope_perfdata::{Branch, SampleId, Side};
use rustc_hash::FxHashMap;

use super::Weight;
use super::tree::{EMPTY_PATH, PathId, PathTree};
use crate::attribute::{Attribute, Value};
use crate::frame::Frame;
use crate::interner::Interner;
use crate::machine::Task;
use crate::pipeline::{Consumer, Observed};
use crate::recording::Recording;
use crate::timeline::Chronicle;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub leaf: Frame,
    pub context: u32,
    pub stack: PathId,
}

/// An event, and a value for each attribute.
pub(crate) type Context = (usize, Vec<Value>);

pub(super) struct Collector<'a> {
    recording: &'a Recording,
    attributes: &'a [Attribute],
    by_branch: bool,
    needs_names: bool,
    pub weights: FxHashMap<Key, Weight>,
    pub contexts: Interner<Context>,
    pub stacks: PathTree<Frame>,
    /// Kept for a timeline: each sample, by the number of its key.
    pub in_time: Option<(Chronicle, Interner<Key>)>,
    /// Consecutive samples mostly share their context and the root of their stack.
    last_context: Context,
    last_context_id: Option<u32>,
    last_stack: Vec<(Frame, PathId)>,
}

impl<'a> Collector<'a> {
    pub fn new(recording: &'a Recording, attributes: &'a [Attribute], needs_names: bool) -> Self {
        Self {
            needs_names,
            recording,
            attributes,
            by_branch: attributes.iter().any(Attribute::is_of_a_branch),
            weights: FxHashMap::default(),
            contexts: Interner::default(),
            stacks: PathTree::default(),
            in_time: None,
            last_context: (0, vec![Value::Missing; attributes.len()]),
            last_context_id: None,
            last_stack: Vec::new(),
        }
    }

    #[inline]
    fn context(&mut self, observed: &Observed<'_>, branch: Option<&Branch>) -> u32 {
        let (event, values) = &mut self.last_context;
        let mut same = std::mem::replace(event, observed.event) == observed.event;
        for (last, attribute) in values.iter_mut().zip(self.attributes) {
            let value = attribute.value(observed, branch, self.recording);
            if *last != value {
                (*last, same) = (value, false);
            }
        }
        match self.last_context_id {
            Some(id) if same => id,
            _ => *self
                .last_context_id
                .insert(self.contexts.intern_borrowed(&self.last_context)),
        }
    }

    fn stack(&mut self, frames: &[Frame]) -> PathId {
        let from_root = frames.iter().rev();
        let shared = from_root
            .clone()
            .zip(&self.last_stack)
            .take_while(|(frame, (last, _))| *frame == last)
            .count();
        self.last_stack.truncate(shared);
        let mut path = self.last_stack.last().map_or(EMPTY_PATH, |&(_, path)| path);
        for &frame in from_root.skip(shared) {
            path = self.stacks.extend(path, frame);
            self.last_stack.push((frame, path));
        }
        path
    }
}

impl Consumer for Collector<'_> {
    fn takes_sums(&self) -> bool {
        use Attribute::{Comm, Pid, Thread, Tid};
        self.attributes
            .iter()
            .all(|attribute| matches!(attribute, Comm | Thread | Pid | Tid))
    }

    fn needs_names(&self) -> bool {
        self.needs_names
    }

    #[inline]
    fn sample(&mut self, observed: &Observed<'_>) {
        if self.by_branch {
            let branches = observed
                .sample
                .branches
                .iter()
                .flat_map(|branches| branches.iter());
            // Hardware pads a short history with empty entries.
            for branch in branches.filter(|branch| (branch.from, branch.to) != (0, 0)) {
                let context = self.context(observed, Some(&branch));
                let key = Key {
                    leaf: observed.task.locate(branch.to),
                    context,
                    stack: EMPTY_PATH,
                };
                *self.weights.entry(key).or_default() += Weight {
                    samples: 1,
                    period: 1,
                };
            }
            return;
        }
        let context = self.context(observed, None);
        let stack = observed
            .stack
            .map_or(EMPTY_PATH, |stack| self.stack(&stack.frames));
        let key = Key {
            leaf: observed.leaf,
            context,
            stack,
        };
        *self.weights.entry(key).or_default() += Weight {
            samples: observed.samples,
            period: observed.period,
        };
        if let Some((chronicle, keys)) = &mut self.in_time {
            chronicle.sample(observed, keys.intern(key), &self.recording.names);
        }
    }

    fn takes_every_side_record(&self) -> bool {
        true
    }

    fn side(&mut self, record: &Side<'_>, id: &SampleId, task: &Task) {
        if let Some((chronicle, _)) = &mut self.in_time {
            chronicle.side(record, id, task, &self.recording.names);
        }
    }
}
