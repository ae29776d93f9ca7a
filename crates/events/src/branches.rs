//! Which taken branches a sample lists: the values of `-j` and `branch_type=`.

use std::str::FromStr;

use crate::error::invalid;
use crate::{Problem, suggest};

bitflags::bitflags! {
    /// The branches to record with each sample: the kernel's `PERF_SAMPLE_BRANCH_*`.
    ///
    /// Without a privilege level, those of the event apply. Without a kind of branch, every kind
    /// is recorded. It also parses from perf's spelling, such as `any_call,u`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct BranchFilter: u64 {
        /// Branches to user code: `u`.
        const USER = 1 << 0;
        /// Branches to kernel code: `k`.
        const KERNEL = 1 << 1;
        /// Branches to the hypervisor's code: `hv`.
        const HYPERVISOR = 1 << 2;
        /// Every kind of taken branch: `any`.
        const ANY = 1 << 3;
        /// Calls and system calls: `any_call`.
        const ANY_CALL = 1 << 4;
        /// Returns from those: `any_ret`.
        const ANY_RETURN = 1 << 5;
        /// Indirect calls: `ind_call`.
        const INDIRECT_CALL = 1 << 6;
        /// Aborts of transactions: `abort_tx`.
        const TRANSACTION_ABORT = 1 << 7;
        /// Only branches inside a transaction: `in_tx`.
        const IN_TRANSACTION = 1 << 8;
        /// Only branches outside a transaction: `no_tx`.
        const NO_TRANSACTION = 1 << 9;
        /// Conditional branches: `cond`.
        const CONDITIONAL = 1 << 10;
        /// The calls that have not returned, instead of the last branches: `stack`.
        const CALL_STACK = 1 << 11;
        /// Indirect jumps: `ind_jmp`.
        const INDIRECT_JUMP = 1 << 12;
        /// Direct calls: `call`.
        const DIRECT_CALL = 1 << 13;
        /// Leave out whether each branch was mispredicted: `no_flags`.
        const NO_FLAGS = 1 << 14;
        /// Leave out the cycles between branches: `no_cycles`.
        const NO_CYCLES = 1 << 15;
        /// Add each branch's kind: `save_type`.
        const SAVE_KIND = 1 << 16;
        /// Add the position of the newest record in the CPU's ring: `hw_index`.
        const HARDWARE_INDEX = 1 << 17;
        /// Add each branch's privilege level: `priv`.
        const SAVE_LEVEL = 1 << 18;
        /// Add how often the group's events occurred between branches: `counter`.
        const COUNTERS = 1 << 19;
    }
}

/// perf's word for each bit, from bit 0.
const WORDS: [&str; 20] = [
    "u",
    "k",
    "hv",
    "any",
    "any_call",
    "any_ret",
    "ind_call",
    "abort_tx",
    "in_tx",
    "no_tx",
    "cond",
    "stack",
    "ind_jmp",
    "call",
    "no_flags",
    "no_cycles",
    "save_type",
    "hw_index",
    "priv",
    "counter",
];

impl BranchFilter {
    /// The value for an attr's `branch_sample_type`.
    #[doc(hidden)]
    pub fn for_attr(self) -> u64 {
        let levels = Self::USER | Self::KERNEL | Self::HYPERVISOR;
        let fields = Self::NO_FLAGS
            | Self::NO_CYCLES
            | Self::SAVE_KIND
            | Self::HARDWARE_INDEX
            | Self::SAVE_LEVEL
            | Self::COUNTERS;
        match (self - levels - fields).is_empty() {
            true => (self | Self::ANY).bits(),
            false => self.bits(),
        }
    }
}

impl FromStr for BranchFilter {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let flag = |word: &str| {
            let spelled = word.replace('-', "_");
            let bit = WORDS
                .iter()
                .position(|it| it.eq_ignore_ascii_case(&spelled));
            bit.map(|bit| Self::from_bits_retain(1 << bit))
                .ok_or_else(|| {
                    let (what, known) =
                        (format!("branch filter {word:?}"), WORDS.map(str::to_owned));
                    suggest::unknown(what, word, known, format!("they are {}", WORDS.join(", ")))
                })
        };
        let words = text.split(',').map(str::trim).filter(|it| !it.is_empty());
        match words.map(flag).collect::<Result<Self, _>>()? {
            filter if filter.is_empty() => invalid("name the branches, such as any or any_call,u"),
            filter => Ok(filter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_have_the_bits_of_the_kernels_header() {
        for (text, bits) in [
            ("any", 0x8),
            ("u", 0x9),
            (" Any_Call , U ", 0x11),
            ("cond,ind-jmp,k,hv", 0x1406),
            ("save_type,u", 0x10009),
            ("stack,no_flags,no_cycles,hw_index,u", 0x2c801),
        ] {
            assert_eq!(text.parse::<BranchFilter>().unwrap().for_attr(), bits);
        }
        let error = "any_cal".parse::<BranchFilter>().unwrap_err().to_string();
        assert!(error.contains("any_call"), "{error}");
        assert!(" , ".parse::<BranchFilter>().is_err());
    }
}
