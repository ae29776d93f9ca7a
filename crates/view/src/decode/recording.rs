//! The trace in a perf.data as a [`Trace`].

use std::num::NonZeroUsize;

use corescope_profile::{StreamCode, Streams};
use corescope_trace::{Config, Event};

use super::{Follow, Source, Trace};

impl Follow for StreamCode<'_> {
    fn seek(&mut self, offset: u64) {
        StreamCode::seek(self, offset);
    }

    fn observe(&mut self, event: &Event) {
        StreamCode::observe(self, event);
    }
}

impl<'a> Trace<StreamCode<'a>> {
    /// Its bytes come from [`Streams::read`].
    pub fn of_recording(streams: &'a Streams<'_>, threads: NonZeroUsize) -> Self {
        let part = |(index, (buffer, config, code)): (usize, (String, Config, _))| {
            let id = config.trace_id();
            (
                Source {
                    buffer,
                    id,
                    config,
                    code: index,
                },
                code,
            )
        };
        let (sources, codes) = streams.iter().enumerate().map(part).unzip();
        Trace {
            sources,
            codes,
            splits_skipped: false,
            threads: streams.threads(threads),
        }
    }
}
