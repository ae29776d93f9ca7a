//! libpfm4's names: an event, and unit masks that may combine.
//!
//! An encoding is one number here, with `config1` above `config`.

use std::fmt;

use crate::error::{Problem, invalid};

/// How a unit mask goes with another of its event.
pub mod pairing {
    /// They make an event, as they do with each later letter. The distance from this one is the
    /// position, in the event's `displaced`, of the defaults that the two do away with.
    pub const COMPLETE: u8 = b'A';
    /// The two need a third, of another kind.
    pub const INCOMPLETE: u8 = b'?';
    pub const CLASH: u8 = b'-';
}

#[derive(Clone, Debug, Default)]
pub struct UnitMask {
    pub name: String,
    pub bits: u128,
    /// The defaults that it brings, for the kinds of mask that were not given.
    pub brings: u128,
    pub is_precise: bool,
    /// Its [`pairing`] with each mask of the event, itself included. A clash where this ends.
    pub pairings: String,
}

#[derive(Clone, Debug, Default)]
pub struct Family {
    pub name: String,
    /// The encoding without any unit mask, if it has one.
    pub plain: Option<u128>,
    pub is_precise: bool,
    pub masks: Vec<UnitMask>,
    pub displaced: Vec<u128>,
}

impl Family {
    pub(crate) fn built_in(table: &str) -> Vec<Self> {
        let text = super::unpack(&format!("libpfm/{table}"));
        text.split("\n\n").filter_map(Self::parse).collect()
    }

    fn parse(block: &str) -> Option<Self> {
        let number = |digits: &str| u128::from_str_radix(digits, 16).ok();
        let mask = |line: &str| {
            let mut fields = line.split(' ');
            Some(UnitMask {
                name: fields.next()?.to_owned(),
                bits: number(fields.next()?)?,
                brings: number(fields.next()?)?,
                is_precise: fields.next()? == "1",
                pairings: fields.next()?.to_owned(),
            })
        };
        let mut lines = block.lines();
        let mut fields = lines.next()?.split(' ');
        Some(Self {
            name: fields.next()?.to_owned(),
            plain: number(fields.next()?),
            is_precise: fields.next()? == "1",
            displaced: fields.map(number).collect::<Option<_>>()?,
            masks: lines.map(mask).collect::<Option<_>>()?,
        })
    }

    pub(crate) fn mask(&self, typed: &str) -> Option<usize> {
        let mut masks = self.masks.iter();
        masks.position(|mask| mask.name.eq_ignore_ascii_case(typed))
    }

    /// The encoding with the masks at these positions.
    pub(crate) fn encode(&self, given: &[usize]) -> Result<u128, Problem> {
        let (mut is_complete, mut displaced) = (false, 0);
        for (&first, &second) in given.iter().flat_map(|a| given.iter().map(move |b| (a, b))) {
            match self.masks[first].pairings.as_bytes().get(second).copied() {
                Some(letter @ pairing::COMPLETE..) => {
                    is_complete = true;
                    displaced |= self.displaced[usize::from(letter - pairing::COMPLETE)];
                }
                Some(pairing::INCOMPLETE) => {}
                _ => {
                    let (first, second) = (&self.masks[first].name, &self.masks[second].name);
                    return invalid(format!(
                        "the unit masks {first} and {second} do not combine; give two events"
                    ));
                }
            }
        }
        match self.plain {
            Some(plain) if given.is_empty() => Ok(plain),
            _ if is_complete => {
                let masks = given.iter().map(|index| &self.masks[*index]);
                Ok(masks.fold(0, |all, mask| all | mask.bits | mask.brings & !displaced))
            }
            _ => {
                let names: Vec<_> = self.masks.iter().map(|mask| &*mask.name).collect();
                invalid(format!(
                    "it needs {} unit mask; it has {}",
                    if given.is_empty() { "a" } else { "another" },
                    names.join(", ")
                ))
            }
        }
    }
}

/// Its lines in a built-in table.
impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plain = self.plain.map_or("-".into(), |bits| format!("{bits:x}"));
        write!(f, "{} {plain} {}", self.name, u8::from(self.is_precise))?;
        self.displaced
            .iter()
            .try_for_each(|bits| write!(f, " {bits:x}"))?;
        writeln!(f)?;
        self.masks.iter().try_for_each(|mask| {
            writeln!(
                f,
                "{} {:x} {:x} {} {}",
                mask.name,
                mask.bits,
                mask.brings,
                u8::from(mask.is_precise),
                mask.pairings.trim_end_matches(char::from(pairing::CLASH))
            )
        })
    }
}
