//! One stack model for every way of recording one: the kernel's chain, a copy of the user
//! stack, a chain that the recorder unwound, or the CPU's own call stack.

use corescope_perfdata::{
    Attr, ChainCut, ChainItem, CpuMode, Endian, Header, Registers, Sample, chain_items,
};
use corescope_symbols::{self as symbols, AddressSpace, Arch, Code, Located, Unwinder, UserState};

use crate::dso::{DsoId, Dsos};
use crate::frame::Frame;
use crate::machine::Task;

/// The kernel's limit on a chain, where the attr leaves it to the default.
const DEFAULT_MAX_STACK: usize = 127;
const ABI_32: u64 = 1;
const AARCH64_LINK_REGISTER: u32 = 30;

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StackEnd {
    /// An unwinder reached the root.
    Whole,
    /// The kernel's or the CPU's chain stopped, which does not tell a root from a break.
    #[default]
    ChainEnded,
    Cut(ChainCut),
}

#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// The leaf first. A cut stack ends in [`Frame::TRUNCATED`].
    pub frames: Vec<Frame>,
    pub end: StackEnd,
}

struct UserSpace<'a> {
    task: &'a Task,
    dsos: &'a Dsos,
    in_kernel: bool,
}

impl AddressSpace for UserSpace<'_> {
    #[inline]
    fn locate(&mut self, address: u64) -> Located<'_> {
        match self.task.user_mapping(address, self.in_kernel) {
            Some(mapping) if mapping.executable => match self.dsos.binary(mapping.dso) {
                Some(binary) => Located::Code(Code {
                    binary,
                    offset: address.wrapping_add(mapping.bias),
                }),
                None => Located::NoBinary,
            },
            _ => Located::Unmapped,
        }
    }
}

/// Unwinds the copies of user stacks in samples, live or stored.
pub struct UserUnwinder {
    arch: Option<Arch>,
    endian: Endian,
    unwinder: Unwinder,
    frame_pointer_chain: Vec<u64>,
    addresses: Vec<u64>,
}

impl UserUnwinder {
    pub fn new(arch: Option<Arch>, endian: Endian) -> Self {
        let (frame_pointer_chain, addresses) = (Vec::new(), Vec::new());
        Self {
            arch,
            endian,
            unwinder: Unwinder::default(),
            frame_pointer_chain,
            addresses,
        }
    }

    fn arch_of(&self, registers: Registers<'_>) -> Option<Arch> {
        let arch = self.arch.or_else(|| narrow_arch(registers))?;
        Some(if registers.abi == ABI_32 {
            arch.abi32().unwrap_or(arch)
        } else {
            arch
        })
    }

    /// The lookup addresses of the user frames, leaf first, and why they stop short if they do.
    /// `None` if the sample has no user state, or its architecture is unknown.
    pub fn unwind(
        &mut self,
        sample: &Sample<'_>,
        task: &Task,
        dsos: &Dsos,
    ) -> Option<(&[u64], Option<ChainCut>)> {
        let (registers, stack) = sample.user_registers.zip(sample.user_stack)?;
        let arch = self.arch_of(registers)?;
        let items = sample
            .chain
            .into_iter()
            .flat_map(|chain| chain_items(chain, sample.mode()));
        self.frame_pointer_chain.clear();
        self.frame_pointer_chain
            .extend(items.filter_map(|item| match item {
                ChainItem::Instruction(CpuMode::User, address)
                | ChainItem::Return(CpuMode::User, address) => Some(address),
                _ => None,
            }));
        let state = UserState {
            arch,
            big_endian: self.endian == Endian::Big,
            registers: symbols::Registers::from_perf(arch, registers.mask, registers.values.iter()),
            stack,
            frame_pointer_chain: &self.frame_pointer_chain,
        };
        let mut space = UserSpace {
            task,
            dsos,
            in_kernel: sample.mode() == CpuMode::Kernel,
        };
        self.addresses.clear();
        // In the middle of `exec`, the registers still point into a program that is gone.
        let is_gone = |pc| task.user_mapping(pc, false).is_none();
        if space.in_kernel && stack.is_empty() && state.registers.pc().is_some_and(is_gone) {
            return Some((&[], None));
        }
        let cut = match self
            .unwinder
            .unwind(&state, &mut space, &mut self.addresses)
        {
            symbols::StackEnd::Whole => None,
            symbols::StackEnd::CopyExhausted if stack.is_empty() => Some(ChainCut::NoCopy),
            symbols::StackEnd::CopyExhausted if ends_with_a_full_chain(sample, &self.addresses) => {
                Some(ChainCut::TooDeep)
            }
            symbols::StackEnd::CopyExhausted => Some(ChainCut::CopyExhausted),
            symbols::StackEnd::MissingBinary => Some(ChainCut::MissingBinary),
            symbols::StackEnd::NoUnwindInfo => Some(ChainCut::NoUnwindInfo),
            symbols::StackEnd::BadFrame => Some(ChainCut::BadFrame),
            symbols::StackEnd::TooDeep => Some(ChainCut::TooDeep),
            symbols::StackEnd::Skid => Some(ChainCut::Skid),
            symbols::StackEnd::OtherStack => Some(ChainCut::OtherStack),
        };
        Some((&self.addresses, cut))
    }

