//! Whether a command without `-i` reads standard input, as perf's do in a pipeline.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use corescope_archive::Stored;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// Whether standard input is a pipe that begins with a recording or an archive.
pub fn has_piped_recording() -> bool {
    let Ok(input) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
        return false;
    };
    let Some(pipe) = input.metadata().ok().filter(|it| it.file_type().is_fifo()) else {
        return false;
    };
    let mut polled = [PollFd::new(&input, PollFlags::IN)];
    let is_ready = poll(&mut polled, Some(&Timespec::default())) == Ok(1);
    (is_ready || is_from_a_pipeline(&pipe)) && Stored::in_file(&input).is_some()
}

/// Whether a shell made the pipe for this command. One that the parent process writes to or reads
/// itself, as under ssh or a test harness, may stay silent for ever, and is not waited for.
fn is_from_a_pipeline(pipe: &Metadata) -> bool {
    let is_shared = |entry: fs::DirEntry| {
        // The link's own mode says whether the descriptor is open for writing.
        let writes = entry.metadata().is_ok_and(|link| link.mode() & 0o200 != 0);
        let is_pipe = |it: Metadata| (it.dev(), it.ino()) == (pipe.dev(), pipe.ino());
        (writes || entry.file_name() == "0") && entry.path().metadata().is_ok_and(is_pipe)
    };
    let descriptors = fs::read_dir(format!("/proc/{}/fd", std::os::unix::process::parent_id()));
    descriptors.is_ok_and(|all| !all.flatten().any(is_shared))
}
