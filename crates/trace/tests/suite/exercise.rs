//! What must hold for any bytes. The property tests and the fuzz targets share it.

use std::num::NonZeroUsize;

use corescope_trace::parallel::{End, Lane, Pass, Plan};
use corescope_trace::{
    Checkpoint, Code, Config, Context, Decoder, Deformatter, Etm3Registers, Etm4Registers,
};
use corescope_trace::{Framing, Packet, Packets, Piece, PtSettings, Space};

use crate::recorder::{Item, Recorder, decode_in_pieces, ranges};

#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Etm4,
    Ete,
    Etm3,
    Ptm,
    Pt,
    Spe,
}

/// The first bytes of an input choose the settings.
const HEADER: usize = 16;

fn config(protocol: Protocol, header: &[u8; HEADER]) -> Config {
    let word = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
    let mut etm4 = Etm4Registers::default();
    (etm4.trcconfigr, etm4.trcidr0, etm4.trcidr2) = (word(0), word(1), word(2));
    etm4.trcidr8 = [0, 0, 0, 1, 6, 32, 255, u32::MAX][usize::from(header[12] & 7)];
    (etm4.trcidr1, etm4.m_profile) = (0x400 | u32::from(header[13]), header[12] & 8 != 0);
    let mut etm3 = Etm3Registers::default();
    (etm3.etmcr, etm3.etmccer, etm3.etmidr) = (word(0), word(1), word(2));
    let mut pt = PtSettings::default();
    (pt.tsc_per_crystal, pt.mtc_period) = ((word(0), word(1)), header[8]);
    (pt.nominal_ratio, pt.ignores_code) = (header[9], header[10] == 1);
    match protocol {
        Protocol::Pt => Config::Pt(pt),
        Protocol::Spe => Config::Spe,
        Protocol::Etm4 => Config::Etm4(etm4),
        Protocol::Ete => Config::Ete(etm4),
        Protocol::Etm3 => Config::Etm3(etm3),
        Protocol::Ptm => Config::Ptm(etm3),
    }
}

/// The input itself is the code. It repeats up to so far from address 0, with a hole after each copy.
#[derive(Clone, Copy)]
struct Tiled<'a>(&'a [u8], u64);

impl Code for Tiled<'_> {
    fn space(&mut self, context: &Context) -> Space {
        Space(context.context_id.unwrap_or(0).into())
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        ((address as i64).unsigned_abs() <= self.1).then_some(())?;
        self.0
            .get((address.wrapping_add(space.0) % (self.0.len() as u64 + 8)) as usize..)
    }
}

pub fn protocol(protocol: Protocol, input: &[u8]) {
    let Some((header, bytes)) = input.split_first_chunk() else {
        return;
    };
    // x86 is read up to its next choice, which in all of memory may take a million blocks.
    let reach = if matches!(protocol, Protocol::Pt) {
        1 << 16
    } else {
        u64::MAX
    };
    let (config, code) = (
        config(protocol, header),
        Tiled(&input[..input.len().min(512)], reach),
    );
    let piece_size = usize::from(header[14]) + 1;

    let mut whole = Recorder {
        code,
        items: Vec::new(),
    };
    let mut decoder = Decoder::new(&config);
    decoder.feed(bytes, &mut whole);
    decoder.finish(&mut whole);
    assert!(
        whole.items == decode_in_pieces(&config, code, bytes, piece_size),
        "cutting changed the results"
    );
    for range in ranges(&whole.items) {
        let (size, count) = (
            range.end.wrapping_sub(range.start),
            u64::from(range.instructions),
        );
        let (least, most) = if matches!(protocol, Protocol::Pt) {
            (1, 15)
        } else {
            (2, 4)
        };
        assert!(
            count > 0 && (least * count..=most * count).contains(&size),
            "{range:?}"
        );
    }

    let (mut packets, mut end, mut count) = (Packets::new(&config), 0, 0);
    let mut check = |packet: Packet| {
        assert_eq!(
            (packet.offset(), packet.bytes()),
            (end as u64, &bytes[end..][..packet.bytes().len()])
        );
        assert!(!packet.bytes().is_empty() && !packet.to_string().is_empty());
        (end, count) = (
            end + packet.bytes().len(),
            count + u64::from(!packet.is_continuation()),
        );
    };
    bytes
        .chunks(piece_size)
        .for_each(|piece| packets.feed(piece, &mut check));
    packets.finish(&mut check);
    assert_eq!((end, count), (bytes.len(), decoder.packets()));

    // Threads are slow to start, so few inputs get them.
    if header[15] == 0xff {
        let shared = in_threads(&[(config, code, bytes)], 2, 300 + piece_size);
        assert!(
            shared
                .into_iter()
                .flat_map(|(_, items)| items)
                .eq(whole.items),
            "threads changed the results"
        );
    }
}

