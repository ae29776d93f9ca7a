//! Where a recording's binaries come from.

use std::time::SystemTime;

use corescope_perfdata::{Feature, Header};
use corescope_symbols::{Binary, Identity, JitMap, Kernel, KernelRequest, Request, SearchPaths};

use crate::dso::{Dso, DsoKind};

/// Supplies code on first use. An error says why there is none, and where it was looked for.
pub trait Loader: Send + Sync {
    fn binary(&self, dso: &Dso) -> Result<Binary, String>;

    fn kernel(&self, _dso: &Dso) -> Result<Kernel, String> {
        Err(String::from("its symbols are not loaded here"))
    }

    fn jit(&self, _pid: u32) -> Result<JitMap, String> {
        Err(String::from("its symbols are not loaded here"))
    }
}

/// Looks for the binaries of a stored recording.
pub(crate) struct Search {
    paths: SearchPaths,
    release: Option<String>,
    same_machine: bool,
    recorded_at: Option<SystemTime>,
}

impl Search {
    pub fn new(header: &Header, paths: SearchPaths, recorded_at: Option<SystemTime>) -> Self {
        let here = rustix::system::uname();
        let recorded = |feature| header.features.string(feature);
        let same_machine = [
            (Feature::HOSTNAME, here.nodename()),
            (Feature::ARCH, here.machine()),
        ]
        .into_iter()
        .all(|(feature, ours)| {
            recorded(feature).is_some_and(|name| name.as_bytes() == ours.to_bytes())
        });
        // Copies under --symfs have inodes and times of their own.
        let in_place = same_machine && paths.symfs.is_none();
        let release = recorded(Feature::OSRELEASE);
        Self {
            paths,
            release,
            same_machine: in_place,
            recorded_at: recorded_at.filter(|_| in_place),
        }
    }
}

impl Loader for Search {
    fn binary(&self, dso: &Dso) -> Result<Binary, String> {
        let Self {
            same_machine,
            recorded_at,
            ..
        } = *self;
        let request = Request {
            path: &dso.path,
            identity: &dso.identity,
            pid: dso.pid,
            same_machine,
            recorded_at,
        };
        self.paths
            .find(&request)
            .map_err(|missing| missing.to_string())
    }

    fn kernel(&self, dso: &Dso) -> Result<Kernel, String> {
        let request = KernelRequest {
            build_id: match dso.identity {
                Identity::BuildId(id) => Some(id),
                _ => None,
            },
            release: self.release.as_deref(),
            reference: match &dso.kind {
                DsoKind::Kernel {
                    reference: Some((name, address)),
                } => Some((name, *address)),
                _ => None,
            },
            same_machine: self.same_machine,
        };
        self.paths
            .kernel(&request)
            .map_err(|missing| missing.to_string())
    }

    fn jit(&self, pid: u32) -> Result<JitMap, String> {
        if !self.same_machine && self.paths.symfs.is_none() {
            return Err(String::from(
                "it was recorded on another machine; put its map under --symfs",
            ));
        }
        let advice = "it is generated code without a map; have the runtime write one, as node --perf-basic-prof does";
        self.paths.jit_map(pid).ok_or_else(|| String::from(advice))
    }
}
