//! The table of functions that Go's runtime unwinds itself with. Stripping does not remove it.

use gimli::Reader as _;

use crate::elf::{Elf, Reader};
use crate::source::c_string;

/// The first word of the table from Go 1.18, and from Go 1.20.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];
const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;
/// Which word of the runtime's `moduledata` is the address of the first function.
const MODULE_TEXT: u64 = 22;

pub(super) struct GoTable {
    bytes: Vec<u8>,
    /// The address that the functions' offsets count from.
    text: u64,
    count: usize,
    /// The size of the shortest instruction, which is the unit of distances in code.
    quantum: u64,
    /// Offsets in `bytes`.
    names: usize,
    sizes: usize,
    functions: usize,
    /// The offset of the flags in a function's entry.
    flags: usize,
}

pub(super) struct GoFunction<'a> {
    pub name: &'a [u8],
    pub start: u64,
    /// Whether it is the first function of a goroutine, a thread or a signal handler.
    pub is_top_frame: bool,
    /// Whether it may move to another stack, after which `frame_size` does not find its caller.
    pub switches_stack: bool,
    /// How far the stack pointer has moved since `start`, at the address that was looked up.
    pub frame_size: i64,
    /// The instruction after the first one that moves the stack pointer, if that has run.
    pub allocated_at: Option<u64>,
}

impl GoTable {
    pub fn read(elf: &Elf) -> Option<GoTable> {
        let own = [".gopclntab", ".data.rel.ro.gopclntab"].map(|name| elf.section(name));
        // An external linker merges the table of a position-independent program into other data.
        let merged = || {
            elf.section(".go.buildinfo")
                .and(elf.section(".data.rel.ro"))
        };
        let section = own.into_iter().flatten().next().or_else(merged)?;
        let mut bytes = elf.read_section(section)?;
        let (at, table) = (0..bytes.len()).step_by(4).find_map(|at| {
            let address = section.address.wrapping_add(at as u64);
            Some((at, Self::from_header(elf, &bytes[at..], address)?))
        })?;
        bytes.drain(..at);
        Some(GoTable { bytes, ..table })
    }

    fn from_header(elf: &Elf, bytes: &[u8], address: u64) -> Option<GoTable> {
        let (mut header, word) = (elf.reader(bytes), elf.address_size());
        let magic = header.read_u32().ok()?;
        let version = MAGICS.iter().position(|&it| it == magic)?;
        let [0, 0, quantum @ (1 | 2 | 4), size] = header.read_u8_array::<[u8; 4]>().ok()? else {
            return None;
        };
        (size == word).then_some(())?;
        let mut words = [0; 8];
        for value in &mut words {
            *value = usize::try_from(header.read_address(word).ok()?).ok()?;
        }
        let [count, _, _, names, _, _, sizes, functions] = words;
        (count < bytes.len().checked_sub(functions)? / 8).then_some(())?;
        // From Go 1.26 the header no longer has the address of the code.
        let text = match elf.section(".go.module") {
            Some(module) => module.address.wrapping_add(MODULE_TEXT * u64::from(word)),
            None => address.wrapping_add(8 + 2 * u64::from(word)),
        };
        Some(GoTable {
            bytes: Vec::new(),
            text: pointer_at(elf, text)?,
            count,
            quantum: quantum.into(),
            names,
            sizes,
            functions,
            flags: [37, 41][version],
        })
    }

    pub fn function(&self, elf: &Elf, address: u64) -> Option<GoFunction<'_>> {
        let wanted = usize::try_from(address.checked_sub(self.text)?).ok()?;
        let functions = &self.bytes[self.functions..];
        let field = |at: usize| Some(elf.reader(functions.get(at..)?).read_u32().ok()? as usize);
        // Pairs of a function's start and its entry's offset. The last pair is the end of the code.
        let (mut low, mut high) = (0, self.count);
        (field(0)?..field(8 * high)?)
            .contains(&wanted)
            .then_some(())?;
        while high - low > 1 {
            let middle = low.midpoint(high);
            match field(8 * middle)? <= wanted {
                true => low = middle,
                false => high = middle,
            }
        }
        let entry = field(8 * low + 4)?;
        let flags = *functions.get(entry.checked_add(self.flags)?)?;
        let mut function = GoFunction {
            name: c_string(self.bytes.get(self.names..)?, field(entry + 4)?),
            start: self.text.checked_add(field(8 * low)? as u64)?,
            is_top_frame: flags & TOP_FRAME != 0,
            switches_stack: flags & WRITES_SP != 0,
            frame_size: -1,
            allocated_at: None,
        };
        // C code that Go's own linker placed has an entry, but no sizes.
        let sizes = field(entry + 16).filter(|&offset| offset != 0)?;
        let sizes = self.bytes.get(self.sizes.checked_add(sizes)?..)?;
        self.follow_sizes(elf.reader(sizes), address, &mut function)?;
        Some(function)
    }

    /// Each run is a change of the frame's size, in zigzag form, and a length of code.
    fn follow_sizes(
        &self,
        mut runs: Reader,
        address: u64,
        function: &mut GoFunction,
    ) -> Option<()> {
        let mut pc = function.start;
        while pc <= address {
            let change = u32::try_from(runs.read_uleb128().ok()?).ok()?;
            (change != 0).then_some(())?;
            function.frame_size += i64::from(change >> 1) ^ -i64::from(change & 1);
            if function.frame_size > 0 {
                function.allocated_at.get_or_insert(pc);
            }
            pc = pc.checked_add(runs.read_uleb128().ok()?.checked_mul(self.quantum)?)?;
        }
        (function.frame_size >= 0).then_some(())
    }
}

/// Some linkers leave a pointer zero in the file, and its value in a relocation.
fn pointer_at(elf: &Elf, address: u64) -> Option<u64> {
    let bytes = elf.read_at(address, 8)?;
    let stored = elf.reader(&bytes).read_address(elf.address_size()).ok()?;
    if stored != 0 {
        return Some(stored);
    }
    let section = elf.section(".rela.dyn").or_else(|| elf.section(".rela"));
    let relocations = elf.read_section(section.filter(|_| elf.is_64)?)?;
    let word = |bytes| elf.reader(bytes).read_u64().ok();
    let mut entries = relocations.chunks_exact(24);
    word(&entries.find(|entry| word(entry) == Some(address))?[16..])
}
