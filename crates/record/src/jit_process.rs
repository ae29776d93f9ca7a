//! Taking hold of a process's JIT map while the process, and so its container, is still there.

use std::fs::{File, Metadata};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::SystemTime;

use corescope_symbols::LiveProcess;
use rustc_hash::FxHashMap;
use rustix::fs::{Mode, OFlags};

use crate::budget::{Budget, Share};
use crate::pins::{Stamp, stamp_of};

/// A process that maps generated code. The drain thread finds it, and the writer copies its files.
pub(crate) struct WatchedProcess {
    pid: u32,
    pub facts: LiveProcess,
    /// The time of the record that made it known.
    met_at: Option<u64>,
    /// Its `/tmp`, which stays reachable through this after its mounts are gone.
    tmp: Option<Arc<OwnedFd>>,
    /// The map of the program that it was before an `exec`.
    inherited_map: Option<Stamp>,
    descriptors: Budget,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    map: Option<(Arc<File>, Share)>,
    /// A child may go on writing to its parent's files.
    has_forked: bool,
    /// When a thread last ended, which may have been the last one.
    thread_ended_at: Option<SystemTime>,
    replaced_at: Option<SystemTime>,
}

impl WatchedProcess {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The newest file that was its map. It may have been deleted since.
    pub fn map(&self) -> Option<Arc<File>> {
        // A link could make a privileged recorder copy any file.
        let flags =
            OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let open = |tmp| rustix::fs::openat(tmp, self.facts.map_name(), flags, Mode::empty()).ok();
        let is_own = |file: &File| {
            // A service may give up root after it has mapped its code.
            let may_own = |it| {
                self.facts.may_own(it)
                    || LiveProcess::of(self.pid).is_some_and(|now| now.may_own(it))
            };
            let metadata = file.metadata();
            metadata.as_ref().is_ok_and(|it| {
                may_own(it)
                    && self.inherited_map != Some(stamp_of(it))
                    && !self.had_ended_before(it)
            })
        };
        let current = self
            .tmp
            .as_deref()
            .and_then(open)
            .map(File::from)
            .filter(is_own);
        let mut state = self.state();
        let Some(current) = current.map(Arc::new) else {
            return state.map.as_ref().map(|(file, _)| Arc::clone(file));
        };
        state.map = None;
        state.map = (self.descriptors.take(1)).map(|share| (Arc::clone(&current), share));
        Some(current)
    }

    /// Whether a later program with the same PID has written to this file.
    pub fn had_ended_before(&self, file: &Metadata) -> bool {
        let is_before = |time: Option<SystemTime>| {
            time.is_some_and(|it| file.modified().is_ok_and(|written| it < written))
        };
        let State {
            thread_ended_at,
            replaced_at,
            has_forked,
            ..
        } = *self.state();
        is_before(replaced_at)
            || is_before(thread_ended_at)
                && !has_forked
                && !Path::new(&format!("/proc/{}", self.pid)).exists()
    }
}

pub(crate) struct JitProcesses {
    by_pid: FxHashMap<u32, Weak<WatchedProcess>>,
    /// By device and inode, so that the processes of one container share a descriptor.
    folders: FxHashMap<(u64, u64), Weak<OwnedFd>>,
    /// By PID, the maps of programs that have called `exec`.
    inherited_maps: FxHashMap<u32, Stamp>,
    descriptors: Budget,
    recording_start: SystemTime,
}

impl JitProcesses {
    pub fn new(descriptors: Budget) -> Self {
        Self {
            by_pid: FxHashMap::default(),
            folders: FxHashMap::default(),
            inherited_maps: FxHashMap::default(),
            descriptors,
            recording_start: SystemTime::now(),
        }
    }

    fn get(&self, pid: u32) -> Option<Arc<WatchedProcess>> {
        self.by_pid.get(&pid)?.upgrade()
    }

    pub fn watch(&mut self, pid: u32, time: Option<u64>) -> Arc<WatchedProcess> {
        let process = self.get(pid).unwrap_or_else(|| self.meet(pid, time));
        if process.state().map.is_none() {
            process.map();
        }
        process
    }

    fn meet(&mut self, pid: u32, met_at: Option<u64>) -> Arc<WatchedProcess> {
        // One that has ended already can only be looked for in this namespace.
        let facts = LiveProcess::of(pid).unwrap_or_else(|| LiveProcess {
            inner_pid: pid,
            started_at: self.recording_start,
            user: rustix::process::geteuid().as_raw(),
            tmp: "/tmp".into(),
        });
        let tmp = self.open_folder(&facts.tmp);
        let is_outside = facts.inner_pid == pid;
        let process = Arc::new(WatchedProcess {
            pid,
            tmp: tmp.or_else(|| is_outside.then(|| self.open_folder("/tmp".as_ref()))?),
            facts,
            met_at,
            inherited_map: self.inherited_maps.remove(&pid),
            descriptors: self.descriptors.clone(),
            state: Mutex::default(),
        });
        if self.by_pid.len() == self.by_pid.capacity() {
            self.by_pid.retain(|_, process| process.strong_count() > 0);
            self.folders.retain(|_, folder| folder.strong_count() > 0);
        }
        self.by_pid.insert(pid, Arc::downgrade(&process));
        process
    }

    fn open_folder(&mut self, path: &Path) -> Option<Arc<OwnedFd>> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let folder = File::from(rustix::fs::open(path, flags, Mode::empty()).ok()?);
        let metadata = folder.metadata().ok()?;
        let known = self
            .folders
            .entry((metadata.dev(), metadata.ino()))
            .or_default();
        let folder = known.upgrade().unwrap_or_else(|| Arc::new(folder.into()));
        *known = Arc::downgrade(&folder);
        Some(folder)
    }

    /// Some runtimes write their map only as they exit, and a script may delete it at once.
    pub fn end_thread(&mut self, pid: u32, tid: u32) {
        self.inherited_maps.remove(&tid);
        if let Some(process) = self.get(pid) {
            process.state().thread_ended_at = Some(SystemTime::now());
            if process.state().map.is_none() {
                process.map();
            }
        }
    }

    pub fn fork(&self, parent: u32) {
        if let Some(process) = self.get(parent) {
            process.state().has_forked = true;
        }
    }

    /// Rings are drained one after another, so the new program's mappings may have come first.
    pub fn exec(&mut self, pid: u32, time: Option<u64>) {
        if let Some(process) = self.get(pid).filter(|it| it.met_at < time) {
            let map = process.map().and_then(|file| file.metadata().ok());
            self.inherited_maps
                .extend(map.map(|it| (pid, stamp_of(&it))));
            process.state().replaced_at = Some(SystemTime::now());
            self.by_pid.remove(&pid);
        }
    }
}
