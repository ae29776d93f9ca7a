//! A model of the trace unit.

use std::collections::VecDeque;
use std::ops::Range;

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::PtPackets;
use super::walk::{Instructions, Move, Walk};

pub(super) const TSC_PER_CRYSTAL: (u32, u32) = (250, 3);
pub(super) const NOMINAL_RATIO: u8 = 20;
const CORE_RATIO: u8 = 27;
const FIRST_TSC: u64 = 0x12_3456_789a;
const RETURN_STACK: usize = 64;
/// What entering the kernel and changing threads cost.
const FAR_CYCLES: u64 = 1500;
const LOST_MOVES: usize = 37;

#[derive(Clone, Debug)]
pub struct Settings {
    /// In bytes.
    pub psb_period: usize,
    pub compresses_returns: bool,
    pub has_long_addresses: bool,
    /// In one `TNT`: 6 or 47.
    pub most_choices: usize,
    pub defers_tips: bool,
    pub mtc_period: Option<u8>,
    pub counts_cycles: bool,
    /// The addresses that are traced.
    pub filter: Range<u64>,
    /// In moves, between overflows and between transactions.
    pub overflow_period: Option<usize>,
    pub transaction_period: Option<usize>,
}

impl Settings {
    pub const USER: Range<u64> = 0..1 << 47;
    pub const ALL: Range<u64> = 0..u64::MAX;
}

impl Default for Settings {
    /// As perf records user space.
    fn default() -> Self {
        Self {
            psb_period: 16 << 10,
            compresses_returns: true,
            has_long_addresses: false,
            most_choices: 6,
            defers_tips: false,
            mtc_period: Some(3),
            counts_cycles: false,
            filter: Self::USER,
            overflow_period: None,
            transaction_period: None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub bytes: Vec<u8>,
    /// The address of each instruction that it tells, and the true TSC after it.
    pub path: Vec<(u64, u64)>,
    /// The TSC and the thread of each [`Move::Switch`].
    pub switches: Vec<(u64, u32)>,
    pub during: Range<u64>,
}

struct Tracer<'a> {
    settings: &'a Settings,
    out: PtPackets,
    stream: Stream,
    /// How much of the path the packets so far prove.
    proved: usize,
    choices: Vec<bool>,
    deferred: Vec<u64>,
    returns: VecDeque<u64>,
    is_on: bool,
    bits: u32,
    in_transaction: bool,
    last_psb: Option<usize>,
    /// Now, at the first of the choices, and at the last `CYC`.
    cycles: u64,
    chosen_at: u64,
    counted: u64,
}

fn tsc_at(cycles: u64) -> u64 {
    FIRST_TSC + cycles * u64::from(NOMINAL_RATIO) / u64::from(CORE_RATIO)
}

fn crystal_at(cycles: u64) -> u64 {
    tsc_at(cycles) * u64::from(TSC_PER_CRYSTAL.1) / u64::from(TSC_PER_CRYSTAL.0)
}

/// `walk` has been through [`Kernel::serve`](super::Kernel::serve).
pub fn trace(walk: &Walk, settings: &Settings) -> Stream {
    let (mut code, mut out) = (Instructions::of(&walk.mappings), PtPackets::default());
    out.has_long_addresses = settings.has_long_addresses;
    let mut tracer = Tracer {
        stream: Stream::default(),
        proved: 0,
        choices: Vec::new(),
        deferred: Vec::new(),
        returns: VecDeque::new(),
        is_on: false,
        bits: 64,
        in_transaction: false,
        last_psb: None,
        cycles: 0,
        chosen_at: 0,
        counted: 0,
        settings,
        out,
    };
    let place = |step: &Move| match *step {
        Move::Run(address, bits) | Move::Interrupt(address, bits) => Some((address, bits)),
        Move::Switch(_) => None,
    };
    let (mut index, is_due) = (0, |period: Option<usize>, index| {
        period.is_some_and(|it| index % it == it - 1)
    });
    while let Some(step) = walk.moves.get(index) {
        index += 1;
        let Some((address, bits)) = place(step) else {
            tracer.switch(step);
            continue;
        };
        let next = walk.moves[index..].iter().find_map(place);
        tracer.arrive(address, bits);
        if tracer.is_on && is_due(settings.overflow_period, index) {
            index += LOST_MOVES;
            tracer.overflow(walk.moves.iter().skip(index).find_map(place));
        } else if let Move::Interrupt(..) = step {
            tracer.interrupt(address, next);
        } else {
            if tracer.is_on && is_due(settings.transaction_period, index) {
                tracer.transact(address, index % 3 == 0);
            }
            tracer.run(&code.at(address, bits), next);
        }
    }
    Stream {
        bytes: tracer.out.bytes,
        during: FIRST_TSC..tsc_at(tracer.cycles),
        ..tracer.stream
    }
}

impl Tracer<'_> {
    fn count_until(&mut self, cycles: u64) -> &mut PtPackets {
        if self.settings.counts_cycles && cycles > self.counted {
            self.out
                .cyc(cycles - std::mem::replace(&mut self.counted, cycles));
        }
        &mut self.out
    }

