//! Finding the rule for an address, from the best source that has one.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::UnwindContext;

use super::cfi::Cfi;
use super::exidx::Exidx;
use super::go_table::GoTable;
use super::rule::{Action, Offsets, Rule};
use super::startup::Landmarks;
use super::{Code, go, scan, signal};
use crate::elf::Elf;
use crate::{Arch, Binary};

/// A binary's unwind data, each part read when it is first needed.
#[derive(Default)]
pub(crate) struct UnwindTables {
    eh_frame: OnceLock<Option<Cfi>>,
    debug_frame: OnceLock<Option<Cfi>>,
    separate_debug_frame: OnceLock<Option<Cfi>>,
    exidx: OnceLock<Option<Exidx>>,
    go: OnceLock<Option<GoTable>>,
    instruction_sets: OnceLock<Vec<(Range<u64>, bool)>>,
    pub(super) landmarks: OnceLock<Option<Landmarks>>,
}

impl UnwindTables {
    /// Reads the tables that are in the file itself.
    pub fn preload(&self, elf: &Elf) {
        self.own_cfi(elf).for_each(drop);
        self.exidx(elf);
        self.go(elf);
    }

    fn go(&self, elf: &Elf) -> Option<&GoTable> {
        self.go.get_or_init(|| GoTable::read(elf)).as_ref()
    }

    fn own_cfi<'a>(&'a self, elf: &'a Elf) -> impl Iterator<Item = &'a Cfi> {
        let eh_frame = self.eh_frame.get_or_init(|| Cfi::eh_frame(elf));
        let debug_frame = move || self.debug_frame.get_or_init(|| Cfi::debug_frame(elf));
        eh_frame
            .iter()
            .chain(std::iter::once_with(debug_frame).flatten())
    }

    fn exidx(&self, elf: &Elf) -> Option<&Exidx> {
        let read = || (elf.arch == Some(Arch::Arm)).then(|| Exidx::read(elf))?;
        self.exidx.get_or_init(read).as_ref()
    }
}

fn all_cfi(binary: &Binary) -> impl Iterator<Item = &Cfi> {
    let tables = &binary.unwind;
    let separate = || {
        tables
            .separate_debug_frame
            .get_or_init(|| Cfi::debug_frame(binary.debug_elf()?))
    };
    tables
        .own_cfi(&binary.elf)
        .chain(std::iter::once_with(separate).flatten())
}

/// The extent of the function at `address`, by its call frame information.
pub(super) fn function(binary: &Binary, address: u64) -> Option<Range<u64>> {
    all_cfi(binary).find_map(|cfi| cfi.function(&binary.elf, address))
}

/// Where the next function with call frame information begins.
pub(super) fn next_function(binary: &Binary, address: u64) -> Option<u64> {
    all_cfi(binary)
        .filter_map(|cfi| cfi.next_function(address))
        .min()
}

/// Whether the Arm function at `address` is Thumb code, by its symbol.
pub(super) fn is_thumb(binary: &Binary, address: u64) -> Option<bool> {
    let sets = binary.unwind.instruction_sets.get_or_init(|| {
        let symbols = binary
            .elf
            .symtab()
            .or_else(|| binary.debug_elf()?.symtab())
            .or_else(|| binary.elf.dynsym());
        symbols.map(|it| it.instruction_sets()).unwrap_or_default()
    });
    let (range, is_thumb) = sets[..sets.partition_point(|it| it.0.start <= address)].last()?;
    range.contains(&address).then_some(*is_thumb)
}

#[cold]
pub(super) fn rule(
    code: Code,
    arch: Arch,
    interrupted: bool,
    context: &mut UnwindContext<usize>,
) -> Rule {
    let Code { binary, offset } = code;
    let elf = &*binary.elf;
    let Some(address) = elf.address_of(offset) else {
        return Rule::UNKNOWN;
    };
    let pc = address.wrapping_add(u64::from(!interrupted));
    if let Some(table) = binary.unwind.go(elf)
        && let Some(rule) = go::rule(table, elf, arch, address, interrupted)
    {
        return rule;
    }
    // Only on x86 can the unwind data of a trampoline be relied on.
    if !arch.is_x86()
        && let Some(rule) = signal::rule(elf, arch, pc, false)
    {
        return rule;
    }
    let described = all_cfi(binary).find_map(|cfi| cfi.rule(elf, address, context));
    if described
        .as_ref()
        .is_none_or(|rule| rule.is_signal_frame && !arch.is_x86())
        && let Some(rule) = signal::rule(elf, arch, pc, interrupted)
    {
        return rule;
    }
    let scanned = || scan::rule(binary, arch, pc, interrupted);
    if let Some(described) = described {
        return corrected(binary, arch, address, &described, scanned).unwrap_or(described);
    }
    let listed = || binary.unwind.exidx(elf)?.rule(elf, address);
    let mut rule = stub_rule(elf, arch, address, interrupted)
        // Arm's tables hold at calls, but not in a prologue or an epilogue.
        .or_else(|| match interrupted {
            true => scanned().or_else(listed),
            false => listed().or_else(scanned),
        })
        .or_else(|| super::startup::is_entry(binary, address).then_some(Rule::known(Action::Root)))
        .or_else(|| {
            lacks_frame_record(binary, arch, address).map(|()| Rule::guess(Action::Frameless))
        })
        .unwrap_or(Rule::UNKNOWN);
    rule.has_frame_record = !interrupted && begins_with_frame_record(binary, arch, address);
    rule
}

