//! The disassembler against objdump. With `--nocapture`, each test prints its tally.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::process::Command;

use corescope_symbols::{Disassembler, Isa};
use corescope_testkit::{compile, have, repository, stdout_of};

use crate::objdump_spelling::Speller;

const A64_TOOLS: [&str; 2] = ["aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump"];
const ARM_TOOLS: [&str; 2] = ["arm-linux-gnueabihf-gcc", "arm-linux-gnueabihf-objdump"];

/// Of the instructions that objdump understands.
#[derive(Debug, Default)]
pub struct Tally {
    pub same: usize,
    pub not_understood: usize,
    pub different: usize,
    /// The number and an example of those, by objdump's mnemonic.
    examples: BTreeMap<String, (usize, String)>,
}

impl Tally {
    pub fn add_mismatch(&mut self, encoding: &str, theirs: &str, ours: &str) {
        let mut mnemonic = theirs.split_whitespace().next().unwrap().to_owned();
        if ours.starts_with('.') {
            self.not_understood += 1;
            mnemonic.push('?');
        } else {
            self.different += 1;
        }
        let example = format!("{encoding} {theirs} | {ours}").replace('\t', " ");
        self.examples.entry(mnemonic).or_insert((0, example)).0 += 1;
    }

    pub fn print(&self, isa: Isa) {
        println!(
            "{isa:?}: {} same, {} not understood, {} different",
            self.same, self.not_understood, self.different
        );
        for (count, example) in self.examples.values() {
            println!("{count:8} {example}");
        }
    }
}

fn compare(isa: Isa, listing: &str) -> Tally {
    let (mut disassembler, speller, mut tally) =
        (Disassembler::default(), Speller::new(isa), Tally::default());
    let mut verdicts = HashMap::new();
    for line in listing.lines() {
        let [address, encoding, theirs] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            continue;
        };
        let Ok(address) = u64::from_str_radix(address.trim().trim_end_matches(':'), 16) else {
            continue;
        };
        let units: Vec<_> = encoding.split_whitespace().collect();
        if units.is_empty() || (units[0].len() == 4) != (isa == Isa::T32) {
            continue;
        }
        let bytes = |unit: &&str| {
            u32::from_str_radix(unit, 16).unwrap().to_le_bytes()[..unit.len() / 2].to_vec()
        };
        let code: Vec<u8> = units.iter().flat_map(bytes).collect();
        let ours = disassembler.instruction(isa, address, &code);
        let is_doubtful = [
            "undefined",
            "unpredictable",
            "illegal",
            "overflow",
            "<und>",
            "invalid",
            "??",
        ]
        .iter()
        .any(|it| theirs.to_lowercase().contains(it));
        if theirs.starts_with('.') || is_doubtful {
            continue;
        }
        let ours = ours.filter(|it| it.size == code.len()).expect(line).text;
        let is_same = || speller.respell(&ours) == speller.respell(theirs);
        if *verdicts
            .entry((ours.clone(), theirs))
            .or_insert_with(is_same)
        {
            tally.same += 1;
            continue;
        }
        tally.add_mismatch(encoding, theirs, &ours);
    }
    tally.print(isa);
    tally
}

fn a64_libraries() -> String {
    let [compiler, objdump] = A64_TOOLS;
    let code = |name| {
        let path = stdout_of(Command::new(compiler).arg(format!("-print-file-name={name}")));
        listing(objdump, "-d", path.trim().as_ref())
    };
    ["libc.so.6", "libm.so.6"].map(code).concat()
}

/// Workloads in A32 with all of the C and maths libraries, which are in T32. The shared ones lack
/// the symbols that tell the two sets and data apart.
fn arm_program() -> String {
    let ([compiler, objdump], folder) = (ARM_TOOLS, tempfile::tempdir().unwrap());
    let program = folder.path().join("program");
    let more = [
        "churn", "deep", "faults", "frames", "holder", "ledger", "phases", "split", "watched",
    ];
    let more = more.map(|name| format!("{}/tests/workloads/{name}.c", repository().display()));
    let mut flags = vec![
        "-marm",
        "-mfpu=neon",
        "-O3",
        "-static",
        "-Wl,-z,muldefs,--unresolved-symbols=ignore-all",
    ];
    flags.extend(more.iter().map(String::as_str));
    flags.extend([
        "-Wl,--whole-archive",
        "-lc",
        "-lm",
        "-Wl,--no-whole-archive",
    ]);
    compile(compiler, "tour.c", &flags, &program);
    listing(objdump, "-d", &program)
}

