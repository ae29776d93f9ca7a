//! ETMv4 and ETE, one feature at a time.

use corescope_trace::encode::Etm4Encoder;
use corescope_trace::{Code, Config, Context, Decoder, GapCause, Space, sync_points};

use crate::listing::assert_opencsd_agrees;
use crate::program::{BASE, LOOP, Program, lines};
use crate::recorder::{Recorder, decode, gaps, ranges};

fn etm4() -> Config {
    Config::Etm4(Etm4Encoder::registers(0x10))
}

fn ete(deepest_speculation: u32) -> Config {
    let mut registers = Etm4Encoder::registers(0x10);
    registers.trcidr0 |= 0x1_8000;
    registers.trcidr8 = deepest_speculation;
    Config::Ete(registers)
}

fn encoded(write: impl FnOnce(&mut Etm4Encoder) -> &mut Etm4Encoder) -> Vec<u8> {
    write(
        Etm4Encoder::default()
            .sync()
            .context(0, None, None)
            .address(BASE),
    )
    .bytes
    .clone()
}

/// What follows the first context.
fn run(config: &Config, write: impl FnOnce(&mut Etm4Encoder) -> &mut Etm4Encoder) -> Vec<String> {
    lines(&decode(config, LOOP, &encoded(write))).split_off(1)
}

#[test]
fn an_exception_ends_a_range_at_its_return_address() {
    let found = run(&etm4(), |trace| {
        trace
            .atoms("E")
            .exception(14, 0x1024)
            .address(0x102c)
            .atoms("E")
            .exception_return()
            .address(0x1024)
            .atoms("N")
    });
    let expected = [
        "1000-1008 E",
        "1020-1024 E",
        "exception 14 returning to 0x1024",
        "102c-1030 E",
        "exception return",
        "1024-1028 N",
    ];
    assert_eq!(found, expected);
}

#[test]
fn an_exception_can_give_the_target_of_the_branch_before_it() {
    let bytes = encoded(|trace| {
        trace
            .atoms("EEE")
            .raw(&[0x06, 0x40 | 14 << 1])
            .address(0x1008)
    });
    assert_eq!(
        lines(&decode(&etm4(), LOOP, &bytes))[3..],
        ["102c-1030 E", "exception 14 returning to 0x1008"]
    );
    assert_opencsd_agrees(&etm4(), LOOP, &bytes);
}

#[test]
fn a_context_keeps_the_ids_that_it_does_not_restate() {
    let found = run(&etm4(), |trace| {
        trace.context(1, Some(7), Some(9)).context(0, None, Some(3))
    });
    let expected = [
        "context EL1 non-secure 64-bit context-id 0x7 vmid 0x9",
        "context EL0 non-secure 64-bit context-id 0x7 vmid 0x3",
    ];
    assert_eq!(found, expected);
}

#[test]
fn timestamps_keep_their_high_bits_and_cycle_counts_add_the_threshold() {
    let found = run(&etm4(), |trace| {
        trace
            .sync_with(0, 100)
            .timestamp(1 << 63 | 5)
            .raw(&[0x02, 0x09])
            .cycles(300, None)
    });
    let time = |low: u64| format!("timestamp {}", 1 << 63 | low);
    assert_eq!(found, [time(5), time(9), "cycles 400".into()]);
}

#[test]
fn a_q_element_is_a_range_only_if_its_path_is_certain() {
    let found = run(&ete(0), |trace| {
        trace.q(2, 0x1020).q(1, 0x1024).q(3, 0x1008).atoms("E")
    });
    assert_eq!(
        found,
        [
            "1000-1008 E",
            "1020-1024 E",
            "unknown path from 0x1024 to 0x1008 of 3 instructions",
            "1008-100c E"
        ]
    );
}

#[test]
fn a_source_address_passes_the_branches_before_it() {
    let found = run(&ete(0), |trace| {
        trace
            .atoms("E")
            .source_address(0x102c)
            .address(0x1008)
            .source_address(0x1008)
            .atoms("E")
    });
    assert_eq!(
        found,
        ["1000-1008 E", "1020-1030 E", "1008-100c E", "1000-1008 E"]
    );
}

