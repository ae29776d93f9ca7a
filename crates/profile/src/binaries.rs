//! Where a recording's binaries come from.

use std::time::SystemTime;

use corescope_perfdata::{Attr, AttrFlags, Endian, Feature, Header};
use corescope_symbols::{
    Arch, Binary, Clues, Identity, JitCode, JitMap, Kernel, KernelRequest, Request, SearchPaths,
};

use crate::clock::Clock;
use crate::dso::{Dso, DsoKind, Dsos};
use crate::stored_symbols::StoredSymbols;

const CLOCK_MONOTONIC: i32 = 1;

/// Supplies code on first use. An error says why there is none, and where it was looked for.
pub trait Loader: Send + Sync {
    fn binary(&self, dso: &Dso) -> Result<Binary, String>;

    fn kernel(&self, _dso: &Dso) -> Result<Kernel, String> {
        Err(String::from("its symbols are not loaded here"))
    }

    fn kernel_memory(&self) -> Option<Binary> {
        None
    }

    fn jit(&self, _pid: u32) -> Result<JitMap, String> {
        Err(String::from("its symbols are not loaded here"))
    }

    /// What the jitdump file `dso` announces, in order of time.
    fn jit_dump(&self, _dso: &Dso) -> Result<Vec<JitCode>, String> {
        Err(String::from("its symbols are not loaded here"))
    }

    /// Whether a file that is found would be taken by its path alone, on another machine.
    fn is_guess(&self, _dso: &Dso) -> bool {
        false
    }
}

/// Looks for the binaries of a stored recording.
pub(crate) struct Search {
    paths: SearchPaths,
    release: Option<String>,
    same_machine: bool,
    recorded_at: Option<SystemTime>,
    clock: Clock,
    is_monotonic: bool,
    /// Those that hold for every file.
    clues: Clues,
}

impl Search {
    pub fn dsos(
        header: &Header,
        arch: Option<Arch>,
        paths: SearchPaths,
        recorded_at: Option<SystemTime>,
    ) -> Dsos {
        Dsos::new(Box::new(Self::new(header, arch, paths, recorded_at)))
            .with_stored(StoredSymbols::new(header, arch))
    }

    fn new(
        header: &Header,
        arch: Option<Arch>,
        paths: SearchPaths,
        recorded_at: Option<SystemTime>,
    ) -> Self {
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
        // Copies under --symfs or in an archive have inodes and times of their own.
        let in_place = same_machine && paths.is_local();
        let is_monotonic = |attr: &Attr| {
            attr.flags.contains(AttrFlags::USE_CLOCKID) && attr.clockid == CLOCK_MONOTONIC
        };
        let release = recorded(Feature::OSRELEASE);
        let clues = Clues {
            arch,
            is_big_endian: Some(header.endian == Endian::Big),
            code: None,
            // A killed perf leaves no features.
            needs_inode: recorded(Feature::HOSTNAME).is_none() && paths.is_local(),
        };
        Self {
            clues,
            clock: Clock::of(header),
            paths,
            release,
            same_machine: in_place,
            recorded_at,
            is_monotonic: header.events.iter().all(|event| is_monotonic(&event.attr)),
        }
    }

    fn request<'a>(&self, dso: &'a Dso) -> Request<'a> {
        let mapped_by = dso
            .mapped_by
            .get()
            .and_then(|&time| self.clock.latest(time));
        let code = dso.first_mapped.get().zip(dso.first_length.get());
        Request {
            path: &dso.path,
            identity: &dso.identity,
            pid: dso.pid,
            same_machine: self.same_machine || self.inode_decides(dso),
            recorded_at: self.recorded_at.into_iter().chain(mapped_by).min(),
            clues: Clues {
                code: code.map(|(&offset, &length)| (offset, length)),
                ..self.clues
            },
        }
    }

    fn inode_decides(&self, dso: &Dso) -> bool {
        self.clues.needs_inode && matches!(dso.identity, Identity::Inode { .. })
    }
}

impl Loader for Search {
    fn binary(&self, dso: &Dso) -> Result<Binary, String> {
        if self.is_guess(dso) && !self.inode_decides(dso) {
            return Err(String::from(
                "it has no build ID, and nothing says that it was recorded on this machine; put it under --symfs",
            ));
        }
        self.paths
            .find(&self.request(dso))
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

    fn kernel_memory(&self) -> Option<Binary> {
        self.paths.kernel_memory()
    }

    fn jit(&self, pid: u32) -> Result<JitMap, String> {
        if !self.same_machine && self.paths.is_local() {
            return Err(String::from(
                "it was recorded on another machine; put its map under --symfs",
            ));
        }
        let advice = "it is generated code without a map; have the runtime write one, as node --perf-basic-prof does";
        self.paths.jit_map(pid).ok_or_else(|| String::from(advice))
    }

    fn jit_dump(&self, dso: &Dso) -> Result<Vec<JitCode>, String> {
        if self.is_guess(dso) {
            return Err(String::from(
                "it was recorded on another machine; put it under --symfs",
            ));
        }
        let dump = self.paths.jit_dump(&self.request(dso));
        dump.map(|dump| dump.code(self.is_monotonic))
            .map_err(|missing| missing.to_string())
    }

    fn is_guess(&self, dso: &Dso) -> bool {
        let is_firm = matches!(dso.identity, Identity::BuildId(_) | Identity::Content(_));
        !is_firm && !self.same_machine && self.paths.is_local()
    }
}
