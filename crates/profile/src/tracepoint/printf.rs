//! The kernel's printf, as far as tracepoints use it.

use super::field::{FieldValue, sign_extend, zero_extend};

/// Gives the kernel function at an address, and the offset into it.
pub(super) type SymbolLookup<'a> = dyn Fn(u64) -> Option<(String, u64)> + 'a;

const MAX_WIDTH: u64 = 1024;

fn take<'a>(rest: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|c| !belongs(c)).unwrap_or(rest.len()));
    taken
}

/// `None` if a conversion is unknown or its argument has no value.
pub(super) fn format(
    mut rest: &str,
    mut arguments: impl Iterator<Item = Option<FieldValue>>,
    long_size: u8,
    symbol: &SymbolLookup<'_>,
) -> Option<String> {
    let mut out = String::new();
    while let Some((literal, after)) = rest.split_once('%') {
        out += literal;
        rest = after;
        let flags = take(&mut rest, |c| "-+ #0".contains(c));
        let mut count = |rest: &mut &str| match take(rest, |c| c.is_ascii_digit() || c == '*') {
            "" => Some(0),
            "*" => Some(arguments.next()??.bits()?.min(MAX_WIDTH) as usize),
            digits => Some(digits.parse::<u64>().ok()?.min(MAX_WIDTH) as usize),
        };
        let width = count(&mut rest)?;
        let precision = if take(&mut rest, |c| c == '.').is_empty() {
            None
        } else {
            Some(count(&mut rest)?)
        };
        let size = match take(&mut rest, |c| "hlLzZtj".contains(c)) {
            "hh" => 1,
            "h" => 2,
            "" => 4,
            "l" | "z" | "Z" | "t" => long_size.into(),
            _ => 8,
        };
        let conversion = rest.chars().next()?;
        rest = &rest[conversion.len_utf8()..];
        if conversion == '%' {
            out.push('%');
            continue;
        }
        let value = arguments.next()??;
        let (prefix, body) = match (conversion, &value) {
            ('s', FieldValue::Text(text)) => (
                "",
                text.chars().take(precision.unwrap_or(usize::MAX)).collect(),
            ),
            ('p', _) => (
                "",
                pointer(
                    take(&mut rest, |c| c.is_ascii_alphanumeric()),
                    &value,
                    symbol,
                )?,
            ),
            ('c', _) => ("", char::from(value.bits()? as u8).to_string()),
            _ => {
                let (prefix, digits) = integer(conversion, value.bits()?, size, flags)?;
                (prefix, format!("{digits:0>0$}", precision.unwrap_or(0)))
            }
        };
        let room = width.saturating_sub(prefix.len());
        out += &match (flags.contains('-'), flags.contains('0')) {
            (true, _) => format!("{prefix}{body:<room$}"),
            (false, true) => format!("{prefix}{body:0>room$}"),
            (false, false) => format!("{:>width$}", format!("{prefix}{body}")),
        };
    }
    Some(out + rest)
}

fn integer(
    conversion: char,
    bits: u64,
    size: usize,
    flags: &str,
) -> Option<(&'static str, String)> {
    let (signed, unsigned) = (sign_extend(bits, size), zero_extend(bits, size));
    let marked = |prefix| {
        if flags.contains('#') && unsigned != 0 {
            prefix
        } else {
            ""
        }
    };
    Some(match conversion {
        'd' | 'i' if signed < 0 => ("-", signed.unsigned_abs().to_string()),
        'd' | 'i' => (
            if flags.contains('+') { "+" } else { "" },
            signed.to_string(),
        ),
        'u' => ("", unsigned.to_string()),
        'x' => (marked("0x"), format!("{unsigned:x}")),
        'X' => (marked("0X"), format!("{unsigned:X}")),
        'o' => (marked("0"), format!("{unsigned:o}")),
        _ => return None,
    })
}

fn pointer(extension: &str, value: &FieldValue, symbol: &SymbolLookup<'_>) -> Option<String> {
    if let FieldValue::Array(items) = value {
        let bytes: Vec<u8> = items.iter().map(|&item| item as u8).collect();
        return match extension {
            "I4" => Some(std::net::Ipv4Addr::from(*bytes.first_chunk::<4>()?).to_string()),
            "I6c" => Some(std::net::Ipv6Addr::from(*bytes.first_chunk::<16>()?).to_string()),
            "M" => Some(
                bytes
                    .first_chunk::<6>()?
                    .map(|byte| format!("{byte:02x}"))
                    .join(":"),
            ),
            _ => None,
        };
    }
    let address = value.bits()?;
    let function = matches!(extension, "s" | "f" | "S" | "F")
        .then(|| symbol(address))
        .flatten();
    Some(match function {
        Some((name, _)) if matches!(extension, "s" | "f") => name,
        Some((name, offset)) => format!("{name}+{offset:#x}"),
        None if address == 0 => String::from("(nil)"),
        None => format!("{address:#x}"),
    })
}
