//! The names of files, threads and symbols, which are bytes.

use std::borrow::Cow;

/// The name as text. Each byte that is not UTF-8 is written as `\xNN`, so that names that differ
/// only in such bytes stay apart.
pub fn name_from_bytes(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes)
        .map(Cow::from)
        .unwrap_or_else(|_| {
            let chunks = bytes.utf8_chunks();
            let escaped = chunks.map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()));
            escaped.collect::<String>().into()
        })
}

/// Escapes what a terminal would act on, or a parser take for a new line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_active = |letter: char| {
        letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) || !text.contains(is_active) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        if is_active(letter) {
            shown.extend(letter.escape_default())
        } else {
            shown.push(letter)
        }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bytes_that_are_not_text_are_escaped() {
        assert_eq!(name_from_bytes("größe\\".as_bytes()), "größe\\");
        assert_eq!(
            name_from_bytes(b"gr\xf6\xdfe\n\xe2\x82"),
            "gr\\xf6\\xdfe\n\\xe2\\x82"
        );
    }
}
