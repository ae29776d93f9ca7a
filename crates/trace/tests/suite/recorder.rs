//! A client that keeps what a decoder says.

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

    fn is_traced(&mut self, space: Space, address: u64) -> bool {
        self.code.is_traced(space, address)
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
