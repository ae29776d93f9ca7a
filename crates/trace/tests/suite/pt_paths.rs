//! Intel PT of single-stepped programs. libipt confirms each stream before it judges us.

use std::sync::{Arc, LazyLock};

use corescope_testkit::pt::{Build, Kernel, Libipt, Mapping, Settings, Stream, Walk, trace};
use corescope_trace::{
    Checkpoint, Code, Config, Context, Decoder, Event, GapCause, PtSettings, Space,
};
use tempfile::TempDir;

use crate::exercise::in_threads;
use crate::recorder::{Item, Recorder, decode, decode_in_pieces, events, gaps};

#[derive(Clone)]
struct Files(Arc<[(u64, Vec<u8>)]>);

impl Files {
    fn of(mappings: &[Mapping]) -> Self {
        Self(mappings.iter().map(|it| (it.start, it.bytes())).collect())
    }

    /// The address of each instruction, and the last timestamp that was reported of it or before it.
    fn path(&mut self, items: &[Item]) -> Vec<(u64, u64)> {
        let (mut path, mut now) = (Vec::<(u64, u64)>::new(), 0);
        for (at, item) in items.iter().enumerate() {
            match item {
                Item::Range(range) => {
                    let mut address = range.start;
                    for _ in 0..range.instructions {
                        path.push((address, now));
                        let code = self.bytes(Space(0), address).unwrap();
                        address += range.isa.instruction_size(code).unwrap() as u64;
                    }
                    assert_eq!((address, path[path.len() - 1].0), (range.end, range.last()));
                }
                Item::Event(_, Event::Timestamp(time)) => {
                    now = *time;
                    if at > 0 && matches!(items[at - 1], Item::Range(_)) {
                        path.last_mut().unwrap().1 = now;
                    }
                }
                _ => {}
            }
        }
        path
    }
}

impl Code for Files {
    fn space(&mut self, _: &Context) -> Space {
        Space(0)
    }

    fn bytes(&mut self, _: Space, address: u64) -> Option<&[u8]> {
        let mut files = self.0.iter();
        files.find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..))
    }
}

struct Bench {
    libipt: Libipt,
    walks: Vec<(Build, Walk)>,
    _folder: TempDir,
}

static BENCH: LazyLock<Option<Bench>> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    let kernel = Kernel::new(folder.path());
    let walk = |build| {
        Some((
            build,
            kernel.serve(&Walk::of_winding(folder.path(), build, 1)?, 997),
        ))
    };
    let walks: Vec<_> = [Build::Static, Build::Dynamic, Build::Narrow]
        .into_iter()
        .filter_map(walk)
        .collect();
    walks.first()?;
    Some(Bench {
        libipt: Libipt::new(folder.path())?,
        walks,
        _folder: folder,
    })
});

fn config(settings: &Settings) -> Config {
    let mut pt = PtSettings::default();
    (pt.mtc_period, pt.tsc_per_crystal) = (settings.mtc_period.unwrap_or(0), (250, 3));
    pt.nominal_ratio = 20;
    Config::Pt(pt)
}

#[track_caller]
fn assert_same_path(what: &str, found: impl Iterator<Item = u64>, stream: &Stream) {
    let found: Vec<_> = found.collect();
    let mut pairs = found.iter().zip(&stream.path).enumerate();
    let difference = pairs.find(|(_, (found, true_one))| **found != true_one.0);
    assert!(difference.is_none(), "{what}: {difference:x?}");
    assert_eq!(found.len(), stream.path.len(), "{what}");
}

