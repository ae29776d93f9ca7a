//! A program's own totals for its regions, without a recorder.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use corescope_files::name_from_bytes;
use corescope_perfdata::marks::Accuracy;

use super::listeners;
use super::meter::Meter;
use super::thread::{MOST_OPEN, now};
use crate::api::{Error, Event, Result};
use crate::arena::MOST_EVENTS;
use crate::count::Count;

static EVENTS: OnceLock<Vec<Event>> = OnceLock::new();
static BOOK: Mutex<Book> = Mutex::new(Book::EMPTY);

type Totals = Arc<Mutex<Vec<RegionTotal>>>;

struct Book {
    of_running_threads: Vec<Totals>,
    of_ended_threads: BTreeMap<String, RegionTotal>,
}

impl Book {
    const EMPTY: Self = Self {
        of_running_threads: Vec::new(),
        of_ended_threads: BTreeMap::new(),
    };
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, adds up the calls and the time of each region in this process, and up to 12 events.
///
/// Each thread opens the events as a group, at its first region. This can be called once. After a
/// `fork`, the child's totals start from zero.
///
/// ```
/// # fn main() -> corescope::Result<()> {
/// # if corescope::Counter::new("dummy").is_err() { eprintln!("SKIPPED: no permission"); return Ok(()); }
/// corescope::keep_region_totals(&["page-faults"])?;
/// let _pages = corescope::region!("fill", vec![1_u8; 64 << 20]);
/// for total in corescope::region_totals() {
///     println!("{}: {} calls in {:?}, {} faults", total.name(), total.calls(), total.time(), total.count(0));
/// #   assert!(total.calls() == 1 && total.count(0).value() > Some(0));
/// }
/// # assert_eq!(corescope::region_totals().len(), 1);
/// # Ok(()) }
/// ```
pub fn keep_region_totals(events: &[&str]) -> Result<()> {
    let events: Vec<Event> = events.iter().copied().map(Event::from).collect();
    if events.len() > MOST_EVENTS {
        return Err(Error::misuse(format!(
            "regions count at most {MOST_EVENTS} events"
        )));
    }
    if !events.is_empty() {
        Meter::open(&events)?;
    }
    EVENTS
        .set(events)
        .map_err(|_| Error::misuse("region totals are being kept already"))?;
    listeners::announce();
    Ok(())
}

/// The regions that have ended so far, on all threads, in order of name. See [`keep_region_totals`].
pub fn region_totals() -> Vec<RegionTotal> {
    let book = lock(&BOOK);
    let mut by_name = book.of_ended_threads.clone();
    book.of_running_threads
        .iter()
        .for_each(|totals| merge(totals, &mut by_name));
    by_name.into_values().collect()
}

fn merge(totals: &Totals, by_name: &mut BTreeMap<String, RegionTotal>) {
    for total in lock(totals).iter().filter(|total| total.calls > 0) {
        let sum = by_name
            .entry(total.name.clone())
            .or_insert_with(|| RegionTotal::new(total.name.clone()));
        sum.calls += total.calls;
        sum.add(total.time, total.accuracy, total.counts);
    }
}

/// What the calls of one region add up to, with the regions nested in them.
#[derive(Clone, Debug)]
pub struct RegionTotal {
    name: String,
    calls: u64,
    time: u64,
    /// That of the worst call.
    accuracy: Accuracy,
    counts: [u64; MOST_EVENTS],
}

impl RegionTotal {
    fn new(name: String) -> Self {
        Self {
            name,
            calls: 0,
            time: 0,
            accuracy: Accuracy::Measured,
            counts: [0; MOST_EVENTS],
        }
    }

    fn add(&mut self, time: u64, accuracy: Accuracy, counts: impl IntoIterator<Item = u64>) {
        self.time += time;
        if self.accuracy != Accuracy::NotCounted && accuracy != Accuracy::Measured {
            self.accuracy = accuracy;
        }
        self.counts
            .iter_mut()
            .zip(counts)
            .for_each(|(sum, count)| *sum = sum.saturating_add(count));
    }

    /// The region's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many of its instances have ended.
    pub fn calls(&self) -> u64 {
        self.calls
    }

    /// Their time. That of a region inside one of its own name is not added again.
    pub fn time(&self) -> Duration {
        Duration::from_nanos(self.time)
    }

