//! The code that jitdump files announce, handed out as the recording reaches its time.

use std::collections::VecDeque;

use corescope_symbols::JitCode;

use crate::dso::DsoId;

/// Whether a process maps this file only to say that it is its jitdump.
pub fn is_jitdump(path: &[u8]) -> bool {
    let number = || {
        let name = path
            .strip_suffix(b".dump")?
            .rsplit(|&byte| byte == b'/')
            .next()?;
        name.strip_prefix(b"jit-")?.first().copied()
    };
    number().is_some_and(|first| first.is_ascii_digit())
}

struct Dump {
    pid: u32,
    file: DsoId,
    code: VecDeque<JitCode>,
}

#[derive(Default)]
pub(crate) struct Schedule {
    dumps: Vec<Dump>,
    /// No later than the time of any code that waits.
    next: Option<u64>,
}

impl Schedule {
    pub fn add(&mut self, pid: u32, file: DsoId, code: Vec<JitCode>) {
        self.dumps.push(Dump {
            pid,
            file,
            code: code.into(),
        });
        self.next = Some(0);
    }

    /// The process has become another program.
    pub fn cancel(&mut self, pid: u32) {
        self.dumps.retain(|dump| dump.pid != pid);
    }

    pub fn has_code_of(&self, pid: u32) -> bool {
        self.dumps.iter().any(|dump| dump.pid == pid)
    }

    #[inline]
    pub fn is_due(&self, time: Option<u64>) -> bool {
        self.next.is_some_and(|next| next <= time.unwrap_or(0))
    }

    /// All code up to `time`, with its process and its file.
    pub fn take(&mut self, time: u64) -> Vec<(u32, DsoId, JitCode)> {
        let mut due = Vec::new();
        for Dump { pid, file, code } in &mut self.dumps {
            let count = code.partition_point(|it| it.time <= time);
            due.extend(code.drain(..count).map(|it| (*pid, *file, it)));
        }
        self.dumps.retain(|dump| !dump.code.is_empty());
        self.next = self.dumps.iter().map(|dump| dump.code[0].time).min();
        due
    }
}
