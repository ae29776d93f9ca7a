//! The registers and stack of a thread, stepped back one frame at a time.

use super::rule::{General, Offsets, Rule, Value};
use super::{Frame, StackEnd, UserState, expression};
use crate::Arch;
use crate::arch::{Abi, PC, REGISTERS};

/// A thread's registers, of which some may be unknown.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    values: [u64; REGISTERS],
    known: u32,
    pub(super) pc: Option<u64>,
}

impl Registers {
    /// From a sample: one value for each bit of `mask`, lowest first.
    pub fn from_perf(arch: Arch, mask: u64, values: impl Iterator<Item = u64>) -> Registers {
        let abi = arch.abi();
        let address_mask = abi.address_mask();
        let mut registers = Registers {
            values: [0; REGISTERS],
            known: 0,
            pc: None,
        };
        let mut remaining = mask;
        for value in values.take(mask.count_ones() as usize) {
            match abi.from_perf.get(remaining.trailing_zeros() as usize) {
                Some(&PC) => registers.pc = registers.pc.or(Some(value & address_mask)),
                Some(&number) if usize::from(number) < REGISTERS => {
                    registers.set(number, Some(value & address_mask));
                }
                _ => {}
            }
            remaining &= remaining - 1;
        }
        registers
    }

    pub fn pc(&self) -> Option<u64> {
        self.pc
    }

    #[inline]
    pub(super) fn get(&self, number: u8) -> Option<u64> {
        let value = *self.values.get(usize::from(number))?;
        (self.known >> number & 1 != 0).then_some(value)
    }

    #[inline]
    fn set(&mut self, number: u8, value: Option<u64>) {
        let number = usize::from(number) % REGISTERS;
        self.values[number] = value.unwrap_or(0);
        self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
    }
}

pub(super) struct Machine<'a> {
    pub abi: &'static Abi,
    pub registers: Registers,
    pub big_endian: bool,
    stack: &'a [u8],
    stack_start: u64,
    /// The stack pointer, or a lower bound for it while `registers` does not know it.
    pub floor: u64,
}

/// The caller's program counter.
type Step = Result<u64, StackEnd>;

