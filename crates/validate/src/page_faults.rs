//! Checks of the kernel's own counting, which need no PMU.

use corescope::{Counter, Delivery, Listener};
use memmap2::{Advice, MmapMut};

use crate::outcome::{Comparison, Outcome, Unchecked, value_of};
use crate::overflow::take_signals;

const EVENT: &str = "page-faults:u";
const PAGES: usize = 500;
const PERIOD: u64 = 20;
/// Code and stack fault too, when they are first used.
const TOLERANCE: f64 = 0.02;

fn fresh_pages() -> Result<MmapMut, Unchecked> {
    let pages = MmapMut::map_anon(PAGES * rustix::param::page_size());
    let pages = pages.map_err(|error| Unchecked::new(format!("cannot map memory: {error}")))?;
    // A kernel without huge pages refuses this advice.
    let _ = pages.advise(Advice::NoHugePage);
    Ok(pages)
}

fn touch(pages: &mut [u8]) {
    for page in pages.chunks_mut(rustix::param::page_size()) {
        page[0] = 1;
    }
    std::hint::black_box(pages);
}

pub fn count() -> Outcome {
    let (mut counter, mut pages) = (Counter::new(EVENT)?, fresh_pages()?);
    let faults = value_of(counter.measure(|| touch(&mut pages))?.1)?;
    Ok(Comparison::new(PAGES as u64, TOLERANCE, faults))
}

pub fn signals() -> Outcome {
    let listener = Listener::new(Delivery::RealTime)?;
    let (alarm, mut pages) = (listener.alarm(EVENT, PERIOD)?, fresh_pages()?);
    alarm.enable()?;
    touch(&mut pages);
    alarm.disable()?;
    let signals = take_signals(&listener)?;
    Ok(Comparison::new(PAGES as u64 / PERIOD, TOLERANCE, signals))
}
