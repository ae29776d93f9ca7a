//! The disassembler against objdump, for x86. With `--nocapture`, each test prints its tally.

use std::path::Path;
use std::process::Command;

use corescope_symbols::{Disassembler, Isa};
use corescope_testkit::{have, stdout_of};
use regex_lite::Regex;

use crate::disassembly::{Tally, listing, noise};

const TOOLS_64: [&str; 2] = ["x86_64-linux-gnu-gcc", "x86_64-linux-gnu-objdump"];
const TOOLS_32: [&str; 2] = ["i686-linux-gnu-gcc", "i686-linux-gnu-objdump"];

/// The differences that `docs/disassembly.md` lists, as patterns and their replacements.
const SPELLINGS: &[(&str, &str)] = &[
    (r"\b(call|jmp|push|pop)[wlq] ", "$1 "),
    (r"^(data16 )*cs nop", "nop"),
    (r",%[er]iz,1\)", ")"),
    (r"%[de]s:(\(%[er]?[sd]i\))", "$1"),
    (r"^(f\w+) (%st,)?%st\(1\)$", "$1"),
    (r"^((sh|sa|ro|rc)[lr][bwlq]?) \$0x1,", "$1 "),
    (r"^(imul \$\w+),(%\w+)$", "$1,$2,$2"),
    (r"^fwait; fn?", "f"),
    (r"^repz ret", "rep ret"),
    (r"\(%dx\)", "%dx"),
];

/// Without comments, symbols and padding, and with `0x` before a target.
fn plain(theirs: &str) -> String {
    let (code, _) = theirs.split_once('#').unwrap_or((theirs, ""));
    let mut words: Vec<_> = code.split_whitespace().map(String::from).collect();
    if let Some(symbol) = words.iter().position(|word| word.starts_with('<')) {
        words.truncate(symbol);
        words[symbol - 1].insert_str(0, "0x");
    }
    words.join(" ")
}

/// Also gives the number of instructions whose text is the same to the letter.
fn compare(isa: Isa, listing: &str) -> (Tally, usize) {
    let (mut disassembler, mut tally, mut exact) = (Disassembler::default(), Tally::default(), 0);
    let rules = SPELLINGS
        .iter()
        .map(|(from, to)| (Regex::new(from).unwrap(), *to));
    let rules: Vec<_> = rules.collect();
    let respell = |text: &str| {
        let apply =
            |text: String, (from, to): &(Regex, &str)| from.replace_all(&text, *to).into_owned();
        rules.iter().fold(text.to_owned(), apply)
    };
    for line in listing.lines() {
        let [address, encoding, theirs] = line.splitn(3, '\t').collect::<Vec<_>>()[..] else {
            continue;
        };
        if theirs.contains("bad") || theirs.contains(".byte") {
            continue;
        }
        let address = u64::from_str_radix(address.trim().trim_end_matches(':'), 16).unwrap();
        let byte = |digits| u8::from_str_radix(digits, 16).unwrap();
        let code: Vec<u8> = encoding.split_whitespace().map(byte).collect();
        // objdump joins a `fwait` to the instruction after it.
        let (mut parts, mut rest) = (Vec::new(), &code[..]);
        while let Some(part) = disassembler.instruction(isa, address, rest) {
            rest = &rest[part.size..];
            parts.push(part.text);
        }
        let (ours, theirs) = (parts.join("; "), plain(theirs));
        exact += usize::from(ours == theirs);
        match rest.is_empty() && (ours == theirs || respell(&ours) == respell(&theirs)) {
            true => tally.same += 1,
            false => tally.add_mismatch(encoding.trim_end(), &theirs, &ours),
        }
    }
    tally.print(isa);
    println!("{exact:8} the same to the letter");
    (tally, exact)
}

fn libraries([compiler, objdump]: [&str; 2]) -> String {
    let code = |name| {
        let path = stdout_of(Command::new(compiler).arg(format!("-print-file-name={name}")));
        listing(objdump, "-d --insn-width=16", Path::new(path.trim()))
    };
    ["libc.so.6", "libm.so.6"].map(code).concat()
}

#[test]
fn the_c_library_is_as_objdump_has_it() {
    for (isa, tools) in [(Isa::X86_64, TOOLS_64), (Isa::X86_32, TOOLS_32)] {
        if have(&tools) {
            let (tally, exact) = compare(isa, &libraries(tools));
            assert!(
                tally.same > 200_000 && exact * 10 > tally.same * 9,
                "{exact} {tally:#?}"
            );
            assert_eq!(tally.different + tally.not_understood, 0, "{tally:#?}");
        }
    }
}

#[test]
fn random_bytes_are_seldom_read_otherwise() {
    if !have(&TOOLS_64[1..]) {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, noise(30_000)).unwrap();
    for (isa, machine) in [
        (Isa::X86_64, "i386:x86-64"),
        (Isa::X86_32, "i386"),
        (Isa::X86_16, "i8086"),
    ] {
        let flags = format!("-D --insn-width=16 -b binary -m {machine}");
        let (tally, _) = compare(isa, &listing(TOOLS_64[1], &flags, file.path()));
        assert!(
            tally.same > 10_000 && tally.different * 5 < tally.same,
            "{tally:#?}"
        );
    }
}

#[test]
fn targets_modes_and_unknown_bytes_are_spelled_so() {
    let mut disassembler = Disassembler::default();
    let mut read = |isa, address, code: &[u8]| {
        let found = disassembler.instruction(isa, address, code)?;
        Some(format!("{} {}", found.size, found.text))
    };
    for (isa, address, code, expected) in [
        (
            Isa::X86_64,
            0xffff_ffff_8100_0000,
            &[0xe8, 3, 0, 0, 0, 0x90][..],
            "5 call 0xffffffff81000008",
        ),
        (
            Isa::X86_64,
            0x1000,
            &[0x48, 0x8b, 0x05, 0x1a, 0, 0, 0],
            "7 mov 0x1a(%rip),%rax",
        ),
        (Isa::X86_64, 0, &[0x48, 0x89, 0xe5], "3 mov %rsp,%rbp"),
        (Isa::X86_32, 0, &[0x48, 0x89, 0xe5], "1 dec %eax"),
        (Isa::X86_16, 0, &[0x89, 0xe5], "2 mov %sp,%bp"),
        (Isa::X86_64, 0, &[0x06, 0x90], "1 .byte 0x06"),
    ] {
        assert_eq!(read(isa, address, code).unwrap(), expected);
    }
    assert_eq!(read(Isa::X86_64, 0, &[0xe8, 3, 0]), None);
    assert_eq!(read(Isa::X86_64, 0, &[]), None);
}
