//! Call chains: addresses, with `PERF_CONTEXT_*` markers between them.
//!
//! A chain that corescope unwound says two more things, using only markers that perf passes
//! over. Two `USER` markers in a row announce lookup addresses instead of return addresses.
//! `USER` markers after those addresses say that the stack was cut, and their number says why.

use crate::bytes::{Encoder, Endian, Words};
use crate::record::CpuMode;

const HYPERVISOR: u64 = -32_i64 as u64;
const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
const USER_DEFERRED: u64 = -640_i64 as u64;
const GUEST_KERNEL: u64 = -2176_i64 as u64;
const GUEST_USER: u64 = -2560_i64 as u64;
const FIRST_MARKER: u64 = -4095_i64 as u64;

/// Why a stack stops short of its root. The numbers are stored in files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ChainCut {
    /// It is deeper than the copy of it.
    CopyExhausted = 1,
    /// It passes through code whose binary is unavailable.
    MissingBinary = 2,
    /// It passes through code that has no unwind information.
    NoUnwindInfo = 3,
    /// A frame leads nowhere.
    BadFrame = 4,
    /// It has more frames than the limit.
    TooDeep = 5,
    /// The recorder shortened the copy in order to keep up.
    Shortened = 6,
    /// The kernel could not read the stack at all, as during a page fault on it.
    NoCopy = 7,
    /// The sample is precise, and its function had returned by the time that the stack was copied.
    Skid = 8,
    /// The callers are on another stack, and no frame pointer leads to them.
    OtherStack = 9,
}

impl ChainCut {
    fn from_markers(count: usize) -> Self {
        match count {
            1 => Self::CopyExhausted,
            2 => Self::MissingBinary,
            3 => Self::NoUnwindInfo,
            5 => Self::TooDeep,
            6 => Self::Shortened,
            7 => Self::NoCopy,
            8 => Self::Skid,
            9 => Self::OtherStack,
            _ => Self::BadFrame,
        }
    }
}

/// One step of a call chain, from the leaf outwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChainItem {
    /// An address inside the instruction that was running.
    Instruction(CpuMode, u64),
    /// A return address, which lies just past the call.
    Return(CpuMode, u64),
    /// The user part follows in a `CALLCHAIN_DEFERRED` record with this cookie.
    Deferred(u64),
    /// An unwinder followed the stack to its root, or to this cut.
    End(Option<ChainCut>),
}

/// Decodes a sample's call chain. `mode` applies until the first marker.
pub fn chain_items(chain: Words<'_>, mut mode: CpuMode) -> impl Iterator<Item = ChainItem> {
    let mut words = chain.iter();
    let (mut first_in_context, mut unwound, mut user_markers) = (true, false, 0);
    std::iter::from_fn(move || {
        while let Some(word) = words.next() {
            if word < FIRST_MARKER {
                unwound |= std::mem::take(&mut user_markers) == 2;
                return Some(if std::mem::take(&mut first_in_context) || unwound {
                    ChainItem::Instruction(mode, word)
                } else {
                    ChainItem::Return(mode, word)
                });
            }
            first_in_context = true;
            user_markers = if word == USER { user_markers + 1 } else { 0 };
            mode = match word {
                USER_DEFERRED => return words.next().map(ChainItem::Deferred),
                USER => CpuMode::User,
                KERNEL => CpuMode::Kernel,
                HYPERVISOR => CpuMode::Hypervisor,
                GUEST_KERNEL => CpuMode::GuestKernel,
                GUEST_USER => CpuMode::GuestUser,
                _ => CpuMode::Unknown,
            };
        }
        let cut = (user_markers > 0).then(|| ChainCut::from_markers(user_markers));
        std::mem::take(&mut unwound).then_some(ChainItem::End(cut))
    })
}

/// Builds call chains.
pub struct ChainBuilder {
    bytes: Vec<u8>,
    endian: Endian,
}

impl ChainBuilder {
    /// For a recording in this byte order.
    pub fn new(endian: Endian) -> Self {
        Self {
            bytes: Vec::new(),
            endian,
        }
    }

