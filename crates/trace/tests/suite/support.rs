//! Clients that keep what a decoder says.

use std::path::Path;

use corescope_trace::parallel::{End, Intake};
use corescope_trace::snapshot::{Memory, Snapshot};
use corescope_trace::{Code, Config, Context, Decoder, Event, GapCause, Range, Sink, Space};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Range(Range),
    Event(u64, Event),
}

pub struct Recorder<C> {
    pub code: C,
    pub items: Vec<Item>,
}

impl<C: Code> Code for Recorder<C> {
    fn space(&mut self, context: &Context) -> Space {
        self.code.space(context)
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        self.code.bytes(space, address)
    }
}

impl<C> Sink for Recorder<C> {
    fn range(&mut self, range: Range) {
        self.items.push(Item::Range(range));
    }

    fn event(&mut self, offset: u64, event: Event) {
        self.items.push(Item::Event(offset, event));
    }
}

pub fn decode_in_pieces(config: &Config, code: impl Code, bytes: &[u8], size: usize) -> Vec<Item> {
    let mut recorder = Recorder {
        code,
        items: Vec::new(),
    };
    let mut decoder = Decoder::new(config);
    bytes
        .chunks(size)
        .for_each(|piece| decoder.feed(piece, &mut recorder));
    decoder.finish(&mut recorder);
    recorder.items
}

pub fn decode(config: &Config, code: impl Code, bytes: &[u8]) -> Vec<Item> {
    decode_in_pieces(config, code, bytes, usize::MAX)
}

pub fn ranges(items: &[Item]) -> Vec<Range> {
    let range = |item: &Item| {
        if let Item::Range(range) = item {
            Some(*range)
        } else {
            None
        }
    };
    items.iter().filter_map(range).collect()
}

pub fn events(items: &[Item]) -> impl Iterator<Item = (u64, Event)> {
    items.iter().filter_map(|item| {
        if let Item::Event(offset, event) = item {
            Some((*offset, *event))
        } else {
            None
        }
    })
}

pub fn gaps(items: &[Item]) -> Vec<(u64, GapCause, Option<u64>)> {
    let gap = |(offset, event)| {
        if let Event::Gap(gap) = event {
            Some((offset, gap.cause, gap.address))
        } else {
            None
        }
    };
    events(items).filter_map(gap).collect()
}

/// One source of a snapshot, with all its bytes.
#[derive(Debug)]
pub struct Capture {
    pub buffer: String,
    pub config: Config,
    pub memory: Memory,
    pub bytes: Vec<u8>,
}

impl Capture {
    pub fn decode(&self) -> Vec<Item> {
        decode(&self.config, self.memory.clone(), &self.bytes)
    }
}

struct Captures(Vec<Capture>);

impl Intake for Captures {
    fn bytes(&mut self, source: usize, bytes: &[u8]) {
        self.0[source].bytes.extend(bytes);
    }

    fn interrupt(&mut self, _: usize, end: End) {
        assert_eq!(end, End::Stop);
    }

    fn is_closed(&self) -> bool {
        false
    }
}

pub fn captures(folder: &Path) -> Vec<Capture> {
    let snapshot = Snapshot::open(folder).unwrap();
    let sources = snapshot.sources.iter().map(|source| Capture {
        buffer: snapshot.buffers[source.buffer].name.clone(),
        config: source.lane.config,
        memory: snapshot.memories[source.lane.code].clone(),
        bytes: Vec::new(),
    });
    let mut captures = Captures(sources.collect());
    snapshot.read(&mut captures).unwrap();
    captures.0
}
