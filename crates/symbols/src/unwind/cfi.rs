//! Call frame information: `.eh_frame` and `.debug_frame`.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr,
    FrameDescriptionEntry, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
    UnwindTableRow, Vendor,
};
use object::elf::PT_GNU_EH_FRAME;

use super::expression;
use super::rule::{Action, General, Offsets, Rule, Value};
use crate::Arch;
use crate::arch::REGISTERS;
use crate::elf::{Elf, Reader};
use crate::source::{Bytes, MAX_TABLE};

/// One section of call frame information, and an index of it.
pub(super) struct Cfi {
    bytes: Bytes,
    /// The address of `.eh_frame`, or `None` for `.debug_frame`.
    address: Option<u64>,
    /// The first address and the offset of each function's entry, in order.
    index: Vec<(u64, usize)>,
}

/// Runs `$body` with `$section` as either of gimli's two types.
macro_rules! with_section {
    ($cfi:expr, $elf:expr, |$section:ident| $body:expr) => {{
        let bytes = $elf.reader(&$cfi.bytes);
        let vendor = if $elf.arch == Some(Arch::Aarch64) {
            Vendor::AArch64
        } else {
            Vendor::Default
        };
        if $cfi.address.is_some() {
            let mut $section = EhFrame::from(bytes);
            $section.set_address_size($elf.address_size());
            $section.set_vendor(vendor);
            $body
        } else {
            let mut $section = DebugFrame::from(bytes);
            $section.set_address_size($elf.address_size());
            $section.set_vendor(vendor);
            $body
        }
    }};
}

impl Cfi {
    pub fn eh_frame(elf: &Elf) -> Option<Cfi> {
        let header = read_header(elf);
        let (address, bytes) = match elf.section(".eh_frame") {
            Some(section) => (section.address, elf.read_section(section)?),
            None => {
                let address = header.as_ref()?.0;
                (address, elf.read_at(address, MAX_TABLE)?)
            }
        };
        let index = header
            .filter(|header| header.0 == address)
            .map(|header| header.1);
        Some(Cfi::new(
            elf,
            Bytes::new(bytes),
            Some(address),
            index.unwrap_or_default(),
        ))
    }

    pub fn debug_frame(elf: &Elf) -> Option<Cfi> {
        Some(Cfi::new(
            elf,
            elf.read_debug_section("frame")?,
            None,
            Vec::new(),
        ))
    }

    fn new(elf: &Elf, bytes: Bytes, address: Option<u64>, index: Vec<(u64, usize)>) -> Cfi {
        let mut cfi = Cfi {
            bytes,
            address,
            index,
        };
        if cfi.index.is_empty() {
            cfi.index = with_section!(cfi, elf, |section| build_index(&section, &cfi.bases()));
            let lowest = elf.lowest_code_address();
            cfi.index.retain(|entry| entry.0 >= lowest);
        }
        cfi.index.sort_unstable();
        cfi
    }

    fn bases(&self) -> BaseAddresses {
        BaseAddresses::default().set_eh_frame(self.address.unwrap_or(0))
    }

    fn entry<'a, S: UnwindSection<Reader<'a>>>(
        &self,
        section: &S,
        address: u64,
    ) -> Option<FrameDescriptionEntry<Reader<'a>>> {
        let end = self.index.partition_point(|entry| entry.0 <= address);
        // An empty function can share its address with the next.
        self.index[..end]
            .iter()
            .rev()
            .take(4)
            .find_map(|&(_, offset)| {
                let entry =
                    section.fde_from_offset(&self.bases(), offset.into(), S::cie_from_offset);
                entry.ok().filter(|entry| entry.contains(address))
            })
    }

    /// The extent of the function at `address`.
    pub fn function(&self, elf: &Elf, address: u64) -> Option<Range<u64>> {
        let entry = with_section!(self, elf, |section| self.entry(&section, address))?;
        Some(entry.initial_address()..entry.end_address())
    }

    /// Whether the entry for `address` has no instructions, and so claims a function without a frame.
    pub fn is_blank(&self, elf: &Elf, address: u64) -> Option<bool> {
        with_section!(self, elf, |section| {
            let bases = self.bases();
            let mut instructions = self
                .entry(&section, address)?
                .instructions(&section, &bases);
            loop {
                match instructions.next().ok()? {
                    Some(CallFrameInstruction::Nop) => {}
                    other => break Some(other.is_none()),
                }
            }
        })
    }

    /// Where the first function after `address` begins.
    pub fn next_function(&self, address: u64) -> Option<u64> {
        Some(
            self.index
                .get(self.index.partition_point(|entry| entry.0 <= address))?
                .0,
        )
    }

    pub fn rule(
        &self,
        elf: &Elf,
        address: u64,
        context: &mut UnwindContext<usize>,
    ) -> Option<Rule> {
        let (entry, row) = with_section!(self, elf, |section| {
            let entry = self.entry(&section, address)?;
            let row = entry.unwind_info_for_address(&section, &self.bases(), context, address);
            (entry, row.ok()?)
        });
        let arch = elf.arch?;
        let is_signal_frame = entry.is_signal_trampoline();
        let return_register = entry.cie().return_address_register();
        let action = match row.register(return_register) {
            Some(RegisterRule::Undefined) => Action::Root,
            _ => {
                let general = self.convert(arch, row, return_register, is_signal_frame)?;
                compact(&general, arch.abi().sp)
                    .map_or_else(|| Action::General(Box::new(general)), Action::Offsets)
            }
        };
        let has_frame_record = has_frame_record(elf, &action, entry.initial_address()..address);
        Some(Rule {
            is_signal_frame,
            has_frame_record: has_frame_record == Some(true),
            ..Rule::known(action)
        })
    }

    fn convert(
        &self,
        arch: Arch,
        row: &UnwindTableRow<usize>,
        return_register: gimli::Register,
        is_signal_frame: bool,
    ) -> Option<General> {
        let tracked = |register: gimli::Register| {
            (usize::from(register.0) < REGISTERS).then_some(register.0 as u8)
        };
        let code = |it: &UnwindExpression<usize>| {
            Some(self.bytes.get(it.offset..)?.get(..it.length)?.into())
        };
        let mut general = General {
            cfa: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Value::Register(tracked(*register)?, *offset)
                }
                CfaRule::Expression(expression) => Value::Expression(code(expression)?),
            },
            registers: Vec::new(),
            return_address: None,
            return_register: tracked(return_register).unwrap_or(arch.abi().ra),
        };
        for (register, rule) in row.registers() {
            let value = match rule {
                RegisterRule::Undefined | RegisterRule::Architectural => Value::Undefined,
                RegisterRule::SameValue | RegisterRule::Constant(_) => continue,
                RegisterRule::Offset(offset) => Value::AtCfa(*offset),
                RegisterRule::ValOffset(offset) => Value::Cfa(*offset),
                RegisterRule::Register(other) => {
                    tracked(*other).map_or(Value::Undefined, |it| Value::Register(it, 0))
                }
                RegisterRule::Expression(expression) => {
                    expression::stored_at(code(expression)?, arch.abi())
                }
                RegisterRule::ValExpression(expression) => Value::Expression(code(expression)?),
            };
            if *register == return_register {
                general.return_address = Some(value);
            } else if let Some(number) = tracked(*register) {
                // s390x saves its stack pointer with the others, but the CFA already tells it.
                if arch != Arch::S390x || number != arch.abi().sp || is_signal_frame {
                    general.registers.push((number, value));
                }
            }
        }
        let is_complete = general.return_address.is_some() || arch.abi().link_register;
        is_complete.then_some(general)
    }
}

