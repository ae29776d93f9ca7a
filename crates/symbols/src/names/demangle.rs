//! Rust and C++ names, as perf prints them.

use std::fmt::{self, Write};

use corescope_files::name_from_bytes;

use super::gnu_spelling;

/// Back-references let a short name expand without bound.
const MAX_NAME: usize = 64 << 10;

/// C++ without parameters, Rust without its hash, and other names as they are. A suffix such as
/// `@plt` or `@@VERSION` is kept.
pub fn demangle(raw_name: &[u8]) -> String {
    let name = name_from_bytes(raw_name);
    if !name.starts_with("_Z") && !name.starts_with("_R") || name.len() > MAX_NAME {
        return name.into_owned();
    }
    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    match rust(mangled).or_else(|| cpp(mangled)) {
        Some(plain) => plain + suffix,
        None => name.into_owned(),
    }
}

struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

fn rust(mangled: &str) -> Option<String> {
    // A legacy name is also valid C++, from which only its hash sets it apart. What follows the
    // name numbers a copy that the compiler made.
    let end = match mangled.starts_with("_R") {
        true => mangled.find('.').unwrap_or(mangled.len()),
        false => mangled.rmatch_indices("17h").find_map(|(at, _)| {
            let (hash, rest) = mangled.as_bytes()[at + 3..].split_at_checked(16)?;
            let is_hash = hash.iter().all(u8::is_ascii_hexdigit);
            (is_hash && matches!(rest, [b'E'] | [b'E', b'.', ..])).then_some(at + 20)
        })?,
    };
    let mut plain = Bounded(String::with_capacity(end));
    write!(
        plain,
        "{:#}",
        rustc_demangle::try_demangle(&mangled[..end]).ok()?
    )
    .ok()?;
    Some(plain.0)
}

fn cpp(mangled: &str) -> Option<String> {
    let without_clone_suffix = mangled.split('.').next()?;
    // The types after the name are not shown, so it does not matter if they cannot be parsed.
    let (symbol, _) = cpp_demangle::Symbol::with_tail(without_clone_suffix).ok()?;
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let mut plain = Bounded(String::new());
    symbol.structured_demangle(&mut plain, &options).ok()?;
    Some(gnu_spelling::respell(plain.0))
}
