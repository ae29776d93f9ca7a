//! The file that `-o` names, for a command that writes something other than a recording.

use std::fs::{File, Permissions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, bail};
use corescope_archive::Stored;

use super::input::InputArgs;
use crate::print;

const PRIVATE: u32 = 0o600;
const PUBLIC: u32 = 0o666;

/// The permissions of what is made from `inputs`, before the umask. It holds their command lines
/// and paths, so it is private unless everyone may read them.
pub fn mode_for(inputs: &[InputArgs]) -> u32 {
    match inputs.iter().all(InputArgs::is_public) {
        true => PUBLIC,
        false => PRIVATE,
    }
}

/// Refuses an output that is one of `kinds`, as when `-o` was typed for `-i`.
pub fn refuse_to_replace(output: &Path, kinds: &[Stored]) -> anyhow::Result<()> {
    let existing = output.is_file().then(|| File::open(output).ok()).flatten();
    let what = match existing.as_ref().and_then(Stored::in_file) {
        Some(kind) if !kinds.contains(&kind) => return Ok(()),
        Some(Stored::Recording) => "a recording",
        Some(Stored::Archive) => "an archive, or another zstd file",
        None => return Ok(()),
    };
    bail!(
        "-o would overwrite {}, which is {what}; name another file, or delete that one first",
        output.display()
    )
}

pub fn protect_recordings(output: &Path) -> anyhow::Result<()> {
    refuse_to_replace(output, &[Stored::Recording, Stored::Archive])
}

/// Creates or empties the output that is made from `inputs`. `-` is standard output.
pub fn create(path: &Path, inputs: &[InputArgs]) -> anyhow::Result<File> {
    if path == Path::new("-") {
        return Ok(print::raw_stdout()?);
    }
    let mode = mode_for(inputs);
    let open = || {
        let mut options = File::options();
        let file = (options.write(true).create(true).truncate(true).mode(mode)).open(path)?;
        if mode == PRIVATE && file.metadata()?.is_file() {
            // An earlier file keeps its mode otherwise. Another user's cannot be changed.
            let _ = file.set_permissions(Permissions::from_mode(PRIVATE));
        }
        std::io::Result::Ok(file)
    };
    open().with_context(|| format!("cannot create {}", path.display()))
}
