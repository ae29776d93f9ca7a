//! What the real captures of ETMv3 and PTM do not have.

use corescope_trace::{Config, Etm3Registers};

use crate::listing::assert_opencsd_agrees;
use crate::program::{Program, lines};
use crate::recorder::decode;

const NOP: [u8; 4] = 0xe320_f000_u32.to_le_bytes();
const A32: Program = Program(
    [
        NOP,
        NOP,
        0x1aff_fffc_u32.to_le_bytes(), // 0x1008  bne 0x1000
        NOP,
        NOP,
        0xe12f_ff1e_u32.to_le_bytes(), // 0x1014  bx lr
        NOP,
    ]
    .as_flattened(),
);

const SYNC: &[u8] = &[0, 0, 0, 0, 0, 0x80];
const ETM_START: &[u8] = &[0x08, 0x29, 0x00, 0x10, 0, 0];
const PTM_START: &[u8] = &[0x08, 0x00, 0x10, 0, 0, 0x29];

fn config(etmidr: u32, etmcr: u32) -> Config {
    let mut registers = Etm3Registers::default();
    (registers.etmidr, registers.etmcr) = (etmidr, etmcr);
    (registers.etmtraceidr, registers.etmccer) = (0x10, 0x3000_0000);
    Config::etm3_or_ptm(registers)
}

const ETM: u32 = 0x410c_f250;
const ETM_WITH_SHORT_EXCEPTIONS: u32 = ETM | 1 << 20;
const PTM: u32 = 0x411c_f312;

/// What follows the first trace-on and context.
fn run(config: &Config, packets: &[&[u8]]) -> Vec<String> {
    lines(&decode(config, A32, &[SYNC, &packets.concat()].concat())).split_off(2)
}

#[track_caller]
fn run_with_opencsd(config: &Config, packets: &[&[u8]]) -> Vec<String> {
    assert_opencsd_agrees(config, A32, &[SYNC, &packets.concat()].concat());
    run(config, packets)
}

#[test]
fn etm_has_an_atom_for_each_instruction() {
    let found = run_with_opencsd(
        &config(ETM, 0),
        &[ETM_START, &[0xd4, 0x8a, 0x84, 0x01, 0x84]],
    );
    let atoms: Vec<_> = found.iter().map(|line| &line[2..]).collect();
    let expected = [
        "00-1004 E",
        "04-1008 E",
        "08-100c E",
        "00-1004 E",
        "04-1008 E",
        "08-100c N",
        "0c-1010 N",
        "10-1014 E",
        "14-1018 E",
        "00-1004 E",
    ];
    assert_eq!(atoms, expected);
}

#[test]
fn an_etm_exception_can_cancel_the_last_instruction() {
    let long: &[u8] = &[0x8d, 0x90, 0x80, 0x80, 0x48];
    for (etmidr, address) in [(ETM, long), (ETM_WITH_SHORT_EXCEPTIONS, &[0x8d, 0x50])] {
        const IRQ: u8 = 14 << 1 | 1;
        let config = config(etmidr, 0);
        let found = run_with_opencsd(&config, &[ETM_START, &[0x88], address, &[IRQ, 0x84]]);
        assert_eq!(
            found[1..],
            [
                "1004-1008 E",
                "exception 14 returning to 0x1008",
                "1018-101c E"
            ]
        );
        // OpenCSD 1.3.3 keeps the cancelled instruction.
        let found = run(&config, &[ETM_START, &[0x88], address, &[IRQ | 0x20, 0x84]]);
        assert_eq!(
            found,
            [
                "1000-1004 E",
                "exception 14 returning to 0x1004",
                "1018-101c E"
            ]
        );
    }
}

#[test]
fn etm_data_packets_are_stepped_over() {
    let data: &[u8] = &[
        0x2e, 0x81, 0x01, 0x84, 0x84, 0x84, 0x84, 0x62, 0x7a, 0x04, 0x24, 0x84,
    ];
    let found = run(&config(ETM, 0xc), &[ETM_START, &[0x84], data, &[0x84]]);
    assert_eq!(found, ["1000-1004 E", "1004-1008 E"]);
}

#[test]
fn a_ptm_waypoint_update_gives_the_instructions_before_an_exception() {
    let found = run_with_opencsd(
        &config(PTM, 0),
        &[
            PTM_START,
            &[0x86, 0x72, 0x09],
            &[0x81, 0x50, 14 << 1 | 1, 0x84],
        ],
    );
    assert_eq!(
        found,
        [
            "1000-100c N",
            "100c-1014 E",
            "exception 14 returning to 0x1014",
            "1000-100c E"
        ]
    );
}

#[test]
fn context_ids_and_vmids_are_reported() {
    let found = run_with_opencsd(
        &config(PTM, 0x4000_8000),
        &[PTM_START, &[1, 0], &[0x6e, 0x34, 0x12, 0x3c, 7, 0x84]],
    );
    let context = "context non-secure 32-bit context-id 0x1234";
    assert_eq!(
        found,
        [context, &format!("{context} vmid 0x7"), "1000-100c E"]
    );
}

#[test]
fn old_timestamps_are_in_gray_code() {
    assert_eq!(
        run(&config(0x411c_f301, 0), &[PTM_START, &[0x42, 0b1100]]),
        ["timestamp 8"]
    );
}

#[test]
fn jazelle_is_a_gap() {
    let found = run(
        &config(PTM, 0),
        &[PTM_START, &[0x81, 0xc0, 0x80, 0x80, 0x20, 0x84]],
    );
    assert_eq!(
        found,
        ["1000-100c E", "gap: unsupported instruction set at 0x1000"]
    );
}

#[test]
fn decoding_resumes_at_the_synchronisation_point_after_bad_bytes() {
    for padding in 0..20 {
        let found = run(
            &config(PTM, 0),
            &[
                PTM_START,
                &[0x04, 0x84],
                &vec![0; padding],
                SYNC,
                PTM_START,
                &[0x86],
            ],
        );
        assert_eq!(
            found,
            [
                "gap: bad packet",
                "trace on",
                "context non-secure 32-bit",
                "1000-100c N"
            ]
        );
    }
}

#[test]
fn a_synchronisation_packet_may_have_more_zeros() {
    for padding in 0..20 {
        let found = run(
            &config(PTM, 0),
            &[PTM_START, &[0x84], &vec![0; padding], SYNC, &[0x86]],
        );
        assert_eq!(found, ["1000-100c E", "1000-100c N"], "{padding} more");
    }
}
