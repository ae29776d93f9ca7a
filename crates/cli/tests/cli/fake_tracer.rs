//! A made-up machine with tracing hardware: its sysfs, and the kernel's side of its trace rings.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use corescope::internal::online_cpus;
use corescope_perfdata::auxtrace::{Buffer, Span, SpanFlags, TraceRecord};
use corescope_perfdata::{Attr, AttrFlags, Endian, Error, Reader, SampleId, SampleType, Side};
use corescope_testkit::succeed;

use crate::lab::Lab;
use crate::support::stderr;

pub type Files = &'static [(&'static str, &'static str)];
/// The `NAME=NUMBER` words of a line that `fake_tracer.c` logged.
pub type Request = BTreeMap<String, i64>;

const CORESIGHT: Files = &[
    ("type", "42"),
    ("nr_addr_filters", "8"),
    ("format/branch_broadcast", "config:8"),
    ("format/cycacc", "config:12"),
    ("format/contextid", "config:14"),
    ("format/contextid1", "config:14"),
    ("format/contextid2", "config:15"),
    ("format/timestamp", "config:28"),
    ("format/retstack", "config:29"),
    ("format/sinkid", "config2:0-31"),
    ("sinks/tmc_etf0", "0x00000000a5d1c3b7"),
    ("sinks/tmc_etr0", "0x1b2c3d4e"),
];
pub const ETM3: Files = &[
    ("mgmt/etmccer", "0x344008f2"),
    ("mgmt/etmidr", "0x410cf250"),
];
pub const ETM4: Files = &[
    ("trcidr/trcidr0", "0x28000ea1"),
    ("trcidr/trcidr1", "0x4100f400"),
    ("trcidr/trcidr2", "0x488"),
    ("trcidr/trcidr8", "0x0"),
    ("mgmt/trcauthstatus", "0xcc"),
    ("mgmt/trcdevarch", "0x47704a13"),
];
pub const ETE: Files = &[
    ("trcidr/trcidr0", "0x28000ea1"),
    ("trcidr/trcidr1", "0x4100fff0"),
    ("trcidr/trcidr2", "0xc0001088"),
    ("trcidr/trcidr8", "0x0"),
    ("mgmt/trcauthstatus", "0xcc"),
    ("mgmt/trcdevarch", "0x47705a13"),
    ("ts_source", "1"),
];

/// Offsets in the control page.
const DATA_HEAD: u64 = 1024;
const DATA_OFFSET: u64 = 1040;
const AUX_HEAD: u64 = 1056;
const AUX_TAIL: u64 = 1064;

/// The stand-in's clock, in nanoseconds.
const TIME_ZERO: u64 = 7;
const TICK: u64 = 40;

/// The time of a timestamp, as `perf script --ns` prints it.
pub fn seconds_at(ticks: u64) -> String {
    let time = Duration::from_nanos(TIME_ZERO + ticks * TICK);
    format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
}

/// Bytes that say where they are.
pub fn counting(range: std::ops::Range<u32>) -> Vec<u8> {
    range.step_by(4).flat_map(u32::to_le_bytes).collect()
}

pub fn buffers_in(path: &Path) -> Vec<(Buffer, Vec<u8>)> {
    let ((header, records), mut found) = (Reader::open(path).unwrap().split(), Vec::new());
    let pass = records.in_order(&header, |held| {
        if let Some(TraceRecord::Buffer(buffer)) = TraceRecord::parse(held.record) {
            found.push((
                buffer,
                held.payload().unwrap().read(0..buffer.size)?.to_vec(),
            ));
        }
        Ok::<(), Error>(())
    });
    pass.unwrap();
    found
}

pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let has_happened = (0..30_000).any(|_| {
        is_so() || {
            std::thread::sleep(Duration::from_millis(2));
            false
        }
    });
    assert!(has_happened, "it never came to {what}");
}

pub fn requests(log: &str, verb: &str) -> Vec<Request> {
    let field = |word: &str| {
        let (name, value) = word.split_once('=')?;
        Some((name.to_owned(), value.parse().ok()?))
    };
    let lines = log.lines().filter(|line| line.starts_with(verb));
    lines
        .map(|line| line.split(' ').filter_map(field).collect())
        .collect()
}

pub struct Board {
    pub lab: Lab,
    pmu: &'static str,
}

impl Board {
    /// Later files replace earlier ones.
    pub fn with_pmu(pmu: &'static str, files: &[(&str, &str)]) -> Option<Self> {
        let board = Self {
            lab: Lab::with_perf()?,
            pmu,
        };
        board.lab.build("fake_tracer", &["-shared", "-fPIC"]);
        board.lab.build("maps_code", &["-fPIE", "-pie"]);
        files.iter().for_each(|(file, text)| board.set(file, text));
        Some(board)
    }

