//! The top layer: one source's bytes to executed ranges.

use crate::config::Settings;
use crate::follow::{BlockCache, Follower, Path};
use crate::isa::Waypoints;
use crate::packet::{LONGEST_PACKET, Stream, Tally};
use crate::{Code, Config, Event, GapCause, Sink, etm3, etm4, pt, spe};

/// Decodes the bytes of one source, and keeps each block of code that it has read.
///
/// It starts at the first synchronisation point. Nothing makes it fail: what cannot be decoded
/// becomes an [`Event::Gap`]. The results do not depend on how the bytes
/// are cut into pieces.
#[derive(Debug)]
pub struct Decoder {
    state: Checkpoint,
    /// The blocks of Arm code, once there is any, and those of x86.
    cache: Option<BlockCache>,
    graph: pt::Graph,
    tally: Tally,
    next_address: Option<u64>,
}

/// All that decides what a decoder makes of the next bytes.
#[doc(hidden)]
#[allow(missing_docs)]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    config: Config,
    stream: Stream,
    flow: Flow,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Flow {
    Etm4(etm4::Flow, Path),
    Etm3(etm3::Flow, Path),
    Pt(pt::Flow, Box<pt::Path>),
    Spe(spe::Records),
}

impl Checkpoint {
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Before the first synchronisation point, at this offset.
    pub fn fresh(config: &Config, offset: u64) -> Checkpoint {
        let flow = match Settings::of(config) {
            Settings::Etm4(it) => Flow::Etm4(etm4::Flow::new(it), Path::new(it.has_return_stack)),
            Settings::Etm3(it) => Flow::Etm3(etm3::Flow::new(it), Path::new(it.has_return_stack)),
            Settings::Pt(settings) => Flow::Pt(pt::Flow::new(settings), Box::default()),
            Settings::Spe => Flow::Spe(spe::Records::default()),
        };
        Checkpoint {
            config: *config,
            stream: Stream::at(offset),
            flow,
        }
    }
}

fn waypoints(config: &Config) -> Waypoints {
    match Settings::of(config) {
        Settings::Etm4(settings) => settings.waypoints,
        Settings::Etm3(settings) => settings.waypoints,
        Settings::Pt(_) | Settings::Spe => Waypoints::default(),
    }
}

#[inline]
fn arm_cache<'a>(cache: &'a mut Option<BlockCache>, config: &Config) -> &'a mut BlockCache {
    cache.get_or_insert_with(|| BlockCache::new(waypoints(config)))
}

impl Decoder {
    /// A decoder with an empty cache.
    pub fn new(config: &Config) -> Decoder {
        Decoder {
            state: Checkpoint::fresh(config, 0),
            cache: None,
            graph: pt::Graph::default(),
            tally: Tally::default(),
            next_address: None,
        }
    }

    /// Decodes the next bytes, which may be cut anywhere.
    pub fn feed<C: Code + Sink>(&mut self, bytes: &[u8], client: &mut C) {
        self.take_in(bytes, false, client);
    }

    fn take_in<C: Code + Sink>(&mut self, bytes: &[u8], is_last: bool, client: &mut C) {
        let Checkpoint {
            config,
            stream,
            flow,
        } = &mut self.state;
        let (tally, cache) = (&mut self.tally, &mut self.cache);
        match flow {
            Flow::Etm4(flow, path) => {
                let cache = arm_cache(cache, config);
                stream.feed(bytes, LONGEST_PACKET, |bytes, offset| {
                    let follower = &mut Follower::new(path, cache, client);
                    flow.consume(bytes, offset, tally, follower)
                });
            }
            Flow::Etm3(flow, path) => {
                let cache = arm_cache(cache, config);
                stream.feed(bytes, LONGEST_PACKET, |bytes, offset| {
                    let follower = &mut Follower::new(path, cache, client);
                    flow.consume(bytes, offset, tally, follower)
                });
            }
            Flow::Pt(flow, path) => {
                let follower = &mut pt::Follower::new(path, &mut self.graph, client);
                stream.feed(
                    bytes,
                    LONGEST_PACKET + pt::MOST_LOOKAHEAD,
                    |bytes, offset| flow.consume((bytes, offset, is_last), tally, follower),
                );
            }
            Flow::Spe(records) => stream.feed(bytes, LONGEST_PACKET, |bytes, offset| {
                records.consume(bytes, offset, tally, client)
            }),
        }
    }

    /// Ends the trace: reports what was held back and an incomplete last packet, and resets.
    /// Instructions that the core had not committed are dropped.
    pub fn finish<C: Code + Sink>(&mut self, client: &mut C) {
        self.take_in(&[], true, client);
        let Checkpoint {
            config,
            stream,
            flow,
        } = &mut self.state;
        let (tally, cache) = (&mut self.tally, &mut self.cache);
        let leftover = stream.rest().map(|(_, offset)| offset);
        match flow {
            Flow::Etm4(flow, path) => {
                let follower = &mut Follower::new(path, arm_cache(cache, config), client);
                self.next_address = flow.finish(leftover, tally, follower);
            }
            Flow::Etm3(flow, path) => {
                let follower = &mut Follower::new(path, arm_cache(cache, config), client);
                self.next_address = flow.finish(leftover, tally, follower);
            }
            Flow::Pt(flow, path) => {
                let follower = &mut pt::Follower::new(path, &mut self.graph, client);
                flow.finish(leftover, stream.end(), tally, follower);
            }
            Flow::Spe(records) => records.finish(leftover, tally, client),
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

    /// After [`finish`](Self::finish): where the last range of CoreSight led, if that is known.
    /// Intel PT reports it as an [`Event::Reached`].
    #[doc(hidden)]
    pub fn next_address(&self) -> Option<u64> {
        self.next_address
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
        match (&mut state.flow, &self.cache) {
            (Flow::Etm4(_, path) | Flow::Etm3(_, path), Some(cache)) => path.detach(cache),
            (Flow::Pt(_, path), _) => path.park(&self.graph),
            _ => {}
        }
        state
    }

    /// Continues from the checkpoint of any decoder over the same code.
    #[doc(hidden)]
    pub fn restore(&mut self, checkpoint: Checkpoint) {
        let waypoints = waypoints(&checkpoint.config);
        self.cache.take_if(|cache| cache.waypoints != waypoints);
        self.state = checkpoint;
    }
}
