//! Shares the decoding of many sources, and of one long source, among threads.
//!
//! Each source is cut into chunks of a fixed size. A worker starts a chunk from the last
//! synchronisation point before it, and so guesses the state at its start. The guess is checked
//! against the state in which the previous chunk ended, and if it was wrong the chunk is done
//! again. So the results are those of one thread, whatever the bytes are.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::thread;

use crossbeam_channel::{Receiver, Sender};

use crate::{Config, sync_points};

/// The packets that restate the whole state follow a synchronisation point within this many bytes.
const SHORTEST_LEAD_IN: usize = 256;
/// Where the search for the last synchronisation point starts. The usual period is 4 KiB.
const USUAL_LEAD_IN: usize = 8 << 10;
const CHUNKS_PER_WORKER: usize = 3;

/// One way through the bytes of sources that share their code.
pub trait Pass {
    /// All that decides what the next bytes give.
    type State: Clone + PartialEq + Send;
    type Output: Default + Send;

    /// The state that waits for a synchronisation point.
    fn fresh(config: &Config, offset: u64) -> Self::State;
    fn clear(output: &mut Self::Output);
    fn run(
        &mut self,
        source: usize,
        state: Self::State,
        bytes: &[u8],
        end: End,
        output: &mut Self::Output,
    ) -> Self::State;
}

/// What follows a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    More,
    /// Nothing, or trace that was started anew.
    Stop,
    /// Bytes were lost.
    Loss,
}

#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub config: Config,
    /// Sources with the same number share a [`Pass`] in each thread.
    pub code: usize,
}

pub struct Plan<'a, P> {
    pub lanes: &'a [Lane],
    pub threads: NonZeroUsize,
    pub chunk_size: usize,
    /// Makes the pass for a lane's `code`.
    pub new_pass: &'a (dyn Fn(usize) -> P + Sync),
}

/// Takes the bytes of each source, by its index among the lanes.
pub trait Intake {
    fn bytes(&mut self, source: usize, bytes: &[u8]);
    /// The source's next bytes, if any, do not continue the last.
    fn interrupt(&mut self, source: usize, end: End);
    /// Whether the results are no longer wanted.
    fn is_closed(&self) -> bool;
}

struct Chunk<P: Pass> {
    source: usize,
    /// The offset of the first byte after the lead-in.
    offset: u64,
    /// The lead-in, and then the chunk itself.
    bytes: Vec<u8>,
    lead_in: usize,
    end: End,
    output: P::Output,
    /// The states that a worker had before and after the chunk.
    states: Option<(P::State, P::State)>,
}

type Job<P> = (Chunk<P>, Sender<Chunk<P>>);

enum Ticket<P: Pass> {
    /// Only the previous chunk's state can start it.
    Waiting(Chunk<P>),
    Sent(Receiver<Chunk<P>>),
}

/// The chunk that a source is filling.
struct Filling<S> {
    bytes: Vec<u8>,
    lead_in: usize,
    offset: u64,
    continues: bool,
    /// The state after the source's last finished chunk.
    state: Option<S>,
}

struct Passes<'a, P> {
    plan: &'a Plan<'a, P>,
    by_code: Vec<Option<P>>,
}

struct Coordinator<'a, P: Pass, F> {
    passes: Passes<'a, P>,
    sources: Vec<Filling<P::State>>,
    jobs: Option<Sender<Job<P>>>,
    tickets: VecDeque<Ticket<P>>,
    spare: Vec<(Vec<u8>, P::Output)>,
    deliver: F,
    is_closed: bool,
}

impl<P: Pass> Plan<'_, P> {
    /// `read` supplies the bytes. `deliver` gets each chunk's source and output, in an order
    /// that does not depend on the threads, and returns whether it wants more.
    pub fn run<R>(
        &self,
        read: impl FnOnce(&mut dyn Intake) -> R,
        deliver: impl FnMut(usize, &P::Output) -> bool,
    ) -> R {
        thread::scope(|scope| {
            let (jobs, queue) = crossbeam_channel::unbounded();
            let spawn = |_: &usize| {
                let queue = queue.clone();
                thread::Builder::new()
                    .spawn_scoped(scope, move || Passes::new(self).work(&queue))
                    .is_ok()
            };
            let wanted = if self.threads.get() > 1 {
                self.threads.get()
            } else {
                0
            };
            let workers = (0..wanted).take_while(spawn).count();
            drop(queue);
            let empty = |_| Filling {
                bytes: Vec::new(),
                lead_in: 0,
                offset: 0,
                continues: false,
                state: None,
            };
            let mut coordinator = Coordinator {
                passes: Passes::new(self),
                sources: self.lanes.iter().map(empty).collect(),
                jobs: (workers > 0).then_some(jobs),
                tickets: VecDeque::new(),
                spare: Vec::new(),
                deliver,
                is_closed: false,
            };
            let result = read(&mut coordinator);
            (0..self.lanes.len()).for_each(|source| coordinator.interrupt(source, End::Stop));
            coordinator.retire_down_to(0);
            result
        })
    }
}

