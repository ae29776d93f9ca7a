//! The atom packets of ETMv4 and ETE, each a single byte.

use crate::packet::Atoms;

/// Each header from here up is a packet of atoms.
pub const FIRST_ATOM_HEADER: u8 = 0xc0;

/// By header: the atoms' bits, and 2 to the power of their number. Other packets have no atoms.
static ATOMS: [(u64, u64); 256] = {
    let mut table = [(0, 1); 256];
    let mut header = FIRST_ATOM_HEADER as u64;
    while header < 256 {
        let atoms = match header {
            0xf6 | 0xf7 => Atoms::new(header, 1),
            0xd8..=0xdb => Atoms::new(header, 2),
            0xf8..=0xff => Atoms::new(header, 3),
            0xdc => Atoms::new(0b1110, 4),
            0xdd => Atoms::new(0b0000, 4),
            0xde => Atoms::new(0b1010, 4),
            0xdf => Atoms::new(0b0101, 4),
            0xd5 => Atoms::new(0b00000, 5),
            0xd6 => Atoms::new(0b01010, 5),
            0xd7 => Atoms::new(0b10101, 5),
            0xf5 => Atoms::new(0b11110, 5),
            _ => Atoms::taken((header & 0x1f) as u32 + 3).then(Atoms::one(header & 0x20 == 0)),
        };
        table[header as usize] = (atoms.bits, 1 << atoms.count);
        header += 1;
    }
    table
};

#[inline]
pub fn atoms_of(header: u8) -> Atoms {
    let (bits, scale) = ATOMS[usize::from(header)];
    Atoms {
        bits,
        count: scale.trailing_zeros(),
    }
}

/// The atoms of the packets that `window` starts with, and how many packets those are.
///
/// That number is too random to predict, so there is no branch on it: the bytes from the first
/// other packet on become zeros, which have no atoms.
#[inline(always)]
pub fn leading_atoms(window: [u8; 8]) -> (Atoms, usize) {
    let word = u64::from_le_bytes(window);
    let others = (!(word & word << 1) & 0x8080_8080_8080_8080) >> 7;
    let headers = word & (others & others.wrapping_neg()).wrapping_sub(1);
    let (mut bits, mut scale) = (0u64, 1u64);
    for header in headers.to_le_bytes() {
        let later = ATOMS[usize::from(header)];
        bits |= later.0.wrapping_mul(scale);
        scale = scale.wrapping_mul(later.1);
    }
    match scale {
        // There were too many.
        0 => (atoms_of(window[0]).then(atoms_of(window[1])), 2),
        _ => (
            Atoms {
                bits,
                count: scale.trailing_zeros(),
            },
            others.trailing_zeros() as usize / 8,
        ),
    }
}

/// The index among these atom packets of the one that holds the nth atom.
pub fn packet_of_atom(headers: &[u8], atom: u32) -> usize {
    let mut seen = 0;
    let ends_before = |header: &&u8| {
        seen += atoms_of(**header).count;
        seen <= atom
    };
    headers.iter().take_while(ends_before).count()
}