/// Gives the stream of each program and our decoding of it.
fn check(settings: impl Fn(&Walk) -> Settings) -> Vec<(Stream, Vec<Item>, Files)> {
    let Some(bench) = &*BENCH else {
        return Vec::new();
    };
    let check_one = |(build, walk): &(Build, Walk)| {
        let (settings, mut files) = (settings(walk), Files::of(&walk.mappings));
        let (stream, config) = (trace(walk, &settings), config(&settings));
        assert!(stream.path.len() > 5000);
        let theirs = bench.libipt.path(&stream.bytes, &walk.mappings);
        assert_same_path(&format!("libipt, {build:?}"), theirs.into_iter(), &stream);

        let items = decode(&config, files.clone(), &stream.bytes);
        let causes = gaps(&items)
            .into_iter()
            .filter(|it| it.1 != GapCause::Overflow);
        assert_eq!(causes.collect::<Vec<_>>(), [], "{build:?}");
        assert_same_path(
            &format!("{build:?}"),
            files.path(&items).iter().map(|it| it.0),
            &stream,
        );
        assert!(items == decode_in_pieces(&config, files.clone(), &stream.bytes, 7));
        for (threads, chunk_size) in [(2, 1500), (5, 4099)] {
            let chunks = in_threads(
                &[(config, files.clone(), &stream.bytes)],
                threads,
                chunk_size,
            );
            assert!(
                chunks.iter().flat_map(|it| &it.1).eq(&items),
                "{build:?}, {threads} threads"
            );
        }
        (stream, items, files)
    };
    bench.walks.iter().map(check_one).collect()
}

fn count(items: &[Item], is_it: impl Fn(&Event) -> bool) -> usize {
    events(items).filter(|it| is_it(&it.1)).count()
}

#[test]
fn user_space_as_perf_records_it() {
    for (_, items, _) in check(|_| Settings::default()) {
        assert!(count(&items, |it| matches!(it, Event::TraceOff { .. })) > 5);
    }
}

#[test]
fn through_the_kernel_with_frequent_psbs() {
    let settings = Settings {
        filter: Settings::ALL,
        psb_period: 300,
        ..Settings::default()
    };
    for (_, items, _) in check(|_| settings.clone()) {
        assert!(count(&items, |it| matches!(it, Event::Interrupt { .. })) > 5);
        assert_eq!(count(&items, |it| *it == Event::TraceOn), 1);
    }
}

#[test]
fn without_compression_or_timing() {
    check(|_| Settings {
        compresses_returns: false,
        has_long_addresses: true,
        mtc_period: None,
        psb_period: 1000,
        ..Settings::default()
    });
}

#[test]
fn with_long_tnts_and_deferred_tips() {
    for most_choices in [6, 47] {
        check(|_| Settings {
            defers_tips: true,
            filter: Settings::ALL,
            psb_period: 700,
            most_choices,
            ..Settings::default()
        });
    }
}

#[test]
fn with_overflows() {
    let settings = Settings {
        overflow_period: Some(1409),
        psb_period: 500,
        ..Settings::default()
    };
    for (_, items, _) in check(|_| settings.clone()) {
        assert!(gaps(&items).len() > 3);
    }
}

#[test]
fn with_transactions() {
    use corescope_trace::Transaction::*;
    let settings = Settings {
        transaction_period: Some(211),
        filter: Settings::ALL,
        psb_period: 400,
        ..Settings::default()
    };
    for (_, items, _) in check(|_| settings.clone()) {
        let [started, committed, failed] = [Start, Commit, Failure]
            .map(|step| count(&items, |it| *it == Event::Transaction(step)));
        assert!(committed > 0 && failed > 0);
        assert_eq!(started, committed + failed);
    }
}

#[test]
fn with_a_filter_for_the_program_alone() {
    check(|walk| Settings {
        filter: walk.mappings[0].start..walk.mappings[0].start + walk.mappings[0].size,
        psb_period: 600,
        ..Settings::default()
    });
}

#[test]
fn each_kind_of_timing_packet_brings_the_time_closer() {
    // The greatest error of a timestamp, in ticks of the TSC. One `MTC` of period 3 takes 667.
    for (mtc_period, counts_cycles, most_error) in [
        (Some(3), false, 667),
        (Some(9), false, 42_667),
        (Some(3), true, 3),
        (Some(9), true, 3),
        (None, true, 3),
    ] {
        let settings = Settings {
            psb_period: 900,
            filter: Settings::ALL,
            mtc_period,
            counts_cycles,
            ..Settings::default()
        };
        for (stream, items, mut files) in check(|_| settings.clone()) {
            let (path, mut dated) = (files.path(&items), 0);
            let mut done = 0;
            for pair in items.windows(2) {
                if let Item::Range(range) = pair[0] {
                    done += range.instructions as usize;
                    if let Item::Event(_, Event::Timestamp(time)) = pair[1] {
                        let truth = stream.path[done - 1].1;
                        assert!(
                            truth.abs_diff(time) <= most_error,
                            "{settings:?}: {time} for {truth}"
                        );
                        dated += 1;
                    }
                }
            }
            assert!(dated > 0 && path.is_sorted_by_key(|it| it.1));
        }
    }
}

