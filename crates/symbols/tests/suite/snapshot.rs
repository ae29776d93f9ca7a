//! What `stepper.c` and `self_portrait.c` write. Numbers are hexadecimal.
//!
//! ```text
//! unmap                 forgets all mappings
//! map LINE              as in /proc/PID/maps
//! registers VALUE...    in perf's order
//! truth ADDRESS...      the frames that unwinding must give
//! chain ADDRESS...      the walk of the frame pointers
//! stack SIZE            and then that many bytes, which end the snapshot
//! ```

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use corescope_symbols::{
    AddressSpace, Arch, Binary, Code, Located, Registers, StackEnd, Unwinder, UserState,
};

use crate::support::{hex, name_at, open};

#[derive(Clone, Default)]
pub struct Snapshot {
    pub maps: Maps,
    pub registers: Vec<u64>,
    pub truth: Vec<u64>,
    pub chain: Vec<u64>,
    pub stack: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Maps(pub Vec<Map>);

#[derive(Clone)]
pub struct Map {
    pub range: Range<u64>,
    pub offset: u64,
    pub binary: Option<Rc<Binary>>,
}

impl AddressSpace for &Maps {
    fn locate(&mut self, address: u64) -> Located<'_> {
        match self.0.iter().find(|map| map.range.contains(&address)) {
            Some(Map {
                range,
                offset,
                binary: Some(binary),
            }) => Located::Code(Code {
                binary,
                offset: address - range.start + offset,
            }),
            Some(_) => Located::NoBinary,
            None => Located::Unmapped,
        }
    }
}

impl Maps {
    pub fn names(&self, frames: &[u64]) -> Vec<String> {
        let name = |&address: &u64| match { self }.locate(address) {
            Located::Code(Code { binary, offset }) => name_at(binary, offset)
                .unwrap_or_else(|| format!("{}+{offset:#x}", binary.path().display())),
            _ => format!("{address:#x}"),
        };
        frames.iter().map(name).collect()
    }
}

impl Snapshot {
    pub fn state(&self, arch: Arch) -> UserState<'_> {
        UserState {
            arch,
            big_endian: arch == Arch::S390x,
            registers: Registers::from_perf(
                arch,
                arch.register_mask(),
                self.registers.iter().copied(),
            ),
            stack: &self.stack,
            frame_pointer_chain: &self.chain,
        }
    }

    pub fn unwind(&self, arch: Arch, unwinder: &mut Unwinder) -> (Vec<u64>, StackEnd) {
        let mut frames = Vec::new();
        let end = unwinder.unwind(&self.state(arch), &mut &self.maps, &mut frames);
        (frames, end)
    }

    pub fn names(&self, arch: Arch) -> (Vec<String>, StackEnd) {
        let (frames, end) = self.unwind(arch, &mut Unwinder::default());
        (self.maps.names(&frames), end)
    }
}

/// Opens what a mapping names.
pub fn open_mapped(name: &str) -> Option<Binary> {
    match name {
        "[vdso]" => Binary::from_bytes(Binary::own_vdso()?.1, Path::new(name)).ok(),
        _ => name.starts_with('/').then(|| open(Path::new(name))),
    }
}

pub fn parse(mut bytes: &[u8], open: impl Fn(&str) -> Option<Binary>) -> Vec<Snapshot> {
    let (mut snapshots, mut next) = (Vec::new(), Snapshot::default());
    let mut binaries = HashMap::new();
    while let Some(end) = bytes.iter().position(|&byte| byte == b'\n') {
        let line = std::str::from_utf8(bytes.split_off(..=end).unwrap()).unwrap();
        let fields: Vec<_> = line.split_whitespace().collect();
        let numbers = || fields[1..].iter().map(|field| hex(field)).collect();
        match fields[..] {
            ["unmap"] => next.maps.0.clear(),
            ["map", range, permissions, offset, _, _, name] if permissions.contains('x') => {
                let (start, end) = range.split_once('-').unwrap();
                let binary = binaries
                    .entry(name)
                    .or_insert_with(|| open(name).map(Rc::new));
                next.maps.0.push(Map {
                    range: hex(start)..hex(end),
                    offset: hex(offset),
                    binary: binary.clone(),
                });
            }
            ["map", ..] => {}
            ["registers", ..] => next.registers = numbers(),
            ["truth", ..] => next.truth = numbers(),
            ["chain", ..] => next.chain = numbers(),
            ["stack", size] => {
                let stack = bytes.split_off(..hex(size) as usize).unwrap().to_vec();
                snapshots.push(Snapshot {
                    stack,
                    ..next.clone()
                });
            }
            _ => panic!("unknown line {line:?}"),
        }
    }
    snapshots
}
