//! A random program on a random path, traced with every kind of packet that binds to an instruction.

use std::collections::HashSet;

use super::PtPackets;

const INSTRUCTIONS: usize = 48;
const STEPS: usize = 3000;
/// The hardware's return stack has 64 entries.
const MAX_DEPTH: usize = 60;

/// The types of `CFE`.
const INTERRUPT: u8 = 1;
const IRET: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Op {
    Nop,
    Ptwrite,
    MovToCr3,
    Vmptrld,
    /// With the index of the target.
    Jump(usize),
    Conditional(usize),
    Call(usize),
    IndirectJump,
    IndirectCall,
    Return,
    Iret,
}

impl Op {
    /// Without the 32-bit displacement of a direct branch.
    fn opcode(self) -> &'static [u8] {
        match self {
            Op::Nop => &[0x90],
            Op::Ptwrite => &[0xf3, 0x0f, 0xae, 0xe0],
            Op::MovToCr3 => &[0x0f, 0x22, 0xd8],
            Op::Vmptrld => &[0x0f, 0xc7, 0x30],
            Op::Jump(_) => &[0xe9],
            Op::Conditional(_) => &[0x0f, 0x84],
            Op::Call(_) => &[0xe8],
            Op::IndirectJump => &[0xff, 0xe0],
            Op::IndirectCall => &[0xff, 0xd0],
            Op::Return => &[0xc3],
            Op::Iret => &[0x48, 0xcf],
        }
    }

    fn target(self) -> Option<usize> {
        match self {
            Op::Jump(target) | Op::Conditional(target) | Op::Call(target) => Some(target),
            _ => None,
        }
    }

    fn size(self) -> u64 {
        self.opcode().len() as u64 + self.target().map_or(0, |_| 4)
    }
}

pub struct RandomTrace {
    /// It lies at [`Self::START`].
    pub code: Vec<u8>,
    /// That of each instruction, and of the end of the code.
    pub addresses: Vec<u64>,
    pub bytes: Vec<u8>,
    /// The address of each instruction that the packets prove.
    pub path: Vec<u64>,
}

impl RandomTrace {
    pub const START: u64 = 0x1000;

    /// Without `has_new_packets`, the same run is traced with only those that libipt 2.0 knows: an
    /// `EXSTOP` takes the place of each `CFE`, `TRIG`, `BEP` or `MODE.Exec` that has a `FUP`.
    pub fn new(seed: u64, has_new_packets: bool) -> Self {
        let mut dice = Dice(seed);
        let mut ops: Vec<_> = (1..INSTRUCTIONS).map(|_| dice.op()).collect();
        ops.push(Op::Jump(dice.below(INSTRUCTIONS)));
        let mut addresses = vec![Self::START];
        for op in &ops {
            addresses.push(addresses[addresses.len() - 1] + op.size());
        }
        let mut code = Vec::new();
        for (op, end) in ops.iter().zip(&addresses[1..]) {
            let distance = op
                .target()
                .map(|it| addresses[it].wrapping_sub(*end) as u32);
            code.extend(op.opcode());
            code.extend(distance.into_iter().flat_map(u32::to_le_bytes));
        }
        let mut core = Core {
            ops: &ops,
            addresses: &addresses,
            has_new_packets,
            dice,
            ..Core::default()
        };
        core.out.psb().psb_end();
        core.stay_off();
        (0..STEPS).for_each(|_| core.step());
        core.fup().disable(None);
        let (bytes, path) = (core.out.bytes, core.path);
        Self {
            code,
            addresses,
            bytes,
            path,
        }
    }
}

#[derive(Default)]
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005))
            .wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % bound
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    fn op(&mut self) -> Op {
        let target = self.below(INSTRUCTIONS);
        match self.below(20) {
            0..3 => Op::Ptwrite,
            3 => Op::MovToCr3,
            4 => Op::Vmptrld,
            5..8 => Op::Jump(target),
            8..10 => Op::Conditional(target),
            10 => Op::Call(target),
            11 => Op::IndirectJump,
            12 => Op::IndirectCall,
            13..15 => Op::Return,
            15 => Op::Iret,
            _ => Op::Nop,
        }
    }
}