/// As intel/libipt #64 asks.
#[test]
fn without_return_compression_a_missing_library_costs_only_its_own_part() {
    let Some(bench) = &*BENCH else { return };
    let walk = &bench.walks[1].1;
    let settings = Settings {
        compresses_returns: false,
        ..Settings::default()
    };
    let is_libc = |it: &&Mapping| it.path.to_string_lossy().contains("libc.so");
    let libc = walk
        .mappings
        .iter()
        .find(is_libc)
        .map(|it| it.start..it.start + it.size)
        .unwrap();
    let others: Vec<_> = walk
        .mappings
        .iter()
        .filter(|it| !is_libc(it))
        .cloned()
        .collect();
    let (mut stream, mut files) = (trace(walk, &settings), Files::of(&others));
    let items = decode(&config(&settings), files.clone(), &stream.bytes);
    for (_, cause, address) in gaps(&items) {
        assert!(cause == GapCause::MissingCode && libc.contains(&address.unwrap()));
    }
    stream.path.retain(|it| !libc.contains(&it.0));
    assert_same_path(
        "the rest",
        files.path(&items).iter().map(|it| it.0),
        &stream,
    );
    assert!(count(&items, |it| matches!(it, Event::Skipped(_))) > 100);
}

#[test]
fn damage_costs_no_more_than_the_way_to_the_next_psb() {
    let settings = Settings {
        psb_period: 500,
        ..Settings::default()
    };
    for (mut stream, items, mut files) in check(|_| settings.clone()) {
        let starts: Vec<_> =
            corescope_trace::sync_points(&config(&settings), &stream.bytes).collect();
        // After the `PSB` itself, no packet starts so.
        stream.bytes[starts[1] + 16] = 0xad;
        let damaged = decode(&config(&settings), files.clone(), &stream.bytes);
        assert_eq!(
            gaps(&damaged)
                .iter()
                .map(|it| (it.0, it.1))
                .collect::<Vec<_>>(),
            [(starts[1] as u64 + 16, GapCause::BadPacket)]
        );
        let mut after_resuming = |items: &[Item]| {
            let is_sync =
                |it: &Item| matches!(it, Item::Event(at, Event::Sync) if *at == starts[2] as u64);
            Vec::from_iter(
                files
                    .path(&items[items.iter().position(is_sync).unwrap()..])
                    .iter()
                    .map(|it| it.0),
            )
        };
        assert!(after_resuming(&damaged) == after_resuming(&items));
    }
}

/// Or else each thread's work would be done again. As intel/libipt #36 asks.
#[test]
fn a_decoder_that_starts_at_a_psb_comes_to_the_state_of_one_that_did_not() {
    let Some(bench) = &*BENCH else { return };
    let walk = &bench.walks[0].1;
    for counts_cycles in [false, true] {
        let settings = Settings {
            psb_period: 2000,
            counts_cycles,
            ..Settings::default()
        };
        let (bytes, config) = (trace(walk, &settings).bytes, config(&settings));
        let state = |start: usize, end: usize| {
            let mut decoder = Decoder::new(&config);
            decoder.restore(Checkpoint::fresh(&config, start as u64));
            let (code, items) = (Files::of(&walk.mappings), Vec::new());
            decoder.feed(&bytes[start..end], &mut Recorder { code, items });
            decoder.checkpoint()
        };
        let starts: Vec<_> = corescope_trace::sync_points(&config, &bytes).collect();
        for pair in starts[1..].windows(2) {
            assert_eq!(state(pair[0], pair[1]), state(0, pair[1]));
        }
    }
}
