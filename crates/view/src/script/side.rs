//! The lines of records other than samples.

use corescope_perfdata::{FileId, Mmap, Side, Switch, TaskChange};

use crate::text::printable_bytes;

/// Which of them to show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SideRecords {
    pub tasks: bool,
    pub mappings: bool,
    pub switches: bool,
    pub losses: bool,
}

impl SideRecords {
    pub(super) fn describe(self, record: &Side<'_>) -> Option<String> {
        let change = |it: &TaskChange| {
            format!(
                "({}:{}):({}:{})",
                it.pid as i32, it.tid as i32, it.parent_pid as i32, it.parent_tid as i32
            )
        };
        Some(match record {
            Side::Mmap(mmap) if self.mappings => mapping(mmap),
            Side::Comm(comm) if self.tasks => {
                format!(
                    "COMM{}: {}:{}/{}",
                    if comm.exec { " exec" } else { "" },
                    printable_bytes(comm.name),
                    comm.pid,
                    comm.tid
                )
            }
            Side::Fork(task) if self.tasks => format!("FORK{}", change(task)),
            Side::Exit(task) if self.tasks => format!("EXIT{}", change(task)),
            Side::Switch(it) if self.switches => switch(it),
            Side::Lost { count, .. } if self.losses => format!("LOST lost {count}"),
            Side::LostSamples(count) if self.losses => format!("LOST_SAMPLES lost {count}"),
            _ => return None,
        })
    }
}

fn mapping(mmap: &Mmap<'_>) -> String {
    let hex = |number: u64| {
        if number == 0 {
            String::from("0")
        } else {
            format!("{number:#x}")
        }
    };
    let place = format!(
        "{}/{}: [{}({}) @ {}",
        mmap.pid as i32,
        mmap.tid as i32,
        hex(mmap.start),
        hex(mmap.length),
        hex(mmap.offset)
    );
    let path = printable_bytes(mmap.path);
    let file = match mmap.file {
        FileId::BuildId(id) => format!(
            "<{}>",
            id.iter()
                .map(|byte| format!("{byte:02x}"))
                .collect::<String>()
        ),
        FileId::Inode {
            major,
            minor,
            inode,
            generation,
        } => format!("{major:02x}:{minor:02x} {inode} {generation}"),
        _ => {
            return format!(
                "MMAP {place}]: {} {path}",
                if mmap.is_executable() { 'x' } else { 'r' }
            );
        }
    };
    let allowed = |(bit, letter)| {
        if mmap.protection & bit != 0 {
            letter
        } else {
            '-'
        }
    };
    let access: String = [(1, 'r'), (2, 'w'), (4, 'x')]
        .into_iter()
        .map(allowed)
        .collect();
    format!(
        "MMAP2 {place} {file}]: {access}{} {path}",
        if mmap.flags & 1 != 0 { 's' } else { 'p' }
    )
}

fn switch(switch: &Switch) -> String {
    let direction = match (switch.out, switch.preempted) {
        (true, true) => "OUT preempt",
        (true, false) => "OUT        ",
        (false, _) => "IN         ",
    };
    match switch.other {
        Some((pid, tid)) => {
            let side = if switch.out { "next" } else { "prev" };
            format!(
                "SWITCH_CPU_WIDE {direction}  {side} pid/tid: {:5}/{:<5}",
                pid as i32, tid as i32
            )
        }
        None => format!("SWITCH {direction}"),
    }
}
