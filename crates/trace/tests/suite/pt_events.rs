//! Intel PT by hand, for what no stepped program does.

use corescope_testkit::pt::PtPackets;
use corescope_trace::{Code, Config, Context, GapCause, Packets, PtSettings, Space};

use crate::recorder::{Item, decode, decode_in_pieces, gaps};

const START: u64 = 0x1000;

#[derive(Clone, Copy)]
struct Bytes<'a>(&'a [u8]);

impl Code for Bytes<'_> {
    fn space(&mut self, _: &Context) -> Space {
        Space(0)
    }

    /// In pieces of three, so that instructions lie across them.
    fn bytes(&mut self, _: Space, address: u64) -> Option<&[u8]> {
        self.0
            .get(address.checked_sub(START)? as usize..)?
            .chunks(3)
            .next()
    }
}

/// What follows the start of the trace at the first instruction of `code`.
fn story(bits: u32, code: &[u8], write: impl Fn(&mut PtPackets) -> &mut PtPackets) -> String {
    let (mut packets, config) = (PtPackets::default(), Config::Pt(PtSettings::default()));
    write(packets.psb().psb_end().mode(bits).enable(START));
    let items = decode(&config, Bytes(code), &packets.bytes);
    assert_eq!(
        items,
        decode_in_pieces(&config, Bytes(code), &packets.bytes, 1)
    );
    let line = |item: &Item| match item {
        Item::Range(it) => format!(
            "{:x}-{:x} {:?}{}",
            it.start,
            it.end,
            it.kind,
            if it.taken { "" } else { "?" }
        ),
        Item::Event(_, event) => event.to_string(),
    };
    items[3..].iter().map(line).collect::<Vec<_>>().join("; ")
}

#[test]
fn an_endless_loop_is_left_by_an_interrupt_and_by_nothing_else() {
    // nop; jmp to the next; nop; jmp to the start
    let code = [0x90, 0xeb, 0x00, 0x90, 0xeb, 0xfa];
    assert_eq!(
        story(64, &code, |it| it.fup(0x1004).disable(None)),
        "1000-1003 Jump; 1003-1004 Plain; reached 0x1004; interrupt at 0x1004; trace off"
    );
    assert_eq!(
        story(64, &code, |it| it.tnt(&[true])),
        "reached 0x1000; gap: the code does not match the trace at 0x1001; skipped 1 bytes"
    );
    assert!(story(64, &code, |it| it.fup(0x2000)).contains("gap: the code does not match"));
}

#[test]
fn a_return_that_is_not_compressed_still_takes_its_entry() {
    // A retpoline: call thunk; syscall; thunk: call on; int3; on: ret; target: ret
    let code = [
        0xe8, 2, 0, 0, 0, 0x0f, 0x05, 0xe8, 1, 0, 0, 0, 0xcc, 0xc3, 0xc3,
    ];
    assert_eq!(
        story(64, &code, |it| it.tip(0x100e).tnt(&[true]).disable(None)),
        "1000-1005 Call; 1007-100c Call; 100d-100e Return; 100e-100f Return; 1005-1007 SystemCall; trace off"
    );
}

#[test]
fn far_calls_and_a_call_of_the_next_instruction_leave_no_entry() {
    // call f; syscall; f: call next; lcall *(%rax); ret; lret
    let code = [
        0xe8, 2, 0, 0, 0, 0x0f, 0x05, 0xe8, 0, 0, 0, 0, 0xff, 0x18, 0xc3, 0xcb,
    ];
    let text = story(64, &code, |it| {
        it.tip(0x100f).tip(0x100e).tnt(&[true]).disable(None)
    });
    assert!(
        text.ends_with(
            "100f-1010 Return; reached 0x100e; 100e-100f Return; 1005-1007 SystemCall; trace off"
        ),
        "{text}"
    );
}

#[test]
fn the_mode_decides_the_lengths() {
    // In 16 bits, two bytes of immediate and then `jmp *%ax`. In 32, four and then `ret`.
    let code = [0xb8, 0, 0, 0xff, 0xe0, 0xc3];
    assert_eq!(
        story(16, &code, |it| it.mode(32).tip(START).disable(None)),
        "1000-1005 IndirectJump; 1000-1006 Return; trace off"
    );
}

#[test]
fn contradictions_are_gaps_that_end_at_the_next_address() {
    // jz to the next; ret; (bad)
    let code = [0x74, 0x00, 0xc3, 0x06, 0x06];
    assert_eq!(
        story(64, &code, |it| it
            .tip(0x1002)
            .tnt(&[true])
            .tip(0x1003)
            .tip(0x9000)
            .disable(None)),
        "reached 0x1000; gap: the code does not match the trace at 0x1000; trace on; reached 0x1002; \
         1002-1003 Return; gap: missing branch target at 0x1003; skipped 1 bytes; trace on; reached 0x1003; \
         gap: the code does not match the trace at 0x1003; trace on; reached 0x9000; gap: missing code at 0x9000"
    );
}

#[test]
fn events_come_at_their_instructions() {
    // nop; ptwrite %rax; nop; mwait; syscall
    let code = [
        0x90, 0xf3, 0x48, 0x0f, 0xae, 0xe0, 0x90, 0x0f, 0x01, 0xc9, 0x0f, 0x05,
    ];
    let text = story(64, &code, |it| {
        it.ptwrite(7, 8, true).fup(0x1001).ptwrite(8, 4, false);
        it.block(4, 8, &[(0, 0x1006)])
            .block(5, 4, &[(2, 30)])
            .block_end(true)
            .fup(0x1006);
        it.mwait(0x20, 1)
            .power_entry(2, 0)
            .halt(true)
            .fup(0x1007)
            .power_exit(0, 2, 1)
            .cbr(9);
        it.pip(0x5000, true).disable(None)
    });
    assert_eq!(
        text,
        "1000-1001 Plain; reached 0x1001; ptwrite 0x7; reached 0x1001; ptwrite 0x8; pebs 4.0 0x1006; pebs 5.2 0x1e; \
         1001-1006 Plain; reached 0x1006; pebs end; 1006-1007 Plain; reached 0x1007; mwait hints 0x20 extensions 0x1; \
         sleep in state 2.0; execution stop; reached 0x1007; wake from state 0 deepest 2 reasons 0x1; reached 0x1007; \
         core to bus ratio 9; page table 0x5000 of a guest; 1007-100c SystemCall; trace off"
    );
}

