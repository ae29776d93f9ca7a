//! Strings that many samples share, such as thread names.

use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NameId(u32);

impl NameId {
    /// Small and dense, but a matter of chance where several threads add names.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Any thread may add a name, and reading one takes no lock.
#[derive(Default)]
pub struct Names {
    names: boxcar::Vec<Arc<str>>,
    ids: Mutex<FxHashMap<Arc<str>, NameId>>,
}

impl Names {
    pub fn intern(&self, name: &str) -> NameId {
        let mut ids = self.ids.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(&id) = ids.get(name) {
            return id;
        }
        let name: Arc<str> = name.into();
        let id = NameId(self.names.push(Arc::clone(&name)) as u32);
        ids.insert(name, id);
        id
    }

    pub(crate) fn count(&self) -> usize {
        self.names.count()
    }
}

impl std::ops::Index<NameId> for Names {
    type Output = Arc<str>;

    fn index(&self, id: NameId) -> &Arc<str> {
        &self.names[id.0 as usize]
    }
}
