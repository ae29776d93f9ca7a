//! Writing then reading gives the same records, in order of time.

use corescope_perfdata::{
    Attr, AttrFlags, Comm, Counters, CpuMode, Endian, Event, FileId, Header, KernelSymbol, Mmap,
    ReadFormat, Record, RecordType, Registers, Sample, SampleId, SampleType, Side, Switch,
    TaskChange, Words,
};
use proptest::prelude::*;

use crate::made_up::{self, BOTH_ORDERS, Form, noise};
use crate::support::{Contents, seeded};

#[derive(Clone, Debug)]
pub struct Recording {
    endian: Endian,
    form: Form,
    attrs: Vec<Attr>,
    rounds: Vec<Vec<Entry>>,
}

/// One record, whose every field comes from `pool`.
#[derive(Clone, Debug)]
struct Entry {
    event: usize,
    /// A sample if there is no side record of this number.
    kind: u8,
    delay: u64,
    pool: Pool,
}

#[derive(Clone, Debug)]
struct Pool(Vec<u8>);

impl Pool {
    fn word(&self, index: usize) -> u64 {
        made_up::word(&self.0, 8 * index, Endian::Little)
    }

    fn bytes(&self, index: usize, unit: usize) -> &[u8] {
        &self.0[8 * index..][..unit * (self.word(index) % 9) as usize]
    }

    fn text(&self, index: usize) -> &'static [u8] {
        &b"/some/long/path/name.so"[..(self.word(index) % 24) as usize]
    }
}

fn attr() -> impl Strategy<Value = Attr> {
    (any::<[u64; 6]>(), 0..1_u64 << 25, 0..32_u64).prop_map(|(words, fields, format)| {
        let mut attr = Attr::new(words[0] as u32 % 12, words[1]);
        attr.sample_type =
            SampleType::from_bits_retain(fields) | SampleType::TIME | SampleType::IDENTIFIER;
        attr.read_format = ReadFormat::from_bits_retain(format);
        attr.flags = AttrFlags::from_bits_retain(words[2]) | AttrFlags::SAMPLE_ID_ALL;
        (attr.sample_regs_user, attr.sample_regs_intr) = (words[3], words[4]);
        attr.branch_sample_type = words[5];
        attr
    })
}

pub fn recording() -> impl Strategy<Value = Recording> {
    use prop::{collection::vec, sample::select};
    let entry =
        (0..3_usize, 0..20_u8, 0..190_u64, any::<u64>()).prop_map(|(event, kind, delay, seed)| {
            let pool = Pool(noise(seed, 1024));
            Entry {
                event,
                kind,
                delay,
                pool,
            }
        });
    let parts = (
        select(&BOTH_ORDERS[..]),
        select(&Form::ALL[..]),
        vec(attr(), 1..4),
        vec(vec(entry, 1..12), 0..5),
        any::<bool>(),
    );
    parts.prop_map(|(endian, form, mut attrs, mut rounds, old_style)| {
        // Before `IDENTIFIER`, all events had one layout, with the ID in the middle.
        let shared = (attrs[0].sample_type - SampleType::IDENTIFIER) | SampleType::ID;
        attrs
            .iter_mut()
            .filter(|_| old_style)
            .for_each(|attr| attr.sample_type = shared);
        rounds
            .iter_mut()
            .flatten()
            .for_each(|entry| entry.event %= attrs.len());
        Recording {
            endian,
            form,
            attrs,
            rounds,
        }
    })
}

/// A record may be older than all of the round before it, but no older.
fn time_of(round: usize, entry: &Entry) -> u64 {
    1 + 100 * round as u64 + entry.delay
}

fn id_of(event: usize) -> u64 {
    50 + event as u64
}