    /// A leaf function on arm64 may keep its caller only in the link register.
    fn leaf_caller(
        &mut self,
        sample: &Sample<'_>,
        ip: u64,
        task: &Task,
        dsos: &Dsos,
    ) -> Option<u64> {
        let registers = sample.user_registers?;
        let arch = self
            .arch_of(registers)
            .filter(|&arch| arch == Arch::Aarch64)?;
        let (_, link) = registers
            .iter()
            .find(|&(number, _)| number == AARCH64_LINK_REGISTER)?;
        let mut space = UserSpace {
            task,
            dsos,
            in_kernel: sample.mode() == CpuMode::Kernel,
        };
        self.unwinder.leaf_caller(arch, ip, link, &mut space)
    }
}

/// i386 or 32-bit Arm, for a recording that does not say. Only the first has segment selectors.
fn narrow_arch(registers: Registers<'_>) -> Option<Arch> {
    const CS: usize = 10;
    const SS: usize = 11;
    (registers.abi == ABI_32 && registers.mask == 0xffff).then_some(())?;
    Some(
        match (registers.values.get(CS)?, registers.values.get(SS)?) {
            (0x73, 0x7b) | (0x23, 0x2b) => Arch::X86,
            _ => Arch::Arm,
        },
    )
}

/// Whether the kernel's chain continued these frames, until it reached its own limit.
fn ends_with_a_full_chain(sample: &Sample<'_>, addresses: &[u64]) -> bool {
    let chain = sample.chain.filter(|chain| chain.len() > DEFAULT_MAX_STACK);
    let last = chain.and_then(|chain| chain.iter().next_back());
    last.is_some_and(|address| {
        addresses.len() > DEFAULT_MAX_STACK / 2
            && addresses.last() == Some(&address.wrapping_sub(1))
    })
}

/// Builds the stack of each sample in turn.
pub(crate) struct StackWalker<'a> {
    dsos: &'a Dsos,
    user: UserUnwinder,
    /// How many calls the CPU's own call stack holds, if the recording says.
    branch_record_depth: Option<usize>,
    pub stack: Stack,
}

impl<'a> StackWalker<'a> {
    pub fn new(dsos: &'a Dsos, arch: Option<Arch>, header: &Header) -> Self {
        Self {
            dsos,
            user: UserUnwinder::new(arch, header.endian),
            branch_record_depth: header.features.branch_record_depth(),
            stack: Stack::default(),
        }
    }

