//! Small dense numbers for values that repeat.

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Index;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Numbers values from 0, in the order that they are first seen.
pub(crate) struct Interner<T>(IndexSet<T, FxBuildHasher>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(IndexSet::default())
    }
}

impl<T: Hash + Eq> Interner<T> {
    #[inline]
    pub fn intern(&mut self, value: T) -> u32 {
        self.0.insert_full(value).0 as u32
    }

    /// Copies `value` only if it is new.
    #[inline]
    pub fn intern_borrowed<B>(&mut self, value: &B) -> u32
    where
        B: Hash + Eq + ToOwned<Owned = T> + ?Sized,
        T: Borrow<B>,
    {
        match self.0.get_index_of(value) {
            Some(index) => index as u32,
            None => self.intern(value.to_owned()),
        }
    }

    pub fn find(&self, value: &T) -> Option<u32> {
        self.0.get_index_of(value).map(|index| index as u32)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter()
    }
}

impl<T> Index<u32> for Interner<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.0[id as usize]
    }
}
