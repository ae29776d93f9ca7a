//! Hardware trace: its records against perf's dump, and its bytes through every form of file.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::Path;

use corescope_perfdata::auxtrace::coresight::{Protocol, Register, Unit};
use corescope_perfdata::auxtrace::{
    Buffer, CoreSight, CoreSightError, Failure, HardwareId, Info, Kind, Payload, Span, SpanFlags,
    TraceRecord,
};
use corescope_perfdata::{Endian, Error, Header, Reader, Record, RecordType, SampleId};
use corescope_testkit::{have, shared, stdout_of};
use proptest::prelude::*;

use crate::made_up::{self, BOTH_ORDERS, Form, noise};
use crate::support::{Contents, perf, seeded};

const CORESIGHT_FILES: [&str; 4] = [
    "coresight/perf-data/simpleperf-perf_etm.data",
    "coresight/perf-data/simpleperf-perf_kernel.data",
    "coresight/perf-data/simpleperf-perf_with_missing_aux_data.data",
    "coresight/perf-data/simpleperf-perf_with_unformatted_trace.data",
];
const PT_FILE: &str = "intel-pt/quipper-intel_pt-4.14.data";

fn perf_dump(path: &Path) -> String {
    let home = tempfile::tempdir().unwrap();
    let mut report = perf(home.path());
    let output = report.args(["report", "-f", "-D", "-i"]).arg(path).output();
    String::from_utf8_lossy(&output.unwrap().stdout).into_owned()
}

/// As C's `%#x`.
fn hex(number: u64) -> String {
    match number {
        0 => "0".into(),
        _ => format!("{number:#x}"),
    }
}

fn as_perf_dumps(record: TraceRecord<'_>) -> String {
    let signed = |number: Option<u32>| number.map_or(-1, i64::from);
    match record {
        TraceRecord::Buffer(it) => format!(
            "AUXTRACE size: {}  offset: {}  ref: {}  idx: {}  tid: {}  cpu: {}",
            hex(it.size),
            hex(it.offset),
            hex(it.reference),
            it.ring,
            signed(it.tid),
            signed(it.cpu)
        ),
        TraceRecord::Span(it) => {
            let letters = [
                (SpanFlags::TRUNCATED, 'T'),
                (SpanFlags::OVERWRITE, 'O'),
                (SpanFlags::PARTIAL, 'P'),
            ];
            let set = letters.iter().filter(|(flag, _)| it.flags.contains(*flag));
            format!(
                "AUX offset: {} size: {} flags: {} [{}]",
                hex(it.offset),
                hex(it.size),
                hex(it.flags.bits()),
                set.map(|(_, letter)| letter).collect::<String>()
            )
        }
        TraceRecord::HardwareId(id) => format!("AUX_OUTPUT_HW_ID hw_id: {}", hex(id.0)),
        TraceRecord::Start { pid, tid } => format!("ITRACE_START pid: {pid} tid: {tid}"),
        other => panic!("{other:?}"),
    }
}

fn assert_perf_dumps_the_same(path: &Path) {
    let contents = Contents::at(path);
    let records = contents.records.iter().map(|kept| contents.record(kept));
    let mut ours: Vec<_> = records
        .filter_map(TraceRecord::parse)
        .map(as_perf_dumps)
        .collect();
    let dump = perf_dump(path);
    let names = ["AUXTRACE ", "AUX ", "AUX_OUTPUT_HW_ID ", "ITRACE_START "];
    let mut theirs: Vec<_> = (dump.lines())
        .filter_map(|line| Some(line.split_once("PERF_RECORD_")?.1))
        .filter(|line| names.iter().any(|name| line.starts_with(name)))
        .collect();
    ours.sort();
    theirs.sort();
    assert!(!ours.is_empty());
    assert_eq!(ours, theirs, "{path:?}");
}

fn buffers(reader: Reader) -> Vec<(Buffer, Payload)> {
    let (header, mut records) = reader.split();
    let passes = [records.duplicate().unwrap(), records].map(|records| {
        let mut found = Vec::new();
        let pass = records.in_order(&header, |held| {
            if let Some(TraceRecord::Buffer(buffer)) = TraceRecord::parse(held.record) {
                found.push((buffer, held.payload().unwrap()));
            }
            Ok::<(), Error>(())
        });
        pass.unwrap();
        found
    });
    assert_eq!(format!("{:?}", passes[0]), format!("{:?}", passes[1]));
    passes.into_iter().next().unwrap()
}

