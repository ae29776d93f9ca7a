//! Where a recording's binaries come from.

use std::time::{Duration, SystemTime};

use corescope_perfdata::{Attr, AttrFlags, Endian, Feature, Header, JitProcess};
use corescope_symbols::{
    Arch, Binary, Clues, Identity, JitDump, JitMap, JitRequest, Kernel, KernelRequest, Reason,
    Request, SearchPaths,
};

use crate::clock::Clock;
use crate::dso::{Dso, DsoKind, Dsos};
use crate::host::is_this_host;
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

    /// `copy` is what the recording has of the file: see [`JitRequest::copy`].
    fn jit(&self, _pid: u32, _process: Option<JitProcess>, _copy: &[u8]) -> Result<JitMap, String> {
        Err(String::from("its symbols are not loaded here"))
    }

    fn jit_dump(
        &self,
        _dso: &Dso,
        _process: Option<JitProcess>,
        _copy: &[u8],
    ) -> Result<JitDump, String> {
        Err(String::from("its symbols are not loaded here"))
    }

    /// Whether the times of the records are those of `CLOCK_MONOTONIC`, as a jitdump's are.
    fn is_monotonic(&self) -> bool {
        false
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
        let recorded = |feature| header.features.string(feature);
        // Copies under --symfs or in an archive have inodes and times of their own.
        let in_place = paths.is_local() && is_this_host(&header.features);
        let is_monotonic = |attr: &Attr| {
            attr.flags.contains(AttrFlags::USE_CLOCKID) && attr.clockid == CLOCK_MONOTONIC
        };
        let release = recorded(Feature::OSRELEASE);
        let clues = Clues {
            arch,
            is_big_endian: Some(header.endian == Endian::Big),
            code: None,
            layout: None,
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
        Request {
            path: &dso.path,
            identity: &dso.identity,
            pid: dso.pid,
            same_machine: self.same_machine || self.inode_decides(dso),
            recorded_at: self.recorded_at.into_iter().chain(mapped_by).min(),
            clues: Clues {
                code: dso.first_code.get().copied(),
                layout: dso.layout,
                ..self.clues
            },
        }
    }

    fn jit_request<'a>(
        &self,
        pid: u32,
        process: Option<JitProcess>,
        copy: &'a [u8],
    ) -> JitRequest<'a> {
        let time_of_day = |nanoseconds| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds);
        JitRequest {
            pid,
            seen_alive: process.map(|it| (it.inner_pid, time_of_day(it.started_at))),
            recorded_at: self.recorded_at,
            copy,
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

    fn jit(&self, pid: u32, process: Option<JitProcess>, copy: &[u8]) -> Result<JitMap, String> {
        let advice = "it is generated code without a map; have the runtime write one, as node --perf-basic-prof does";
        if !self.same_machine && self.paths.is_local() {
            return Err(String::from(match process {
                Some(_) => advice,
                None => "it was recorded on another machine; put its map under --symfs",
            }));
        }
        let map = self.paths.jit_map(&self.jit_request(pid, process, copy));
        map.map_err(|missing| match missing.reason() {
            Reason::Absent => String::from(advice),
            _ => missing.to_string(),
        })
    }

    fn jit_dump(
        &self,
        dso: &Dso,
        process: Option<JitProcess>,
        copy: &[u8],
    ) -> Result<JitDump, String> {
        if self.is_guess(dso) {
            return Err(String::from(
                "it was recorded on another machine; put it under --symfs",
            ));
        }
        let mut process = self.jit_request(dso.pid, process, copy);
        // On the dump's own clock, a later process's code comes after every sample.
        process.recorded_at.take_if(|_| self.is_monotonic);
        let dump = self.paths.jit_dump(&self.request(dso), &process);
        dump.map_err(|missing| missing.to_string())
    }

    fn is_monotonic(&self) -> bool {
        self.is_monotonic
    }

    fn is_guess(&self, dso: &Dso) -> bool {
        let is_firm = matches!(dso.identity, Identity::BuildId(_) | Identity::Content(_));
        !is_firm && !self.same_machine && self.paths.is_local()
    }
}
