//! The three forms that records take on their way to the file.

use corescope_events::Group;
use corescope_perfdata::{Attr, Endian, Event, Features, Header, SampleType};

use crate::also_count::with_counts;
use crate::error::Error;
use crate::options::Options;
use crate::sources::Sources;
use crate::trace::TracePlan;
use crate::{attrs, describe};

pub(crate) struct Headers {
    /// In the rings.
    pub kernel: Header,
    /// Once drained.
    pub live: Header,
    /// In the file.
    pub stored: Header,
}

impl Headers {
    pub fn new(
        options: &Options,
        groups: &[Group],
        sources: &Sources<'_>,
        trace: Option<&TracePlan>,
    ) -> Result<Self, Error> {
        let carrier: Option<fn(&Attr, u64) -> Event> = match (&sources.regions, &sources.cache) {
            (Some(_), _) => Some(Event::for_marks),
            (_, Some(_)) => Some(Event::for_readings),
            _ => None,
        };
        let header = |attr_of: &dyn Fn(&Attr) -> Attr, features| {
            Header::new(
                Endian::NATIVE,
                sources.events.described(carrier, attr_of),
                features,
            )
        };
        let drained_form = match sources.also_count {
            Some(_) => with_counts,
            None => Attr::clone,
        };
        let kernel = header(&Attr::clone, Features::new(Endian::NATIVE));
        let live = header(&drained_form, Features::new(Endian::NATIVE));
        let mut features = describe::features(groups, options.clock())?;
        if sources.events.has_field(SampleType::BRANCH_STACK) {
            describe::mark_branch_records(&mut features);
        }
        let stored = header(
            &|attr| {
                let mut attr = attrs::stored(&drained_form(attr), options.keep_stacks);
                attr.sample_type
                    .set(SampleType::TIME, trace.is_none_or(|it| it.is_timed));
                attr
            },
            features,
        );
        Ok(Self {
            kernel,
            live,
            stored,
        })
    }
}
