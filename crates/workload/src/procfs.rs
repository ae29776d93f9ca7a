//! What `/proc` says about other processes.

pub use corescope::internal::threads_of;
use corescope::internal::{TaskState, task_status};

/// A thread's name, which may hold any character.
pub fn thread_name(tid: u32) -> Option<String> {
    let name = read(tid, "comm")?;
    Some(name.strip_suffix('\n').unwrap_or(&name).to_owned())
}

pub(crate) fn process_of(tid: u32) -> Option<u32> {
    task_status(&tid.to_string(), "Tgid")
}

/// Whether the thread exists and is no zombie.
pub(crate) fn is_alive(tid: u32) -> bool {
    TaskState::of(tid).is_some_and(|it| !it.is_zombie)
}

fn read(tid: u32, file: &str) -> Option<String> {
    let bytes = std::fs::read(format!("/proc/{tid}/{file}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
