//! The text for a place in code, which is made once however often the place is sampled.

use std::ops::Range;

use corescope_profile::{DsoKind, Dsos, Frame};
use corescope_symbols::{Identity, Symbol, demangle};
use rustc_hash::FxHashMap;

use super::fields::Field;
use crate::text::{Append, file_name, printable, printable_bytes};

const MAX_CACHED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// What follows a sample's address.
    Leaf,
    /// The lines of one frame of a stack.
    StackFrame { inlines: bool },
}

pub(super) struct Places<'a> {
    dsos: &'a Dsos,
    fields: Field,
    form: Form,
    known: FxHashMap<Frame, Range<u32>>,
    text: Vec<u8>,
}

impl<'a> Places<'a> {
    pub fn new(dsos: &'a Dsos, fields: Field, form: Form) -> Self {
        Self {
            dsos,
            fields,
            form,
            known: FxHashMap::default(),
            text: Vec::new(),
        }
    }

    #[inline]
    pub fn text(&mut self, frame: Frame) -> &[u8] {
        let range = self
            .known
            .get(&frame)
            .cloned()
            .unwrap_or_else(|| self.learn(frame));
        &self.text[range.start as usize..range.end as usize]
    }

    #[cold]
    fn learn(&mut self, frame: Frame) -> Range<u32> {
        if self.text.len() > MAX_CACHED_BYTES {
            self.text.clear();
            self.known.clear();
        }
        let start = self.text.len() as u32;
        let place = Place::new(self.dsos, frame, self.fields);
        match self.form {
            Form::Leaf => {
                place.write(&mut self.text);
                place.write_line(place.own_line(), false, &mut self.text);
            }
            Form::StackFrame { inlines } => place.write_stack_frame(inlines, &mut self.text),
        }
        let range = start..self.text.len() as u32;
        self.known.insert(frame, range.clone());
        range
    }
}

pub(super) struct Place<'a> {
    dsos: &'a Dsos,
    frame: Frame,
    fields: Field,
    symbol: Option<Symbol<'a>>,
}

type Line = Option<(std::sync::Arc<str>, u32)>;

impl<'a> Place<'a> {
    pub fn new(dsos: &'a Dsos, frame: Frame, fields: Field) -> Self {
        Self {
            dsos,
            frame,
            fields,
            symbol: fields
                .contains(Field::SYM)
                .then(|| dsos.symbol(frame))
                .flatten(),
        }
    }

    /// ` symbol+0xoffset (dso)`, or as much of that as is asked for.
    pub fn write(&self, out: &mut Vec<u8>) {
        if self.fields.contains(Field::SYM) {
            self.write_symbol(out.text(" "));
        }
        if self.fields.contains(Field::DSO) {
            self.write_dso(out.text(" "));
        }
    }

    pub fn write_symbol(&self, out: &mut Vec<u8>) {
        match self.symbol {
            Some(symbol) => self.write_name(&demangle(symbol.raw_name), out),
            None => drop(out.text(match self.frame {
                Frame::TRUNCATED => "[truncated]",
                Frame::REMAINDER => "[after the last sample]",
                Frame::SKIPPED => "[skipped]",
                _ => "[unknown]",
            })),
        }
    }

    pub fn write_dso(&self, out: &mut Vec<u8>) {
        let dso = &self.dsos[self.frame.dso];
        // As in perf, a module has its path only if it has a build ID too.
        let is_bare_module =
            dso.kind == DsoKind::Module && !matches!(dso.identity, Identity::BuildId(_));
        out.text("(")
            .text(printable_bytes(if is_bare_module {
                dso.short_name.as_bytes()
            } else {
                &dso.path
            }))
            .text(")");
    }

    fn write_name(&self, name: &str, out: &mut Vec<u8>) {
        out.text(&*printable(name));
        if let Some(symbol) = self.symbol.filter(|_| self.fields.contains(Field::SYMOFF)) {
            out.text("+0x")
                .hex(self.frame.offset.wrapping_sub(symbol.start), 0);
        }
    }

    fn own_line(&self) -> Line {
        self.fields
            .contains(Field::SRCLINE)
            .then(|| self.dsos.source_line(self.frame))
            .flatten()
    }

    fn write_line(&self, line: Line, inlined: bool, out: &mut Vec<u8>) {
        if self.fields.contains(Field::SRCLINE) && !self.frame.is_a_label() {
            match line {
                Some((path, line)) => out
                    .text("\n  ")
                    .text(&*printable(file_name(&path)))
                    .text(":")
                    .decimal(line, 0, 0),
                None => out
                    .text("\n  ")
                    .text(&*printable(&self.dsos[self.frame.dso].short_name))
                    .text("[")
                    .hex(self.frame.offset, 0)
                    .text("]"),
            };
        }
        out.text(if inlined { " (inlined)" } else { "" });
    }

    fn write_stack_frame(&self, inlines: bool, out: &mut Vec<u8>) {
        let mut levels = if inlines {
            self.dsos.source_frames(self.frame)
        } else {
            Vec::new()
        };
        let line = levels.pop().map_or_else(
            || self.own_line(),
            |outermost| outermost.file.zip(outermost.line),
        );
        for level in levels {
            let Some(name) = level.function else { continue };
            out.text("\t").hex(self.frame.offset, 16);
            if self.fields.contains(Field::SYM) {
                self.write_name(&name, out.text(" "));
            }
            self.write_line(level.file.zip(level.line), true, out);
            out.text("\n");
        }
        self.write(out.text("\t").hex(self.frame.offset, 16));
        self.write_line(line, false, out);
        out.text("\n");
    }
}