/// A model of a core and its trace unit.
#[derive(Default)]
struct Core<'a> {
    ops: &'a [Op],
    addresses: &'a [u64],
    has_new_packets: bool,
    dice: Dice,
    out: PtPackets,
    choices: Vec<bool>,
    /// The index of the next instruction.
    at: usize,
    returns: Vec<usize>,
    in_transaction: bool,
    path: Vec<u64>,
    /// The instructions since the last one that a packet proves.
    unproven: HashSet<usize>,
    /// Whether the last packet was the `PIP` of a `mov`.
    has_changed_cr3: bool,
}

impl Core<'_> {
    fn packets(&mut self) -> &mut PtPackets {
        self.out.tnt(&std::mem::take(&mut self.choices))
    }

    /// For a packet that proves the path so far.
    fn proving(&mut self) -> &mut PtPackets {
        self.unproven.clear();
        self.has_changed_cr3 = false;
        self.packets()
    }

    fn fup(&mut self) -> &mut PtPackets {
        let address = self.addresses[self.at];
        self.proving().fup(address)
    }

    fn go_anywhere(&mut self) -> u64 {
        self.at = self.dice.below(INSTRUCTIONS);
        self.addresses[self.at]
    }

    /// An event that is no branch, with its `FUP`.
    fn event(&mut self) {
        let kind = self.dice.below(6) * usize::from(self.has_new_packets);
        let out = self.packets();
        match kind {
            0 => out.halt(true),
            1 => out.trigger(true),
            2 => out.control_flow_event(INTERRUPT, 3, true),
            3 => out.block(4, 8, &[(1, 1)]).block_end(true),
            4 => out.mode(64),
            _ => out.mwait(0x20, 1).power_entry(2, 0).halt(true),
        };
        if self.dice.one_in(4) {
            let ratio = 8 + self.dice.below(30) as u8;
            self.out.pad().cbr(ratio);
        }
        self.fup();
    }

    fn psb(&mut self, is_on: bool) {
        let (address, in_transaction) = (self.addresses[self.at], self.in_transaction);
        self.proving().psb().pip(0x5000, false);
        if is_on {
            self.out.tsx(in_transaction, false).mode(64).fup(address);
        }
        self.out.psb_end();
        self.returns.clear();
    }

    /// Events still come while tracing is off.
    fn stay_off(&mut self) {
        while self.dice.one_in(2) {
            let address = self.go_anywhere();
            match self.dice.below(6) {
                0 => _ = self.out.ptwrite(1, 4, true).fup(address),
                1 => self.psb(false),
                2 => {
                    self.in_transaction = !self.in_transaction;
                    self.out.tsx(self.in_transaction, false);
                }
                3 if self.has_new_packets => _ = self.out.control_flow_event(INTERRUPT, 32, false),
                3 => {}
                _ => self.event(),
            }
        }
        let address = self.go_anywhere();
        self.proving().mode(64).enable(address);
    }

    fn disable(&mut self, target: Option<u64>) {
        self.proving().disable(target);
        self.stay_off();
    }

    fn interrupt(&mut self) {
        if self.has_new_packets {
            self.packets()
                .event_data(0x7000)
                .control_flow_event(INTERRUPT, 14, false);
        }
        self.fup();
        let target = self.go_anywhere();
        match self.dice.below(6) {
            0 => self.disable(None),
            1 => self.disable(Some(target)),
            2 => _ = self.out.pip(0x6000, false).vmcs(0x9000).tip(target),
            3 => _ = self.out.mode(64).tip(target),
            _ => _ = self.out.tip(target),
        }
    }

    fn overflow(&mut self) {
        self.path.truncate(self.path.len() - self.unproven.len());
        self.proving().overflow();
        self.returns.clear();
        self.in_transaction = false;
        let address = self.go_anywhere();
        match self.dice.one_in(2) {
            true => _ = self.out.pad().fup(address),
            false => self.stay_off(),
        }
    }

    fn transact(&mut self) {
        self.in_transaction = !self.in_transaction;
        let (is_inside, fails) = (
            self.in_transaction,
            !self.in_transaction && self.dice.one_in(2),
        );
        self.packets().tsx(is_inside, fails);
        self.fup();
        if fails {
            let target = self.go_anywhere();
            self.out.tip(target);
        }
    }

    fn step(&mut self) {
        let next = match self.ops[self.at] {
            Op::Nop => Some(self.at + 1),
            Op::Jump(target) | Op::Call(target) => Some(target),
            _ => None,
        };
        // No trace tells how often a loop without packets went round.
        let closes_loop = next.is_some_and(|it| it == self.at || self.unproven.contains(&it));
        match self.dice.below(80) {
            _ if closes_loop => self.interrupt(),
            _ if self.returns.len() == MAX_DEPTH => self.psb(true),
            0 | 1 => self.interrupt(),
            2 => self.psb(true),
            3 => self.overflow(),
            4 => self.transact(),
            5..8 => self.event(),
            8 => _ = self.packets().halt(false).power_exit(0, 2, 1),
            9 if self.has_new_packets => _ = self.packets().trigger(false),
            _ if self.ops[self.at] == Op::Iret && self.dice.one_in(2) => {
                match self.has_new_packets {
                    true => self.packets().control_flow_event(IRET, 0, true),
                    false => self.packets().halt(true),
                };
                self.fup();
                self.run();
            }
            _ => self.run(),
        }
    }

    fn run(&mut self) {
        let (op, address, after) = (self.ops[self.at], self.addresses[self.at], self.at + 1);
        self.path.push(address);
        self.unproven.insert(self.at);
        self.at = after;
        let (leaves, either) = (self.dice.one_in(10), self.dice.one_in(2));
        match op {
            Op::Nop => {}
            Op::Ptwrite if either => _ = self.proving().ptwrite(address, 4, true).fup(address),
            Op::Ptwrite => _ = self.proving().ptwrite(address, 8, false),
            // libipt ends the path at a `mov` to CR3 even if that gave a `PIP`.
            Op::MovToCr3 | Op::Iret if leaves && !self.has_changed_cr3 => self.disable(None),
            Op::MovToCr3 => {
                self.proving().pip(0x7000, false);
                self.has_changed_cr3 = true;
            }
            Op::Vmptrld => _ = self.proving().vmcs(0x8000),
            Op::Iret => {
                let target = self.go_anywhere();
                let out = self.proving();
                if either { out.pip(0x4000, false) } else { out }.tip(target);
            }
            _ => self.branch(op, either, leaves),
        }
    }

    /// With `leaves`, the target lies outside an address filter.
    fn branch(&mut self, op: Op, is_taken: bool, leaves: bool) {
        let after = self.at;
        let expected = self.returns.last().copied().filter(|_| op == Op::Return);
        match op.target().or(expected) {
            Some(_) if matches!(op, Op::Conditional(_)) && !is_taken => {}
            Some(target) => self.at = target,
            None => _ = self.go_anywhere(),
        }
        let target = self.addresses[self.at];
        if leaves && !self.unproven.contains(&self.at) {
            return self.disable(Some(target));
        }
        if op == Op::IndirectCall || matches!(op, Op::Call(it) if it != after) {
            self.returns.push(after);
        }
        match op {
            Op::Jump(_) | Op::Call(_) => {}
            Op::Conditional(_) => self.choose(is_taken),
            Op::Return if self.returns.pop().is_some() => self.choose(true),
            _ => _ = self.proving().tip(target),
        }
    }

    fn choose(&mut self, is_taken: bool) {
        self.unproven.clear();
        self.has_changed_cr3 = false;
        self.choices.push(is_taken);
        if self.choices.len() == 6 {
            self.packets();
        }
    }
}