#[test]
fn each_short_cancel_adds_its_atoms_first() {
    for (header, atoms, expected) in [
        (0x31, "E", "EN"),
        (0x32, "", "EN"),
        (0x33, "E", "EE"),
        (0x35, "EE", "EN"),
        (0x39, "ENE", "EE"),
    ] {
        let found = run(&ete(16), |trace| {
            trace.atoms(atoms).raw(&[header]).commit(2)
        });
        let taken: String = found
            .iter()
            .map(|line| line.chars().last().unwrap())
            .collect();
        assert_eq!(taken, expected, "{header:#x}");
    }
}

#[test]
fn a_timestamp_outlives_the_cancelled_instructions_around_it() {
    let found = run(&ete(16), |trace| {
        trace
            .atoms("EE")
            .timestamp(5)
            .context(1, None, None)
            .atoms("E")
            .cancel(2)
            .atoms("N")
            .commit(2)
    });
    assert_eq!(found, ["1000-1008 E", "timestamp 5", "1020-1028 N"]);
}

#[test]
fn commits_of_elements_from_before_the_start_are_no_error() {
    let mut trace = Etm4Encoder::default();
    trace
        .sync_with(3, 0)
        .context(0, None, None)
        .address(BASE)
        .atoms("EE")
        .commit(4);
    assert_eq!(
        lines(&decode(&ete(16), LOOP, &trace.bytes))[1..],
        ["1000-1008 E"]
    );
}

#[test]
fn a_commit_of_nothing_is_a_gap() {
    assert_eq!(
        run(&ete(16), |trace| trace.atoms("E").commit(2).atoms("E")),
        ["gap: bad sequence of packets"]
    );
}

#[test]
fn an_overflow_loses_the_path_until_the_next_address() {
    let found = run(&etm4(), |trace| {
        trace
            .atoms("E")
            .overflow()
            .atoms("E")
            .address(0x1008)
            .atoms("N")
    });
    assert_eq!(found, ["1000-1008 E", "gap: trace overflow", "1008-100c N"]);
}

#[test]
fn missing_code_is_a_gap_at_the_packet_that_needed_it() {
    let before = encoded(|trace| trace.atoms("E").atoms("E"));
    let bytes = encoded(|trace| {
        trace
            .atoms("E")
            .atoms("E")
            .atoms("E")
            .atoms("EE")
            .address(BASE)
            .atoms("E")
            .raw(&[0x70; 20])
    });
    let items = decode(&etm4(), Program(&LOOP.0[..0x2c]), &bytes);
    assert_eq!(
        gaps(&items),
        [(before.len() as u64, GapCause::MissingCode, Some(0x102c))]
    );
    assert_eq!(lines(&items).last().unwrap(), "1000-1008 E");
    assert_eq!(
        run(&etm4(), |trace| trace.address(0x1030).atoms("E")),
        ["1030-1034 E", "gap: missing code at 0x1034"]
    );
}

#[test]
fn an_indirect_branch_without_a_target_is_a_gap() {
    assert_eq!(
        run(&etm4(), |trace| trace.atoms("EEEEE"))[3..],
        ["gap: missing branch target at 0x1030"]
    );
}

#[test]
fn decoding_resumes_at_the_synchronisation_point_after_bad_bytes() {
    // The last two swallow the first zeros of that point.
    for damage in [
        &[0x08, 0xff, 0x08][..],
        &[0x00, 0x13],
        &[0; 40],
        &[0x9d],
        &[0x9a, 0x01],
    ] {
        let found = run(&etm4(), |trace| {
            trace
                .atoms("E")
                .raw(damage)
                .sync()
                .context(0, None, None)
                .address(0x1008)
                .atoms("N")
        });
        assert_eq!(
            found,
            [
                "1000-1008 E",
                "gap: bad packet",
                "context EL0 non-secure 64-bit",
                "1008-100c N"
            ],
            "{damage:x?}"
        );
    }
}

