//! What differs between architectures, as tables.

/// An architecture whose stacks can be unwound.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    X86_64,
    X86,
    Aarch64,
    Arm,
    Riscv64,
    S390x,
}

/// Registers go by their DWARF numbers, and those from this one up are not tracked.
pub(crate) const REGISTERS: usize = 32;
/// In [`Abi::from_perf`], the program counter.
pub(crate) const PC: u8 = 0xfe;
const NONE: u8 = 0xff;

/// The calling convention, as far as unwinding needs it.
pub(crate) struct Abi {
    /// Bytes in an address.
    pub word: u8,
    pub sp: u8,
    /// The register or pseudo-register that holds the return address.
    pub ra: u8,
    /// Whether a call leaves the return address in `ra`, and not on the stack.
    pub link_register: bool,
    /// The canonical frame address (CFA) less the caller's stack pointer.
    pub cfa_bias: u64,
    pub frame_record: Option<FrameRecord>,
    /// The DWARF number of each of perf's registers.
    pub from_perf: &'static [u8],
    names: &'static str,
    mask: u64,
}

/// The caller's frame pointer and, one word above it, the return address.
#[derive(Clone, Copy)]
pub(crate) struct FrameRecord {
    pub fp: u8,
    /// Where the record lies, from the frame pointer.
    pub offset: i64,
    /// Whether the record ends at the CFA, and so tells the caller's stack pointer.
    pub at_top: bool,
}

const X86_NAMES: &str =
    "AX BX CX DX SI DI BP SP IP FLAGS CS SS DS ES FS GS R8 R9 R10 R11 R12 R13 R14 R15";

static X86_64: Abi = Abi {
    word: 8,
    sp: 7,
    ra: 16,
    link_register: false,
    cfa_bias: 0,
    frame_record: Some(FrameRecord {
        fp: 6,
        offset: 0,
        at_top: true,
    }),
    from_perf: &[
        0, 3, 2, 1, 4, 5, 6, 7, PC, NONE, NONE, NONE, NONE, NONE, NONE, NONE, 8, 9, 10, 11, 12, 13,
        14, 15,
    ],
    names: X86_NAMES,
    // A 64-bit kernel refuses DS, ES, FS and GS.
    mask: 0xff_0fff,
};

static X86: Abi = Abi {
    word: 4,
    sp: 4,
    ra: 8,
    link_register: false,
    cfa_bias: 0,
    frame_record: Some(FrameRecord {
        fp: 5,
        offset: 0,
        at_top: true,
    }),
    from_perf: &[0, 3, 1, 2, 6, 7, 5, 4, PC],
    names: X86_NAMES,
    mask: 0x0fff,
};

static AARCH64: Abi = Abi {
    word: 8,
    sp: 31,
    ra: 30,
    link_register: true,
    cfa_bias: 0,
    frame_record: Some(FrameRecord {
        fp: 29,
        offset: 0,
        at_top: false,
    }),
    from_perf: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31, PC,
    ],
    names: "x0 x1 x2 x3 x4 x5 x6 x7 x8 x9 x10 x11 x12 x13 x14 x15 x16 x17 x18 x19 x20 x21 x22 \
            x23 x24 x25 x26 x27 x28 x29 lr sp pc",
    mask: (1 << 33) - 1,
};

static ARM: Abi = Abi {
    word: 4,
    sp: 13,
    ra: 14,
    link_register: true,
    cfa_bias: 0,
    // Compilers and instruction sets disagree on its layout.
    frame_record: None,
    // An arm64 kernel reports the program counter of a 32-bit task in both places.
    from_perf: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, PC, NONE, NONE, NONE, NONE, NONE, NONE,
        NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, NONE, PC,
    ],
    names: "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 fp ip sp lr pc",
    mask: 0xffff,
};

static RISCV64: Abi = Abi {
    word: 8,
    sp: 2,
    ra: 1,
    link_register: true,
    cfa_bias: 0,
    frame_record: Some(FrameRecord {
        fp: 8,
        offset: -16,
        at_top: true,
    }),
    from_perf: &[
        PC, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
        25, 26, 27, 28, 29, 30, 31,
    ],
    names: "pc ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 \
            s11 t3 t4 t5 t6",
    mask: 0xffff_ffff,
};

static S390X: Abi = Abi {
    word: 8,
    sp: 15,
    ra: 14,
    link_register: true,
    cfa_bias: 160,
    frame_record: None,
    // Leaf functions save general registers in floating-point ones.
    from_perf: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 20, 17, 21, 18, 22, 19, 23, 24,
        28, 25, 29, 26, 30, 27, 31, NONE, PC,
    ],
    names: "R0 R1 R2 R3 R4 R5 R6 R7 R8 R9 R10 R11 R12 R13 R14 R15 FP0 FP1 FP2 FP3 FP4 FP5 FP6 \
            FP7 FP8 FP9 FP10 FP11 FP12 FP13 FP14 FP15 MASK PC",
    mask: (1 << 34) - 1,
};

impl Arch {
    /// From the machine name of `uname`, or perf's name for it.
    pub fn from_name(uname_machine: &str) -> Option<Arch> {
        Some(match uname_machine {
            "x86_64" | "amd64" => Arch::X86_64,
            "x86" | "i386" | "i486" | "i586" | "i686" => Arch::X86,
            "aarch64" | "aarch64_be" | "arm64" => Arch::Aarch64,
            "riscv64" => Arch::Riscv64,
            "s390x" => Arch::S390x,
            name if name.starts_with("arm") => Arch::Arm,
            _ => return None,
        })
    }

    /// The architecture of 32-bit tasks on this one.
    pub fn abi32(self) -> Option<Arch> {
        match self {
            Arch::X86_64 | Arch::X86 => Some(Arch::X86),
            Arch::Aarch64 | Arch::Arm => Some(Arch::Arm),
            Arch::Riscv64 | Arch::S390x => None,
        }
    }

    /// The `sample_regs_user` with which both this crate and perf can unwind.
    pub fn register_mask(self) -> u64 {
        self.abi().mask
    }

    /// The part of that mask without which no frame at all can be unwound.
    pub fn frame_register_mask(self) -> u64 {
        let abi = self.abi();
        let frame_pointer = abi.frame_record.map(|record| record.fp);
        let is_needed =
            |number: u8| [PC, abi.sp, abi.ra].contains(&number) || Some(number) == frame_pointer;
        let needed = (0..)
            .zip(abi.from_perf)
            .filter(|(_, number)| is_needed(**number));
        needed.fold(0, |mask, (index, _)| mask | 1 << index) & abi.mask
    }

    /// A register's name as `perf script` prints it.
    pub fn register_name(self, perf_index: u32) -> Option<&'static str> {
        self.abi().names.split(' ').nth(perf_index as usize)
    }

    pub(crate) fn abi(self) -> &'static Abi {
        match self {
            Arch::X86_64 => &X86_64,
            Arch::X86 => &X86,
            Arch::Aarch64 => &AARCH64,
            Arch::Arm => &ARM,
            Arch::Riscv64 => &RISCV64,
            Arch::S390x => &S390X,
        }
    }

    /// Whether it is x86, of either width.
    pub fn is_x86(self) -> bool {
        matches!(self, Arch::X86_64 | Arch::X86)
    }
}

impl Abi {
    /// The bits that an address has.
    pub fn address_mask(&self) -> u64 {
        u64::MAX >> (64 - 8 * u32::from(self.word))
    }
}
