//! One spelling for instructions that objdump and corescope write differently.

use corescope_symbols::Isa;
use regex_lite::{Captures, Regex};

const CONDITION: &str = "(?:eq|ne|cs|cc|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?";

/// Patterns and their replacements, applied in order. `COND` is an optional condition.
const COMMON: &[(&str, &str)] = &[
    // objdump gives a floating-point constant's encoding, and its value in a comment.
    (r"^(vmov\S* \w+), #\d+ +@ 0x\w+ +(-?[\d.]+)$", "$1, $2"),
    // Comments, and the symbol after an address.
    (r"\s*(//|@|;).*", ""),
    (r"\b([0-9a-f]+) <.*", "0x$1"),
    ("#", ""),
    // Two conditions have two names.
    (r"^(\S*)hs(\.\S+| |$)", "${1}cs$2"),
    (r"^(\S*)lo(\.\S+| |$)", "${1}cc$2"),
    (" hs$", " cs"),
    (" lo$", " cc"),
    (r", -?0\]", "]"),
];
const A64: &[(&str, &str)] = &[(r"^([su])xtl(2?) (.*)", "${1}shll$2 $3, 0")];
const ARM: &[(&str, &str)] = &[
    // The width of the encoding.
    (r"\.[wn]\b", ""),
    // Aliases.
    (r"^(v?(?:ld|st)m)ia", "$1"),
    (r"^(v?)ldm(COND) sp!,", "${1}pop$2"),
    (r"^(v?)stmdb(COND) sp!,", "${1}push$2"),
    (r"^ldr(COND) (\w+), \[sp\], 4$", "pop$1 {$2}"),
    (r"^str(COND) (\w+), \[sp, -4\]!$", "push$1 {$2}"),
    (
        r"^mov(s?COND) (\w+, \w+), (lsl|lsr|asr|ror) (\w+)$",
        "$3$1 $2, $4",
    ),
    (r"^mov(s?COND) (\w+, \w+), rrx$", "rrx$1 $2"),
    (r"^neg(\S*) (.*)", "rsb$1 $2, 0"),
    (r"^add(COND) (\w+), pc, (\d\w*)$", "adr$1 $2, $3"),
    (r"^(nop\S*) \{0\}$", "$1"),
    (r"^nop$", "mov r0, r0"),
    // The second register of a pair, which objdump leaves out in A32, and alignments.
    (r"^((?:ld|st)rd\S* \w+), \w+, \[", "$1, ["),
    (r" ?:", ", "),
    // A destination that is also a source.
    (r"^mul(\S*) (\w+), (\w+)$", "mul$1 $2, $3, $2"),
    (r"^add(COND) (\w+), sp$", "add$1 $2, sp, $2"),
    // Coprocessors.
    (r"^((?:mr|mc|ldc|stc)\S*) (1[45]),", "$1 p$2,"),
    (r"\bcr(\d+)", "c$1"),
    (r"\{(\d\w*)\}$", "$1"),
];

pub struct Speller {
    rules: Vec<(Regex, &'static str)>,
    register_range: Regex,
    number: Regex,
    isa: Isa,
}

impl Speller {
    pub fn new(isa: Isa) -> Self {
        let rules = COMMON.iter().chain(if isa == Isa::A64 { A64 } else { ARM });
        let compile = |pattern: &str| Regex::new(&pattern.replace("COND", CONDITION)).unwrap();
        Self {
            rules: rules.map(|(pattern, to)| (compile(pattern), *to)).collect(),
            register_range: compile(r"\b([a-z])(\d+)([.\w\[\]]*)-[a-z](\d+)[.\w\[\]]*"),
            number: compile(r"(^|[ ,\[])(-?)(0x[0-9a-f]+|\d+\.\d+(?:e[-+]\d+)?|\d+)\b"),
            isa,
        }
    }

    /// Also in lower case, without spaces, with each register of a list, and with numbers in
    /// decimal and as wide as the first register.
    pub fn respell(&self, text: &str) -> String {
        let mut text = text.to_ascii_lowercase().replace('\t', " ");
        for (pattern, replacement) in &self.rules {
            text = pattern.replace_all(text.trim(), *replacement).into_owned();
        }
        let text = self
            .register_range
            .replace_all(&text, |found: &Captures<'_>| {
                let [first, last] = [2, 4].map(|at| found[at].parse::<u32>().unwrap());
                let name = |number| format!("{}{number}{}", &found[1], &found[3]);
                (first..=last).map(name).collect::<Vec<_>>().join(",")
            });
        let is_narrow =
            self.isa != Isa::A64 || text.split(' ').nth(1).is_some_and(|it| it.starts_with('w'));
        let text = self.number.replace_all(&text, |found: &Captures<'_>| {
            let value = match found[3].strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).unwrap(),
                None if found[3].contains('.') => {
                    return format!(
                        "{}{}{}",
                        &found[1],
                        &found[2],
                        found[3].parse::<f64>().unwrap()
                    );
                }
                None => found[3].parse().unwrap(),
            };
            let value = if found[2].is_empty() {
                value
            } else {
                value.wrapping_neg()
            };
            format!(
                "{}{}",
                &found[1],
                if is_narrow {
                    value & 0xffff_ffff
                } else {
                    value
                }
            )
        });
        text.replace(' ', "")
    }
}
