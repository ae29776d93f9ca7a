//! A64, with Capstone's slips of spelling mended.

use std::cell::OnceCell;

use capstone::Capstone;
use capstone::arch::{BuildsCapstone, arm64};

use super::{join, last_of};

#[derive(Default)]
pub(super) struct Decoder(OnceCell<Option<Capstone>>);

impl Decoder {
    pub fn text(&self, address: u64, code: &[u8]) -> Option<String> {
        let build = || {
            Capstone::new()
                .arm64()
                .mode(arm64::ArchMode::Arm)
                .build()
                .ok()
        };
        let (mnemonic, mut operands) =
            last_of(self.0.get_or_init(build).as_ref()?, code, address, 1)?;
        let word = u32::from_le_bytes(code.try_into().ok()?);
        // A prefetch operation that has no name is left out.
        if mnemonic.starts_with("prf") && operands.starts_with(',') {
            operands.insert_str(0, &format!("#{}", word & 0x1f));
        }
        if let Some(signed) = with_sign(&mnemonic, &operands) {
            operands = signed;
        }
        Some(join(mnemonic, &operands, is_relative(word)))
    }
}

/// Some negative offsets and comparands come as 64 bits without a sign.
fn with_sign(mnemonic: &str, operands: &str) -> Option<String> {
    let (head, digits) = operands.rsplit_once("#0x")?;
    let value = u64::from_str_radix(digits, 16).ok()? as i64;
    let is_signed = head.ends_with("], ") || mnemonic.starts_with("cmp");
    (is_signed && value < 0).then(|| format!("{head}#-{:#x}", value.unsigned_abs()))
}

fn is_relative(word: u32) -> bool {
    // `b` and `bl`; `cbz` and `tbz`; conditional branches; `adr` and `adrp`; literal loads.
    const CLASSES: [(u32, u32); 5] = [
        (0x7c, 0x14),
        (0x7c, 0x34),
        (0xff, 0x54),
        (0x1f, 0x10),
        (0x3b, 0x18),
    ];
    CLASSES
        .iter()
        .any(|(mask, bits)| word >> 24 & mask == *bits)
}