pub fn listing(objdump: &str, flags: &str, file: &Path) -> String {
    let mut command = Command::new(objdump);
    if objdump == ARM_TOOLS[1] {
        command.arg("-Mreg-names-std");
    }
    stdout_of(command.args(flags.split(' ')).arg(file))
}

pub fn noise(words: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1));
    let states = std::iter::successors(Some(1), next).take(words);
    states
        .flat_map(|state| ((state >> 32) as u32).to_le_bytes())
        .collect()
}

#[test]
fn the_c_library_for_a64_is_as_objdump_has_it() {
    if have(&A64_TOOLS) {
        let tally = compare(Isa::A64, &a64_libraries());
        assert!(
            tally.same > 200_000 && tally.different + tally.not_understood == 0,
            "{tally:#?}"
        );
    }
}

#[test]
fn the_c_library_for_a32_and_t32_is_as_objdump_has_it() {
    if !have(&ARM_TOOLS) {
        return;
    }
    let listing = arm_program();
    for (isa, least) in [(Isa::A32, 1000), (Isa::T32, 200_000)] {
        let tally = compare(isa, &listing);
        assert!(
            tally.same > least && tally.different == 0 && tally.not_understood * 100 < tally.same,
            "{tally:#?}"
        );
    }
}

#[test]
fn random_words_are_seldom_read_otherwise() {
    if !have(&[A64_TOOLS[1], ARM_TOOLS[1]]) {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, noise(30_000)).unwrap();
    for (isa, objdump, machine) in [
        (Isa::A64, A64_TOOLS[1], "aarch64"),
        (Isa::A32, ARM_TOOLS[1], "armv8-a"),
        (Isa::T32, ARM_TOOLS[1], "armv8-a -Mforce-thumb"),
    ] {
        let tally = compare(
            isa,
            &listing(objdump, &format!("-D -b binary -m {machine}"), file.path()),
        );
        assert!(
            tally.same > 10_000 && tally.different * 50 < tally.same,
            "{tally:#?}"
        );
    }
}

#[test]
fn any_bytes_at_any_address_give_text_or_are_too_few() {
    let (mut disassembler, bytes) = (Disassembler::default(), noise(200_000));
    let x86 = [Isa::X86_64, Isa::X86_32, Isa::X86_16];
    for isa in [[Isa::A64, Isa::A32, Isa::T32], x86].concat() {
        let (mut address, mut rest) = (0_u64.wrapping_sub(400_000), &bytes[..]);
        while let Some(instruction) = disassembler.instruction(isa, address, rest) {
            assert!(
                instruction
                    .text
                    .starts_with(|it: char| it == '.' || it == '{' || it.is_ascii_lowercase()),
                "{instruction:?}"
            );
            (address, rest) = (
                address.wrapping_add(instruction.size as u64),
                &rest[instruction.size..],
            );
        }
        assert!(rest.len() < if x86.contains(&isa) { 15 } else { 4 });
    }
}

#[test]
fn targets_conditions_and_unknown_words_are_spelled_so() {
    let mut disassembler = Disassembler::default();
    let mut text = |isa, address, code: &[u8]| {
        disassembler
            .instruction(isa, address, code)
            .map(|it| it.text)
    };
    let kernel = 0xffff_8000_0800_0000;
    assert_eq!(
        text(Isa::A64, kernel, &[2, 0, 0, 0x94]).unwrap(),
        "bl 0xffff800008000008"
    );
    assert_eq!(
        text(Isa::A64, 0, &[1, 2, 3, 1]).unwrap(),
        ".inst 0x01030201"
    );
    assert_eq!(
        text(Isa::A32, 0xc000_8000, &[0xfe, 0xff, 0xff, 0xea]).unwrap(),
        "b 0xc0008000"
    );
    assert_eq!(
        text(Isa::T32, 0, &[0x01, 0xee, 0x02, 0x03]).unwrap(),
        ".inst 0xee010302"
    );
    assert_eq!(text(Isa::T32, 0, &[0x00, 0xf0]), None);
    for (address, code, expected) in [
        (0x10, [0x0c, 0xbf], "ite eq"),
        (0x12, [1, 0x20], "moveq r0, #1"),
        (0x14, [1, 0x20], "movne r0, #1"),
        (0x16, [1, 0x20], "movs r0, #1"),
        (0x10, [0x0c, 0xbf], "ite eq"),
        (0x80, [1, 0x20], "movs r0, #1"),
    ] {
        assert_eq!(text(Isa::T32, address, &code).unwrap(), expected);
    }
}
