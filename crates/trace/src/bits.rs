//! Fields of registers, instructions and packets.

/// The `width` bits of `word` from bit `low` up.
pub fn field(word: impl Into<u32>, low: u32, width: u32) -> u32 {
    word.into() >> low & ((1 << width) - 1)
}

/// The same bits as a signed number.
pub fn signed_field(word: u32, low: u32, width: u32) -> i32 {
    (word << (32 - low - width)) as i32 >> (32 - width)
}

pub fn bit(word: impl Into<u32>, index: u32) -> bool {
    field(word, index, 1) == 1
}