    /// Every CPU has this CoreSight trace unit.
    pub fn new(unit: Files) -> Option<Self> {
        let board = Self::with_pmu("cs_etm", CORESIGHT)?;
        for cpu in online_cpus() {
            unit.iter()
                .for_each(|(file, text)| board.set(&format!("cpu{cpu}/{file}"), text));
        }
        Some(board)
    }

    pub fn pmu_path(&self, file: &str) -> PathBuf {
        self.lab
            .path("sysfs/bus/event_source/devices")
            .join(self.pmu)
            .join(file)
    }

    pub fn set(&self, file: &str, text: &str) {
        let path = self.pmu_path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// `corescope ARGUMENTS`, which the shell splits.
    pub fn command(&self, arguments: &str) -> Command {
        fs::write(self.lab.path("tracer.log"), "").unwrap();
        let script = format!("SYSFS_PATH=sysfs LD_PRELOAD=./fake_tracer exec $0 {arguments}");
        self.lab.shell(&script)
    }

    /// The message with which `ARGUMENTS true` must fail.
    pub fn refusal(&self, arguments: &str) -> String {
        let output = self.command(&format!("{arguments} true")).output().unwrap();
        assert!(
            matches!(output.status.code(), Some(1 | 2)),
            "{arguments}: {}",
            stderr(&output)
        );
        assert!(!self.lab.path("perf.data").exists(), "{arguments}");
        stderr(&output)
    }

    /// The first tracing event of `record ARGUMENTS true`.
    pub fn opened(&self, arguments: &str) -> Request {
        succeed(&mut self.command(&format!("record {arguments} true")));
        self.requests("open").remove(0)
    }

    /// What `record ARGUMENTS true` says, however it ends.
    pub fn remarks(&self, arguments: &str, variables: &[(&str, &str)]) -> String {
        let mut command = self.command(&format!("record {arguments} true"));
        stderr(&command.envs(variables.iter().copied()).output().unwrap())
    }

    pub fn buffers(&self) -> Vec<(Buffer, Vec<u8>)> {
        buffers_in(&self.lab.path("perf.data"))
    }

    /// The lines of `perf script ARGUMENTS`, with single spaces and without the addresses of code.
    pub fn decoded(&self, arguments: &str) -> Vec<String> {
        let is_code = |word: &str| word.len() == 6 && word.starts_with("40100");
        let tidy = |line: &str| {
            let words = line.split_whitespace().filter(|word| !is_code(word));
            words.collect::<Vec<_>>().join(" ")
        };
        let text = self.lab.perf(&format!("script {arguments}"));
        // The two differ in their words for an error, and in what they make of CoreSight.
        if !self.lab.text("report --header-only").contains("cs_etm") && !text.contains("error") {
            let of_trace = |text: &str| {
                Vec::from_iter(text.lines().filter(|it| it.contains("leaf")).map(tidy))
            };
            assert_eq!(
                of_trace(&self.lab.text(&format!("script {arguments}"))),
                of_trace(&text)
            );
        }
        text.lines().map(tidy).collect()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.lab.path("tracer.log")).unwrap()
    }

    pub fn requests(&self, verb: &str) -> Vec<Request> {
        requests(&self.log(), verb)
    }

    /// Records a process that has `code` at `address`, and that waits for [`Session::finish`].
    pub fn start(&self, arguments: &str, code: &Path, address: u64) -> Session<'_> {
        let mut command = self.command(&format!(
            "record {arguments} ./maps_code {} {address}",
            code.display()
        ));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let (mut recorder, mut line) = (command.spawn().unwrap(), String::new());
        BufReader::new(recorder.stdout.take().unwrap())
            .read_line(&mut line)
            .unwrap();
        let Ok(pid) = line.trim().parse() else {
            panic!("{}", stderr(&recorder.wait_with_output().unwrap()));
        };
        Session {
            board: self,
            recorder,
            pid,
        }
    }
}

pub struct Session<'a> {
    board: &'a Board,
    recorder: Child,
    pub pid: u32,
}

