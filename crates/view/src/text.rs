//! Untrusted names as plain text, and numbers without the cost of `format!`.

use corescope_files::name_from_bytes;
pub use corescope_files::printable;
use corescope_profile::Function;

/// One field of a CSV line.
pub fn csv_field(text: &str, separator: &str) -> String {
    let field = printable(text).into_owned();
    match field.contains(separator) || field.contains('"') {
        true => format!("\"{}\"", field.replace('"', "\"\"")),
        false => field,
    }
}

/// The same for a name that a spreadsheet could run as a formula, or a script skip as a comment.
pub fn csv_name(name: &str, separator: &str) -> String {
    match name.starts_with(['=', '+', '-', '@', '#']) {
        true => csv_field(&format!("'{name}"), separator),
        false => csv_field(name, separator),
    }
}

pub(crate) fn printable_bytes(bytes: &[u8]) -> String {
    printable(&name_from_bytes(bytes)).into_owned()
}

/// A function as call graphs show it.
pub fn function_label(function: &Function) -> String {
    match &function.name {
        Some(name) if function.inlined => format!("{} (inlined)", printable(name)),
        Some(name) => printable(name).into_owned(),
        None => format!("{:#x}", function.offset),
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn ratio_text(value: Option<f64>) -> String {
    value.map_or(String::from("-"), |value| format!("{value:.2}"))
}

pub fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 {
        0.0
    } else {
        100.0 * part as f64 / whole as f64
    }
}

/// Appends to a line that is being built.
pub(crate) trait Append {
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self;

    /// Right-aligned, with `fill` in front.
    fn padded(&mut self, text: impl AsRef<[u8]>, width: usize, fill: u8) -> &mut Self;

    #[inline]
    fn decimal(&mut self, number: impl itoa::Integer, width: usize, fill: u8) -> &mut Self {
        self.padded(itoa::Buffer::new().format(number), width, fill)
    }

    #[inline]
    fn hex(&mut self, number: u64, width: usize) -> &mut Self {
        let digits: [u8; 16] =
            std::array::from_fn(|at| b"0123456789abcdef"[(number >> (60 - 4 * at) & 15) as usize]);
        self.padded(
            &digits[((number | 1).leading_zeros() / 4) as usize..],
            width,
            b' ',
        )
    }
}

impl Append for Vec<u8> {
    #[inline]
    fn text(&mut self, text: impl AsRef<[u8]>) -> &mut Self {
        self.extend_from_slice(text.as_ref());
        self
    }

    #[inline]
    fn padded(&mut self, text: impl AsRef<[u8]>, width: usize, fill: u8) -> &mut Self {
        self.resize(self.len() + width.saturating_sub(text.as_ref().len()), fill);
        self.text(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_act_on_a_terminal() {
        assert_eq!(printable("größe<T>"), "größe<T>");
        assert_eq!(
            printable("a\x1b[2J\nb\u{9b}\u{202e}"),
            r"a\u{1b}[2J\nb\u{9b}\u{202e}"
        );
    }

    #[test]
    fn numbers_are_laid_out_as_printf_would() {
        let mut line = Vec::new();
        line.hex(0, 3)
            .hex(0xbeef, 5)
            .text(" ")
            .hex(u64::MAX, 0)
            .decimal(-1, 3, b' ')
            .text(" ")
            .decimal(7, 3, b'0');
        assert_eq!(line, b"  0 beef ffffffffffffffff -1 007");
    }
}
