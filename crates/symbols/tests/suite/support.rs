use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use corescope_symbols::{Binary, Identity, Request, demangle};
use corescope_testkit::{compile, stdout_of};
use tempfile::TempDir;

/// A folder to build programs in.
pub struct Workshop(TempDir);

impl Workshop {
    pub fn new() -> Workshop {
        Workshop(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `command` is a compiler and its flags.
    pub fn build(&self, name: &str, source: &str, command: &str) -> PathBuf {
        let words: Vec<_> = command.split_whitespace().collect();
        compile(words[0], source, &words[1..], &self.path(name));
        self.path(name)
    }

    pub fn shell(&self, script: &str) -> String {
        stdout_of(
            Command::new("sh")
                .args(["-ec", script])
                .current_dir(self.0.path()),
        )
    }
}

pub fn open(path: &Path) -> Binary {
    Binary::from_file(File::open(path).unwrap(), path).unwrap()
}

pub fn request<'a>(path: &'a Path, identity: &'a Identity) -> Request<'a> {
    Request {
        path: path.as_os_str().as_bytes(),
        identity,
        pid: 0,
        same_machine: true,
        recorded_at: None,
        clues: Default::default(),
    }
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

pub fn name_at(binary: &Binary, offset: u64) -> Option<String> {
    binary
        .symbol(offset)
        .map(|symbol| demangle(symbol.raw_name))
}

/// A section, by `readelf`.
pub struct Section {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

impl Section {
    pub fn find(path: &Path, name: &str) -> Option<Section> {
        let table = stdout_of(Command::new("readelf").arg("-SW").arg(path));
        let fields: Vec<_> = table
            .split_once(&format!("] {name} "))?
            .1
            .split_whitespace()
            .take(4)
            .collect();
        Some(Section {
            address: hex(fields[1]),
            offset: hex(fields[2]),
            size: hex(fields[3]),
        })
    }

    pub fn text(path: &Path) -> Section {
        Section::find(path, ".text").unwrap()
    }

    pub fn offset_of(&self, address: u64) -> u64 {
        address - self.address + self.offset
    }
}

/// The file offset of a function in `.text`, by `nm`.
pub fn offset_of(path: &Path, function: &str) -> u64 {
    let symbols = stdout_of(Command::new("nm").arg(path));
    let line = symbols
        .lines()
        .find(|line| line.ends_with(&format!(" {function}")))
        .unwrap();
    Section::text(path).offset_of(hex(line.split(' ').next().unwrap()))
}

pub fn system_libc() -> PathBuf {
    let path = stdout_of(Command::new("gcc").arg("-print-file-name=libc.so.6"));
    Path::new(path.trim()).canonicalize().unwrap()
}

/// Zeroes the place and number of a 64-bit file's section headers, as `sstrip` does.
pub fn remove_section_headers(path: &Path) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes[0x28..0x30].fill(0);
    bytes[0x3c..0x40].fill(0);
    std::fs::write(path, bytes).unwrap();
}

/// Whether programs of the plain `gcc` are x86-64 ones. If not, the skip has been announced.
pub fn on_x86_64() -> bool {
    let is_x86_64 = std::env::consts::ARCH == "x86_64";
    if !is_x86_64 {
        corescope_testkit::announce_skip("an x86-64 machine");
    }
    is_x86_64
}
