//! Bare code as an ELF file.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

const PAGE: u64 = 0x1000;

/// Little-endian code at a fixed address.
#[derive(Clone, Debug, Default, Hash)]
pub struct Image {
    pub address: u64,
    pub code: Vec<u8>,
    /// By address. A Thumb function's range starts at an odd one.
    pub functions: Vec<(String, Range<u64>)>,
    /// A32 and T32, and not A64.
    pub is_32_bit: bool,
    /// x86-64, and not Arm.
    pub is_x86: bool,
}

/// Appends fields whose width may depend on the file's class.
struct Fields {
    out: Vec<u8>,
    word: usize,
}

impl Fields {
    fn put(&mut self, width: usize, values: &[u64]) -> &mut Self {
        for value in values {
            self.out.extend(&value.to_le_bytes()[..width]);
        }
        self
    }

    fn words(&mut self, values: &[u64]) -> &mut Self {
        self.put(self.word, values)
    }

    /// Gives the offset and the size of `bytes`.
    fn block(&mut self, bytes: &[u8]) -> [u64; 2] {
        let start = self.out.len();
        self.out.extend(bytes);
        self.out.resize(self.out.len().next_multiple_of(8), 0);
        [start as u64, bytes.len() as u64]
    }
}

impl Image {
    /// A64 functions that follow each other from `address`.
    pub fn a64(address: u64, functions: &[(&str, &[u32])]) -> Self {
        let mut image = Self {
            address,
            ..Self::default()
        };
        for (name, instructions) in functions {
            let start = image.end();
            image
                .code
                .extend(instructions.iter().flat_map(|it| it.to_le_bytes()));
            image
                .functions
                .push(((*name).to_owned(), start..image.end()));
        }
        image
    }

    /// The address after its code.
    pub fn end(&self) -> u64 {
        self.address + self.code.len() as u64
    }

    /// The pages that hold its code, and their offset in the file.
    pub fn mapping(&self) -> (Range<u64>, u64) {
        (
            self.address / PAGE * PAGE..self.end().next_multiple_of(PAGE),
            PAGE,
        )
    }

    /// A hash of its contents.
    pub fn build_id(&self) -> Vec<u8> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish().to_le_bytes().repeat(3)[..20].to_vec()
    }

    fn fields(&self) -> Fields {
        Fields {
            out: Vec::new(),
            word: if self.is_32_bit { 4 } else { 8 },
        }
    }

    /// The symbol table and its names.
    fn symbols(&self) -> (Vec<u8>, Vec<u8>) {
        const GLOBAL_FUNCTION: u64 = 0x12;
        let (mut table, mut names) = (self.fields(), vec![0]);
        table.words(&[0; 2]).put(8, &[0]);
        for (name, range) in &self.functions {
            let place = [range.start, range.end - (range.start & !1)];
            table.put(4, &[names.len() as u64]);
            match self.is_32_bit {
                true => table.words(&place).put(2, &[GLOBAL_FUNCTION, 1]),
                false => table.put(2, &[GLOBAL_FUNCTION, 1]).words(&place),
            };
            names.extend(name.bytes().chain([0]));
        }
        (table.out, names)
    }

    /// An executable with one segment, a build ID and symbols.
    pub fn elf(&self) -> Vec<u8> {
        let (symbols, mut names) = self.symbols();
        let name_offsets = [".text", ".note.gnu.build-id", ".symtab", ".strtab"].map(|name| {
            names.extend(name.bytes().chain([0]));
            (names.len() - name.len() - 1) as u64
        });
        let mut note = self.fields();
        note.put(4, &[4, 20, 3]).out.extend(b"GNU\0");
        note.out.extend(self.build_id());

        let mut file = self.fields();
        let word = file.word as u64;
        file.out.resize((PAGE + self.address % PAGE) as usize, 0);
        let text = file.block(&self.code);
        file.out
            .resize(file.out.len().next_multiple_of(PAGE as usize), 0);
        // Type, flags, address, place, link, info and the size of an entry.
        let sections = [
            (1, 6, self.address, text, 0, 0, 0),
            (7, 0, 0, file.block(&note.out), 0, 0, 0),
            (2, 0, 0, file.block(&symbols), 4, 1, 8 + 2 * word),
            (3, 0, 0, file.block(&names), 0, 0, 0),
        ];
        let table = file.out.len() as u64;
        file.put(4, &[0; 4]).words(&[0; 6]);
        for (name, (kind, flags, address, place, link, info, entry)) in
            name_offsets.into_iter().zip(sections)
        {
            file.put(4, &[name, kind])
                .words(&[flags, address])
                .words(&place);
            file.put(4, &[link, info]).words(&[4, entry]);
        }
        let headers = self.headers(text, table);
        file.out[..headers.len()].copy_from_slice(&headers);
        file.out
    }

    fn headers(&self, [offset, size]: [u64; 2], section_table: u64) -> Vec<u8> {
        const READ_EXECUTE: u64 = 5;
        let mut head = self.fields();
        let word = head.word as u64;
        let (machine, flags) = if self.is_32_bit {
            (40, 0x0500_0000)
        } else if self.is_x86 {
            (62, 0)
        } else {
            (183, 0)
        };
        let own_size = 40 + 3 * word;
        head.out.extend(b"\x7fELF");
        head.put(1, &[word / 4, 1, 1, 0]).put(8, &[0]);
        head.put(2, &[2, machine]).put(4, &[1]);
        head.words(&[self.address, own_size, section_table])
            .put(4, &[flags]);
        head.put(2, &[own_size, 8 + 6 * word, 1, 16 + 6 * word, 5, 4]);
        let segment = [offset, self.address, self.address, size, size];
        match self.is_32_bit {
            true => head.put(4, &[1]).words(&segment).put(4, &[READ_EXECUTE]),
            false => head.put(4, &[1, READ_EXECUTE]).words(&segment),
        };
        head.words(&[PAGE]);
        head.out
    }
}
