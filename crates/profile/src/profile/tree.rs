//! Paths that share their beginnings, as stacks do from the root.

use std::hash::Hash;

use crate::interner::Interner;

/// The last step of a path, which stands for all of it.
pub(crate) type PathId = u32;
pub(crate) const EMPTY_PATH: PathId = u32::MAX;

pub(crate) struct PathTree<T> {
    /// A step comes after its parent.
    steps: Interner<(PathId, T)>,
}

impl<T> Default for PathTree<T> {
    fn default() -> Self {
        Self {
            steps: Interner::default(),
        }
    }
}

impl<T: Copy + Hash + Eq> PathTree<T> {
    #[inline]
    pub fn extend(&mut self, path: PathId, step: T) -> PathId {
        self.steps.intern((path, step))
    }

    /// Every path's parent and last step, in order of ID.
    pub fn steps(&self) -> impl Iterator<Item = (PathId, T)> + '_ {
        self.steps.iter().copied()
    }

    /// A path's parent and last step.
    pub fn step(&self, path: PathId) -> (PathId, T) {
        self.steps[path]
    }

    /// The steps of `path`, from its end back to the root.
    pub fn towards_root(&self, mut path: PathId) -> impl Iterator<Item = T> + '_ {
        std::iter::from_fn(move || {
            let step;
            (path, step) = if path == EMPTY_PATH {
                return None;
            } else {
                self.steps[path]
            };
            Some(step)
        })
    }

    /// Builds something for every path from that of its parent, and returns a lookup for those.
    pub fn translate<F: FnMut(PathId, T) -> PathId>(&self, mut extend: F) -> Translation {
        let mut translation = Translation(Vec::with_capacity(self.steps.len()));
        for &(parent, step) in self.steps.iter() {
            translation.0.push(extend(translation.of(parent), step));
        }
        translation
    }
}

pub(crate) struct Translation(Vec<PathId>);

impl Translation {
    pub fn of(&self, path: PathId) -> PathId {
        self.0.get(path as usize).copied().unwrap_or(EMPTY_PATH)
    }
}
