//! The value of a `print fmt` expression for one sample.

use super::expression::Expression;
use super::field::{Field, FieldValue, sign_extend, zero_extend};

pub(super) struct Scope<'a> {
    pub fields: &'a [Field],
    pub raw: &'a [u8],
}

impl FieldValue {
    pub(super) fn bits(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(number) | Self::Pointer(number) => Some(number),
            Self::Signed(number) => Some(number as u64),
            Self::Text(_) | Self::Array(_) => None,
        }
    }
}

impl Scope<'_> {
    fn bits(&self, expression: &Expression) -> Option<u64> {
        self.evaluate(expression)?.bits()
    }

    pub fn evaluate(&self, expression: &Expression) -> Option<FieldValue> {
        use Expression as E;
        use FieldValue::{Array, Signed, Text, Unsigned};
        Some(match expression {
            E::Number(number) => i64::try_from(*number).map_or(Unsigned(*number), Signed),
            E::Text(text) => Text(text.clone()),
            E::Field(index) => self.fields[*index].read(self.raw)?,
            E::Index(array, index) => {
                let index = usize::try_from(self.bits(index)?).ok()?;
                Unsigned(match self.evaluate(array)? {
                    Array(items) => *items.get(index)?,
                    Text(text) => text.as_bytes().get(index).copied().unwrap_or(0).into(),
                    _ => return None,
                })
            }
            E::Unary('-', value) => Signed((self.bits(value)? as i64).wrapping_neg()),
            E::Unary('!', value) => Signed((self.bits(value)? == 0).into()),
            E::Unary('~', value) => Unsigned(!self.bits(value)?),
            E::Unary(_, value) => self.evaluate(value)?,
            E::Binary(operator, left, right) => {
                binary(operator, &self.evaluate(left)?, &self.evaluate(right)?)?
            }
            E::Choice(parts) => {
                self.evaluate(&parts[if self.bits(&parts[0])? != 0 { 1 } else { 2 }])?
            }
            E::Cast {
                size,
                signed,
                value,
            } => match (self.evaluate(value)?, signed) {
                (value @ (Text(_) | Array(_)), _) => value,
                (value, true) => Signed(sign_extend(value.bits()?, *size)),
                (value, false) => Unsigned(zero_extend(value.bits()?, *size)),
            },
            E::Call(name, arguments) => self.call(name, arguments)?,
            E::Braces(_) => return None,
        })
    }

    fn call(&self, name: &str, arguments: &[Expression]) -> Option<FieldValue> {
        Some(FieldValue::Text(
            match (name.trim_end_matches("_u64"), arguments) {
                ("__builtin_expect", [value, _]) => return self.evaluate(value),
                ("__print_symbolic", [value, table @ ..]) => {
                    let value = self.bits(value)?;
                    let found = self.table(table).find(|(key, _)| *key == value);
                    found.map_or_else(|| format!("{value:#x}"), |(_, name)| name.to_owned())
                }
                ("__print_flags", [value, Expression::Text(separator), table @ ..]) => {
                    let (mut left, mut names) = (self.bits(value)?, Vec::new());
                    for (mask, name) in self.table(table) {
                        if mask != 0 && left & mask == mask {
                            left &= !mask;
                            names.push(name.to_owned());
                        }
                    }
                    names.extend((left != 0).then(|| format!("{left:#x}")));
                    names.join(separator)
                }
                (name @ ("__print_hex" | "__print_hex_str"), [bytes, count]) => {
                    let FieldValue::Array(bytes) = self.evaluate(bytes)? else {
                        return None;
                    };
                    let digits = bytes
                        .iter()
                        .take(self.bits(count)? as usize)
                        .map(|byte| format!("{byte:02x}"));
                    digits
                        .collect::<Vec<_>>()
                        .join(if name == "__print_hex" { " " } else { "" })
                }
                _ => return None,
            },
        ))
    }

    fn table<'e>(&self, rows: &'e [Expression]) -> impl Iterator<Item = (u64, &'e str)> {
        rows.iter().filter_map(|row| match row {
            Expression::Braces(pair) => match pair.as_slice() {
                [key, Expression::Text(name)] => Some((self.bits(key)?, name.as_str())),
                _ => None,
            },
            _ => None,
        })
    }
}

/// As in C, the operation is signed only if both sides are.
fn binary(operator: &str, left: &FieldValue, right: &FieldValue) -> Option<FieldValue> {
    let signed = matches!(
        (left, right),
        (FieldValue::Signed(_), FieldValue::Signed(_))
    );
    let widen = |value: &FieldValue| {
        value.bits().map(|bits| {
            if signed {
                i128::from(bits as i64)
            } else {
                bits.into()
            }
        })
    };
    let (a, b) = (widen(left)?, widen(right)?);
    let result = match operator {
        "||" => (a != 0 || b != 0).into(),
        "&&" => (a != 0 && b != 0).into(),
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<<" => a.checked_shl(b.try_into().ok()?)?,
        ">>" => a.checked_shr(b.try_into().ok()?)?,
        "+" => a + b,
        "-" => a - b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        _ => a.checked_rem(b)?,
    };
    Some(if signed {
        FieldValue::Signed(result as i64)
    } else {
        FieldValue::Unsigned(result as u64)
    })
}
