//! The top layer: one source's bytes to executed ranges.

use crate::config::Settings;
use crate::follow::{BlockCache, Follower, Path};
use crate::isa::Waypoints;
use crate::packet::{Stream, Tally};
use crate::{Code, Config, Event, GapCause, Sink, etm3, etm4};

/// Decodes the bytes of one source, and keeps each block of code that it has read.
///
/// It starts at the first synchronisation point. Nothing makes it fail: what cannot be decoded
/// becomes an [`Event::Gap`]. The results do not depend on how the bytes
/// are cut into pieces.
#[derive(Debug)]
pub struct Decoder {
    state: Checkpoint,
    cache: BlockCache,
    tally: Tally,
}

/// All that decides what a decoder makes of the next bytes.
#[doc(hidden)]
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    config: Config,
    stream: Stream,
    flow: Flow,
    path: Path,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Flow {
    Etm4(etm4::Flow),
    Etm3(etm3::Flow),
}

impl Checkpoint {
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Before the first synchronisation point, at this offset.
    pub fn fresh(config: &Config, offset: u64) -> Checkpoint {
        let (flow, has_return_stack) = match Settings::of(config) {
            Settings::Etm4(settings) => (
                Flow::Etm4(etm4::Flow::new(settings)),
                settings.has_return_stack,
            ),
            Settings::Etm3(settings) => (
                Flow::Etm3(etm3::Flow::new(settings)),
                settings.has_return_stack,
            ),
        };
        Checkpoint {
            config: *config,
            stream: Stream::at(offset),
            flow,
            path: Path::new(has_return_stack),
        }
    }
}

fn waypoints(config: &Config) -> Waypoints {
    match Settings::of(config) {
        Settings::Etm4(settings) => settings.waypoints,
        Settings::Etm3(settings) => settings.waypoints,
    }
}

impl Decoder {
    /// A decoder with an empty cache.
    pub fn new(config: &Config) -> Decoder {
        Decoder {
            state: Checkpoint::fresh(config, 0),
            cache: BlockCache::new(waypoints(config)),
            tally: Tally::default(),
        }
    }

    /// Decodes the next bytes, which may be cut anywhere.
    pub fn feed<C: Code + Sink>(&mut self, bytes: &[u8], client: &mut C) {
        let Checkpoint {
            stream, flow, path, ..
        } = &mut self.state;
        let follower = &mut Follower {
            path,
            cache: &mut self.cache,
            client,
        };
        stream.feed(bytes, |bytes, offset| match flow {
            Flow::Etm4(flow) => flow.consume(bytes, offset, &mut self.tally, follower),
            Flow::Etm3(flow) => flow.consume(bytes, offset, &mut self.tally, follower),
        });
    }

    /// Ends the trace: reports what was held back and an incomplete last packet, and resets.
    /// Instructions that the core had not committed are dropped.
    pub fn finish<C: Code + Sink>(&mut self, client: &mut C) {
        let Checkpoint {
            stream, flow, path, ..
        } = &mut self.state;
        let follower = &mut Follower {
            path,
            cache: &mut self.cache,
            client,
        };
        let leftover = stream.rest().map(|(_, offset)| offset);
        match flow {
            Flow::Etm4(flow) => flow.finish(leftover, &mut self.tally, follower),
            Flow::Etm3(flow) => flow.finish(leftover, &mut self.tally, follower),
        }
        self.reset();
    }

    /// The same where bytes were lost, as at a [`Piece::Barrier`](crate::Piece::Barrier). It
    /// also reports the gap.
    pub fn interrupt<C: Code + Sink>(&mut self, client: &mut C) {
        self.finish(client);
        client.event(self.offset(), Event::gap(GapCause::LostBytes, None));
    }

    /// Says that the next bytes do not continue the last, and drops what was held back. The
    /// cache stays, and offsets keep counting.
    pub fn reset(&mut self) {
        self.state = Checkpoint::fresh(&self.state.config, self.offset());
    }

    /// How many bytes it has been fed.
    pub fn offset(&self) -> u64 {
        self.state.stream.end()
    }

    /// How many packets it has read: those of [`Packets`](crate::Packets), without continuations.
    pub fn packets(&self) -> u64 {
        self.tally.packets
    }

    #[doc(hidden)]
    pub fn continuations(&self) -> u64 {
        self.tally.continuations
    }

    #[doc(hidden)]
    pub fn checkpoint(&self) -> Checkpoint {
        let mut state = self.state.clone();
        state.path.detach(&self.cache);
        state
    }

    /// Continues from the checkpoint of any decoder over the same code.
    #[doc(hidden)]
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        let waypoints = waypoints(&checkpoint.config);
        if waypoints != self.cache.waypoints {
            self.cache = BlockCache::new(waypoints);
        }
        self.state = checkpoint;
    }
}