#[test]
fn a_cut_packet_at_the_end_is_a_gap() {
    assert_eq!(
        run(&etm4(), |trace| trace.raw(&[0x9a, 1, 2])),
        ["gap: truncated packet"]
    );
}

#[test]
fn atoms_for_loads_and_stores_are_refused_and_not_misread() {
    let mut registers = Etm4Encoder::registers(0x10);
    (registers.trcidr0, registers.trcconfigr) = (registers.trcidr0 | 6, 7);
    let items = decode(
        &Config::Etm4(registers),
        LOOP,
        &encoded(|trace| trace.atoms("EE")),
    );
    assert_eq!(lines(&items), ["gap: data trace is not decoded"]);
}

#[test]
fn sync_points_are_where_their_packets_start() {
    let mut trace = Etm4Encoder::default();
    let second = trace.raw(&[0xff, 0, 0]).sync().atoms("E").bytes.len();
    assert_eq!(
        sync_points(&etm4(), &trace.sync().bytes).collect::<Vec<_>>(),
        [3, second]
    );
}

#[test]
fn skipped_bytes_are_one_packet_however_many_they_are() {
    let (mut decoder, mut recorder) = (
        Decoder::new(&etm4()),
        Recorder {
            code: LOOP,
            items: Vec::new(),
        },
    );
    decoder.feed(
        &Etm4Encoder::default().raw(&[0xf7; 100]).sync().bytes,
        &mut recorder,
    );
    assert_eq!((decoder.packets(), recorder.items), (3, vec![]));
}

/// Process 1 runs the loop, process 2 has the same code 8 bytes lower, and both give it a byte
/// at a time.
#[derive(Default)]
struct TwoProcesses {
    reads: usize,
}

impl Code for TwoProcesses {
    fn space(&mut self, context: &Context) -> Space {
        Space(context.context_id.unwrap_or(1).into())
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        self.reads += 1;
        LOOP.0
            .get((address - BASE + 8 * (space.0 - 1)) as usize..)?
            .get(..1)
    }
}

#[test]
fn each_space_has_its_own_blocks_which_outlast_a_reset() {
    let bytes = encoded(|trace| {
        trace
            .atoms("E")
            .address(BASE)
            .context(0, Some(2), None)
            .atoms("N")
    });
    let (mut decoder, mut recorder) = (
        Decoder::new(&etm4()),
        Recorder {
            code: TwoProcesses::default(),
            items: Vec::new(),
        },
    );
    decoder.feed(&bytes, &mut recorder);
    let reads = recorder.code.reads;
    decoder.reset();
    decoder.feed(&[0xf7], &mut recorder);
    decoder.feed(&bytes, &mut recorder);
    let ends: Vec<_> = ranges(&recorder.items)
        .iter()
        .map(|range| range.end)
        .collect();
    assert_eq!(
        (ends, recorder.code.reads),
        (vec![0x1008, 0x1004, 0x1008, 0x1004], reads)
    );
    assert_eq!(decoder.offset(), 2 * bytes.len() as u64 + 1);
}

#[test]
fn endless_code_without_a_branch_is_a_gap() {
    let items = decode(
        &etm4(),
        Program(&vec![0; 8 << 20]),
        &encoded(|trace| trace.atoms("E")),
    );
    assert_eq!(
        lines(&items)[1..],
        ["gap: the code does not match the trace at 0x1000"]
    );
}

#[test]
fn a_full_cache_starts_over_and_loses_nothing() {
    const BLOCKS: usize = (1 << 20) + 100;
    let jumps_to_next = 0x1400_0001_u32.to_le_bytes().repeat(BLOCKS);
    let items = decode(
        &etm4(),
        Program(&jumps_to_next),
        &encoded(|trace| trace.atoms(&"E".repeat(BLOCKS))),
    );
    assert!(
        ranges(&items)
            .iter()
            .map(|range| range.start)
            .eq((BASE..).step_by(4).take(BLOCKS))
    );
}
