//! A32 and T32.

use std::cell::OnceCell;

use capstone::Capstone;
use capstone::arch::arm::{ArchExtraMode, ArchMode, ArchSyntax};
use capstone::arch::{BuildsCapstone, BuildsCapstoneExtraMode, BuildsCapstoneSyntax};

use super::{join, last_of};

/// The high byte of `it`, whose low one is the state that it sets.
const IT: u8 = 0xbf;

#[derive(Default)]
pub(super) struct Decoder {
    a32: Engines,
    t32: Engines,
    /// Inside an `it` block: the next address, and the architecture's `ITSTATE` there.
    block: Option<(u64, u8)>,
}

/// Armv8's and then Armv7's, as each has instructions that the other lacks.
#[derive(Default)]
struct Engines(OnceCell<Vec<Capstone>>);

/// Whether a T32 instruction with this second byte has 32 bits.
pub(super) fn is_wide(byte: u8) -> bool {
    byte >= 0xe8
}

impl Decoder {
    pub fn a32_text(&self, address: u64, code: &[u8]) -> Option<String> {
        self.a32.text(ArchMode::Arm, address, code, 1)
    }

    pub fn t32_text(&mut self, address: u64, code: &[u8]) -> Option<String> {
        let state = self
            .block
            .filter(|(next, _)| *next == address)
            .map(|(_, state)| state);
        let next_state = match *code {
            [state, IT] if state & 0xf != 0 => Some(state),
            _ => state
                .filter(|it| it & 7 != 0)
                .map(|it| it & 0xe0 | it << 1 & 0x1f),
        };
        self.block = next_state.map(|state| (address.wrapping_add(code.len() as u64), state));
        let text = self.in_block(state, address, code)?;
        (!is_misplaced(&text, code[1])).then_some(text)
    }

    fn in_block(&self, state: Option<u8>, address: u64, code: &[u8]) -> Option<String> {
        let Some(state) = state else {
            return self.t32.text(ArchMode::Thumb, address, code, 1);
        };
        // Capstone forgets a block between calls, so the instruction gets one of its own.
        let alone = [&[state & 0xf0 | 8, IT], code].concat();
        self.t32
            .text(ArchMode::Thumb, address.wrapping_sub(2), &alone, 2)
    }
}

impl Engines {
    fn text(&self, mode: ArchMode, address: u64, code: &[u8], count: usize) -> Option<String> {
        let build = |extra: Option<ArchExtraMode>| {
            let builder = Capstone::new()
                .arm()
                .mode(mode)
                .syntax(ArchSyntax::NoRegName);
            builder.extra_mode(extra.into_iter()).build().ok()
        };
        let all = || {
            [Some(ArchExtraMode::V8), None]
                .into_iter()
                .filter_map(build)
                .collect()
        };
        let mut engines = self.0.get_or_init(all).iter();
        let (mnemonic, operands) =
            engines.find_map(|engine| last_of(engine, code, address, count))?;
        let is_branch =
            mnemonic.starts_with("cb") || (is_branch(&mnemonic) && operands.starts_with('#'));
        (!is_reassigned(&mnemonic, &operands)).then(|| join(mnemonic, &operands, is_branch))
    }
}

/// Of the instructions whose only operand is a number.
fn is_branch(mnemonic: &str) -> bool {
    mnemonic.starts_with('b') && !mnemonic.starts_with("bkpt")
}

/// Only coprocessors 14 and 15 remain. Extensions that Capstone lacks have taken the encodings of
/// the others, and of the second forms.
fn is_reassigned(mnemonic: &str, operands: &str) -> bool {
    let is_for_coprocessor = ["cdp", "ldc", "stc", "mcr", "mrc", "mrrc"]
        .iter()
        .any(|it| mnemonic.starts_with(it));
    let remains = ["p14,", "p15,"].iter().any(|it| operands.starts_with(it));
    is_for_coprocessor && (!remains || mnemonic.contains('2') || mnemonic.starts_with("cdp"))
}

/// Capstone ignores some of the top bits of Armv8's vector instructions in T32.
fn is_misplaced(text: &str, top_byte: u8) -> bool {
    if ["sha1", "sha256", "aes"]
        .iter()
        .any(|it| text.starts_with(it))
    {
        return !matches!(top_byte, 0xef | 0xff);
    }
    text.starts_with('v') && !matches!(top_byte, 0xec..=0xef | 0xf9 | 0xfc..=0xff)
}
