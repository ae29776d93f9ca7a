//! `script`: a line, or a stack, for each sample. Workers render batches and write them in turn.

mod details;
mod fields;
mod places;
mod side;
mod synth;
mod trace;

use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use corescope_perfdata::auxtrace::Failure;
use corescope_perfdata::{CpuMode, Records, SampleId, Side};
use corescope_profile::{
    Consumer, Error, Filters, Frame, NameId, Observed, Quality, Recording, Scope, Task, analyse,
};
use corescope_symbols::demangle;
use rustc_hash::FxHashMap;

pub use fields::Fields;
pub use side::SideRecords;

use crate::text::{Append, printable};
use details::Details;
use fields::{Field, INSTRUCTION, is_every_branch};
use places::{Form, Places};
use trace::TraceFields;

pub struct ScriptOptions {
    pub fields: Fields,
    pub filters: Filters,
    pub nanoseconds: bool,
    pub inlines: bool,
    /// The most frames to show of a stack.
    pub max_stack: usize,
    pub side_records: SideRecords,
    /// Whether to show where a hardware trace could not be followed.
    pub trace_errors: bool,
}

pub fn write_script(
    recording: &Recording,
    records: Records,
    scope: &Scope,
    options: &ScriptOptions,
    out: impl Write + Send,
) -> Result<Quality, Error> {
    let shows_code = options
        .fields
        .0
        .iter()
        .any(|fields| fields.set.contains(Field::IP));
    let side_records = options.side_records != SideRecords::default() || options.trace_errors;
    let scope = Scope {
        stacks: scope.stacks && shows_code,
        side_records,
        ..scope.clone()
    };
    let out = Mutex::new(out);
    let analysis = analyse(recording, records, &scope, || {
        Printer::new(recording, &scope, options, &out)
    })?;
    Ok(analysis.quality)
}

/// An event, and a thread's process, ID and name.
type ThreadKey = (usize, u32, u32, NameId);

/// How one event's lines look.
struct Style<'a> {
    fields: Field,
    has_stacks: bool,
    is_branch: bool,
    /// Padded to the longest name, with its colon.
    name: Vec<u8>,
    places: Places<'a>,
}

struct Printer<'a, W> {
    recording: &'a Recording,
    options: &'a ScriptOptions,
    styles: Vec<Style<'a>>,
    /// The start of the last line, and what it was made from. `None` for a thread that is filtered out.
    thread: Option<(ThreadKey, Option<Vec<u8>>)>,
    /// Whether the filters let a sample at each leaf through.
    allowed_leaves: FxHashMap<Frame, bool>,
    trace: TraceFields<'a>,
    text: Vec<u8>,
    out: &'a Mutex<W>,
}

impl<'a, W> Printer<'a, W> {
    fn new(
        recording: &'a Recording,
        scope: &Scope,
        options: &'a ScriptOptions,
        out: &'a Mutex<W>,
    ) -> Self {
        let events = &recording.header.events;
        let width = events
            .iter()
            .map(|event| event.name.len())
            .max()
            .unwrap_or(0);
        let style = |index: usize| {
            let (fields, has_stacks) = (
                options.fields.0[index].set,
                scope.stacks && recording.has_stacks(index),
            );
            let mut name = Vec::new();
            name.padded(&*printable(&events[index].name), width, b' ')
                .text(": ");
            let form = if has_stacks {
                Form::StackFrame {
                    inlines: options.inlines,
                }
            } else {
                Form::Leaf
            };
            Style {
                fields,
                has_stacks,
                is_branch: is_every_branch(&events[index].attr),
                name,
                places: Places::new(&recording.dsos, fields, form),
            }
        };
        let styles = (0..events.len()).map(style).collect();
        Self {
            recording,
            options,
            styles,
            thread: None,
            allowed_leaves: FxHashMap::default(),
            trace: TraceFields::new(&recording.dsos),
            text: Vec::new(),
            out,
        }
    }

    /// Starts a line with the thread's name and IDs, unless the thread is filtered out.
    #[inline]
    fn start_line(&mut self, event: usize, task: &Task) -> Option<()> {
        let key = (event, task.pid, task.tid, task.comm);
        if self.thread.as_ref().is_none_or(|(last, _)| *last != key) {
            self.thread = Some((
                key,
                self.thread_text(&self.styles[event], task, (task.pid, task.tid)),
            ));
        }
        self.text.text(self.thread.as_ref()?.1.as_ref()?);
        Some(())
    }

    /// `ids` are those to print.
    fn thread_text(&self, style: &Style<'_>, task: &Task, ids: (u32, u32)) -> Option<Vec<u8>> {
        let comm = &self.recording.names[task.comm];
        let allows = |(pid, tid)| self.options.filters.allow_thread(comm, pid, tid);
        (allows((task.pid, task.tid)) || ids != (0, 0) && allows(ids)).then_some(())?;
        let mut text = Vec::with_capacity(32);
        if style.fields.contains(Field::COMM) {
            let above_stack = style.has_stacks && style.fields.contains(Field::IP);
            text.padded(&*printable(comm), if above_stack { 0 } else { 16 }, b' ')
                .text(" ");
        }
        let (pid, tid) = (ids.0 as i32, ids.1 as i32);
        match (
            style.fields.contains(Field::PID),
            style.fields.contains(Field::TID),
        ) {
            (true, true) => text.text(format!("{pid:5}/{tid:<5} ")),
            (true, false) => text.decimal(pid, 5, b' ').text(" "),
            (false, true) => text.decimal(tid, 5, b' ').text(" "),
            (false, false) => &mut text,
        };
        Some(text)
    }