    /// The count of the event that was given at this position. It is scaled or not counted if any call's was.
    pub fn count(&self, position: usize) -> Count {
        match self.accuracy {
            _ if position >= number_of_events() => Count::NotCounted,
            Accuracy::Measured => Count::Measured(self.counts[position]),
            Accuracy::Scaled => Count::Scaled(self.counts[position]),
            Accuracy::NotCounted => Count::NotCounted,
        }
    }

    /// Each event's count, in order.
    pub fn counts(&self) -> impl ExactSizeIterator<Item = Count> {
        (0..number_of_events()).map(|position| self.count(position))
    }
}

fn number_of_events() -> usize {
    EVENTS.get().map_or(0, Vec::len)
}

#[inline]
pub(super) fn are_kept() -> bool {
    EVENTS.get().is_some()
}

thread_local! {
    /// No other thread may hold the book while the process is copied.
    static DURING_FORK: RefCell<Option<MutexGuard<'static, Book>>> = const { RefCell::new(None) };
}

pub(super) fn before_fork() {
    let _ = DURING_FORK.try_with(|held| held.replace(Some(lock(&BOOK))));
}

pub(super) fn after_fork(in_child: bool) {
    if let Ok(Some(mut book)) = DURING_FORK.try_with(RefCell::take)
        && in_child
    {
        *book = Book::EMPTY;
    }
}

const VACANT: (usize, u64) = (usize::MAX, 0);

/// One thread's part of the totals.
pub(super) struct Account {
    meter: Option<Meter>,
    indices: HashMap<Box<[u8]>, usize>,
    totals: Totals,
    /// For each open region: the index of its total, and when it began.
    open: Vec<(usize, u64)>,
}

impl Account {
    pub fn open() -> Option<Self> {
        let events = EVENTS.get()?;
        let totals = Totals::default();
        lock(&BOOK).of_running_threads.push(Arc::clone(&totals));
        let meter = Some(events)
            .filter(|events| !events.is_empty())
            .and_then(|events| Meter::open(events).ok());
        let open = vec![VACANT; MOST_OPEN];
        Some(Self {
            meter,
            indices: HashMap::new(),
            totals,
            open,
        })
    }

    pub fn meter(&mut self) -> Option<&mut Meter> {
        self.meter.as_mut()
    }

    /// Neither this meter nor the `other` counts the work of a new name.
    pub fn begin(&mut self, name: &[u8], position: usize, other: Option<&mut Meter>) {
        let index = self.indices.get(name).copied().unwrap_or_else(|| {
            let add = || {
                let mut totals = lock(&self.totals);
                self.indices.insert(name.into(), totals.len());
                totals.push(RegionTotal::new(name_from_bytes(name).into_owned()));
                totals.len() - 1
            };
            Meter::aside(other, || Meter::aside(self.meter.as_mut(), add))
        });
        self.open[position] = (index, now(libc::CLOCK_MONOTONIC));
        if let Some(meter) = &mut self.meter {
            meter.start(position);
        }
    }

    pub fn end(&mut self, position: usize) {
        self.meter.iter_mut().for_each(Meter::stop);
        let time = now(libc::CLOCK_MONOTONIC);
        let (index, start) = std::mem::replace(&mut self.open[position], VACANT);
        let total = &mut lock(&self.totals)[index];
        total.calls += 1;
        if self.open[..position]
            .iter()
            .any(|(outer, _)| *outer == index)
        {
            return;
        }
        match self.meter.as_ref().map(|meter| meter.counts(position)) {
            Some((accuracy, counts)) => total.add(time - start, accuracy, counts),
            None => total.add(time - start, Accuracy::NotCounted, []),
        }
    }

    /// Forgets a region that ended before those that began inside it.
    pub fn remove(&mut self, position: usize, open: usize) {
        self.open[position..open].rotate_left(1);
        self.meter
            .iter_mut()
            .for_each(|meter| meter.remove(position, open));
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let book = &mut *lock(&BOOK);
        // In the child of a fork, the book no longer has it.
        if let Some(position) = book
            .of_running_threads
            .iter()
            .position(|it| Arc::ptr_eq(it, &self.totals))
        {
            merge(
                &book.of_running_threads.swap_remove(position),
                &mut book.of_ended_threads,
            );
        }
    }
}
