//! Intel's own decoder, as an oracle.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Mapping;
use crate::{compile, have, skip, succeed};

pub struct Libipt {
    pub program: PathBuf,
}

impl Libipt {
    /// Builds it in `folder`, or announces a skip.
    pub fn new(folder: &Path) -> Option<Self> {
        have(&["gcc"]).then_some(())?;
        if !Path::new("/usr/include/intel-pt.h").exists() {
            skip("libipt-dev");
            return None;
        }
        let program = folder.join("libipt_peer");
        compile("gcc", "libipt_peer.c", &["-lipt"], &program);
        Some(Self { program })
    }

    /// Those that name the code.
    pub fn arguments(mappings: &[Mapping]) -> Vec<String> {
        let of = |it: &Mapping| {
            let numbers = [it.start, it.size, it.offset].map(|it| it.to_string());
            numbers.into_iter().chain([it.path.display().to_string()])
        };
        mappings.iter().flat_map(of).collect()
    }

    fn run(&self, mode: &str, stream: &[u8], mappings: &[Mapping]) -> Vec<u8> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, stream).unwrap();
        let mut command = Command::new(&self.program);
        succeed(
            command
                .arg(mode)
                .arg(file.path())
                .args(Self::arguments(mappings)),
        )
        .stdout
    }

    /// The address of each instruction.
    pub fn path(&self, stream: &[u8], mappings: &[Mapping]) -> Vec<u64> {
        let words = self.run("path", stream, mappings);
        words
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u64::from_le_bytes)
            .collect()
    }

    /// `OFFSET SIZE NAME VALUE` for each packet.
    pub fn packets(&self, stream: &[u8]) -> String {
        String::from_utf8(self.run("packets", stream, &[])).unwrap()
    }
}