    /// The part of the kernel's `chain` that comes before user space, then unwound `user` frames.
    pub fn unwound(
        &mut self,
        chain: Option<Words<'_>>,
        user: &[u64],
        cut: Option<ChainCut>,
    ) -> Words<'_> {
        let kernel = chain
            .iter()
            .flat_map(Words::iter)
            .take_while(|&word| word != USER);
        let markers = |count| std::iter::repeat_n(USER, if user.is_empty() { 0 } else { count });
        let user = user.iter().map(|&address| address.min(FIRST_MARKER - 1));
        let end = markers(cut.map_or(0, |cut| cut as usize));
        self.build(kernel.chain(markers(2)).chain(user).chain(end))
    }

    /// The part of the kernel's `chain` that comes before user space, then its first user address
    /// unless that is `known`.
    pub fn up_to_user_leaf(&mut self, chain: Words<'_>, known: Option<u64>) -> Words<'_> {
        let kernel = chain.iter().take_while(|&word| word != USER);
        let leaf = chain.iter().skip_while(|&word| word != USER).nth(1);
        let news = leaf.filter(|_| leaf != known).map(|leaf| [USER, leaf]);
        self.build(kernel.chain(news.into_iter().flatten()))
    }

    /// `chain`, with the `user` frames that it deferred.
    pub fn joined(&mut self, chain: Words<'_>, user: Words<'_>) -> Words<'_> {
        let kernel = chain.iter().take_while(|&word| word != USER_DEFERRED);
        self.build(
            kernel
                .chain([USER])
                .chain(user.iter().skip_while(|&word| word == USER)),
        )
    }

    /// Frames from the leaf outwards, each with whether its address is that of an instruction
    /// that was interrupted, and not one that a call returns to.
    pub fn of_frames(&mut self, frames: impl Iterator<Item = (CpuMode, u64, bool)>) -> Words<'_> {
        let mut current = None;
        self.build(frames.flat_map(|(mode, address, is_interrupted)| {
            let is_new = current.replace(mode) != Some(mode) || is_interrupted;
            let marker = if mode == CpuMode::Kernel {
                KERNEL
            } else {
                USER
            };
            (is_new.then_some(marker).into_iter()).chain([address.min(FIRST_MARKER - 1)])
        }))
    }

    fn build(&mut self, words: impl Iterator<Item = u64>) -> Words<'_> {
        self.bytes.clear();
        Encoder::new(&mut self.bytes, self.endian).words(words);
        Words::new(&self.bytes, self.endian)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(words: &[u64]) -> Vec<ChainItem> {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_be_bytes()).collect();
        chain_items(Words::new(&bytes, Endian::Big), CpuMode::User).collect()
    }

    #[test]
    fn each_context_of_a_kernel_chain_starts_at_an_instruction() {
        assert_eq!(
            items(&[KERNEL, 1, 2, USER, 3, 4]),
            [
                ChainItem::Instruction(CpuMode::Kernel, 1),
                ChainItem::Return(CpuMode::Kernel, 2),
                ChainItem::Instruction(CpuMode::User, 3),
                ChainItem::Return(CpuMode::User, 4),
            ]
        );
        assert_eq!(
            items(&[KERNEL, 1, USER]),
            [ChainItem::Instruction(CpuMode::Kernel, 1)]
        );
        assert_eq!(items(&[USER_DEFERRED, 77]), [ChainItem::Deferred(77)]);
    }

    #[test]
    fn an_unwound_chain_keeps_why_it_ended() {
        for cut in (1..=8)
            .map(|count| Some(ChainCut::from_markers(count)))
            .chain([None])
        {
            let words: Vec<u64> = ChainBuilder::new(Endian::Big)
                .unwound(None, &[3, 4], cut)
                .iter()
                .collect();
            let frame = |address| ChainItem::Instruction(CpuMode::User, address);
            assert_eq!(items(&words), [frame(3), frame(4), ChainItem::End(cut)]);
        }
    }
}
