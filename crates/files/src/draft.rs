//! Writing a file that gets its name only when it is whole.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD};
use tempfile::TempPath;

/// Readers of Parquet folders pass over names that start with a dot.
const PREFIX: &str = ".corescope-unfinished-";
/// A draft with a name is locked a moment after it is made.
const TIME_TO_LOCK: Duration = Duration::from_secs(10);

/// A new file that disappears unless it is [finished](Self::finish), however the process ends.
///
/// On a file system without `O_TMPFILE`, such as NFS, it has a hidden name and a lock. What a killed
/// process left there is deleted by the next draft in that folder.
pub struct Draft {
    file: File,
    folder: PathBuf,
    hidden_name: Option<TempPath>,
}

impl Draft {
    /// The umask applies to `mode`.
    pub fn in_folder(folder: &Path, mode: u32) -> io::Result<Self> {
        let folder = Path::new(".").join(folder);
        let mut options = File::options();
        options.read(true).write(true).mode(mode);
        let unnamed = options.custom_flags(libc::O_TMPFILE).open(&folder);
        // Only through /proc can a user without privilege give it a name.
        match unnamed.ok().filter(|file| link_in_proc(file).exists()) {
            Some(file) => Ok(Self {
                file,
                folder,
                hidden_name: None,
            }),
            None => Self::with_hidden_name(folder, mode),
        }
    }

    /// In the folder of `path`.
    pub fn beside(path: &Path, mode: u32) -> io::Result<Self> {
        Self::in_folder(path.parent().unwrap_or(path), mode)
    }

    fn with_hidden_name(folder: PathBuf, mode: u32) -> io::Result<Self> {
        remove_abandoned(&folder);
        let mut names = tempfile::Builder::new();
        names
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(mode));
        let (file, name) = names.tempfile_in(&folder)?.into_parts();
        // Where locks fail, they also keep others from taking this draft for abandoned.
        let _ = file.try_lock();
        Ok(Self {
            file,
            folder,
            hidden_name: Some(name),
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives it the name `path`, which is in its folder, in place of any earlier file.
    pub fn finish(self, path: &Path) -> io::Result<()> {
        let link = |to: &Path| -> io::Result<()> {
            let from = link_in_proc(&self.file);
            Ok(rustix::fs::linkat(
                CWD,
                from,
                CWD,
                to,
                AtFlags::SYMLINK_FOLLOW,
            )?)
        };
        let hidden_name = match self.hidden_name {
            Some(name) => name,
            None => match link(path) {
                // A link cannot replace a file, so the draft has a hidden name for a moment.
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    remove_abandoned(&self.folder);
                    let _ = self.file.try_lock();
                    let mut names = tempfile::Builder::new();
                    (names.prefix(PREFIX).make_in(&self.folder, link)?).into_temp_path()
                }
                result => return result,
            },
        };
        Ok(hidden_name.persist(path)?)
    }
}

fn link_in_proc(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

fn remove_abandoned(folder: &Path) {
    let remove_if_abandoned = |path: PathBuf| {
        let mut options = File::options();
        options
            .write(true)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = options.open(&path).ok()?;
        let age = file.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        (age > TIME_TO_LOCK && file.try_lock().is_ok()).then(|| fs::remove_file(path))
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(PREFIX.as_bytes())
        {
            remove_if_abandoned(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::time::SystemTime;

    use super::*;

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        entries
            .map(|it| it.unwrap().file_name().into_string().unwrap())
            .collect()
    }

    #[test]
    fn a_draft_has_no_name_until_it_replaces_the_earlier_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        for (text, before) in [("first", 0), ("second", 1)] {
            let draft = Draft::beside(&path, 0o600).unwrap();
            draft.file().write_all(text.as_bytes()).unwrap();
            let is_unnamed = draft.hidden_name.is_none();
            assert_eq!(
                names(folder.path()).len(),
                before + usize::from(!is_unnamed)
            );
            draft.finish(&path).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
            assert_eq!(names(folder.path()), ["out"]);
        }
    }

    #[test]
    fn a_hidden_draft_is_removed_once_its_writer_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let old_draft = || {
            let draft = Draft::with_hidden_name(folder.path().into(), 0o600).unwrap();
            let long_ago = SystemTime::now() - 2 * TIME_TO_LOCK;
            draft.file().set_modified(long_ago).unwrap();
            draft
        };
        let (live, mut killed) = (old_draft(), old_draft());
        killed.hidden_name.take().unwrap().keep().unwrap();
        drop(killed);
        assert_eq!(names(folder.path()).len(), 2);
        drop(old_draft());
        live.finish(&folder.path().join("out")).unwrap();
        assert_eq!(names(folder.path()), ["out"]);
    }
}
