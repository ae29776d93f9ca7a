//! Decodes one source a little ahead, into runs of steps that can be merged with other sources'.

use corescope_trace::Decoder;

use super::Plan;
use super::fragments::Fragment;
use super::gaps::Doubts;
use super::runs::Runs;
use super::sources::{Loss, Reader, Source};
use super::step::{Key, Stretch};
use super::tracker::Tracker;
use crate::dso::Dsos;
use crate::error::Error;

/// The bytes of a fragment that are decoded at once.
const STRIDE: usize = 2048;

pub(super) struct Lane<'a> {
    /// The fragments that have not been begun.
    ahead: &'a [Fragment],
    current: Option<(&'a Fragment, Reader)>,
    /// It is large, and a recording may have thousands of lanes.
    decoder: Option<Box<Decoder>>,
    runs: Runs<'a>,
}

impl<'a> Lane<'a> {
    pub fn new(plan: &'a Plan, dsos: &'a Dsos, source: &'a Source) -> Self {
        Self {
            ahead: &source.fragments,
            current: None,
            decoder: None,
            runs: Runs::new(Tracker::new(plan, dsos, source)),
        }
    }

    /// That of the next run, or until that is decoded, an earlier one. `None` at the end.
    pub fn key(&self) -> Option<Key> {
        let tracker = &self.runs.tracker;
        let bound = || match (&self.current, self.ahead.first()) {
            (None, Some(next)) if !tracker.keeps_own_time() => Some((tracker.start_of(next).0, 0)),
            (None, None) => None,
            _ => Some((tracker.now, 0)),
        };
        self.runs.next_key().or_else(bound)
    }

    pub fn doubts(&self) -> Doubts {
        Doubts {
            of_times: self.runs.tracker.wild_timestamps,
            ..self.runs.doubts
        }
    }

    /// Adds runs to `stretch` as those of `source`: the next, and more before `bound`. If none is
    /// ready, decodes some more.
    pub fn advance(
        &mut self,
        source: usize,
        bound: Option<Key>,
        stretch: &mut Stretch,
    ) -> Result<(), Error> {
        match self.runs.hand_on(source, bound, stretch) {
            true => Ok(()),
            false => self.decode(),
        }
    }

    fn decode(&mut self) -> Result<(), Error> {
        let (source, runs) = (self.runs.tracker.source, &mut self.runs);
        let unit = &source.unit;
        runs.tidy();
        let decoder = (self.decoder).get_or_insert_with(|| Box::new(Decoder::new(&unit.config)));
        let (fragment, reader) = match &mut self.current {
            Some(current) => current,
            absent => {
                let Some(fragment) = self.ahead.split_off_first() else {
                    return Ok(());
                };
                runs.begin(fragment);
                absent.insert((fragment, Reader::new(fragment, unit)))
            }
        };
        reader.read(fragment, STRIDE, |bytes| match bytes {
            Some(bytes) => decoder.feed(bytes, runs),
            None => decoder.interrupt(runs),
        })?;
        if reader.remaining() > 0 {
            runs.pause(1 + reader.remaining() / STRIDE as u64);
        } else if let Some(next) = self.ahead.first().filter(|it| it.continues) {
            if next.is_news_after(fragment) {
                runs.leave_buffer();
                runs.begin(next);
            }
            reader.extend(next);
            (*fragment, self.ahead) = (next, &self.ahead[1..]);
        } else {
            let ending = source.ending(fragment, self.ahead);
            match ending.loss {
                Some(Loss::Unstored) => decoder.interrupt(runs),
                Some(Loss::Unwritten) | None => decoder.finish(runs),
            }
            runs.end(ending, decoder.next_address());
            self.current = None;
            self.decoder.take_if(|_| self.ahead.is_empty());
        }
        Ok(())
    }
}