/// `Some` if nothing from its symbol up to `address` can have set the function's frame pointer.
fn lacks_frame_record(binary: &Binary, arch: Arch, address: u64) -> Option<()> {
    let symbol = binary.symbol_at(address)?;
    // The cold part of a function runs in the frame that the hot part made.
    let is_part = symbol.raw_name.windows(5).any(|it| it == b".cold");
    let size = Some(address - symbol.start).filter(|&size| size <= 4096 && !is_part)?;
    let code = binary.elf.read_at(symbol.start, size)?;
    let sets_it = match arch {
        // Either encoding of `mov %rsp, %rbp`.
        Arch::X86_64 | Arch::X86 => {
            (code.windows(2)).any(|it| matches!(it, [0x89, 0xe5] | [0x8b, 0xec]))
        }
        // `add x29, sp, #n`
        Arch::Aarch64 => (code.as_chunks().0.iter())
            .any(|&it| u32::from_le_bytes(it) & 0xffc0_03ff == 0x9100_03fd),
        _ => true,
    };
    (!sets_it).then_some(())
}

/// Whether the function at `address`, by its symbol, begins by setting up its frame pointer.
fn begins_with_frame_record(binary: &Binary, arch: Arch, address: u64) -> bool {
    let start = binary.symbol_at(address).map(|symbol| symbol.start);
    let code = start.and_then(|start| binary.elf.read_at(start, 16));
    code.is_some_and(|code| match arch {
        Arch::X86_64 | Arch::X86 => match &code[..] {
            // After `endbr64` or `endbr32`.
            [0xf3, 0x0f, 0x1e, _, code @ ..] | code => scan::is_x86_prologue(code),
        },
        // `mov x29, sp`
        Arch::Aarch64 => code.as_chunks().0.contains(&0x9100_03fd_u32.to_le_bytes()),
        _ => false,
    })
}

/// Handwritten unwind data is sometimes wrong. glibc's leaves out the frames of `memcpy` on i386
/// and of lazy binding on RISC-V, and on aarch64 puts a return address outside its frame.
fn corrected(
    binary: &Binary,
    arch: Arch,
    address: u64,
    described: &Rule,
    scanned: impl Fn() -> Option<Rule>,
) -> Option<Rule> {
    let abi = arch.abi();
    let Action::Offsets(offsets) = &described.action else {
        return None;
    };
    if arch == Arch::Aarch64 && offsets.offset_of(abi.ra).is_some_and(|offset| offset >= 0) {
        return scanned();
    }
    let has_frame = |rule: &Rule| matches!(&rule.action, Action::Offsets(it) if it.cfa_register == abi.sp && it.cfa_offset > offsets.cfa_offset);
    let is_blank = all_cfi(binary).find_map(|cfi| cfi.is_blank(&binary.elf, address))?;
    is_blank.then(scanned)?.filter(has_frame)
}

/// A PLT entry leaves the stack and the link register alone. `scan` follows the others.
fn stub_rule(elf: &Elf, arch: Arch, address: u64, interrupted: bool) -> Option<Rule> {
    if !interrupted || !matches!(arch, Arch::Arm | Arch::Riscv64 | Arch::S390x) {
        return None;
    }
    let plt = elf.plt_sections().find(|plt| plt.contains(address))?;
    let abi = arch.abi();
    // Arm's header pushes the link register, and then uses it.
    let has_header = elf
        .section(".plt")
        .is_some_and(|first| first.address == plt.address);
    let offsets = match address - plt.address {
        4..16 if arch == Arch::Arm && has_header => {
            Offsets::new((abi.sp, 4), abi.ra, [(abi.ra, -4)])
        }
        _ => Offsets::new((abi.sp, abi.cfa_bias as i64), abi.ra, []),
    };
    Some(Rule::guess(Action::Offsets(offsets?)))
}