impl<'a> Machine<'a> {
    pub fn new(state: &UserState<'a>) -> Option<Machine<'a>> {
        let abi = state.arch.abi();
        let sp = state.registers.get(abi.sp)?;
        Some(Machine {
            abi,
            registers: state.registers,
            big_endian: state.big_endian,
            stack: state.stack,
            stack_start: sp,
            floor: sp,
        })
    }

    /// One word of the stack copy.
    #[inline]
    pub fn read(&self, address: u64) -> Option<u64> {
        let bytes = self
            .stack
            .get(usize::try_from(address.wrapping_sub(self.stack_start)).ok()?..)?;
        Some(match (self.abi.word, self.big_endian) {
            (8, false) => u64::from_le_bytes(*bytes.first_chunk()?),
            (8, true) => u64::from_be_bytes(*bytes.first_chunk()?),
            (_, false) => u32::from_le_bytes(*bytes.first_chunk()?).into(),
            (_, true) => u32::from_be_bytes(*bytes.first_chunk()?).into(),
        })
    }

    #[inline]
    pub fn frame_pointer(&self) -> Option<u64> {
        self.registers.get(self.abi.frame_record?.fp)
    }

    /// The frame pointer and return address in the record that `frame_pointer` points to.
    pub fn read_frame_record(&self, frame_pointer: u64) -> Option<(u64, u64)> {
        let record = frame_pointer.checked_add_signed(self.abi.frame_record?.offset)?;
        self.read(record)
            .zip(self.read(record.checked_add(self.abi.word.into())?))
    }

    /// After `clone` on x86, whose result is in the first register.
    pub fn is_new_thread(&self) -> bool {
        self.registers.get(0) == Some(0)
    }

    #[inline]
    pub fn apply_offsets(&mut self, offsets: &Offsets, rule: &Rule, frame: Frame) -> Step {
        let cfa = match self.registers.get(offsets.cfa_register) {
            Some(base) => base.wrapping_add_signed(offsets.cfa_offset.into()),
            None => self.cfa_from_frame_record(offsets, rule)?,
        };
        let sp = cfa.wrapping_sub(self.abi.cfa_bias);
        // Only an interrupted function can be without stack, or have its return address at hand.
        if sp < self.floor
            || !frame.interrupted && (sp == self.floor || !offsets.saves_return_address)
        {
            return Err(StackEnd::BadFrame);
        }
        for (register, offset) in offsets.saved() {
            let address = cfa.wrapping_add_signed(offset);
            // An epilogue has already restored what lies below the stack pointer.
            if address >= self.floor {
                self.registers.set(register, self.read(address));
            } else if register == offsets.return_register && !self.abi.link_register {
                return Err(StackEnd::BadFrame);
            } else if rule.saves_below_sp {
                self.registers.set(register, self.read(address));
            }
        }
        self.set_sp(sp);
        self.registers
            .get(offsets.return_register)
            .ok_or(StackEnd::CopyExhausted)
    }

    /// For the caller of a frame whose record did not tell the stack pointer.
    #[cold]
    fn cfa_from_frame_record(&self, offsets: &Offsets, rule: &Rule) -> Result<u64, StackEnd> {
        if offsets.cfa_register != self.abi.sp {
            return Err(StackEnd::CopyExhausted);
        }
        let record = self.abi.frame_record.filter(|_| rule.has_frame_record);
        let saved_at = record.and_then(|record| offsets.offset_of(record.fp));
        let (fp, saved_at) = self
            .frame_pointer()
            .zip(saved_at)
            .ok_or(StackEnd::NoUnwindInfo)?;
        Ok(fp.wrapping_add_signed(-saved_at))
    }

    pub fn apply_general(&mut self, general: &General, rule: &Rule, frame: Frame) -> Step {
        let cfa = self.evaluate(&general.cfa, None, frame)?;
        let pc = match &general.return_address {
            Some(value) => self.evaluate(value, Some(cfa), frame)?,
            None if frame.interrupted => self
                .registers
                .get(general.return_register)
                .ok_or(StackEnd::BadFrame)?,
            None => return Err(StackEnd::BadFrame),
        };
        let mut caller = self.registers;
        caller.set(self.abi.sp, Some(cfa.wrapping_sub(self.abi.cfa_bias)));
        for (register, value) in &general.registers {
            let address = match value {
                Value::AtCfa(offset) => Some(cfa.wrapping_add_signed(*offset)),
                Value::AtRegister(base, offset) => self
                    .registers
                    .get(*base)
                    .map(|it| it.wrapping_add_signed(*offset)),
                Value::AtExpression(code) => {
                    expression::evaluate(code, self, Some(cfa), frame.pc).ok()
                }
                _ => None,
            };
            // GCC's rule for a realigned frame outlives `leave`, and then points outside the frame.
            let is_stale = |address| {
                address < self.floor
                    || address >= cfa
                        && !rule.is_signal_frame
                        && matches!(value, Value::AtRegister(base, 0) if base == register)
            };
            if !address.is_some_and(is_stale) {
                caller.set(*register, self.evaluate(value, Some(cfa), frame).ok());
            }
        }
        let sp = caller.get(self.abi.sp).ok_or(StackEnd::CopyExhausted)?;
        // A signal handler may run on another stack, and `longjmp` is on its way to one.
        if sp <= self.floor && !rule.is_signal_frame && !frame.interrupted {
            return Err(StackEnd::BadFrame);
        }
        self.registers = caller;
        self.set_sp(sp);
        Ok(pc)
    }

    fn evaluate(&self, value: &Value, cfa: Option<u64>, frame: Frame) -> Result<u64, StackEnd> {
        let from_cfa = |offset: i64| Ok(cfa.ok_or(StackEnd::BadFrame)?.wrapping_add_signed(offset));
        let load = |address| self.read(address).ok_or(StackEnd::CopyExhausted);
        match value {
            Value::Undefined => Err(StackEnd::BadFrame),
            Value::Register(register, offset) => {
                let base = self
                    .registers
                    .get(*register)
                    .ok_or(StackEnd::NoUnwindInfo)?;
                Ok(base.wrapping_add_signed(*offset))
            }
            Value::AtRegister(register, offset) => {
                load(self.evaluate(&Value::Register(*register, *offset), cfa, frame)?)
            }
            Value::Cfa(offset) => from_cfa(*offset),
            Value::AtCfa(offset) => load(from_cfa(*offset)?),
            Value::Expression(code) => expression::evaluate(code, self, cfa, frame.pc),
            Value::AtExpression(code) => load(expression::evaluate(code, self, cfa, frame.pc)?),
        }
    }

    /// The last resort: assumes that the function keeps a frame pointer.
    pub fn follow_frame_pointer(&mut self) -> Option<u64> {
        let layout = self.abi.frame_record?;
        let (fp, word) = (self.frame_pointer()?, u64::from(self.abi.word));
        let record = fp.checked_add_signed(layout.offset)?;
        if record < self.floor || record % word != 0 {
            return None;
        }
        let (caller_fp, pc) = self.read_frame_record(fp)?;
        self.registers.set(layout.fp, Some(caller_fp));
        self.floor = record.checked_add(2 * word)?;
        self.registers
            .set(self.abi.sp, layout.at_top.then_some(self.floor));
        Some(pc)
    }

    #[inline]
    fn set_sp(&mut self, sp: u64) {
        self.floor = sp;
        self.registers.set(self.abi.sp, Some(sp));
    }
}
