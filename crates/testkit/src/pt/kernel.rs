//! A tiny kernel for stepped programs to enter, as stepping sees nothing of the real one.

use std::fs;
use std::path::Path;

use iced_x86::Mnemonic;

use super::walk::{Instructions, Mapping, Move, Walk};
use crate::traced::Image;

const START: u64 = 0xffff_ffff_8100_0000;
/// Each starts 16 bytes after the last.
const FUNCTIONS: [(&str, &[u8]); 7] = [
    ("startup", &[0xf4]),
    // swapgs; call work; sysretq
    (
        "system_call",
        &[0x0f, 0x01, 0xf8, 0xe8, 0x18, 0, 0, 0, 0x48, 0x0f, 0x07],
    ),
    // nop; call work; iretq
    ("interrupt", &[0x90, 0xe8, 0x0a, 0, 0, 0, 0x48, 0xcf]),
    // test; jz past the call; call schedule; ret
    ("work", &[0x85, 0xc0, 0x74, 0x05, 0xe8, 0x07, 0, 0, 0, 0xc3]),
    // call __switch_to_asm; ret
    ("schedule", &[0xe8, 0x0b, 0, 0, 0, 0xc3]),
    // nop; jmp __switch_to
    ("__switch_to_asm", &[0x90, 0xeb, 0x0d]),
    ("__switch_to", &[0x90, 0xc3]),
];
const SYSTEM_CALL: [u64; 6] = [0x10, 0x13, 0x30, 0x32, 0x39, 0x18];
const INTERRUPT: [u64; 6] = [0x20, 0x21, 0x30, 0x32, 0x39, 0x26];
const INTO_SWITCH: [u64; 6] = [0x20, 0x21, 0x30, 0x32, 0x34, 0x40];
const OUT_OF_SWITCH: [u64; 7] = [0x50, 0x51, 0x60, 0x61, 0x45, 0x39, 0x26];

pub struct Kernel {
    pub image: Image,
    mapping: Mapping,
}

fn run(offsets: &[u64]) -> impl Iterator<Item = Move> {
    offsets.iter().map(|offset| Move::Run(START + offset, 64))
}

impl Kernel {
    /// Its bare code goes to `folder`.
    pub fn new(folder: &Path) -> Self {
        let mut image = Image {
            address: START,
            is_x86: true,
            ..Image::default()
        };
        for (name, code) in FUNCTIONS {
            let start = image.end();
            image.code.extend(code);
            image
                .code
                .resize(image.code.len().next_multiple_of(16), 0xcc);
            image.functions.push((name.into(), start..image.end()));
        }
        let mapping = Mapping {
            start: START,
            size: image.code.len() as u64,
            offset: 0,
            path: folder.join("kernel.bin"),
        };
        fs::write(&mapping.path, &image.code).unwrap();
        Self { image, mapping }
    }

    /// Adds the kernel's part to system calls and signals, and an interrupt in every `period` moves.
    pub fn serve(&self, walk: &Walk, period: usize) -> Walk {
        let (mut code, mut moves) = (Instructions::of(&walk.mappings), Vec::new());
        let mut is_back_from_kernel = true;
        for (index, &step) in walk.moves.iter().enumerate() {
            let was_in_kernel = std::mem::replace(&mut is_back_from_kernel, true);
            match step {
                // The kernel delivers such a signal on its way out.
                Move::Interrupt(..) if was_in_kernel => {}
                Move::Run(address, bits) => {
                    if index % period == period - 1 {
                        moves.extend(
                            [Move::Interrupt(address, bits)]
                                .into_iter()
                                .chain(run(&INTERRUPT)),
                        );
                    }
                    match code.at(address, bits).mnemonic() {
                        Mnemonic::Syscall => {
                            moves.extend([step].into_iter().chain(run(&SYSTEM_CALL)))
                        }
                        Mnemonic::Int => moves.extend([step].into_iter().chain(run(&INTERRUPT))),
                        _ => {
                            moves.push(step);
                            is_back_from_kernel = false;
                        }
                    }
                }
                _ => moves.extend([step].into_iter().chain(run(&INTERRUPT))),
            }
        }
        // The last call never returns.
        if let Some(Move::Run(address, bits)) = moves.pop() {
            moves.push(Move::Interrupt(address, bits));
        }
        let mappings = walk
            .mappings
            .iter()
            .chain([&self.mapping])
            .cloned()
            .collect();
        Walk { moves, mappings }
    }

    /// Served walks take turns on one CPU at their interrupts, as the threads 100, 101 and so on.
    /// It ends when one of them has had its last turn.
    pub fn share(walks: &[Walk]) -> Walk {
        let is_interrupt = |step: &Move| matches!(step, Move::Interrupt(..));
        let mut turns: Vec<_> = walks
            .iter()
            .map(|it| it.moves.split_inclusive(is_interrupt))
            .collect();
        let mut moves = Vec::new();
        for number in 0.. {
            let (thread, is_first) = (number % walks.len(), number < walks.len());
            let Some(turn) = turns[thread].next() else {
                break;
            };
            if number > 0 {
                moves.extend(run(&INTO_SWITCH).chain([Move::Switch(100 + thread as u32)]));
                moves.extend(run(&OUT_OF_SWITCH));
            }
            moves.extend(&turn[if is_first { 0 } else { INTERRUPT.len() }..]);
        }
        let mappings = walks.iter().flat_map(|it| it.mappings.clone()).collect();
        Walk { moves, mappings }
    }
}
