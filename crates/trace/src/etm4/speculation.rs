//! Elements that the core may yet take back.

use std::collections::VecDeque;

use super::element::Element;

/// Far more than any core has in flight. It keeps bad trace from taking all memory.
const MOST_ELEMENTS: usize = 4096;

/// The trace commits or cancels elements that it never gave, or resolves none for too long.
pub struct Contradiction;

/// Each element is held with the offset of its packet. The oldest is never weightless.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Speculation {
    elements: VecDeque<(u64, Element)>,
    depth: u64,
}

impl Speculation {
    /// Adds an element, and commits whatever lies deeper than the core can speculate.
    pub fn push(
        &mut self,
        offset: u64,
        element: Element,
        deepest: u32,
        apply: impl FnMut(u64, Element),
    ) -> Result<(), Contradiction> {
        if self.elements.len() == MOST_ELEMENTS {
            return Err(Contradiction);
        }
        self.elements.push_back((offset, element));
        self.depth += u64::from(element.weight());
        self.commit(self.depth.saturating_sub(deepest.into()) as u32, apply)
    }

    pub fn commit(
        &mut self,
        mut count: u32,
        mut apply: impl FnMut(u64, Element),
    ) -> Result<(), Contradiction> {
        self.depth = self.depth.checked_sub(count.into()).ok_or(Contradiction)?;
        while let Some((offset, element)) = self.elements.front_mut() {
            if element.weight() > count {
                if count > 0 {
                    let older;
                    (older, *element) = element.split(count);
                    apply(*offset, older);
                }
                break;
            }
            count -= element.weight();
            apply(*offset, *element);
            self.elements.pop_front();
        }
        Ok(())
    }

    /// Takes back the newest `count`, with the addresses and contexts that came after them.
    pub fn cancel(
        &mut self,
        mut count: u32,
        apply: impl FnMut(u64, Element),
    ) -> Result<(), Contradiction> {
        self.depth = self.depth.checked_sub(count.into()).ok_or(Contradiction)?;
        let mut index = self.elements.len();
        while count > 0 {
            index -= 1;
            let element = &mut self.elements[index].1;
            if element.weight() > count {
                *element = element.split(element.weight() - count).0;
                break;
            }
            count -= element.weight();
            if !element.outlives_cancellation() {
                self.elements.remove(index);
            }
        }
        self.commit(0, apply)
    }

    /// Turns the newest atom round. An address after it was the target of the wrong guess.
    pub fn mispredict(&mut self) -> Result<(), Contradiction> {
        for index in (0..self.elements.len()).rev() {
            match &mut self.elements[index].1 {
                Element::Atoms(atoms) => {
                    atoms.bits ^= 1 << (atoms.count - 1);
                    return Ok(());
                }
                Element::Unseen(_) => return Ok(()),
                Element::Address(_) => drop(self.elements.remove(index)),
                _ => {}
            }
        }
        Err(Contradiction)
    }

    /// Takes back everything.
    pub fn discard(&mut self, mut apply: impl FnMut(u64, Element)) {
        self.depth = 0;
        let lasting = self
            .elements
            .drain(..)
            .filter(|(_, element)| element.outlives_cancellation());
        lasting.for_each(|(offset, element)| apply(offset, element));
    }
}