fn side(entry: &Entry, endian: Endian) -> Option<Side<'_>> {
    let pool = &entry.pool;
    let [pid, tid, parent_pid, parent_tid] = [0, 1, 2, 3].map(|index| pool.word(index) as u32);
    let (flag, other_flag) = (pool.word(4) & 1 == 1, pool.word(5) & 1 == 1);
    let (number, name) = (pool.word(6), pool.text(7));
    let task = |synthesised| TaskChange {
        pid,
        parent_pid,
        tid,
        parent_tid,
        time: number,
        synthesised,
    };
    Some(match entry.kind {
        0..=2 => {
            let mut mmap = Mmap::new(CpuMode::User, number, pool.word(8), pool.word(9), name);
            (mmap.pid, mmap.tid) = (pid, tid);
            mmap.content_hash = flag.then(|| pool.bytes(10, 2));
            mmap.layout = (number & 1 == 1).then(|| pool.word(12));
            mmap.jit_process = (number & 2 == 2).then(|| corescope_perfdata::JitProcess {
                number: parent_pid,
                inner_pid: parent_tid,
                started_at: pool.word(13),
            });
            mmap.file = match entry.kind {
                0 => FileId::Unknown,
                1 => FileId::BuildId(pool.bytes(11, 2)),
                _ => FileId::Inode {
                    major: parent_pid,
                    minor: parent_tid,
                    inode: pool.word(12),
                    generation: pool.word(13),
                },
            };
            mmap.protection = if other_flag { 1 } else { 5 };
            Side::Mmap(mmap)
        }
        3 => Side::Comm(Comm {
            pid,
            tid,
            name,
            exec: flag,
        }),
        4 => Side::Fork(task(flag)),
        5 => Side::Exit(task(false)),
        6 => Side::Switch(Switch {
            out: flag,
            preempted: other_flag,
            other: (number & 1 == 1).then_some((pid, tid)),
        }),
        7 => Side::KernelSymbol(KernelSymbol {
            address: number,
            length: pid,
            kind: tid as u16,
            removed: flag,
            name,
        }),
        8 => Side::Lost {
            id: number,
            count: pool.word(8),
        },
        9 => Side::LostSamples(number),
        10 => Side::DeferredChain {
            cookie: number,
            chain: Words::new(pool.bytes(8, 8), endian),
        },
        11 => Side::Cgroup {
            id: number,
            path: name,
        },
        _ => return None,
    })
}

/// Storage for the fields of a sample that start with a count.
struct Counted {
    counters: Vec<u8>,
    branches: Vec<u8>,
}

impl Counted {
    fn new(pool: &Pool, endian: Endian) -> Self {
        let body = [&endian.u64_bytes(pool.word(30) % 5)[..], &pool.0].concat();
        let branches = made_up::record(endian, RecordType::SAMPLE, &body);
        Self {
            counters: body,
            branches,
        }
    }
}

fn sample<'a>(
    entry: &'a Entry,
    counted: &'a Counted,
    time: u64,
    attr: &Attr,
    endian: Endian,
) -> Sample<'a> {
    use SampleType as S;
    let pool = &entry.pool;
    let has = |fields| attr.sample_type.intersects(fields);
    let word = |fields, index| has(fields).then(|| pool.word(index));
    let registers = |field, mask: u64, index| {
        let values = Words::new(
            &pool.0[8 * index..][..8 * mask.count_ones() as usize],
            endian,
        );
        let abi = pool.word(index) % 3;
        (has(field) && abi != 0).then(|| Registers::new(abi, mask, values))
    };
    let mut sample = Sample::default();
    sample.misc = pool.word(0) as u16;
    (sample.time, sample.id) = (Some(time), Some(id_of(entry.event)));
    (sample.ip, sample.addr) = (word(S::IP, 1), word(S::ADDR, 2));
    sample.task = word(S::TID, 3).map(|both| (both as u32, (both >> 32) as u32));
    sample.stream_id = word(S::STREAM_ID, 4);
    sample.cpu = word(S::CPU, 5).map(|cpu| cpu as u32);
    sample.period = word(S::PERIOD, 6).map(|period| period >> 16);
    sample.counters =
        Counters::parse(&counted.counters, attr.read_format, endian).filter(|_| has(S::READ));
    sample.chain = has(S::CALLCHAIN).then(|| Words::new(pool.bytes(7, 8), endian));
    sample.raw = has(S::RAW).then(|| &pool.0[..4 + pool.bytes(8, 8).len()]);
    if has(S::BRANCH_STACK) {
        let mut only_branches = attr.clone();
        only_branches.sample_type = S::BRANCH_STACK;
        let record = Record::at(&counted.branches, endian).unwrap();
        sample.branches = Sample::parse(record, &only_branches).unwrap().branches;
    }
    sample.user_registers = registers(S::REGS_USER, attr.sample_regs_user, 9);
    sample.user_stack = has(S::STACK_USER).then(|| pool.bytes(10, 13));
    sample.weight = word(S::WEIGHT | S::WEIGHT_STRUCT, 11);
    (sample.data_source, sample.transaction) = (word(S::DATA_SRC, 12), word(S::TRANSACTION, 13));
    sample.interrupt_registers = registers(S::REGS_INTR, attr.sample_regs_intr, 14);
    (sample.physical_addr, sample.cgroup) = (word(S::PHYS_ADDR, 15), word(S::CGROUP, 16));
    sample.data_page_size = word(S::DATA_PAGE_SIZE, 17);
    sample.code_page_size = word(S::CODE_PAGE_SIZE, 18);
    sample.aux = has(S::AUX).then(|| pool.bytes(19, 8));
    sample
}

