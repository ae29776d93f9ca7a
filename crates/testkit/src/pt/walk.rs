//! The path that a program really took.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use iced_x86::{Decoder, DecoderOptions, Instruction};

use crate::{announce_skip, compile, have, succeed};

const NARROW: u64 = 1 << 62;
const INTERRUPTED: u64 = 1 << 61;

/// One thing that a core does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// It runs the instruction at this address, in code of so many bits.
    Run(u64, u32),
    /// It is about to, but goes on with the next move instead.
    Interrupt(u64, u32),
    /// The kernel notes that this thread gets the CPU.
    Switch(u32),
}

/// Executable pages of a file.
#[derive(Clone, Debug)]
pub struct Mapping {
    pub start: u64,
    pub size: u64,
    pub offset: u64,
    pub path: PathBuf,
}

/// How `winding.c` is linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Build {
    Static,
    Dynamic,
    /// For 32-bit x86, without the C library.
    Narrow,
}

#[derive(Clone, Debug)]
pub struct Walk {
    pub moves: Vec<Move>,
    pub mappings: Vec<Mapping>,
}

impl Walk {
    /// Builds `winding.c` in `folder` and steps through it, or announces a skip.
    pub fn of_winding(folder: &Path, build: Build, rounds: u32) -> Option<Self> {
        if !cfg!(target_arch = "x86_64") {
            announce_skip("an x86-64 machine");
            return None;
        }
        have(&["gcc"]).then_some(())?;
        let flags: &[&str] = match build {
            Build::Static => &["-static"],
            Build::Dynamic => &[],
            Build::Narrow => &[
                "-DBARE",
                "-m32",
                "-static",
                "-nostdlib",
                "-fno-pie",
                "-fno-stack-protector",
            ],
        };
        let (stepper, program) = (
            folder.join("footprints"),
            folder.join(format!("{build:?}").to_lowercase()),
        );
        compile("gcc", "footprints.c", &[], &stepper);
        compile("gcc", "winding.c", flags, &program);
        if build == Build::Narrow && Command::new(&program).status().is_err() {
            announce_skip("a kernel that runs 32-bit programs");
            return None;
        }
        let output = program.with_extension("steps");
        succeed(
            Command::new(stepper)
                .env_clear()
                .arg(&output)
                .arg(&program)
                .arg(rounds.to_string()),
        );
        Some(Self::read(&output))
    }

    fn read(output: &Path) -> Self {
        let mapping = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let hex = |text| u64::from_str_radix(text, 16).unwrap();
            let (start, end) = fields[0].split_once('-')?;
            let path = fields
                .get(5)
                .filter(|it| it.starts_with('/') && fields[1].contains('x'))?;
            Some(Mapping {
                start: hex(start),
                size: hex(end) - hex(start),
                offset: hex(fields[2]),
                path: path.into(),
            })
        };
        let maps = fs::read_to_string(output.with_extension("steps.maps")).unwrap();
        let step = |word: &[u8; 8]| {
            let word = u64::from_le_bytes(*word);
            let (address, bits) = (
                word & (INTERRUPTED - 1),
                if word & NARROW == 0 { 64 } else { 32 },
            );
            match word & INTERRUPTED {
                0 => Move::Run(address, bits),
                _ => Move::Interrupt(address, bits),
            }
        };
        let mut moves: Vec<_> = fs::read(output)
            .unwrap()
            .as_chunks()
            .0
            .iter()
            .map(step)
            .collect();
        let mappings: Vec<_> = maps.lines().filter_map(mapping).collect();
        // Stepping stops at each repeat of a string instruction.
        let mut code = Instructions::of(&mappings);
        moves.dedup_by(|a, b| {
            a == b && matches!(*a, Move::Run(at, bits) if code.at(at, bits).has_rep_prefix())
        });
        Self { moves, mappings }
    }
}

/// The code of some mappings.
pub(super) struct Instructions {
    pieces: Vec<(u64, Vec<u8>)>,
    known: HashMap<u64, Instruction>,
}

impl Mapping {
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = fs::read(&self.path)
            .unwrap()
            .split_off(self.offset as usize);
        bytes.truncate(self.size as usize);
        bytes
    }
}

impl Instructions {
    pub fn of(mappings: &[Mapping]) -> Self {
        Self {
            pieces: mappings.iter().map(|it| (it.start, it.bytes())).collect(),
            known: HashMap::new(),
        }
    }

    pub fn at(&mut self, address: u64, bits: u32) -> Instruction {
        *self.known.entry(address).or_insert_with(|| {
            let mut pieces = self.pieces.iter();
            let code = pieces
                .find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..));
            let code = code.unwrap_or_else(|| panic!("no file has {address:#x}"));
            Decoder::with_ip(bits, code, address, DecoderOptions::NONE).decode()
        })
    }
}