impl Session<'_> {
    /// The ring that the process writes to while it is on `cpu`.
    pub fn ring(&self, cpu: u32) -> Ring {
        let is_there = |it: &Request| [-1, cpu.into()].contains(&it["cpu"]);
        let event = self
            .board
            .requests("open")
            .into_iter()
            .rfind(is_there)
            .unwrap();
        let area = self
            .board
            .requests("aux")
            .into_iter()
            .rfind(|it| it["fd"] == event["fd"])
            .unwrap();
        let open = |kind: &str| {
            let path = self.board.lab.path(&format!("{kind}.{}", event["fd"]));
            File::options().read(true).write(true).open(path).unwrap()
        };
        let (mut attr, mut id) = (Attr::default(), SampleId::default());
        attr.sample_type = SampleType::from_bits_retain(event["sample_type"] as u64);
        attr.flags = AttrFlags::SAMPLE_ID_ALL;
        (id.task, id.cpu, id.id) = (
            Some((self.pid, self.pid)),
            Some(cpu),
            Some(event["id"] as u64),
        );
        Ring {
            records: open("ring"),
            area: open("aux"),
            size: area["size"] as u64,
            overwrites: area["overwrite"] == 1,
            head_wraps: self.board.pmu != "cs_etm",
            attr,
            id,
        }
    }

    /// A timestamp from just after the process mapped its code, once the file tells of that.
    pub fn ticks_at_mapping(&self) -> u64 {
        let mut time = None;
        wait_until("the mapping", || {
            if let Ok(reader) = Reader::open(&self.board.lab.path("perf.data")) {
                let (header, records) = reader.split();
                // The file is still being written.
                let _ = records.in_order(&header, |held| {
                    if matches!(Side::parse(held.record), Some(Side::Mmap(it)) if it.path.ends_with(b"/code")) {
                        time = Some(held.time.unwrap_or(0));
                    }
                    Ok::<(), Error>(())
                });
            }
            time.is_some()
        });
        time.unwrap() / TICK + 1
    }

    /// Waits until the recorder has started its events `total` times.
    pub fn wait_for_starts(&self, total: usize) {
        wait_until("a restart", || self.board.requests("enable").len() >= total);
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} {}", self.recorder.id());
        succeed(Command::new("sh").args(["-c", &script]));
    }

    pub fn kill(mut self) {
        self.recorder.kill().unwrap();
        self.recorder.wait().unwrap();
    }

    /// Ends the process, and gives the recorder's remarks.
    pub fn finish(self) -> String {
        let output = self.recorder.wait_with_output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        stderr(&output)
    }
}

pub struct Ring {
    records: File,
    area: File,
    size: u64,
    overwrites: bool,
    /// While it overwrites.
    head_wraps: bool,
    attr: Attr,
    id: SampleId,
}

impl Ring {
    fn word(&self, offset: u64) -> u64 {
        let mut bytes = [0; 8];
        self.records.read_exact_at(&mut bytes, offset).unwrap();
        u64::from_ne_bytes(bytes)
    }

    fn set_word(&self, offset: u64, value: u64) {
        self.records
            .write_all_at(&value.to_ne_bytes(), offset)
            .unwrap();
    }

    /// There is room for about a thousand.
    pub fn tell(&self, record: TraceRecord<'_>) {
        let (mut bytes, head) = (Vec::new(), self.word(DATA_HEAD));
        record.encode(&self.id, &self.attr, Endian::NATIVE, &mut bytes);
        self.records
            .write_all_at(&bytes, self.word(DATA_OFFSET) + head)
            .unwrap();
        self.set_word(DATA_HEAD, head + bytes.len() as u64);
    }

    pub fn tell_of_start(&self) {
        let (pid, tid) = self.id.task.unwrap();
        self.tell(TraceRecord::Start { pid, tid });
    }

    /// One stretch of trace. As with a TMC sink, only its end is kept if the ring lacks room.
    pub fn play(&self, mut trace: &[u8], mut flags: SpanFlags) {
        let head = self.word(AUX_HEAD);
        let unread = head.wrapping_sub(self.word(AUX_TAIL));
        let room = (self.size - 1 - unread.min(self.size - 1)) as usize & !15;
        if !self.overwrites && trace.len() > room {
            (trace, flags) = (&trace[trace.len() - room..], flags | SpanFlags::TRUNCATED);
        }
        let (mut end, mut rest) = (head, trace);
        while !rest.is_empty() {
            let place = end % self.size;
            let part = rest
                .split_off(..rest.len().min((self.size - place) as usize))
                .unwrap();
            self.area.write_all_at(part, place).unwrap();
            end += part.len() as u64;
        }
        if self.overwrites && self.head_wraps {
            end %= self.size;
        }
        flags.set(SpanFlags::OVERWRITE, self.overwrites);
        let offset = if self.overwrites { end } else { head };
        self.tell(TraceRecord::Span(Span::new(
            offset,
            trace.len() as u64,
            flags,
        )));
        self.set_word(AUX_HEAD, end);
    }

    pub fn wait_until_empty(&self) {
        wait_until("an empty ring", || {
            self.word(AUX_TAIL) == self.word(AUX_HEAD)
        });
    }
}
