//! DWARF expressions, as far as call frame information uses them, without allocation.

use gimli::{Encoding, Format, Operation, Reader as _, RunTimeEndian};

use super::StackEnd;
use super::machine::Machine;
use super::rule::Value;
use crate::arch::Abi;
use crate::elf::Reader;

const MAX_DEPTH: usize = 32;
/// Expressions can loop.
const MAX_STEPS: usize = 1000;
const BAD: StackEnd = StackEnd::BadFrame;

struct Operands {
    values: [u64; MAX_DEPTH],
    depth: usize,
}

impl Operands {
    fn push(&mut self, value: u64) -> Result<(), StackEnd> {
        *self.values.get_mut(self.depth).ok_or(BAD)? = value;
        self.depth += 1;
        Ok(())
    }

    fn pop(&mut self) -> Result<u64, StackEnd> {
        Ok(self.top(1)?[0]).inspect(|_| self.depth -= 1)
    }

    fn top(&mut self, count: usize) -> Result<&mut [u64], StackEnd> {
        Ok(&mut self.values[self.depth.checked_sub(count).ok_or(BAD)?..self.depth])
    }
}

/// The value at the address that `code` gives. Most such expressions only add to a register.
pub(super) fn stored_at(code: Box<[u8]>, abi: &Abi) -> Value {
    if let [opcode @ 0x70..=0x8f, operand @ ..] = &*code {
        let (register, mut operand) = (opcode - 0x70, Reader::new(operand, RunTimeEndian::Little));
        if let Ok(offset) = operand.read_sleb128()
            && operand.is_empty()
            && register != abi.ra
        {
            return Value::AtRegister(register, offset);
        }
    }
    Value::AtExpression(code)
}

pub(super) fn evaluate(
    code: &[u8],
    machine: &Machine,
    cfa: Option<u64>,
    pc: u64,
) -> Result<u64, StackEnd> {
    let abi = machine.abi;
    let endian = if machine.big_endian {
        RunTimeEndian::Big
    } else {
        RunTimeEndian::Little
    };
    let encoding = Encoding {
        address_size: abi.word,
        format: Format::Dwarf32,
        version: 4,
    };
    let unused_bits = 64 - 8 * u32::from(abi.word);
    let signed = |value: u64| (value << unused_bits) as i64 >> unused_bits;
    let mut operands = Operands {
        values: [0; MAX_DEPTH],
        depth: 0,
    };
    cfa.map_or(Ok(()), |cfa| operands.push(cfa))?;
    let mut input = Reader::new(code, endian);
    for _ in 0..MAX_STEPS {
        if input.is_empty() {
            return operands.pop();
        }
        let operation = Operation::parse(&mut input, encoding).map_err(|_| BAD)?;
        let result = match operation {
            Operation::UnsignedConstant { value } => value,
            Operation::SignedConstant { value } => value as u64,
            Operation::RegisterOffset {
                register, offset, ..
            } => {
                let base = match u8::try_from(register.0) {
                    // The rules of PLTs ask where in an entry the thread is.
                    Ok(number) if number == abi.ra && !abi.link_register => Some(pc),
                    Ok(number) => machine.registers.get(number),
                    Err(_) => None,
                };
                base.ok_or(StackEnd::NoUnwindInfo)?
                    .wrapping_add_signed(offset)
            }
            Operation::Deref { size, .. } if (1..=abi.word).contains(&size) => {
                let word = machine
                    .read(operands.pop()?)
                    .ok_or(StackEnd::CopyExhausted)?;
                match machine.big_endian {
                    true => word >> (8 * (abi.word - size)),
                    false => word & u64::MAX >> (64 - 8 * size),
                }
            }
            Operation::Pick { index } => operands.top(usize::from(index) + 1)?[0],
            Operation::PlusConstant { value } => operands.pop()?.wrapping_add(value),
            Operation::Abs => signed(operands.pop()?).unsigned_abs(),
            Operation::Neg => operands.pop()?.wrapping_neg(),
            Operation::Not => !operands.pop()?,
            Operation::Nop => continue,
            Operation::Drop => {
                operands.pop()?;
                continue;
            }
            Operation::Swap | Operation::Rot => {
                operands
                    .top(if operation == Operation::Swap { 2 } else { 3 })?
                    .rotate_right(1);
                continue;
            }
            Operation::Skip { target } | Operation::Bra { target } => {
                if matches!(operation, Operation::Skip { .. }) || operands.pop()? != 0 {
                    let to = (code.len() - input.len()).checked_add_signed(target.into());
                    input = Reader::new(to.and_then(|to| code.get(to..)).ok_or(BAD)?, endian);
                }
                continue;
            }
            _ => {
                let (right, left) = (operands.pop()?, operands.pop()?);
                binary(&operation, (left, right), (signed(left), signed(right))).ok_or(BAD)?
            }
        };
        operands.push(result & abi.address_mask())?;
    }
    Err(BAD)
}

fn binary(operation: &Operation<Reader>, (a, b): (u64, u64), signed: (i64, i64)) -> Option<u64> {
    let shift = b.min(64) as u32;
    Some(match operation {
        Operation::And => a & b,
        Operation::Or => a | b,
        Operation::Xor => a ^ b,
        Operation::Plus => a.wrapping_add(b),
        Operation::Minus => a.wrapping_sub(b),
        Operation::Mul => a.wrapping_mul(b),
        Operation::Div => signed.0.checked_div(signed.1)? as u64,
        Operation::Mod => a.checked_rem(b)?,
        Operation::Shl => a.unbounded_shl(shift),
        Operation::Shr => a.unbounded_shr(shift),
        Operation::Shra => signed.0.unbounded_shr(shift) as u64,
        Operation::Eq => (a == b).into(),
        Operation::Ne => (a != b).into(),
        Operation::Ge => (signed.0 >= signed.1).into(),
        Operation::Gt => (signed.0 > signed.1).into(),
        Operation::Le => (signed.0 <= signed.1).into(),
        Operation::Lt => (signed.0 < signed.1).into(),
        _ => return None,
    })
}
