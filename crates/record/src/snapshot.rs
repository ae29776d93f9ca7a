//! Records for what was there before the recording began, made from `/proc`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use corescope_perfdata::{
    Attr, AttrFlags, Comm, CpuMode, Endian, FileId, Mmap, SampleId, Side, TaskChange,
};
use corescope_profile::CodeUser;
use corescope_symbols::running_kernel_build_id;
use corescope_workload::{Thread, thread_name, threads_of};

use crate::backlog::Round;
use crate::pins::Pins;

const LONGEST_COMM: usize = 15;

pub(crate) struct Snapshot<'a> {
    /// That of the first event, which such records belong to.
    pub attr: &'a Attr,
    pub pins: &'a mut Pins,
    pub round: Round,
    /// The processes whose mappings this user may not read.
    pub unreadable: u32,
}

/// Every thread on the machine.
pub(crate) fn all_threads() -> Vec<Thread> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.flat_map(|pid| {
        threads_of(pid)
            .into_iter()
            .map(move |tid| Thread { pid, tid })
    })
    .collect()
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

impl Snapshot<'_> {
    fn add(&mut self, record: Side<'_>) {
        record.encode(
            &SampleId::default(),
            self.attr,
            Endian::NATIVE,
            &mut self.round.records,
        );
    }

    pub fn kernel(&mut self) {
        let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
        let module = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, size, _, _, _, start, ..] => Some((
                hex(start).filter(|&it| it != 0)?,
                size.parse().ok()?,
                format!("[{name}]"),
            )),
            _ => None,
        };
        let mut modules: Vec<(u64, u64, String)> = modules.lines().filter_map(module).collect();
        modules.sort_unstable();

        // An address of 0 says that it is hidden from this user.
        let (symbol, start) = start_of_kernel().unwrap_or((String::from("_text"), 0));
        let end = modules
            .iter()
            .map(|module| module.0)
            .find(|&module| module > start)
            .unwrap_or(u64::MAX);
        let (name, id) = (
            format!("[kernel.kallsyms]{symbol}"),
            running_kernel_build_id(),
        );
        let mut kernel = Mmap::new(
            CpuMode::Kernel,
            start,
            if start == 0 { 0 } else { end - start },
            start,
            name.as_bytes(),
        );
        kernel.file = id
            .as_ref()
            .map_or(FileId::Unknown, |id| FileId::BuildId(id.as_bytes()));
        self.add(Side::Mmap(kernel));
        for (position, (start, size, name)) in modules.iter().enumerate() {
            // The size includes the module's data, which may lie elsewhere.
            let room = modules
                .get(position + 1)
                .map_or(u64::MAX, |next| next.0 - start);
            self.add(Side::Mmap(Mmap::new(
                CpuMode::Kernel,
                *start,
                room.min(*size),
                0,
                name.as_bytes(),
            )));
        }
    }

    /// Names the command for the moment between the start of its events and its own record.
    pub fn command(&mut self, pid: u32, executable: &Path) {
        let name = executable.file_name().unwrap_or_default().as_bytes();
        self.add(Side::Comm(Comm {
            pid,
            tid: pid,
            name: &name[..name.len().min(LONGEST_COMM)],
            exec: false,
        }));
    }

    /// Those of one process must be next to each other.
    pub fn threads(&mut self, threads: &[Thread]) {
        for process in threads.chunk_by(|a, b| a.pid == b.pid) {
            for &Thread { pid, tid } in process {
                let Some(name) = thread_name(tid) else {
                    continue;
                };
                let parent = if pid == tid { 0 } else { pid };
                self.add(Side::Fork(TaskChange {
                    pid,
                    parent_pid: parent,
                    tid,
                    parent_tid: parent,
                    time: 0,
                    synthesised: true,
                }));
                self.add(Side::Comm(Comm {
                    pid,
                    tid,
                    name: name.as_bytes(),
                    exec: false,
                }));
            }
            self.mappings(process);
        }
    }

    fn mappings(&mut self, process: &[Thread]) {
        // A thread that has ended, even the first, has no mappings.
        let mut texts = process
            .iter()
            .map(|it| fs::read(format!("/proc/{}/task/{}/maps", it.pid, it.tid)));
        let is_denied =
            |error: &std::io::Error| error.kind() == std::io::ErrorKind::PermissionDenied;
        match texts.find(|text| {
            text.as_ref()
                .map_or_else(is_denied, |text| !text.is_empty())
        }) {
            Some(Ok(text)) => {
                let with_data = self.attr.flags.contains(AttrFlags::MMAP_DATA);
                let mappings = text
                    .split(|&byte| byte == b'\n')
                    .filter_map(|line| parse_mapping(line, process[0].pid));
                for mmap in mappings.filter(|mmap| with_data || mmap.is_executable()) {
                    self.round.files.extend(self.pins.pin(&mmap, None));
                    self.add(Side::Mmap(mmap));
                }
            }
            Some(Err(_)) => self.unreadable += 1,
            None => {}
        }
    }
}

