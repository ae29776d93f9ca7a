//! The list of sampled files that `perf buildid-list` and `perf archive` read.

use corescope_perfdata::{BuildIdEntry, CpuMode, Features};
use corescope_profile::{Dso, DsoKind};
use corescope_symbols::Identity;
use indexmap::IndexMap;

/// With more paths there is no list, and perf takes the IDs from the mappings.
const MAX_PATHS: usize = 8192;

#[derive(Default)]
pub(crate) struct BuildIdList {
    by_path: IndexMap<Vec<u8>, Listed>,
    is_too_long: bool,
}

struct Listed {
    /// `None` if the path stood for several files. The list goes by path, and cannot say so.
    identity: Option<Identity>,
    mode: CpuMode,
    is_sampled: bool,
}

impl BuildIdList {
    pub fn add(&mut self, dso: &Dso, is_sampled: bool) {
        let mode = match dso.kind {
            DsoKind::File => CpuMode::User,
            DsoKind::Kernel { .. } | DsoKind::Module => CpuMode::Kernel,
            _ => return,
        };
        if let Some(listed) = self.by_path.get_mut(&dso.path) {
            listed
                .identity
                .take_if(|identity| *identity != dso.identity);
            listed.is_sampled |= is_sampled;
        } else if self.by_path.len() == MAX_PATHS || self.is_too_long {
            (self.by_path, self.is_too_long) = (IndexMap::new(), true);
        } else {
            let identity = Some(dso.identity.clone());
            self.by_path.insert(
                dso.path.clone(),
                Listed {
                    identity,
                    mode,
                    is_sampled,
                },
            );
        }
    }

    pub fn write(self, features: &mut Features) {
        for (path, listed) in self.by_path.into_iter().filter(|(_, it)| it.is_sampled) {
            if let Some(Identity::BuildId(id)) = listed.identity {
                features.add_build_id(&BuildIdEntry {
                    mode: listed.mode,
                    id: id.as_bytes().to_vec(),
                    path,
                });
            }
        }
    }
}