impl Recording {
    fn header(&self) -> Header {
        let event = |(index, attr): (usize, &Attr)| {
            let mut event = Event::new(attr.clone(), vec![id_of(index)]);
            event.name = format!("event{index}");
            event
        };
        let events = self.attrs.iter().enumerate().map(event).collect();
        Header::new(self.endian, events, made_up::header(self.endian).features)
    }

    fn encode(&self, entry: &Entry, time: u64, out: &mut Vec<u8>) {
        let (attr, endian) = (&self.attrs[entry.event], self.endian);
        if let Some(side) = side(entry, endian) {
            let mut trailer = SampleId::default();
            (trailer.time, trailer.id) = (Some(time), Some(id_of(entry.event)));
            side.encode(&trailer, attr, endian, out);
        } else {
            let counted = Counted::new(&entry.pool, endian);
            assert!(sample(entry, &counted, time, attr, endian).encode(attr, endian, out));
        }
    }

    pub fn write(&self) -> Vec<u8> {
        let mut rounds = vec![Vec::new(); self.rounds.len()];
        for (round, entry) in self.entries() {
            self.encode(entry, time_of(round, entry), &mut rounds[round]);
        }
        self.form.write(&self.header(), &rounds)
    }

    fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> {
        let rounds = self.rounds.iter().enumerate();
        rounds.flat_map(|(round, entries)| entries.iter().map(move |entry| (round, entry)))
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn records_come_back_equal_and_in_order_of_time(recording in recording()) {
        let contents = Contents::from_bytes(&recording.write()).unwrap();
        let (header, endian) = (recording.header(), recording.endian);
        prop_assert_eq!(contents.warnings(), "");
        prop_assert_eq!(&*contents.header.events, &*header.events);
        prop_assert_eq!(contents.header.features.command_line(), header.features.command_line());

        let mut written: Vec<_> = recording.entries().map(|(round, entry)| (time_of(round, entry), entry)).collect();
        written.sort_by_key(|(time, _)| *time);
        let read: Vec<_> = contents.records.iter().filter(|kept| kept.kind.is_from_kernel()).collect();
        prop_assert_eq!(read.len(), written.len());
        for (kept, (time, entry)) in read.into_iter().zip(written) {
            prop_assert_eq!((kept.time, kept.event), (Some(time), entry.event));
            let (record, attr) = (contents.record(kept), &recording.attrs[entry.event]);
            prop_assert_eq!(Side::parse(record), side(entry, endian));
            if kept.kind == RecordType::SAMPLE {
                let counted = Counted::new(&entry.pool, endian);
                prop_assert_eq!(contents.decode(kept), sample(entry, &counted, time, attr, endian));
            } else {
                prop_assert_eq!(SampleId::parse(record, attr).unwrap().time, Some(time));
            }
        }
    }
}

#[test]
fn a_file_of_many_windows() {
    let header = made_up::header(Endian::NATIVE);
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut rounds = made_up::rounds(&header, 4, 30_000);
    rounds.swap(1, 2);
    std::fs::write(file.path(), Form::FILE.write(&header, &rounds)).unwrap();
    let contents = Contents::at(file.path());
    assert_eq!(contents.warnings(), "");
    assert!(
        contents
            .samples()
            .iter()
            .map(|kept| kept.time.unwrap())
            .eq(1000..121_000)
    );
}

#[test]
fn fields_that_resemble_a_samples_header_are_no_damage() {
    use SampleType as S;
    let endian = Endian::Big;
    let mut events = made_up::header(endian).events[..1].to_vec();
    // Its attr starts with a 9 and the size of its samples.
    events[0].attr.kind = RecordType::SAMPLE.0;
    events[0].attr.sample_type |= S::ADDR
        | S::ID
        | S::STREAM_ID
        | S::CPU
        | S::WEIGHT
        | S::DATA_SRC
        | S::TRANSACTION
        | S::PHYS_ADDR
        | S::CGROUP
        | S::DATA_PAGE_SIZE;
    let attr = events[0].attr.clone();
    let header = Header::new(endian, events, made_up::header(endian).features);
    let round = |time| {
        let (mut trailer, mut out) = (SampleId::default(), Vec::new());
        trailer.time = Some(time);
        Side::LostSamples(0x9_0002_fff8).encode(&trailer, &attr, endian, &mut out);
        out
    };
    let mut sample = Vec::new();
    assert!(Sample::default().encode(&attr, endian, &mut sample));
    assert_eq!(sample.len(), 128);
    for form in Form::ALL {
        let contents = Contents::from_bytes(&form.write(&header, &[round(2), round(1)])).unwrap();
        assert_eq!(contents.warnings(), "");
        assert!(
            contents
                .records
                .iter()
                .filter_map(|kept| kept.time)
                .eq([1, 2])
        );
    }
}