    /// For a packet that the choices so far come before.
    fn flushed(&mut self) -> &mut PtPackets {
        let choices = std::mem::take(&mut self.choices);
        if !choices.is_empty() {
            self.count_until(self.chosen_at).tnt(&choices);
        }
        for target in self.deferred.drain(..) {
            self.out.tip(target);
        }
        self.count_until(self.cycles)
    }

    fn proving(&mut self) -> &mut PtPackets {
        self.proved = self.stream.path.len();
        self.flushed()
    }

    fn spend(&mut self, cycles: u64) {
        let end = self.cycles + cycles;
        let periods = |cycles| self.settings.mtc_period.map(|it| crystal_at(cycles) >> it);
        if periods(end) == periods(self.cycles) {
            self.cycles = end;
        }
        while self.cycles < end {
            self.cycles += 1;
            if let Some(count) =
                periods(self.cycles).filter(|it| Some(*it) != periods(self.cycles - 1))
            {
                self.flushed().mtc(count);
            }
        }
    }

    fn switch(&mut self, step: &Move) {
        self.spend(FAR_CYCLES);
        if let Move::Switch(thread) = *step {
            self.stream.switches.push((tsc_at(self.cycles), thread));
        }
        self.spend(FAR_CYCLES);
    }

    fn arrive(&mut self, address: u64, bits: u32) {
        let size = self.out.bytes.len();
        if self
            .last_psb
            .is_none_or(|it| size - it >= self.settings.psb_period)
        {
            self.synchronise(address);
        }
        if !self.is_on && self.settings.filter.contains(&address) {
            (self.is_on, self.bits) = (true, bits);
            self.proving().mode(bits).enable(address);
        }
    }

    fn synchronise(&mut self, address: u64) {
        let (tsc, crystal) = (tsc_at(self.cycles), crystal_at(self.cycles));
        self.proving().pad().psb().tsc(tsc);
        if self.settings.mtc_period.is_some() {
            let fast = tsc - crystal * u64::from(TSC_PER_CRYSTAL.0) / u64::from(TSC_PER_CRYSTAL.1);
            self.out.tma(crystal, fast);
        }
        self.out.cbr(CORE_RATIO);
        if self.is_on {
            self.out
                .tsx(self.in_transaction, false)
                .mode(self.bits)
                .fup(address);
        }
        self.last_psb = Some(self.out.psb_end().bytes.len());
        self.returns.clear();
    }

    fn overflow(&mut self, next: Option<(u64, u32)>) {
        self.stream.path.truncate(self.proved);
        self.flushed().overflow();
        self.returns.clear();
        self.in_transaction = false;
        // The mode would have to be restated.
        match next.filter(|it| self.settings.filter.contains(&it.0) && it.1 == self.bits) {
            Some((address, _)) => _ = self.out.fup(address),
            None => self.is_on = false,
        }
    }

