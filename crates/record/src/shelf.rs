//! The binaries that the writer holds for the unwinder and the cache, and when it lets them go.
//!
//! A deleted file keeps its disk space while it is open, so each is closed soon after the last
//! process that mapped it.

use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use corescope_profile::{CodeUser, Dso, DsoId, Loader};
use corescope_symbols::{Binary, Clues, Request, SearchPaths};
use rustc_hash::FxHashMap;

use crate::budget::Budget;
use crate::pins::Pin;
use crate::snapshot::maps_a_file_at;

/// A build starts the same compiler again and again, whose tables are then still loaded.
const LINGER: Duration = Duration::from_millis(250);
/// Reading a process's mappings holds up its own changes to them.
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Records wait for two rounds to be ordered.
const SWEEPS_TO_CATCH_UP: u8 = 3;

#[derive(Clone)]
pub(crate) struct Shelf {
    held: Arc<Mutex<FxHashMap<DsoId, HeldBinary>>>,
    descriptors: Budget,
    paths: SearchPaths,
}

struct HeldBinary {
    pin: Arc<Pin>,
    /// When a sweep first found that no process maps it.
    unused_since: Option<Instant>,
    /// For a deleted file: when that was noticed, and when `/proc` is next asked if it is mapped.
    checks: Option<(Instant, Instant)>,
    /// When `/proc` said no, and how many sweeps of later rounds there have been.
    unmapped: Option<(Instant, u8)>,
}

impl Shelf {
    pub fn new(descriptors: Budget) -> Self {
        Self {
            held: Arc::default(),
            descriptors,
            paths: SearchPaths::user(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, FxHashMap<DsoId, HeldBinary>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Says whether `pin` is another than the one that was held, or none was.
    pub fn put(&self, id: DsoId, pin: Arc<Pin>) -> bool {
        let held = HeldBinary {
            pin: Arc::clone(&pin),
            unused_since: None,
            checks: None,
            unmapped: None,
        };
        let old = self.lock().insert(id, held);
        old.is_none_or(|old| !Arc::ptr_eq(&old.pin, &pin))
    }

    pub fn holds(&self, id: DsoId) -> bool {
        self.lock().contains_key(&id)
    }

    /// The file of `dso` as it was mapped. One that is not held is searched for as in a report.
    pub fn get(&self, dso: &Dso) -> Result<Arc<Pin>, String> {
        let held = self.lock().get(&dso.id).map(|it| Arc::clone(&it.pin));
        if let Some(pin) = held.filter(|pin| pin.binary.is_unchanged()) {
            return Ok(pin);
        }
        let request = Request {
            path: &dso.path,
            identity: &dso.identity,
            pid: dso.pid,
            same_machine: true,
            recorded_at: None,
            clues: Clues {
                code: dso.first_code.get().copied(),
                layout: dso.layout,
                ..Clues::default()
            },
        };
        let binary = self.paths.find(&request).map_err(|it| it.to_string())?;
        let pin = Arc::new(Pin::new(binary, self.descriptors.take(1)));
        self.put(dso.id, Arc::clone(&pin));
        Ok(pin)
    }

    /// Lets go of what no sample can need any more, and gives its DSOs. The records up to the
    /// round that was drained at `now` have come.
    pub fn sweep(&self, users: &FxHashMap<DsoId, Vec<CodeUser>>, now: Instant) -> Vec<DsoId> {
        let mut released = Vec::new();
        self.lock().retain(|id, held| {
            let is_done = held.is_done(users.get(id), now, &self.descriptors);
            released.extend(is_done.then_some(*id));
            !is_done
        });
        released
    }
}

impl HeldBinary {
    fn is_done(
        &mut self,
        users: Option<&Vec<CodeUser>>,
        now: Instant,
        descriptors: &Budget,
    ) -> bool {
        let file = self.pin.binary.open_file();
        let is_deleted = file.is_some_and(|it| it.metadata().is_ok_and(|it| it.nlink() == 0));
        let can_be_reopened = file.is_some() && !is_deleted;
        if can_be_reopened && descriptors.is_mostly_used() {
            return true;
        }
        match users {
            // A thread is sampled on its way out too, so even a deleted file gets one more sweep.
            None => {
                let unused = now - *self.unused_since.get_or_insert(now);
                unused
                    > if can_be_reopened {
                        LINGER
                    } else {
                        Duration::ZERO
                    }
            }
            Some(users) => {
                self.unused_since = None;
                is_deleted && self.was_unmapped(users, now)
            }
        }
    }

    /// The kernel reports no unmapping, as by `dlclose`.
    fn was_unmapped(&mut self, users: &[CodeUser], now: Instant) -> bool {
        let is_mapped = || users.chunk_by(|a, b| a.pid == b.pid).any(maps_a_file_at);
        if let Some((since, sweeps)) = &mut self.unmapped {
            *sweeps += u8::from(now > *since);
            // The records since may have told of a child that has inherited it.
            return self
                .unmapped
                .take_if(|it| it.1 >= SWEEPS_TO_CATCH_UP)
                .is_some()
                && !is_mapped();
        }
        let (deleted_at, next) = self.checks.get_or_insert((now, now));
        if now >= *next {
            *next = now + ((now - *deleted_at) / 4).min(MAX_CHECK_INTERVAL);
            if !is_mapped() {
                self.unmapped = Some((Instant::now(), 0));
            }
        }
        false
    }
}

impl Loader for Shelf {
    fn binary(&self, dso: &Dso) -> Result<Binary, String> {
        Ok(self.get(dso)?.binary.preloaded())
    }
}