fn whole(payload: &Payload) -> Vec<u8> {
    payload.read(0..u64::MAX).unwrap().to_vec()
}

#[test]
fn public_records_are_those_that_perf_dumps() {
    let Some(corpus) = shared("corpus").filter(|_| have(&["perf"])) else {
        return;
    };
    for name in CORESIGHT_FILES.into_iter().chain([PT_FILE]) {
        assert_perf_dumps_the_same(&corpus.join(name));
    }
}

#[test]
fn public_settings_are_those_that_perf_dumps() {
    let Some(corpus) = shared("corpus").filter(|_| have(&["perf"])) else {
        return;
    };
    use Register as R;
    let names = [
        ("TRCCONFIGR", R::Config),
        ("TRCTRACEIDR", R::TraceId),
        ("TRCIDR0", R::Idr0),
        ("TRCIDR1", R::Idr1),
        ("TRCIDR2", R::Idr2),
        ("TRCIDR8", R::Idr8),
        ("TRCAUTHSTATUS", R::AuthStatus),
        ("TRCDEVARCH", R::DevArch),
    ];
    for path in CORESIGHT_FILES.map(|name| corpus.join(name)) {
        let info = Reader::open(&path).unwrap().split().0.trace_info.unwrap();
        let (settings, dump) = (CoreSight::parse(&info).unwrap(), perf_dump(&path));
        let dumped = |name: &str| -> Vec<u64> {
            let value = |line: &str| {
                u64::from_str_radix(line.strip_prefix('\t')?.strip_prefix(name)?.trim(), 16).ok()
            };
            dump.lines().filter_map(value).collect()
        };
        let count = settings.units.len() as u64;
        assert_eq!(dumped("Header version"), [settings.version]);
        assert_eq!(
            dumped("PMU type/num cpus"),
            [u64::from(settings.pmu_type) << 32 | count]
        );
        for (name, register) in names {
            let ours = settings
                .units
                .iter()
                .filter_map(|unit| unit.register(register));
            assert_eq!(ours.map(u64::from).collect::<Vec<_>>(), dumped(name));
        }
        assert_eq!(settings.to_info(), info);
    }
}

#[test]
fn public_payloads_and_indexes_agree() {
    let Some(corpus) = shared("corpus") else {
        return;
    };
    for name in CORESIGHT_FILES.into_iter().chain([PT_FILE]) {
        let reader = Reader::open(&corpus.join(name)).unwrap();
        let index = reader.header().features.trace_index().unwrap_or_default();
        let starts = buffers(reader).into_iter().map(|(_, it)| it.position());
        assert!(starts.eq(index.iter().map(|place| place.end)), "{name}");
        assert_eq!(index.is_empty(), name.contains("missing"));
    }
    let piped = Reader::open(&corpus.join("intel-pt/quipper-piped.intel_pt-4.14.data")).unwrap();
    assert_eq!(
        piped.header().trace_info.as_ref().unwrap().kind,
        Kind::INTEL_PT
    );
    let piped = buffers(piped);
    assert!(!piped.is_empty());
    for (_, payload) in piped {
        assert_eq!(*payload.read(0..16).unwrap(), [0x02, 0x82].repeat(8));
    }
}

fn traced_header(endian: Endian) -> Header {
    let plain = made_up::header(endian);
    let mut events = plain.events.to_vec();
    events[0].attr.kind = 8;
    Header::new(endian, events, plain.features)
}

/// Settings, then a round for each of `traces`, between samples.
fn traced(form: Form, endian: Endian, traces: &[Vec<u8>]) -> (Info, Vec<u8>) {
    let (header, info) = (traced_header(endian), Info::new(Kind(99), vec![1, 2]));
    let mut rounds = vec![made_up::record(endian, RecordType::TIME_CONV, &[0; 24])];
    assert!(info.encode(endian, &mut rounds[0]));
    for (at, trace) in (0..).zip(traces) {
        let mut round = made_up::round(&header, 4 * at..4 * at + 2);
        Buffer::new(at as u32, None, Some(1), at).encode_with(trace, endian, &mut round);
        round.extend(made_up::round(&header, 4 * at + 2..4 * at + 4));
        rounds.push(round);
    }
    (info, form.write(&header, &rounds))
}