    /// Starts a transaction or ends it. One that fails is taken to go on where it was.
    fn transact(&mut self, address: u64, fails: bool) {
        self.in_transaction = !self.in_transaction;
        let (is_inside, fails) = (self.in_transaction, fails && !self.in_transaction);
        self.proving().tsx(is_inside, fails).fup(address);
        if fails {
            self.out.tip(address);
        }
    }

    fn interrupt(&mut self, address: u64, next: Option<(u64, u32)>) {
        if self.is_on {
            if self.in_transaction {
                self.transact(address, false);
            }
            self.proving().fup(address);
            self.go_far(next);
        }
    }

    fn go_far(&mut self, next: Option<(u64, u32)>) {
        match next.filter(|it| self.settings.filter.contains(&it.0)) {
            Some((target, bits)) => {
                let changes = std::mem::replace(&mut self.bits, bits) != bits;
                let out = self.proving();
                if changes { out.mode(bits) } else { out }.tip(target);
            }
            None => {
                self.is_on = false;
                self.proving().disable(None);
            }
        }
        self.spend(FAR_CYCLES);
    }

    fn choose(&mut self, is_taken: bool) {
        if self.choices.is_empty() {
            self.chosen_at = self.cycles;
        }
        self.choices.push(is_taken);
        self.proved = self.stream.path.len();
        if self.choices.len() == self.settings.most_choices {
            self.flushed();
        }
    }

    fn run(&mut self, instruction: &Instruction, next: Option<(u64, u32)>) {
        use Mnemonic as M;
        let (address, mnemonic) = (instruction.ip(), instruction.mnemonic());
        let is_far = matches!(mnemonic, M::Syscall | M::Sysretq | M::Iretq | M::Int);
        if is_far && self.is_on && self.in_transaction {
            self.transact(address, false);
        }
        self.spend(u64::from(address % 3 != 0) + 20 * u64::from(self.cycles.is_multiple_of(61)));
        if !self.is_on {
            return self.spend(FAR_CYCLES * u64::from(is_far));
        }
        // A software interrupt is reported like any other.
        if mnemonic == M::Int {
            return self.interrupt(address, next);
        }
        self.stream.path.push((address, tsc_at(self.cycles)));
        let Some((target, _)) = next.filter(|_| !is_far) else {
            return self.go_far(next);
        };
        let is_direct = matches!(
            instruction.op0_kind(),
            OpKind::NearBranch32 | OpKind::NearBranch64
        );
        let expected = match mnemonic {
            M::Ret => self.returns.pop_back(),
            M::Call if !(is_direct && target == instruction.next_ip()) => {
                self.returns
                    .drain(..usize::from(self.returns.len() == RETURN_STACK));
                self.returns.push_back(instruction.next_ip());
                None
            }
            _ => None,
        };
        match mnemonic {
            _ if !self.settings.filter.contains(&target) => {
                self.is_on = false;
                self.returns.clear();
                self.proving().disable(Some(target));
            }
            M::Jmp | M::Call if is_direct => {}
            M::Jmp | M::Call if self.settings.defers_tips && !self.choices.is_empty() => {
                self.proved = self.stream.path.len();
                self.deferred.push(target);
            }
            M::Ret if self.settings.compresses_returns && expected == Some(target) => {
                self.choose(true)
            }
            M::Jmp | M::Call | M::Ret => {
                // libipt keeps the entry of a return that is not compressed, so none below is used.
                if mnemonic == M::Ret && self.settings.compresses_returns {
                    self.returns.clear();
                }
                self.proving().tip(target);
            }
            _ if is_direct => self.choose(target != instruction.next_ip()),
            _ => assert_eq!(target, instruction.next_ip(), "after {address:#x}"),
        }
    }
}
