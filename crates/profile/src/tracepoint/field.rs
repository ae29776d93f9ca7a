//! One `field:` line of a tracepoint's format.

use std::fmt;

use corescope_files::name_from_bytes;
use corescope_perfdata::Endian;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FieldValue {
    Unsigned(u64),
    Signed(i64),
    Pointer(u64),
    Text(String),
    Array(Vec<u64>),
}

impl fmt::Display for FieldValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(number) => write!(f, "{number}"),
            Self::Signed(number) => write!(f, "{number}"),
            Self::Pointer(address) => write!(f, "{address:#x}"),
            Self::Text(text) => f.write_str(text),
            Self::Array(items) => write!(
                f,
                "[{}]",
                items
                    .iter()
                    .map(u64::to_string)
                    .collect::<Vec<_>>()
                    .join(",")
            ),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Inline,
    /// The field holds the length and offset of its data, from the start of the record.
    Absolute,
    /// Likewise, from the end of the field.
    Relative,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Unsigned,
    Signed,
    Pointer,
    Text,
    Array { item_size: usize },
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    offset: usize,
    size: usize,
    place: Place,
    shape: Shape,
    endian: Endian,
}

/// The size in bytes of a C type, if its name tells.
pub(super) fn size_of_type(name: &str, long_size: u8) -> Option<usize> {
    let has = |part| name.contains(part);
    Some(match () {
        () if has("*") => long_size.into(),
        () if has("64") || has("long long") => 8,
        () if has("long") || has("size_t") => long_size.into(),
        () if has("16") || has("short") => 2,
        () if has("8") || has("char") || has("bool") => 1,
        () if has("32") || has("int") || name == "unsigned" => 4,
        () => return None,
    })
}

impl Field {
    pub(super) fn parse(line: &str, endian: Endian, long_size: u8) -> Option<Self> {
        let part = |key: &str| {
            line.split(';')
                .find_map(|part| part.trim().strip_prefix(key))
        };
        let number = |key| part(key)?.trim().parse::<u16>().ok().map(usize::from);
        let (declaration, offset, size) = (part("field:")?, number("offset:")?, number("size:")?);
        let (declaration, length) = match declaration.strip_suffix(']') {
            Some(open) => open
                .rsplit_once('[')
                .map(|(declaration, length)| (declaration, Some(length)))?,
            None => (declaration, None),
        };
        let (type_name, name) = declaration.split_at(declaration.rfind([' ', '*'])? + 1);
        let place = match type_name.split(' ').next()? {
            "__data_loc" => Place::Absolute,
            "__rel_loc" => Place::Relative,
            _ => Place::Inline,
        };
        let is_pointer = type_name.contains('*');
        let shape = if length.is_none() && place == Place::Inline && matches!(size, 1 | 2 | 4 | 8) {
            match number("signed:") {
                _ if is_pointer => Shape::Pointer,
                Some(1) => Shape::Signed,
                _ => Shape::Unsigned,
            }
        } else if type_name.contains("char") && !type_name.contains("unsigned") && !is_pointer {
            Shape::Text
        } else {
            let by_length = length.and_then(|length| size.checked_div(length.parse().ok()?));
            let item_size = by_length
                .or(size_of_type(type_name, long_size))
                .filter(|size| matches!(size, 2 | 4 | 8));
            Shape::Array {
                item_size: item_size.unwrap_or(1),
            }
        };
        Some(Self {
            name: name.to_owned(),
            offset,
            size,
            place,
            shape,
            endian,
        })
    }

    fn integer(&self, bytes: &[u8]) -> u64 {
        let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        match self.endian {
            Endian::Big => bytes.iter().fold(0, push),
            Endian::Little => bytes.iter().rev().fold(0, push),
        }
    }

    /// Its value in a sample's raw data, unless that is too short.
    pub fn read(&self, raw: &[u8]) -> Option<FieldValue> {
        let end = self.offset + self.size;
        let mut bytes = if self.size == 0 {
            raw.get(self.offset..)?
        } else {
            raw.get(self.offset..end)?
        };
        if self.place != Place::Inline {
            let location = self.integer(bytes) as u32 as usize;
            let start = (location & 0xffff)
                + if self.place == Place::Relative {
                    end
                } else {
                    0
                };
            bytes = raw.get(start..)?.get(..location >> 16)?;
        }
        Some(match self.shape {
            Shape::Unsigned => FieldValue::Unsigned(self.integer(bytes)),
            Shape::Pointer => FieldValue::Pointer(self.integer(bytes)),
            Shape::Signed => FieldValue::Signed(sign_extend(self.integer(bytes), self.size)),
            Shape::Text => FieldValue::Text(
                name_from_bytes(bytes.split(|&byte| byte == 0).next()?).into_owned(),
            ),
            Shape::Array { item_size } => FieldValue::Array(
                bytes
                    .chunks_exact(item_size)
                    .map(|item| self.integer(item))
                    .collect(),
            ),
        })
    }
}

fn unused_bits(size: usize) -> usize {
    64 - 8 * size.clamp(1, 8)
}

pub(super) fn sign_extend(number: u64, size: usize) -> i64 {
    (number << unused_bits(size)) as i64 >> unused_bits(size)
}

pub(super) fn zero_extend(number: u64, size: usize) -> u64 {
    number << unused_bits(size) >> unused_bits(size)
}