struct Recording<C>(Decoder, Recorder<C>);

impl<C: Code> Pass for Recording<C> {
    type State = Checkpoint;
    type Output = Vec<Item>;

    fn fresh(config: &Config, offset: u64) -> Checkpoint {
        Checkpoint::fresh(config, offset)
    }

    fn clear(items: &mut Vec<Item>) {
        items.clear();
    }

    fn run(
        &mut self,
        _: usize,
        state: Checkpoint,
        bytes: &[u8],
        end: End,
        items: &mut Vec<Item>,
    ) -> Checkpoint {
        let Recording(decoder, recorder) = self;
        decoder.restore(state);
        decoder.feed(bytes, recorder);
        if end != End::More {
            decoder.finish(recorder);
        }
        items.append(&mut recorder.items);
        decoder.checkpoint()
    }
}

/// The source and the results of each chunk, in the order of delivery.
pub fn in_threads<C: Code + Clone + Sync>(
    sources: &[(Config, C, &[u8])],
    threads: usize,
    chunk_size: usize,
) -> Vec<(usize, Vec<Item>)> {
    let lanes: Vec<_> = sources
        .iter()
        .enumerate()
        .map(|(code, source)| Lane {
            config: source.0,
            code,
        })
        .collect();
    let new_pass = |index: usize| {
        let (config, code, _) = &sources[index];
        Recording(
            Decoder::new(config),
            Recorder {
                code: code.clone(),
                items: Vec::new(),
            },
        )
    };
    let plan = Plan {
        lanes: &lanes,
        threads: NonZeroUsize::new(threads).unwrap(),
        chunk_size,
        new_pass: &new_pass,
    };
    let mut chunks = Vec::new();
    plan.run(
        |intake| {
            sources
                .iter()
                .enumerate()
                .for_each(|(index, source)| intake.bytes(index, source.2))
        },
        |source, items| {
            chunks.push((source, items.clone()));
            true
        },
    );
    chunks
}

/// Each byte with its trace ID, and `None` for a barrier.
pub fn deformat(framing: Framing, capture: &[u8], piece_size: usize) -> Vec<Option<(u8, u8)>> {
    let (mut deformatter, mut found) = (Deformatter::new(framing), Vec::new());
    for piece in capture.chunks(piece_size) {
        deformatter.feed(piece, |piece| match piece {
            Piece::Run { id, bytes } => found.extend(bytes.iter().map(|&byte| Some((id, byte)))),
            _ => found.push(None),
        });
    }
    found
}

pub fn frames(input: &[u8]) {
    let Some((&piece_size, capture)) = input.split_first() else {
        return;
    };
    for framing in [Framing::Memory, Framing::Tpiu, Framing::Dstream] {
        let whole = deformat(framing, capture, usize::MAX);
        assert!(
            whole == deformat(framing, capture, usize::from(piece_size) + 1),
            "cutting changed {framing:?}"
        );
        assert!(whole.len() <= capture.len());
        assert!(whole.iter().flatten().all(|(id, _)| (1..0x70).contains(id)));
    }
    assert!(matches!(
        Framing::detect(capture),
        Framing::Memory | Framing::Tpiu
    ));
}
