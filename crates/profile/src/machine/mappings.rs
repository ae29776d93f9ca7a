//! Which binary each recorded mapping stands for.

use std::ops::Range;
use std::sync::Arc;

use corescope_perfdata::{FileId, JitFilePiece, JitProcess, KernelSymbol, Mmap, Record};
use corescope_symbols::{BuildId, CodeMapping, Identity};

use super::{KERNEL_NAME, Machine};
use crate::dso::{DsoId, DsoKind};
use crate::jit;
use crate::space::Mapping;

const NARROW_VDSO: &[u8] = b"[vdso32]";
const ANONYMOUS_PREFIXES: [&[u8]; 8] = [
    b"//anon",
    b"/dev/zero",
    b"/anon_hugepage",
    b"[stack",
    b"[heap]",
    b"[anon:",
    b"/SYSV",
    b"//toolong",
];

/// Whether a mapping with this path is of no file.
pub fn is_anonymous(path: &[u8]) -> bool {
    (ANONYMOUS_PREFIXES.iter()).any(|prefix| path.starts_with(prefix))
}

/// Code whose binary goes by its addresses, and not by offsets in a file.
fn in_place(dso: DsoId, Range { start, end }: Range<u64>) -> Mapping {
    Mapping {
        start,
        end,
        bias: 0,
        dso,
        executable: true,
    }
}

