//! The sources of a snapshot, each with all its bytes.

use std::path::Path;

use corescope_trace::Config;
use corescope_trace::parallel::{End, Intake};
use corescope_trace::snapshot::{Memory, Snapshot};

use crate::recorder::{Item, decode};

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
