//! The fields that only hardware trace gives: kinds of branches, the depth of calls, instructions and errors.

use std::cell::RefCell;

use corescope_perfdata::auxtrace::Failure;
use corescope_profile::{BranchFlags as B, DsoId, Dsos, Frame, Observed, Task, Traced};
use corescope_symbols::{self as symbols, Disassembler};
use corescope_trace::Isa;
use rustc_hash::FxHashMap;

use super::fields::Field;
use super::places::{Form, Places};
use crate::text::{Append, printable_bytes};

const MOST_CACHED_INSTRUCTIONS: usize = 1 << 20;
/// Deeper calls get their depth as a number.
const MOST_INDENTED: usize = 256;
const DSO_WIDTH: usize = 50;
const LETTERS: &str = "bcrosyiABExg";
/// By the flags besides `BRANCH`.
const NAMES: [(B, &str); 14] = [
    (B::empty(), "jmp"),
    (B::CONDITIONAL, "jcc"),
    (B::CALL, "call"),
    (B::RETURN, "return"),
    (B::SYSTEM_CALL, "syscall"),
    (B::SYSTEM_RETURN, "sysret"),
    (B::FAULT, "int"),
    (B::FAULT_RETURN, "iret"),
    (B::FAULT.union(B::ASYNC), "hw int"),
    (B::ASYNC, "async"),
    (B::ABORT, "tx abrt"),
    (B::TRACE_BEGIN, "tr strt"),
    (B::TRACE_END, "tr end"),
    (B::CALL.union(B::GUEST_ENTRY), "vmentry"),
];

thread_local! {
    /// It cannot move between threads, as the rest of a worker does.
    static DISASSEMBLER: RefCell<Disassembler> = RefCell::default();
}

pub(super) struct TraceFields<'a> {
    dsos: &'a Dsos,
    functions: Places<'a>,
    kinds: FxHashMap<u16, String>,
    /// By place, address and fields.
    instructions: FxHashMap<(Frame, u64, u64), Vec<u8>>,
}

fn for_display(isa: Isa) -> Option<symbols::Isa> {
    match isa {
        Isa::A64 => Some(symbols::Isa::A64),
        Isa::A32 => Some(symbols::Isa::A32),
        Isa::T32 => Some(symbols::Isa::T32),
        Isa::X86_64 => Some(symbols::Isa::X86_64),
        Isa::X86_32 => Some(symbols::Isa::X86_32),
        Isa::X86_16 => Some(symbols::Isa::X86_16),
        _ => None,
    }
}

fn kind_text(flags: B) -> String {
    let name = |flags: B| {
        let mut names = NAMES.iter();
        names.find_map(|&(known, name)| (known | B::BRANCH == flags).then_some(name))
    };
    let plain = flags - B::IN_TRANSACTION;
    let at_edge = |edge: B, prefix| {
        Some(format!(
            "{prefix:<8}{}",
            name(plain - edge).filter(|_| plain.contains(edge))?
        ))
    };
    let text = (name(plain).map(String::from))
        .or_else(|| at_edge(B::TRACE_BEGIN, "tr strt"))
        .or_else(|| at_edge(B::TRACE_END, "tr end"));
    let letters = || {
        let set = LETTERS
            .chars()
            .zip(0..)
            .filter(|(_, bit)| flags.bits() >> bit & 1 == 1);
        set.map(|(letter, _)| letter).collect()
    };
    let note = if flags.contains(B::IN_TRANSACTION) {
        "(x)"
    } else {
        ""
    };
    let text: String = text.map_or_else(letters, |text| format!("{text:<15}{note:>6}"));
    format!("  {text:<21} ")
}

impl<'a> TraceFields<'a> {
    pub fn new(dsos: &'a Dsos) -> Self {
        Self {
            dsos,
            functions: Places::new(dsos, Field::SYM, Form::Leaf),
            kinds: FxHashMap::default(),
            instructions: FxHashMap::default(),
        }
    }

