//! The pinned files by identity, for the unwinder and the cache.

use std::sync::{Arc, Mutex, PoisonError};

use corescope_profile::{Dso, Loader};
use corescope_symbols::{Binary, Identity, Request, SearchPaths};
use indexmap::IndexMap;
use rustix::process::{Resource, getrlimit};

use crate::pins::Pin;

const MOST_FILES: u64 = 8192;

#[derive(Clone)]
pub(crate) struct Shelf {
    /// The oldest first.
    pins: Arc<Mutex<IndexMap<Identity, Arc<Pin>>>>,
    capacity: usize,
}

impl Shelf {
    pub fn new() -> Self {
        // The events, and the binaries that are being unwound, need descriptors too.
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self {
            pins: Arc::default(),
            capacity: (descriptors / 4).min(MOST_FILES) as usize,
        }
    }

    pub fn put(&self, identity: &Identity, pin: &Arc<Pin>) {
        let mut pins = self.pins.lock().unwrap_or_else(PoisonError::into_inner);
        pins.insert(identity.clone(), Arc::clone(pin));
        if pins.len() > self.capacity {
            pins.drain(..self.capacity.div_ceil(4));
        }
    }

    /// The file of `dso`, unless it has been written to since it was mapped.
    pub fn get(&self, dso: &Dso) -> Option<Arc<Pin>> {
        let pins = self.pins.lock().unwrap_or_else(PoisonError::into_inner);
        pins.get(&dso.identity)
            .filter(|pin| pin.is_unchanged())
            .cloned()
    }
}

impl Loader for Shelf {
    fn binary(&self, dso: &Dso) -> Result<Binary, String> {
        if let Some(pin) = self.get(dso) {
            let binary = pin
                .file
                .try_clone()
                .and_then(|file| Binary::from_file(file, &pin.path));
            return binary.map_err(|error| error.to_string());
        }
        let request = Request {
            path: &dso.path,
            identity: &dso.identity,
            pid: dso.pid,
            same_machine: true,
            recorded_at: None,
            clues: Default::default(),
        };
        SearchPaths::user()
            .find(&request)
            .map_err(|missing| missing.to_string())
    }
}
