//! Reading a whole recording into memory, and asking perf about it.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;

use corescope_perfdata::{Error, Header, Notes, Reader, Record, RecordType, Sample};
use corescope_testkit::stdout_of;
use proptest::test_runner::{Config, RngSeed};

/// All that a recording gave.
pub struct Contents {
    pub header: Header,
    pub records: Vec<Kept>,
    pub notes: Notes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kept {
    pub kind: RecordType,
    pub event: usize,
    pub time: Option<u64>,
    pub bytes: Vec<u8>,
}

/// What `perf script` prints a line for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Line {
    pub time: u64,
    pub tid: u32,
    pub event: String,
    pub period: u64,
}

impl Contents {
    pub fn of(reader: Result<Reader, Error>) -> Result<Self, Error> {
        let (header, stream) = reader?.split();
        let mut records = Vec::new();
        let notes = stream.in_order(&header, |held| {
            records.push(Kept {
                kind: held.record.kind,
                event: held.event,
                time: held.time,
                bytes: held.record.bytes.to_vec(),
            });
            Ok::<(), Error>(())
        })?;
        Ok(Self {
            header,
            records,
            notes,
        })
    }

    pub fn at(path: &Path) -> Self {
        Self::of(Reader::open(path)).unwrap_or_else(|error| panic!("{path:?}: {error}"))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        Self::of(Reader::from_bytes(bytes.to_vec()))
    }

    /// Reads from a real pipe, which is fed `step` bytes at a time.
    pub fn piped(bytes: &[u8], step: usize) -> Result<Self, Error> {
        let (output, mut input) = std::io::pipe().unwrap();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                bytes
                    .chunks(step)
                    .try_for_each(|part| input.write_all(part))
            });
            Self::of(Reader::from_file(File::from(OwnedFd::from(output))))
        })
    }

    pub fn samples(&self) -> Vec<&Kept> {
        let all = self.records.iter();
        all.filter(|kept| kept.kind == RecordType::SAMPLE).collect()
    }

    pub fn record<'a>(&self, kept: &'a Kept) -> Record<'a> {
        Record::at(&kept.bytes, self.header.endian).unwrap()
    }

    pub fn decode<'a>(&self, kept: &'a Kept) -> Sample<'a> {
        Sample::parse(self.record(kept), &self.header.events[kept.event].attr).unwrap()
    }

    pub fn warnings(&self) -> String {
        self.notes.messages().join("\n")
    }

    /// A line for each sample or, if it has counter values, for each of those that grew.
    pub fn lines(&self) -> Vec<Line> {
        let events = &self.header.events;
        let (mut lines, mut totals) = (Vec::new(), HashMap::new());
        for kept in self.samples() {
            let sample = self.decode(kept);
            let line = |event: usize, period| Line {
                time: sample.time.unwrap(),
                tid: sample.task.unwrap().1,
                event: events[event].name.clone(),
                period,
            };
            let Some(counters) = sample.counters else {
                let fixed = events[kept.event].attr.sample_period;
                lines.push(line(kept.event, sample.period.unwrap_or(fixed)));
                continue;
            };
            for counter in counters.iter() {
                let id = counter.id.unwrap();
                let growth = counter.value - totals.insert(id, counter.value).unwrap_or(0);
                lines.extend((growth > 0).then(|| line(events.index_of_id(id).unwrap(), growth)));
            }
        }
        lines
    }
}

/// The lines of perf's output that hold `TID [CPU] TIME: PERIOD EVENT:`.
pub fn parse_script(text: &str) -> Vec<Line> {
    let parse = |line: &str| {
        let words: Vec<&str> = line.split_whitespace().collect();
        let at = words.iter().position(|word| word.ends_with(':'))?;
        Some(Line {
            time: words[at].replace(['.', ':'], "").parse().ok()?,
            tid: words[..at]
                .iter()
                .rev()
                .find_map(|word| word.parse().ok())?,
            period: words.get(at + 1)?.parse().ok()?,
            event: words.get(at + 2)?.strip_suffix(':')?.to_owned(),
        })
    };
    text.lines().filter_map(parse).collect()
}

/// perf, kept away from the user's configuration and build-ID cache.
pub fn perf(folder: &Path) -> Command {
    let mut command = Command::new("perf");
    command.current_dir(folder).env("HOME", folder);
    command
}

/// The samples that perf finds in `path`.
pub fn perf_lines(path: &Path, pipe_mode: bool) -> Vec<Line> {
    let mut script = perf(path.parent().unwrap());
    script.args(["script", "--ns", "-F", "tid,time,period,event", "-i"]);
    if pipe_mode {
        script.arg("-").stdin(File::open(path).unwrap());
    } else {
        script.arg(path);
    }
    parse_script(&stdout_of(&mut script))
}

/// Samples with one time may come in any order.
pub fn sorted(mut lines: Vec<Line>) -> Vec<Line> {
    lines.sort();
    lines
}

/// The same cases on every run, unless `PROPTEST_RNG_SEED` and `PROPTEST_CASES` ask for others.
pub fn seeded() -> Config {
    let mut config = Config {
        failure_persistence: None,
        ..Config::default()
    };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}
