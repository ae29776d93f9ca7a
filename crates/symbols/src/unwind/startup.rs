//! Recognising the code that begins a process or a thread.

use std::ops::Range;

use super::resolve;
use crate::Binary;
use crate::elf::Elf;

/// No entry stub is longer.
const MAX_ENTRY: u64 = 256;

/// Whether `address`, which has no unwind data, is in the stub at the file's entry point.
pub(super) fn is_entry(binary: &Binary, address: u64) -> bool {
    let entry = binary.elf.entry & !u64::from(binary.elf.arch == Some(crate::Arch::Arm));
    if address.wrapping_sub(entry) >= MAX_ENTRY || !binary.elf.can_start_process() {
        return false;
    }
    match binary.symbol_at(address) {
        // The dynamic linker's stub has a second label.
        Some(symbol) => symbol.start == entry || symbol.raw_name == b"_dl_start_user",
        None => match resolve::next_function(binary, entry) {
            Some(next) if next - entry <= MAX_ENTRY => address < next,
            _ => address - entry < 64,
        },
    }
}

/// What a C library's own symbols say about its start-up code.
pub(super) struct Landmarks {
    functions: Vec<Range<u64>>,
    /// A stripped glibc does not name the functions that call `main` and a thread's start
    /// routine, but they are the only ones in it that call `_setjmp`.
    setjmp: Option<u64>,
}

impl Landmarks {
    fn read(elf: &Elf) -> Option<Landmarks> {
        let symtab = elf.symtab();
        let is_stripped = symtab.is_none();
        let symbols = symtab.or_else(|| elf.dynsym())?;
        let is_libc = symbols.find("__libc_start_main").is_some();
        if !is_libc && symbols.find("pthread_create").is_none() {
            return None;
        }
        let names = [
            "__libc_start_main",
            "__libc_start_call_main",
            "libc_start_main_stage2",
            "start_thread",
        ];
        let functions = names.iter().filter_map(|name| symbols.find(name));
        let setjmp = symbols.find("_setjmp").filter(|_| is_libc && is_stripped);
        Some(Landmarks {
            functions: functions
                .map(|(start, size)| start..start.saturating_add(size))
                .collect(),
            setjmp: setjmp.map(|(address, _)| address),
        })
    }
}

/// Whether only the C library's entry stubs can lie beyond the frame at `offset`.
pub(super) fn is_startup(binary: &Binary, offset: u64) -> bool {
    let elf = &*binary.elf;
    let landmarks = binary.unwind.landmarks.get_or_init(|| Landmarks::read(elf));
    let Some((landmarks, address)) = landmarks.as_ref().zip(elf.address_of(offset)) else {
        return false;
    };
    landmarks
        .functions
        .iter()
        .any(|function| function.contains(&address))
        || landmarks
            .setjmp
            .is_some_and(|setjmp| calls(binary, address, setjmp) == Some(true))
}

/// Whether the x86 function at `address` has a direct call to `target`.
fn calls(binary: &Binary, address: u64, target: u64) -> Option<bool> {
    binary.elf.arch.filter(|arch| arch.is_x86())?;
    let function = resolve::function(binary, address)?;
    let size = function.end.checked_sub(function.start)?;
    let code = binary.elf.read_at(function.start, size.min(8192))?;
    Some(code.windows(5).zip(5..).any(|(call, next)| {
        let distance = target.wrapping_sub(function.start).wrapping_sub(next) as u32;
        call[0] == 0xe8 && call[1..] == distance.to_le_bytes()
    }))
}