/// The address of `.eh_frame`, and the index that the linker made for it.
fn read_header(elf: &Elf) -> Option<(u64, Vec<(u64, usize)>)> {
    let segment = elf.segment(PT_GNU_EH_FRAME)?;
    let bytes = elf.source.read(segment.offset, segment.size).ok()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address);
    let header = EhFrameHdr::from(elf.reader(&bytes))
        .parse(&bases, elf.address_size())
        .ok()?;
    let address = header.eh_frame_ptr().direct().ok()?;
    let mut index = Vec::with_capacity(bytes.len() / 8);
    if let Some(table) = header.table() {
        let mut entries = table.iter(&bases);
        while let Ok(Some((start, entry))) = entries.next() {
            index.push((
                start.pointer(),
                entry.pointer().wrapping_sub(address) as usize,
            ));
        }
    }
    Some((address, index))
}

fn build_index<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(function) = partial.parse(S::cie_from_offset)
        {
            index.push((function.initial_address(), function.offset()));
        }
    }
    index
}

fn compact(general: &General, sp: u8) -> Option<Offsets> {
    let Value::Register(register, offset) = general.cfa else {
        return None;
    };
    let registers = general
        .registers
        .iter()
        .map(|(register, value)| (*register, value));
    let return_address = general
        .return_address
        .iter()
        .map(|it| (general.return_register, it));
    let saved = registers
        .chain(return_address)
        .map(|(register, value)| match value {
            // A saved stack pointer, as in a signal frame, overrides the CFA.
            Value::AtCfa(offset) if register != sp => Some((register, *offset)),
            _ => None,
        });
    Offsets::new(
        (register, offset),
        general.return_register,
        saved.collect::<Option<Vec<_>>>()?,
    )
}

/// Whether the frame pointer points to this function's record, once `executed` has run.
fn has_frame_record(elf: &Elf, action: &Action, executed: Range<u64>) -> Option<bool> {
    let abi = elf.arch?.abi();
    let (layout, word) = (abi.frame_record?, i64::from(abi.word));
    let offsets = match action {
        Action::Offsets(offsets) => offsets,
        // GCC's frames that realign the stack save the frame pointer where it points.
        Action::General(general) if matches!(general.cfa, Value::Expression(_)) => {
            let (_, saved) = general
                .registers
                .iter()
                .find(|saved| saved.0 == layout.fp)?;
            return Some(matches!(saved, Value::AtRegister(base, 0) if *base == layout.fp));
        }
        _ => return None,
    };
    let record = offsets.offset_of(layout.fp)?;
    if offsets.offset_of(abi.ra)? != record + word {
        return None;
    }
    if offsets.cfa_register == layout.fp {
        return Some(i64::from(offsets.cfa_offset) + record == layout.offset);
    }
    // On aarch64 GCC goes on describing the frame by sp, so look for `add x29, sp, #n`.
    let size = executed.end.saturating_sub(executed.start).min(4096);
    let code = (elf.arch? == Arch::Aarch64).then(|| elf.read_at(executed.start, size))??;
    let mut words = code
        .as_chunks()
        .0
        .iter()
        .map(|&word| u32::from_le_bytes(word));
    Some(words.any(|word| word & 0xffc0_03ff == 0x9100_03fd))
}
