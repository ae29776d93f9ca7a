//! Reads straight-line code.

use crate::isa::{Instruction, Place, Waypoints};
use crate::{Code, GapCause, Isa, Kind, Range, Space};

/// No real program runs this far without a branch, and a dump of zeros must not be read to its
/// end for each packet.
const MOST_INSTRUCTIONS: u32 = 1 << 18;
const LONGEST_INSTRUCTION: usize = 15;

/// Instructions that follow each other in memory.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub space: Space,
    pub start: u64,
    pub size: u32,
    pub instructions: u32,
    pub last: Instruction,
    pub isa: Isa,
    /// Why the block stops short of the end that was sought.
    pub flaw: Option<GapCause>,
}

impl Block {
    /// Reads from `place` up to the first instruction after which `is_complete`.
    #[inline]
    pub fn read(
        code: &mut impl Code,
        space: Space,
        place: Place,
        waypoints: Waypoints,
        is_complete: impl Fn(&Block) -> bool,
    ) -> Block {
        let Place {
            address: start,
            isa,
        } = place;
        let mut block = Block {
            space,
            start,
            size: 0,
            instructions: 0,
            last: Instruction::PLAIN,
            isa,
            flaw: None,
        };
        let mut piece: &[u8] = &[];
        while block.instructions < MOST_INSTRUCTIONS {
            let address = block.end();
            if piece.is_empty() {
                piece = code.bytes(space, address).unwrap_or_default();
            }
            let mut instruction = Instruction::read(isa, piece, address, waypoints);
            if let Some(instruction) = instruction {
                piece = &piece[instruction.size.into()..];
            } else {
                piece = &[];
                instruction = read_across_pieces(code, space, Place { address, isa }, waypoints);
            }
            block.last = match instruction {
                None => return block.flawed(GapCause::MissingCode),
                Some(Instruction { size: 0, .. }) => return block.flawed(GapCause::WrongCode),
                Some(instruction) => instruction,
            };
            block.size += u32::from(block.last.size);
            block.instructions += 1;
            if is_complete(&block) {
                return block;
            }
        }
        Block {
            size: 0,
            instructions: 0,
            ..block.flawed(GapCause::WrongCode)
        }
    }

    fn flawed(self, cause: GapCause) -> Block {
        Block {
            flaw: Some(cause),
            ..self
        }
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.start.wrapping_add(self.size.into())
    }

    #[inline]
    pub fn place(&self) -> Place {
        Place {
            address: self.start,
            isa: self.isa,
        }
    }

    /// The instruction after the block.
    pub fn next(&self) -> Place {
        Place {
            address: self.end(),
            isa: self.isa,
        }
    }

    /// Where the core goes from the block, unless only the trace can tell.
    pub fn successor(&self, taken: bool) -> Option<Place> {
        match self.last.kind {
            kind if !taken || !kind.is_branch() => Some(self.next()),
            Kind::Jump | Kind::Call => Some(self.target()),
            _ => None,
        }
    }

    fn target(&self) -> Place {
        let distance = self.last.displacement.wrapping_sub(self.last.size.into());
        let address = self.end().wrapping_add_signed(distance.into());
        let isa = match (self.isa, self.last.switches_isa) {
            (isa @ (Isa::A64 | Isa::X86_64), _) => return Place { address, isa },
            (Isa::T32, true) => Isa::A32,
            (Isa::A32, true) => Isa::T32,
            (isa, _) => isa,
        };
        Place {
            address: address & 0xffff_ffff,
            isa,
        }
    }

    #[inline]
    pub fn range(&self, taken: bool) -> Range {
        Range {
            start: self.start,
            end: self.end(),
            instructions: self.instructions,
            isa: self.isa,
            last_size: self.last.size,
            kind: self.last.kind,
            conditional: self.last.conditional,
            taken,
        }
    }
}

#[cold]
fn read_across_pieces(
    code: &mut impl Code,
    space: Space,
    place: Place,
    waypoints: Waypoints,
) -> Option<Instruction> {
    let mut joined = [0; LONGEST_INSTRUCTION];
    (0..joined.len()).find_map(|index| {
        let address = place.address.wrapping_add(index as u64);
        let Some(&byte) = code.bytes(space, address).and_then(<[u8]>::first) else {
            return Some(None);
        };
        joined[index] = byte;
        Instruction::read(place.isa, &joined[..=index], place.address, waypoints).map(Some)
    })?
}