    pub fn walk(&mut self, sample: &Sample<'_>, attr: &Attr, task: &Task, leaf: Frame) {
        self.stack.frames.clear();
        self.follow_chain(sample, attr, task);
        let in_kernel = sample.mode() == CpuMode::Kernel;
        let user_frame = |address| task.frame(CpuMode::User, address, false, in_kernel);
        let Stack { frames, end } = &mut self.stack;
        let kernel_frames = frames
            .iter()
            .take_while(|frame| frame.mode != CpuMode::User)
            .count();

        if let Some((addresses, cut)) = self.user.unwind(sample, task, self.dsos) {
            // The interrupt of a precise sample of user code may have come in the kernel.
            let is_of_user = sample.mode() == CpuMode::User;
            frames.truncate(if is_of_user { 0 } else { kernel_frames });
            frames.extend(addresses.iter().map(|&address| match address {
                Unwinder::SKIPPED => Frame::SKIPPED,
                _ => user_frame(address),
            }));
            *end = cut.map_or(StackEnd::Whole, StackEnd::Cut);
        } else if sample.user_stack.is_some_and(|copy| !copy.is_empty())
            && frames.len() == kernel_frames
        {
            *end = StackEnd::Cut(ChainCut::NoUnwindInfo);
        } else if let Some(calls) = sample.branches.filter(|_| attr.branches_are_calls()) {
            frames.truncate(kernel_frames + 1);
            if frames.is_empty() {
                frames.push(leaf);
            }
            frames.extend(calls.iter().map(|call| user_frame(call.from)));
            // How the kernel's frame-pointer chain ended says nothing about these frames.
            *end = match self.branch_record_depth == Some(calls.iter().count()) {
                true => StackEnd::Cut(ChainCut::TooDeep),
                false => StackEnd::ChainEnded,
            };
        }
        if frames.is_empty() {
            frames.push(leaf);
        }
        if matches!(end, StackEnd::Cut(_)) {
            frames.push(Frame::TRUNCATED);
        }
    }

    fn follow_chain(&mut self, sample: &Sample<'_>, attr: &Attr, task: &Task) {
        let in_kernel = sample.mode() == CpuMode::Kernel;
        let Stack { frames, end } = &mut self.stack;
        *end = StackEnd::ChainEnded;
        let mut user_leaf = None;
        for item in sample
            .chain
            .into_iter()
            .flat_map(|chain| chain_items(chain, sample.mode()))
        {
            match item {
                ChainItem::Instruction(CpuMode::User, Unwinder::SKIPPED) => {
                    frames.push(Frame::SKIPPED)
                }
                ChainItem::Instruction(mode, address) => {
                    frames.push(task.frame(mode, address, false, in_kernel));
                    if mode == CpuMode::User {
                        user_leaf.get_or_insert((frames.len(), address));
                    }
                }
                ChainItem::Return(mode, address) => {
                    frames.push(task.frame(mode, address, true, in_kernel))
                }
                ChainItem::End(cut) => *end = cut.map_or(StackEnd::Whole, StackEnd::Cut),
                _ => {}
            }
        }
        if *end != StackEnd::ChainEnded {
            return;
        }
        let limit = match attr.sample_max_stack {
            0 => DEFAULT_MAX_STACK,
            limit => limit.into(),
        };
        // Recorders that unwind by themselves go past the kernel's limit, and are not cut by it.
        if frames.len() == limit
            && frames
                .last()
                .is_some_and(|frame| frame.dso != DsoId::UNKNOWN)
        {
            *end = StackEnd::Cut(ChainCut::TooDeep);
        }
        if let Some((after_leaf, ip)) = user_leaf.filter(|_| sample.user_stack.is_none())
            && let Some(caller) = self.user.leaf_caller(sample, ip, task, self.dsos)
        {
            // Like an unwound frame, and as in perf, it is an address inside the call.
            if frames.get(after_leaf) != Some(&task.frame(CpuMode::User, caller, true, in_kernel)) {
                frames.insert(
                    after_leaf,
                    task.frame(CpuMode::User, caller.wrapping_sub(1), false, in_kernel),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use corescope_perfdata::Words;

    use super::*;

    #[test]
    fn registers_tell_i386_from_32_bit_arm() {
        let arch = |abi, tenth: u64, eleventh: u64| {
            let mut values = [0x1_0000; 16];
            (values[10], values[11]) = (tenth, eleventh);
            let bytes = values.map(u64::to_le_bytes).concat();
            let registers = Registers::new(abi, 0xffff, Words::new(&bytes, Endian::Little));
            UserUnwinder::new(None, Endian::Little).arch_of(registers)
        };
        assert_eq!(arch(ABI_32, 0x73, 0x7b), Some(Arch::X86));
        assert_eq!(arch(ABI_32, 0x23, 0x2b), Some(Arch::X86));
        assert_eq!(arch(ABI_32, 0, 0xbeff_f000), Some(Arch::Arm));
        assert_eq!(arch(2, 0x33, 0x2b), None);
    }
}