impl<'a, P: Pass> Passes<'a, P> {
    fn new(plan: &'a Plan<'a, P>) -> Self {
        let codes = plan
            .lanes
            .iter()
            .map(|lane| lane.code + 1)
            .max()
            .unwrap_or(0);
        Passes {
            plan,
            by_code: (0..codes).map(|_| None).collect(),
        }
    }

    fn of(&mut self, source: usize) -> &mut P {
        let code = self.plan.lanes[source].code;
        self.by_code[code].get_or_insert_with(|| (self.plan.new_pass)(code))
    }

    fn fresh(&self, source: usize, offset: u64) -> P::State {
        P::fresh(&self.plan.lanes[source].config, offset)
    }

    fn run(&mut self, chunk: &mut Chunk<P>, state: P::State) -> P::State {
        P::clear(&mut chunk.output);
        let bytes = &chunk.bytes[chunk.lead_in..];
        self.of(chunk.source)
            .run(chunk.source, state, bytes, chunk.end, &mut chunk.output)
    }

    fn work(&mut self, queue: &Receiver<Job<P>>) {
        for (mut chunk, reply) in queue {
            let (source, lead_in) = (chunk.source, &chunk.bytes[..chunk.lead_in]);
            let fresh = self.fresh(source, chunk.offset - lead_in.len() as u64);
            let guess = self
                .of(source)
                .run(source, fresh, lead_in, End::More, &mut chunk.output);
            let after = self.run(&mut chunk, guess.clone());
            chunk.states = Some((guess, after));
            // Nobody listens once the results are no longer wanted.
            let _ = reply.send(chunk);
        }
    }
}

impl<P: Pass, F: FnMut(usize, &P::Output) -> bool> Coordinator<'_, P, F> {
    fn dispatch(&mut self, source: usize, end: End) {
        let plan = self.passes.plan;
        let (mut next, output) = self.spare.pop().unwrap_or_default();
        let filling = &mut self.sources[source];
        next.clear();
        if end == End::More && self.jobs.is_some() {
            next.extend_from_slice(lead_in(
                &plan.lanes[source].config,
                &filling.bytes[filling.lead_in..],
            ));
        }
        let (offset, lead_in) = (
            filling.offset,
            std::mem::replace(&mut filling.lead_in, next.len()),
        );
        let bytes = std::mem::replace(&mut filling.bytes, next);
        let stands_alone =
            !std::mem::replace(&mut filling.continues, end == End::More) || lead_in > 0;
        filling.offset += (bytes.len() - lead_in) as u64;

        let chunk = Chunk {
            source,
            offset,
            bytes,
            lead_in,
            end,
            output,
            states: None,
        };
        let (reply, ticket) = crossbeam_channel::bounded(1);
        self.tickets.push_back(match &self.jobs {
            Some(jobs) if stands_alone => {
                jobs.send((chunk, reply)).expect("a worker has panicked");
                Ticket::Sent(ticket)
            }
            _ => Ticket::Waiting(chunk),
        });
        self.retire_down_to(if self.jobs.is_some() {
            plan.threads.get() * CHUNKS_PER_WORKER
        } else {
            0
        });
    }

    fn retire_down_to(&mut self, most: usize) {
        while self.tickets.len() > most && !self.is_closed {
            let mut chunk = match self.tickets.pop_front() {
                Some(Ticket::Waiting(chunk)) => chunk,
                Some(Ticket::Sent(ticket)) => ticket.recv().expect("a worker has panicked"),
                None => return,
            };
            let state = &mut self.sources[chunk.source].state;
            let before = state
                .take()
                .unwrap_or_else(|| self.passes.fresh(chunk.source, chunk.offset));
            *state = Some(match chunk.states.take() {
                Some((guess, after)) if guess == before => after,
                _ => self.passes.run(&mut chunk, before),
            });
            self.is_closed = !(self.deliver)(chunk.source, &chunk.output);
            self.spare.push((chunk.bytes, chunk.output));
        }
    }
}

impl<P: Pass, F: FnMut(usize, &P::Output) -> bool> Intake for Coordinator<'_, P, F> {
    fn bytes(&mut self, source: usize, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.is_closed {
            let filling = &mut self.sources[source];
            let room = filling.lead_in + self.passes.plan.chunk_size - filling.bytes.len();
            let part;
            (part, bytes) = bytes.split_at(room.min(bytes.len()));
            filling.bytes.extend_from_slice(part);
            if part.len() == room {
                self.dispatch(source, End::More);
            }
        }
    }

    fn interrupt(&mut self, source: usize, end: End) {
        let filling = &self.sources[source];
        if (filling.continues || !filling.bytes.is_empty()) && !self.is_closed {
            self.dispatch(source, end);
        }
    }

    fn is_closed(&self) -> bool {
        self.is_closed
    }
}

/// The end of a chunk, from a synchronisation point on. It is empty if there is none.
fn lead_in<'a>(config: &Config, chunk: &'a [u8]) -> &'a [u8] {
    let end = chunk.len().saturating_sub(SHORTEST_LEAD_IN);
    let last_from = |start: usize| {
        sync_points(config, &chunk[start..end])
            .last()
            .map(|at| start + at)
    };
    let start = last_from(end.saturating_sub(USUAL_LEAD_IN)).or_else(|| last_from(0));
    &chunk[start.unwrap_or(chunk.len())..]
}