    pub fn write_before(
        &mut self,
        observed: &Observed<'_>,
        traced: Traced,
        fields: Field,
        out: &mut Vec<u8>,
    ) {
        if fields.contains(Field::FLAGS) {
            let kind = self.kinds.entry(traced.flags.bits());
            out.text(kind.or_insert_with(|| kind_text(traced.flags)));
        }
        if let Some(target) = observed
            .sample
            .addr
            .filter(|_| fields.contains(Field::CALLINDENT))
        {
            self.write_call(observed, target, traced, fields, out);
        }
    }

    /// The function that is entered or left, indented by its depth.
    fn write_call(
        &mut self,
        observed: &Observed<'_>,
        target: u64,
        traced: Traced,
        fields: Field,
        out: &mut Vec<u8>,
    ) {
        let is_entry = traced.flags.intersects(B::CALL | B::TRACE_BEGIN) && target != 0;
        let (frame, address) = match is_entry {
            true => (observed.task.locate(target), target),
            false => (observed.leaf, observed.sample.ip.unwrap_or(0)),
        };
        let has_place = fields.intersects(Field::IP | Field::ADDR);
        if fields.contains(Field::DSO) && !has_place {
            let path = printable_bytes(&self.dsos[frame.dso].path);
            out.text(format!("({path:<DSO_WIDTH$})\t"));
        }
        let (start, depth) = (out.len(), usize::from(traced.depth));
        if is_entry || traced.flags.intersects(B::RETURN | B::TRACE_END) {
            out.resize(start + 4 * depth.min(MOST_INDENTED), b' ');
            if depth > MOST_INDENTED {
                out.text(format!("[{depth}] "));
            }
            match self.functions.text(frame) {
                b" [unknown]" => out.hex(address, 16),
                name => out.text(&name[1..]),
            };
        }
        if has_place {
            out.resize(start + (out.len() - start + 4).next_multiple_of(32), b' ');
        }
    }

    pub fn write_instruction(
        &mut self,
        observed: &Observed<'_>,
        traced: Traced,
        fields: Field,
        out: &mut Vec<u8>,
    ) {
        if self.instructions.len() > MOST_CACHED_INSTRUCTIONS {
            self.instructions.clear();
        }
        let (frame, address) = (observed.leaf, observed.sample.ip.unwrap_or(0));
        let describe = || {
            let (isa, code) = traced.isa.zip(self.dsos.code(frame))?;
            let (code, mut text) = (&code[..isa.instruction_size(code)?], Vec::new());
            if fields.contains(Field::INSNLEN) {
                text.text(format!(" ilen: {}", code.len()));
            }
            if fields.contains(Field::INSN) {
                text.text(" insn:");
                text.extend(
                    code.iter()
                        .flat_map(|byte| format!(" {byte:02x}").into_bytes()),
                );
            }
            if fields.contains(Field::DISASM) {
                let isa = for_display(isa)?;
                let instruction =
                    DISASSEMBLER.with_borrow_mut(|it| it.instruction(isa, address, code))?;
                text.text("\t\t").text(instruction.text);
            }
            Some(text)
        };
        // The text of a Thumb instruction depends on the `it` before it.
        if traced.isa == Some(Isa::T32) {
            out.extend(describe().unwrap_or_default());
            return;
        }
        let known = self.instructions.entry((frame, address, fields.bits()));
        out.text(known.or_insert_with(|| describe().unwrap_or_default()));
    }

    /// Which worker gets the next batch must not show in its text.
    pub fn end_batch(&self) {
        DISASSEMBLER.take();
    }

    pub fn write_failure(&self, failure: &Failure<'_>, task: &Task, out: &mut Vec<u8>) {
        let time = failure.time.map_or(String::from("0"), |time| {
            format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
        });
        let [cpu, pid, tid] =
            [failure.cpu, failure.pid, failure.tid].map(|it| it.map_or(-1, i64::from));
        let (code, message) = (failure.code, printable_bytes(failure.message));
        out.text(format!(
            " instruction trace error type 1 time {time} cpu {cpu} pid {pid} tid {tid} ip "
        ));
        out.text(if failure.ip == 0 { "" } else { "0x" })
            .hex(failure.ip, 0);
        out.text(format!(" code {code}: {message}"));
        let dso = task.locate(failure.ip).dso;
        if dso != DsoId::UNKNOWN {
            out.text(" (")
                .text(printable_bytes(&self.dsos[dso].path))
                .text(")");
        }
        out.text("\n");
    }
}
