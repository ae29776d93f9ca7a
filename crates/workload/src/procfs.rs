//! What `/proc` says about other processes.

pub use corescope::internal::threads_of;
pub(crate) use corescope::internal::{is_alive, process_of};
use corescope_files::name_from_bytes;

/// A thread's name, which may hold any character.
pub fn thread_name(tid: u32) -> Option<String> {
    let name = std::fs::read(format!("/proc/{tid}/comm")).ok()?;
    Some(name_from_bytes(name.strip_suffix(b"\n").unwrap_or(&name)).into_owned())
}