#[test]
fn a_trigger_takes_a_fup_only_if_it_says_so() {
    const HAS_IP: u8 = 0x80;
    const HAS_COUNT: u8 = 0x40;
    let text = story(64, &[0x90, 0x90, 0x90, 0xc3], |it| {
        it.put(&[0xd9, 0, 0x1a], 0, 0);
        it.put(&[0xd9, HAS_IP | HAS_COUNT, 0x1a], 0, 2).fup(0x1001);
        it.put(&[0xd9, HAS_COUNT, 0xa1], 0x0102, 2);
        it.fup(0x1003).disable(None)
    });
    assert_eq!(
        text,
        "1000-1001 Plain; reached 0x1001; 1001-1003 Plain; reached 0x1003; interrupt at 0x1003; trace off"
    );
}

#[test]
fn event_trace_gives_the_vector_and_is_no_branch() {
    let text = story(64, &[0x90, 0xfb, 0x90, 0xc3], |it| {
        it.mode(64).fup(0x1002).put(&[0x02, 0x53, 0], 0x1234, 8);
        it.put(&[0x02, 0x13, 0x01, 236], 0, 0)
            .fup(0x1003)
            .disable(None)
    });
    assert_eq!(
        text,
        "1000-1002 Plain; reached 0x1002; 1002-1003 Plain; reached 0x1003; interrupt at 0x1003 vector 236; trace off"
    );
}

#[test]
fn the_search_for_a_psb_is_not_misled_by_the_payload_before_it() {
    let mut packets = PtPackets::default();
    packets
        .put(&[0x2d], 0x8202, 2)
        .psb()
        .psb_end()
        .cyc(70_000)
        .put(&[0x19], 0, 3);
    let (mut reader, mut found) = (Packets::new(&Config::Pt(PtSettings::default())), Vec::new());
    reader.feed(&packets.bytes, |it| {
        found.push(format!("{} {it}", it.offset()))
    });
    reader.finish(|it| found.push(format!("{} {it}", it.offset())));
    assert_eq!(
        found,
        [
            "0 skipped",
            "1 skipped",
            "3 sync",
            "19 psbend",
            "21 cyc 0x11170",
            "24 truncated"
        ]
    );
}

#[test]
fn a_tip_pgd_without_an_address_passes_direct_branches_and_ends_at_a_mov_to_cr3() {
    // call on; nop; on: jmp further; nop; further: ret
    let code = [0xe8, 1, 0, 0, 0, 0x90, 0xeb, 0x01, 0x90, 0xc3];
    assert_eq!(
        story(64, &code, |it| it.disable(None)),
        "1000-1005 Call; 1006-1008 Jump; 1009-100a Return; trace off"
    );
    // mov %rax,%cr3; nop; ret
    let code = [0x0f, 0x22, 0xd8, 0x90, 0xc3];
    assert_eq!(
        story(64, &code, |it| it.disable(None)),
        "1000-1003 Plain; trace off"
    );
    assert_eq!(
        story(64, &code, |it| it.pip(0x5000, false).disable(None)),
        "page table 0x5000; 1000-1003 Plain; trace off"
    );
}

#[test]
fn a_fup_that_is_lost_or_has_no_address_is_not_awaited_further() {
    // nop; ptwrite %eax; nop; ret
    let code = [0x90, 0xf3, 0x0f, 0xae, 0xe0, 0x90, 0xc3];
    assert_eq!(
        story(64, &code, |it| it.ptwrite(7, 4, true).overflow()),
        "1000-1001 Plain; reached 0x1001; ptwrite 0x7; 1001-1005 Plain; reached 0x1005; gap: trace overflow at 0x1005"
    );
    assert_eq!(
        story(64, &code, |it| it
            .halt(true)
            .put(&[0x1d], 0, 0)
            .fup(0x1001)
            .disable(None)),
        "reached 0x1000; execution stop; 1000-1001 Plain; reached 0x1001; interrupt at 0x1001; trace off"
    );
}

#[test]
fn a_new_width_belongs_to_the_tip_and_not_to_a_fup() {
    assert_eq!(
        story(64, &[0x90, 0x90, 0xc3], |it| it
            .mode(32)
            .fup(0x1001)
            .tip(0x1002)),
        "1000-1001 Plain; reached 0x1001; interrupt at 0x1001; reached 0x1002; reached 0x1002"
    );
}

#[test]
fn direct_branches_without_end_are_a_gap() {
    struct Jumps;

    impl Code for Jumps {
        fn space(&mut self, _: &Context) -> Space {
            Space(0)
        }

        fn bytes(&mut self, _: Space, _: u64) -> Option<&[u8]> {
            Some(&[0xeb, 0x00])
        }
    }

    let mut packets = PtPackets::default();
    packets.psb().psb_end().enable(START).tnt(&[true]);
    let items = decode(&Config::Pt(PtSettings::default()), Jumps, &packets.bytes);
    assert_eq!(gaps(&items), [(21, GapCause::WrongCode, Some(START + 2))]);
}
