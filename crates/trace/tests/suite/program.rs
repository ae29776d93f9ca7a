//! A small A64 program, and its true paths.

use corescope_trace::{Code, Context, Space};

use crate::recorder::Item;

pub const BASE: u64 = 0x1000;

/// Code at [`BASE`].
#[derive(Clone, Copy)]
pub struct Program<'a>(pub &'a [u8]);

impl Code for Program<'_> {
    fn space(&mut self, _: &Context) -> Space {
        Space(0)
    }

    fn bytes(&mut self, _: Space, address: u64) -> Option<&[u8]> {
        self.0.get(address.checked_sub(BASE)? as usize..)
    }
}

const NOP: [u8; 4] = 0xd503_201f_u32.to_le_bytes();

pub const LOOP: Program = Program(
    [
        NOP,
        0x9400_0007_u32.to_le_bytes(), // 0x1004  bl 0x1020
        0xb4ff_ffc0_u32.to_le_bytes(), // 0x1008  cbz x0, 0x1000
        0xd63f_0020_u32.to_le_bytes(), // 0x100c  blr x1
        0xd503_3fdf_u32.to_le_bytes(), // 0x1010  isb
        0x17ff_fffb_u32.to_le_bytes(), // 0x1014  b 0x1000
        NOP,
        NOP,
        NOP,                           // 0x1020
        0x3600_0040_u32.to_le_bytes(), // 0x1024  tbz w0, 0, 0x102c
        NOP,
        0xd65f_03c0_u32.to_le_bytes(), // 0x102c  ret
        NOP,
    ]
    .as_flattened(),
);

/// One block of a path through [`LOOP`].
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub start: u64,
    pub end: u64,
    pub taken: bool,
    /// Where an indirect branch went.
    pub target: Option<u64>,
    pub returns: bool,
}

impl Step {
    pub fn atom(&self) -> &'static str {
        if self.taken { "E" } else { "N" }
    }
}

/// One step for each choice. Only conditional branches heed theirs.
pub fn path(choices: &[bool]) -> Vec<Step> {
    let (mut next, mut link) = (BASE, 0);
    let step = |&choice: &bool| {
        let start = next;
        let (end, taken, goal) = match start {
            0x1000 => (0x1008, true, 0x1020),
            0x1008 => (0x100c, choice, 0x1000),
            0x100c => (0x1010, true, 0x1020),
            0x1010 => (0x1014, true, 0x1014),
            0x1014 => (0x1018, true, 0x1000),
            0x1020 => (0x1028, choice, 0x102c),
            _ => (0x1030, true, link),
        };
        link = if goal == 0x1020 { end } else { link };
        next = if taken { goal } else { end };
        let returns = end == 0x1030;
        Step {
            start,
            end,
            taken,
            target: (returns || start == 0x100c).then_some(goal),
            returns,
        }
    };
    choices.iter().map(step).collect()
}

/// The items as short lines: `START-END ATOM` for a range, and an event as it displays.
pub fn lines(items: &[Item]) -> Vec<String> {
    let line = |item: &Item| match item {
        Item::Range(range) => format!(
            "{:x}-{:x} {}",
            range.start,
            range.end,
            if range.taken { "E" } else { "N" }
        ),
        Item::Event(_, event) => event.to_string(),
    };
    items.iter().map(line).collect()
}
