//! Loops in assembly, whose counts and addresses are known.

use std::num::NonZeroU64;

use crate::outcome::Unchecked;

/// In each iteration of the fast loop. One is a load, and one a branch.
pub const FAST_INSTRUCTIONS: u64 = 10;
/// The size of each instruction of the fast loop but its last, on both architectures.
const INSTRUCTION_SIZE: u64 = 4;

/// The table that follows the assembly.
#[repr(C)]
pub struct Loops {
    fast: extern "C" fn(NonZeroU64),
    slow: extern "C" fn(NonZeroU64),
    nested: extern "C" fn(NonZeroU64),
    /// The address of the fast loop's first instruction.
    pub fast_load: u64,
    /// The address of the fast loop's last instruction.
    pub fast_branch: u64,
    leaf_body: [u64; 2],
    /// The nested calls, innermost first.
    pub calls: [Call; 3],
}

#[repr(C)]
pub struct Call {
    pub from: u64,
    pub to: u64,
    pub return_address: u64,
}

fn at_least_one(iterations: u64) -> NonZeroU64 {
    NonZeroU64::new(iterations).unwrap_or(NonZeroU64::MIN)
}

impl Loops {
    pub fn get() -> Result<&'static Self, Unchecked> {
        native::loops().ok_or_else(|| Unchecked::new("the loops exist only for x86-64 and arm64"))
    }

    /// Independent instructions, of which a core retires several in a cycle.
    pub fn fast(&self, iterations: u64) {
        (self.fast)(at_least_one(iterations));
    }

    /// 20 instructions in each iteration, of which 18 are multiplications that wait for each other.
    /// Their latency sets the pace, whatever the core's other hardware thread does.
    pub fn slow(&self, iterations: u64) {
        (self.slow)(at_least_one(iterations));
    }

    /// Three nested calls in each iteration. The leaf takes most of the time, and has no branch
    /// that would push the calls out of a CPU's branch records.
    pub fn nested(&self, iterations: u64) {
        (self.nested)(at_least_one(iterations));
    }

    /// Whether an instruction of the fast loop starts at `address`.
    pub fn is_fast_instruction(&self, address: u64) -> bool {
        (self.fast_load..=self.fast_branch).contains(&address)
            && (address - self.fast_load).is_multiple_of(INSTRUCTION_SIZE)
    }

    /// Whether `address` is in the leaf of the nested calls, with its frame set up.
    pub fn is_in_leaf(&self, address: u64) -> bool {
        (self.leaf_body[0]..self.leaf_body[1]).contains(&address)
    }

    /// Whether `address` is in any function of the nested calls.
    pub fn is_in_nested(&self, address: u64) -> bool {
        (self.nested as usize as u64..self.leaf_body[1]).contains(&address)
    }
}

#[cfg(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64"
))]
mod native {
    std::arch::global_asm!(
        ".pushsection .text.corescope_loops, \"ax\", %progbits",
        #[cfg(target_arch = "x86_64")]
        include_str!("x86_64.s"),
        #[cfg(target_arch = "aarch64")]
        include_str!("aarch64.s"),
        ".popsection",
        ".pushsection .data.rel.ro.corescope_loops, \"aw\", %progbits",
        ".p2align 3",
        ".globl CORESCOPE_LOOPS",
        ".hidden CORESCOPE_LOOPS",
        "CORESCOPE_LOOPS:",
        ".quad .Lfast, .Lslow, .Louter",
        ".quad .Lfast_load, .Lfast_branch, .Lleaf_body, .Lleaf_body_end",
        ".quad .Linner_call, .Lleaf, .Linner_return",
        ".quad .Lmiddle_call, .Linner, .Lmiddle_return",
        ".quad .Louter_call, .Lmiddle, .Louter_return",
        ".popsection",
    );

    // SAFETY: the table above has the fields of `Loops` in order, and is never written. Its
    // functions follow the C calling convention, and touch no memory but their own frames.
    unsafe extern "C" {
        safe static CORESCOPE_LOOPS: super::Loops;
    }

    pub fn loops() -> Option<&'static super::Loops> {
        Some(&CORESCOPE_LOOPS)
    }
}

#[cfg(not(all(
    any(target_arch = "x86_64", target_arch = "aarch64"),
    target_pointer_width = "64"
)))]
mod native {
    pub fn loops() -> Option<&'static super::Loops> {
        None
    }
}