    #[inline]
    fn write_moment(
        &mut self,
        fields: Field,
        cpu: Option<u32>,
        mode: Option<CpuMode>,
        time: Option<u64>,
    ) {
        let text = &mut self.text;
        if let Some(cpu) = cpu.filter(|_| fields.contains(Field::CPU)) {
            text.text("[").decimal(cpu as i32, 3, b'0').text("] ");
        }
        if fields.contains(Field::MISC) {
            text.text(match mode {
                Some(CpuMode::Kernel) => "K     ",
                Some(CpuMode::User) => "U     ",
                Some(CpuMode::Hypervisor) => "H     ",
                Some(CpuMode::GuestKernel) => "G     ",
                Some(CpuMode::GuestUser) => "g     ",
                _ => "      ",
            });
        }
        if let Some(time) = time.filter(|_| fields.contains(Field::TIME)) {
            let nanoseconds = (time % 1_000_000_000) as u32;
            let (fraction, digits) = if self.options.nanoseconds {
                (nanoseconds, 9)
            } else {
                (nanoseconds / 1000, 6)
            };
            text.decimal(time / 1_000_000_000, 5, b' ')
                .text(".")
                .decimal(fraction, digits, b'0')
                .text(": ");
        }
    }

    fn allows_leaf(&mut self, leaf: Frame) -> bool {
        let (filters, dsos) = (&self.options.filters, &self.recording.dsos);
        filters.dsos.is_empty() && filters.symbols.is_empty()
            || *self.allowed_leaves.entry(leaf).or_insert_with(|| {
                let name = dsos.symbol(leaf).map(|symbol| demangle(symbol.raw_name));
                filters.allow_code(
                    &dsos[leaf.dso].short_name,
                    name.as_deref(),
                    Some(leaf.offset),
                )
            })
    }
}

impl<W: Write + Send> Consumer for Printer<'_, W> {
    const ORDERED: bool = true;

    fn needs_names(&self) -> bool {
        self.styles
            .iter()
            .any(|style| style.fields.contains(Field::SYM))
    }

    #[inline]
    fn sample(&mut self, observed: &Observed<'_>) {
        let Observed {
            event,
            sample,
            leaf,
            ..
        } = *observed;
        let wanted = &self.options.fields.0[event];
        let fields = wanted.set;
        let is_hidden = fields.is_empty() && wanted.named.is_empty()
            || !self
                .options
                .filters
                .allow_regions(observed.task.regions, self.recording);
        if is_hidden || !self.allows_leaf(leaf) || self.start_line(event, observed.task).is_none() {
            return;
        }
        self.write_moment(fields, sample.cpu, Some(sample.mode()), sample.time);
        let (style, text) = (&mut self.styles[event], &mut self.text);
        if fields.contains(Field::PERIOD) {
            text.decimal(observed.period, 10, b' ').text(" ");
        }
        if fields.contains(Field::EVENT) {
            text.text(&style.name);
        }
        let traced = self.recording.traced(observed);
        if let Some(traced) = traced.filter(|_| fields.intersects(Field::FLAGS | Field::CALLINDENT))
        {
            self.trace.write_before(observed, traced, fields, text);
        }
        let details = Details {
            recording: self.recording,
            observed,
            fields: wanted,
        };
        if fields.intersects(details::BEFORE) || !wanted.named.is_empty() {
            details.write_before(text);
        }
        if fields.contains(Field::IP) && style.has_stacks {
            text.text("\n");
            let frames = observed
                .stack
                .map_or(std::slice::from_ref(&leaf), |stack| &stack.frames);
            for &frame in frames.iter().take(self.options.max_stack) {
                text.text(style.places.text(frame));
            }
        } else if fields.contains(Field::IP) {
            text.text(" ")
                .hex(sample.ip.unwrap_or(0), 16)
                .text(style.places.text(leaf));
        }
        if let Some(target) = sample
            .addr
            .filter(|_| style.is_branch && fields.contains(Field::ADDR))
        {
            let place = style.places.text(observed.task.locate(target));
            text.text(" => ").hex(target, 16).text(place);
        }
        if fields.intersects(details::AFTER) {
            details.write_after(text);
        }
        if let Some(traced) = traced.filter(|_| fields.intersects(INSTRUCTION)) {
            self.trace.write_instruction(observed, traced, fields, text);
        }
        text.push(b'\n');
    }

    fn side(&mut self, record: &Side<'_>, id: &SampleId, task: &Task) {
        // As in perf, the name is of the thread that the record is about, and the IDs of the one that wrote it.
        let writer = id.task.unwrap_or((task.pid, task.tid));
        if let Some(description) = self.options.side_records.describe(record)
            && let Some(thread) = self.thread_text(&self.styles[0], task, writer)
        {
            self.text.text(thread);
            self.write_moment(self.styles[0].fields, id.cpu, None, id.time);
            self.text.text("PERF_RECORD_").text(description).text("\n");
        }
    }

    fn trace_failure(&mut self, failure: &Failure<'_>, task: &Task) {
        let comm = &self.recording.names[task.comm];
        if self.options.trace_errors && self.options.filters.allow_thread(comm, task.pid, task.tid)
        {
            self.trace.write_failure(failure, task, &mut self.text);
        }
    }

    fn end_batch(&mut self) -> io::Result<()> {
        self.trace.end_batch();
        let mut out = self.out.lock().unwrap_or_else(PoisonError::into_inner);
        out.write_all(&self.text)?;
        self.text.clear();
        out.flush()
    }
}
