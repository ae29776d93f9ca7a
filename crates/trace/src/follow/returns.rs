//! The decoder's copy of a trace unit's return stack, which lets it leave out return addresses.

use std::collections::VecDeque;

use crate::isa::Place;

/// No unit has a deeper one.
const DEPTH: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReturnStack {
    places: VecDeque<Place>,
}

impl ReturnStack {
    pub fn push(&mut self, place: Place) {
        if self.places.len() == DEPTH {
            self.places.pop_front();
        }
        self.places.push_back(place);
    }

    pub fn pop(&mut self) -> Option<Place> {
        self.places.pop_back()
    }

    pub fn clear(&mut self) {
        self.places.clear();
    }
}
