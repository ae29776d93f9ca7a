//! Finding the functions that an address filter names.

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::ops::Range;
use std::path::Path;

use corescope_symbols::{Binary, demangle};

/// Which of the functions with one name is meant.
#[derive(Clone, Copy)]
pub(super) enum Choice {
    Only,
    Global,
    /// In order of address.
    Nth(NonZeroUsize),
}

struct Function {
    name: Vec<u8>,
    place: Range<u64>,
    is_global: bool,
}

/// Those of a file, or of the running kernel. They are read when first needed.
pub(super) struct Functions<'a> {
    file: Option<&'a Path>,
    by_address: Vec<Function>,
}

impl<'a> Functions<'a> {
    pub fn of(file: Option<&'a Path>) -> Self {
        Self {
            file,
            by_address: Vec::new(),
        }
    }

    fn all(&mut self) -> Result<&[Function], String> {
        if self.by_address.is_empty() {
            self.by_address = match self.file {
                Some(path) => of_file(path)?,
                None => of_kernel(&fs::read_to_string("/proc/kallsyms").unwrap_or_default())?,
            };
        }
        Ok(&self.by_address)
    }

    /// All of the file, which needs no symbols.
    pub fn extent(&self) -> Result<Range<u64>, String> {
        let path = self
            .file
            .ok_or("'*' stands for a whole file; name one after '@'")?;
        let size = fs::metadata(path).map(|it| 0..it.len());
        size.map_err(|error| format!("cannot read {}: {error}", path.display()))
    }

    /// By its raw name, or its demangled one without parameters.
    pub fn find(&mut self, name: &str, choice: Choice) -> Result<Range<u64>, String> {
        let (owner, advice) = match self.file {
            Some(path) => (path.display().to_string(), "'nm' lists its names"),
            None => ("the kernel".into(), "for a program's, add '@ FILE'"),
        };
        let is_named = |it: &&Function| it.name == name.as_bytes() || demangle(&it.name) == name;
        let is_eligible = |it: &&Function| it.is_global || !matches!(choice, Choice::Global);
        let named = self.all()?.iter().filter(is_eligible).filter(is_named);
        let mut places: Vec<_> = named.map(|it| it.place.clone()).collect();
        places.dedup_by_key(|place| place.start);
        match (choice, places.len()) {
            (Choice::Global, 0) => {
                Err(format!("{owner} has no global function '{name}'; {advice}"))
            }
            (_, 0) => Err(format!("{owner} has no function '{name}'; {advice}")),
            (Choice::Nth(number), count) if number.get() <= count => {
                Ok(places.swap_remove(number.get() - 1))
            }
            (Choice::Only | Choice::Global, 1) => Ok(places.swap_remove(0)),
            _ => {
                let options = (1..)
                    .zip(&places)
                    .map(|(number, place)| format!("'{name} #{number}' at {:#x}", place.start));
                Err(format!(
                    "say which function of {owner} is meant: {}",
                    options.collect::<Vec<_>>().join(", ")
                ))
            }
        }
    }
}

fn of_file(path: &Path) -> Result<Vec<Function>, String> {
    let binary = File::open(path).and_then(|file| Binary::from_file(file, path));
    let binary = binary.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut functions = Vec::new();
    binary.visit_functions(|name, place, is_global| {
        // A version may follow the name.
        let name = name
            .split(|byte| *byte == b'@')
            .next()
            .unwrap_or(name)
            .to_vec();
        functions.push(Function {
            name,
            place,
            is_global,
        });
    });
    functions.sort_by_key(|it| it.place.start);
    match functions.is_empty() {
        true => Err(format!(
            "{} has no symbols; give offsets in the file instead",
            path.display()
        )),
        false => Ok(functions),
    }
}

/// The list has no sizes, so each function reaches to the next symbol.
fn of_kernel(kallsyms: &str) -> Result<Vec<Function>, String> {
    let entries = kallsyms.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        let address = u64::from_str_radix(words.next()?, 16)
            .ok()
            .filter(|it| *it != 0)?;
        Some((address, words.next()?, words.next()?))
    });
    let mut entries: Vec<_> = entries.collect();
    entries.sort_by_key(|(address, ..)| *address);
    let code = entries
        .iter()
        .filter(|(_, kind, _)| ["t", "T", "w", "W"].contains(kind));
    let functions: Vec<_> = code
        .map(|&(start, kind, name)| {
            let next = entries.get(entries.partition_point(|(address, ..)| *address <= start));
            Function {
                name: name.into(),
                place: start..next.map_or(start, |it| it.0),
                is_global: kind == "T",
            }
        })
        .collect();
    match functions.is_empty() {
        true => Err(String::from(
            "/proc/kallsyms hides the kernel's addresses from this user; run as root, or for a program's function add '@ FILE'",
        )),
        false => Ok(functions),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_function_reaches_past_its_aliases_to_the_next_symbol() {
        let list = "a0 T open\n10 t open\n10 t alias\n40 D data\nb0 t last\t[module]\n";
        let mut kernel = Functions {
            file: None,
            by_address: of_kernel(list).unwrap(),
        };
        assert_eq!(
            kernel.find("open", Choice::Nth(NonZeroUsize::MIN)),
            Ok(0x10..0x40)
        );
        assert_eq!(kernel.find("open", Choice::Global), Ok(0xa0..0xb0));
        assert!(
            kernel
                .find("open", Choice::Only)
                .unwrap_err()
                .contains("'open #2' at 0xa0")
        );
        assert!(kernel.find("data", Choice::Only).is_err());
        assert!(of_kernel("0000 T open\n").is_err());
    }
}