/// Whether one process has a file mapped at any of these addresses, or may have for all that this
/// user can tell.
pub(crate) fn maps_a_file_at(of_process: &[CodeUser]) -> bool {
    let pid = of_process[0].pid;
    let holds_one = |mmap: Mmap<'_>| {
        let is_of_file = !matches!(mmap.file, FileId::Inode { inode: 0, .. });
        let addresses = mmap.start..mmap.start + mmap.length;
        is_of_file && of_process.iter().any(|it| addresses.contains(&it.address))
    };
    match fs::read(format!("/proc/{pid}/maps")) {
        // The first thread may have ended before the others.
        Ok(text) if text.is_empty() => true,
        Ok(text) => (text.split(|&byte| byte == b'\n'))
            .filter_map(|line| parse_mapping(line, pid))
            .any(holds_one),
        Err(error) => error.kind() != std::io::ErrorKind::NotFound,
    }
}

/// The kernel takes long over the whole list, and these come first.
fn start_of_kernel() -> Option<(String, u64)> {
    let lines = BufReader::new(File::open("/proc/kallsyms").ok()?)
        .lines()
        .map_while(Result::ok);
    lines
        .take(10_000)
        .find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [address, _, name @ ("_text" | "_stext")] => Some((name.to_owned(), hex(address)?)),
            _ => None,
        })
}

/// A line of `/proc/PID/maps`.
fn parse_mapping(line: &[u8], pid: u32) -> Option<Mmap<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || std::str::from_utf8(fields.next()?).ok();
    let ((start, end), access, offset) = (next()?.split_once('-')?, next()?, next()?);
    let ((major, minor), inode) = (next()?.split_once(':')?, next()?.parse().ok()?);
    let path = fields
        .next()
        .map(<[u8]>::trim_ascii_start)
        .filter(|path| !path.is_empty())
        .unwrap_or(b"//anon");
    let mut mmap = Mmap::new(
        CpuMode::User,
        hex(start)?,
        hex(end)?.checked_sub(hex(start)?)?,
        hex(offset)?,
        path,
    );
    (mmap.pid, mmap.tid) = (pid, pid);
    mmap.file = FileId::Inode {
        major: hex(major)? as u32,
        minor: hex(minor)? as u32,
        inode,
        generation: 0,
    };
    mmap.protection = access
        .bytes()
        .take(3)
        .zip([1, 2, 4])
        .filter(|(letter, _)| *letter != b'-')
        .map(|(_, bit)| bit)
        .sum();
    mmap.flags = if access.ends_with('s') { 1 } else { 2 };
    Some(mmap)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapped_path_keeps_its_spaces_and_bytes() {
        let mmap = parse_mapping(
            b"7f00-9f00 r-xp 00026000 fe:01 77        /my lib/\xff.so (deleted)",
            5,
        )
        .unwrap();
        assert_eq!(
            (mmap.start, mmap.length, mmap.offset, mmap.protection),
            (0x7f00, 0x2000, 0x26000, 5)
        );
        assert_eq!(mmap.path, b"/my lib/\xff.so (deleted)");
        assert_eq!(
            mmap.file,
            FileId::Inode {
                major: 0xfe,
                minor: 1,
                inode: 77,
                generation: 0
            }
        );
        assert_eq!(
            parse_mapping(b"1000-2000 rw-p 00000000 00:00 0 ", 5)
                .unwrap()
                .path,
            b"//anon"
        );
    }
}