impl Machine<'_> {
    fn identity(&self, mmap: &Mmap<'_>, path: &[u8]) -> Identity {
        let listed = self
            .state
            .build_ids
            .get(path)
            .copied()
            .map(Identity::BuildId);
        let own = match mmap.file {
            FileId::BuildId(id) => BuildId::new(id).map(Identity::BuildId),
            _ => mmap
                .content_hash
                .and_then(BuildId::new)
                .map(Identity::Content),
        };
        own.or(listed).unwrap_or(match mmap.file {
            FileId::Inode {
                major,
                minor,
                inode,
                generation,
            } if inode != 0 => Identity::Inode {
                major,
                minor,
                inode,
                generation,
            },
            _ => Identity::Unknown,
        })
    }

    /// How the mappings of the program that now has this PID have described it.
    pub fn jit_process(&self, pid: u32) -> Option<JitProcess> {
        self.state.jit_processes.get(&pid).copied()
    }

    /// The DSO of the code that the program with this PID generates.
    pub fn anonymous_code(&self, pid: u32) -> DsoId {
        let path = format!("/tmp/perf-{pid}.map");
        let process = self.jit_process(pid);
        self.dsos.intern(
            DsoKind::Jit { pid, process },
            path.as_bytes(),
            Identity::Unknown,
            pid,
        )
    }

    /// Takes in `record`, if it is a piece of a JIT file or the mark that follows them all.
    #[inline]
    pub(crate) fn learn_jit_file(&mut self, record: Record<'_>) {
        match JitFilePiece::parse(record) {
            Some(piece) if piece.is_mark() => {
                let files = std::mem::take(&mut self.state.jit_files);
                self.dsos.jit_files.get_or_init(|| files);
                for pid in Vec::from_iter(self.state.jit_processes.keys().copied()) {
                    self.schedule_reused_code(pid);
                }
            }
            // An earlier pass over the recording may have read them already.
            Some(piece) if self.dsos.jit_files.get().is_none() => self.state.jit_files.add(piece),
            _ => {}
        }
    }

    fn schedule_reused_code(&mut self, pid: u32) {
        let anonymous = self.anonymous_code(pid);
        let code = self.dsos.reused_code(anonymous);
        if !code.is_empty() {
            self.state.jit.add(pid, anonymous, code);
        }
    }

    fn vdso(&self, mmap: &Mmap<'_>) -> DsoId {
        let is_narrow = mmap.start < 1 << 32 && !matches!(mmap.file, FileId::BuildId(_));
        let kind = if is_narrow {
            DsoKind::NarrowVdso
        } else {
            DsoKind::File
        };
        let is_listed_apart = is_narrow && self.state.build_ids.contains_key(NARROW_VDSO);
        let identity = self.identity(
            mmap,
            if is_listed_apart {
                NARROW_VDSO
            } else {
                mmap.path
            },
        );
        self.dsos.intern(kind, mmap.path, identity, mmap.pid)
    }

    /// Places the code that jitdump files announce up to `time`, and says whether any [`Task`]
    /// is now out of date.
    #[inline]
    pub(crate) fn advance(&mut self, time: Option<u64>) -> bool {
        if !self.state.undated.is_empty() {
            self.date_files(time);
        }
        self.state.jit.is_due(time) && self.place_dumped_code(time.unwrap_or(0))
    }

    /// A mapping from before the recording has no time, so each takes that of the next record.
    #[cold]
    fn date_files(&mut self, time: Option<u64>) {
        let Some(time) = time else { return };
        for dso in self.state.undated.drain(..) {
            self.dsos[dso].mapped_by.get_or_init(|| time);
        }
    }

    #[cold]
    fn place_dumped_code(&mut self, time: u64) -> bool {
        let dsos = self.dsos;
        for (pid, file, code) in self.state.jit.take(time) {
            let addresses = code.addresses.clone();
            let function = code.name.map(|name| (code.addresses, name));
            let dso = self.dsos.intern(
                DsoKind::Dumped { pid, function },
                &dsos[file].path,
                Identity::Unknown,
                pid,
            );
            let anonymous = self.anonymous_code(pid);
            // A daemon goes on writing to the file of the parent that it has outlived.
            let has_ended = self.state.threads.get(&pid).is_some_and(|it| it.has_ended);
            let heirs =
                (self.state.jit_ancestors.iter()).filter(|(_, it)| has_ended && **it == pid);
            for pid in heirs.map(|(heir, _)| *heir).chain([pid]) {
                let space = Arc::make_mut(self.state.processes.entry(pid).or_default());
                space.map_dumped(anonymous, in_place(dso, addresses.clone()));
            }
        }
        true
    }

    pub(super) fn map_user(&mut self, mmap: &Mmap<'_>) {
        let (pid, executable) = (mmap.pid, mmap.is_executable());
        self.state.starting.remove(&pid);
        self.revive(mmap.tid);
        if let Some(process) = mmap.jit_process
            && self.state.jit_processes.insert(pid, process) != Some(process)
        {
            self.schedule_reused_code(pid);
        }
        let anonymous = is_anonymous(mmap.path);
        let file_bias = mmap.offset.wrapping_sub(mmap.start);
        let (dso, bias) = if anonymous && executable {
            (self.anonymous_code(pid), 0)
        } else if mmap.path == b"[vdso]" {
            // Old kernels give its address as the offset.
            (self.vdso(mmap), mmap.start.wrapping_neg())
        } else if anonymous || mmap.path.starts_with(b"[") {
            (
                self.dsos
                    .intern(DsoKind::Nameless, mmap.path, Identity::Unknown, pid),
                if anonymous { 0 } else { file_bias },
            )
        } else {
            let identity = self.identity(mmap, mmap.path);
            let key = (DsoKind::File, mmap.path.to_vec(), identity, mmap.layout);
            (self.dsos.intern_key(key, pid), file_bias)
        };
        let code = CodeMapping {
            address: mmap.start,
            offset: mmap.start.wrapping_add(bias),
            length: mmap.length,
        };
        if executable && self.dsos[dso].first_code.set(code).is_ok() {
            self.state.undated.push(dso);
            self.dsos[dso].first_mapped.get_or_init(|| code.offset);
        }
        if jit::is_jitdump(mmap.path) {
            let anonymous = self.anonymous_code(pid);
            self.state
                .jit
                .add(pid, dso, self.dsos.dumped_code(dso, anonymous));
        }
        let mapping = Mapping {
            start: mmap.start,
            end: mmap.start.saturating_add(mmap.length),
            bias,
            dso,
            executable,
        };
        Arc::make_mut(self.state.processes.entry(pid).or_default()).map(mapping);
    }

    pub(super) fn map_kernel(&mut self, mmap: &Mmap<'_>) {
        let (mut start, mut end) = (mmap.start, mmap.start.saturating_add(mmap.length));
        let dso = if let Some(symbol) = mmap.path.strip_prefix(KERNEL_NAME) {
            let has_reference = !symbol.is_empty() && mmap.offset != 0;
            let reference =
                has_reference.then(|| (String::from_utf8_lossy(symbol).into_owned(), mmap.offset));
            // A recorder that may not see kernel addresses writes zeros.
            if (start, end) == (0, 0) {
                end = u64::MAX;
            }
            // Old perfs start it at 0, which would claim every user address of a branch stack.
            if start == 0 {
                start = if has_reference { mmap.offset } else { end / 2 };
            }
            let path = self.state.kernel_path.clone();
            self.dsos.intern(
                DsoKind::Kernel { reference },
                &path,
                self.identity(mmap, &path),
                0,
            )
        } else {
            self.dsos.intern(
                DsoKind::Module,
                mmap.path,
                self.identity(mmap, mmap.path),
                0,
            )
        };
        self.dsos[dso].first_mapped.get_or_init(|| start);
        Arc::make_mut(&mut self.state.kernel).map(in_place(dso, start..end));
    }

    pub(super) fn add_kernel_symbol(&mut self, symbol: &KernelSymbol<'_>) {
        let (start, size) = (symbol.address, symbol.length.into());
        let dso = self.dsos.intern(
            DsoKind::Generated { start, size },
            symbol.name,
            Identity::Unknown,
            0,
        );
        Arc::make_mut(&mut self.state.kernel).map(in_place(dso, start..start.saturating_add(size)));
    }
}