#[test]
fn payloads_survive_every_form_of_file_and_a_real_pipe() {
    let traces = [8, 5 << 20, 0, 70_000, 3 << 20].map(|size| noise(size as u64, size));
    for (form, endian) in Form::ALL.into_iter().zip(BOTH_ORDERS.into_iter().cycle()) {
        let (info, bytes) = traced(form, endian, &traces);
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, &bytes).unwrap();
        let contents = Contents::at(file.path());
        assert_eq!((contents.samples().len(), &*contents.warnings()), (20, ""));
        let (output, mut input) = std::io::pipe().unwrap();
        let feeder = std::thread::spawn(move || input.write_all(&bytes).unwrap());
        let stream = Reader::from_file(File::from(OwnedFd::from(output)));
        for reader in [stream.unwrap(), Reader::open(file.path()).unwrap()] {
            assert_eq!(reader.header().trace_info.as_ref(), Some(&info));
            let index = reader.header().features.trace_index();
            let found = buffers(reader);
            assert!(found.iter().map(|(_, it)| whole(it)).eq(traces.clone()));
            let places = found
                .iter()
                .map(|(_, it)| it.position() - 48..it.position());
            assert_eq!(index, (!form.pipe).then(|| places.collect()));
        }
        feeder.join().unwrap();
    }
}

#[test]
fn a_cut_payload_gives_what_is_left() {
    let trace = noise(1, 4096);
    let (_, bytes) = traced(Form::FILE, Endian::Little, std::slice::from_ref(&trace));
    let start = buffers(Reader::from_bytes(bytes.clone()).unwrap())[0]
        .1
        .position();
    let cut = &bytes[..start as usize + 1000];
    let found = buffers(Reader::from_bytes(cut.to_vec()).unwrap());
    assert_eq!(
        (found[0].0.size, &*whole(&found[0].1)),
        (4096, &trace[..1000])
    );
    assert_eq!(*found[0].1.read(990..2000).unwrap(), trace[990..1000]);
    assert!(Contents::from_bytes(cut).unwrap().notes.is_damaged());
}

#[test]
fn perf_dumps_what_we_write_in_both_orders() {
    if !have(&["perf"]) {
        return;
    }
    for endian in BOTH_ORDERS {
        let (header, mut round) = (made_up::header(endian), Vec::new());
        let mut id = SampleId::default();
        (id.task, id.time, id.id) = (Some((7, 8)), Some(5), Some(100));
        let mut failure = Failure::default();
        (failure.code, failure.cpu, failure.pid, failure.tid) = (6, Some(2), Some(7), Some(8));
        (failure.ip, failure.time, failure.message) = (0x1234, Some(3_000_000_004), b"Lost");
        let flags = SpanFlags::TRUNCATED | SpanFlags::PARTIAL | SpanFlags::CORESIGHT_RAW;
        let write = |record: TraceRecord<'_>, out: &mut Vec<u8>| {
            record.encode(&id, &header.events[0].attr, endian, out);
            let file = tempfile::NamedTempFile::new().unwrap();
            fs::write(&file, Form::FILE.write(&header, std::slice::from_ref(out))).unwrap();
            file
        };
        write(TraceRecord::Start { pid: 7, tid: 8 }, &mut round);
        write(TraceRecord::Span(Span::new(64, 32, flags)), &mut round);
        let label = HardwareId::of_coresight(0x12, Some(0xabcd));
        assert_perf_dumps_the_same(write(TraceRecord::HardwareId(label), &mut round).path());
        let file = write(TraceRecord::Failure(failure), &mut round);
        let mut script = perf(file.path().parent().unwrap());
        let dump = stdout_of(script.args(["script", "-i"]).arg(file.path()));
        let line = "time 3.000000004 cpu 2 pid 7 tid 8 ip 0x1234 code 6: Lost";
        assert!(dump.contains(line), "{dump}");
    }
}

#[test]
fn labels_follow_their_version() {
    let label = |word| HardwareId(word).coresight();
    assert_eq!(label(0x14), Some((0x14, None)));
    assert_eq!(label(0x0100_00de_adbe_ef01), Some((1, Some(0xdead_beef))));
    assert_eq!(label(0x0700_ab00_0000_026f), Some((0x6f, Some(2))));
    assert_eq!([0x1000_0000_0000_0014, 0, 0x70].map(label), [None; 3]);
}

#[test]
fn the_first_version_has_no_counts_and_later_ones_may_have_more() {
    const ETM3: u64 = 0x3030_3030_3030_3030;
    const ETM4: u64 = 0x4040_4040_4040_4040;
    let parse = |words: &[u64]| CoreSight::parse(&Info::new(Kind::CS_ETM, words.to_vec()));
    let old = parse(&[
        0,
        9 << 32 | 2,
        1,
        ETM3,
        0,
        1,
        0x10,
        3,
        4,
        ETM4,
        5,
        1,
        0x1a,
        3,
        4,
        5,
        6,
        7,
    ])
    .unwrap();
    assert_eq!((old.pmu_type, old.snapshot), (9, true));
    assert_eq!(old.units[0].register(Register::Idr), Some(4));
    assert_eq!(old.units[0].register(Register::Idr0), None);
    assert_eq!((old.units[1].cpu, old.units[1].trace_id()), (5, Some(0x1a)));
    assert_eq!(old.units[1].register(Register::TimestampSource), None);

    let new = parse(&[2, 1, 0, ETM4, 0, 9, 1, 0x8000_0010, 3, 4, 5, 6, 7, 1, 99]).unwrap();
    assert_eq!(new.units[0].trace_id(), Some(0x10));
    assert_eq!(new.units[0].register(Register::TimestampSource), Some(1));

    assert_eq!(parse(&[3, 0, 0]), Err(CoreSightError::Version(3)));
    assert_eq!(parse(&[1, 1, 0, 7, 0]), Err(CoreSightError::Protocol(7)));
    for count in [2, u64::MAX] {
        assert_eq!(
            parse(&[1, 1, 0, ETM3, 0, count, 1, 2, 3, 4]),
            Err(CoreSightError::Incomplete)
        );
    }
}

fn settings() -> impl Strategy<Value = CoreSight> {
    let protocol = prop::sample::select(&[Protocol::Etm3, Protocol::Etm4, Protocol::Ete][..]);
    let unit = (
        any::<u32>(),
        protocol,
        prop::collection::vec(any::<u64>(), 0..12),
    );
    let parts = (
        0..3_u64,
        any::<u32>(),
        any::<bool>(),
        prop::collection::vec(unit, 0..9),
    );
    parts.prop_map(|(version, pmu_type, snapshot, units)| {
        let unit = |(cpu, protocol, mut values): (u32, Protocol, Vec<u64>)| {
            if version == 0 {
                values.truncate(protocol.required());
            }
            Unit::new(cpu, protocol, values)
        };
        CoreSight::new(
            version,
            pmu_type,
            snapshot,
            units.into_iter().map(unit).collect(),
        )
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn settings_come_back_and_cut_ones_are_refused(settings in settings(), cut: prop::sample::Index) {
        for endian in BOTH_ORDERS {
            let mut bytes = Vec::new();
            prop_assert!(settings.to_info().encode(endian, &mut bytes));
            let mut info = Info::parse(Record::at(&bytes, endian).unwrap()).unwrap();
            prop_assert_eq!(&CoreSight::parse(&info).unwrap(), &settings);
            info.words.truncate(cut.index(info.words.len()));
            prop_assert_eq!(CoreSight::parse(&info), Err(CoreSightError::Incomplete));
        }
    }

    #[test]
    fn any_record_that_parses_comes_back(
        kind in prop::sample::select(&[11, 12, 21, 71, 72][..]),
        body in prop::collection::vec(any::<u8>(), 0..130),
    ) {
        for endian in BOTH_ORDERS {
            let bytes = made_up::record(endian, RecordType(kind), &body);
            let Some(record) = TraceRecord::parse(Record::at(&bytes, endian).unwrap()) else {
                prop_assert!(body.len() < 40);
                continue;
            };
            let (attr, mut again) = (&made_up::header(endian).events[0].attr, Vec::new());
            record.encode(&SampleId::default(), attr, endian, &mut again);
            prop_assert_eq!(TraceRecord::parse(Record::at(&again, endian).unwrap()), Some(record));
        }
    }
}
