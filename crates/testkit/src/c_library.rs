//! The C library, installed from an archive that cargo has built already.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::{announce_skip, have, repository, stdout_of, succeed};

/// A prefix that `scripts/install-c-library` has filled. It goes when this is dropped.
pub struct CLibrary {
    prefix: TempDir,
    compiler: &'static str,
}

impl CLibrary {
    /// For this machine, or an announced skip.
    ///
    /// The test's package must have `corescope-capi` among its dev-dependencies. That makes cargo
    /// bring the archive up to date, beside the test's executable, before the test starts.
    pub fn new() -> Option<Self> {
        let executable = std::env::current_exe().unwrap();
        let files = fs::read_dir(executable.parent().unwrap()).unwrap();
        // There is one for each set of features. Any that is newer than ours has the same source.
        let archive = files
            .map(|file| file.unwrap())
            .filter(|file| {
                let name = file.file_name().to_string_lossy().into_owned();
                name.starts_with("libcorescope_c-") && name.ends_with(".a")
            })
            .max_by_key(|file| file.metadata().unwrap().modified().unwrap())
            .expect("the package's dev-dependencies include corescope-capi");
        Self::install(&archive.path(), "gcc")
    }

    /// For a [`Guest`](crate::Guest), or an announced skip.
    pub fn arm64() -> Option<Self> {
        let Some(archive) = std::env::var_os("CORESCOPE_TEST_ARM64_C_LIBRARY") else {
            announce_skip("a guest (scripts/test --guests)");
            return None;
        };
        Self::install(archive.as_ref(), "aarch64-linux-gnu-gcc")
    }

    fn install(archive: &Path, compiler: &'static str) -> Option<Self> {
        if !have(&[compiler, "pkg-config"]) {
            return None;
        }
        let prefix = TempDir::new().unwrap();
        succeed(
            Command::new(repository().join("scripts/install-c-library"))
                .env("CC", compiler)
                .env_remove("DESTDIR")
                .arg("--archive")
                .args([archive, prefix.path()]),
        );
        Some(Self { prefix, compiler })
    }

    /// The folder that holds `include` and `lib`.
    pub fn prefix(&self) -> &Path {
        self.prefix.path()
    }

    /// The C compiler of the library's architecture.
    pub fn compiler(&self) -> Command {
        Command::new(self.compiler)
    }

    /// What `pkg-config` answers to `arguments`.
    pub fn pkg_config(&self, arguments: &[&str]) -> Vec<String> {
        let answer = stdout_of(
            Command::new("pkg-config")
                .env("PKG_CONFIG_PATH", self.prefix().join("lib/pkgconfig"))
                .args(arguments),
        );
        answer.split_whitespace().map(String::from).collect()
    }

    /// Compiles `source` with `-O2 -g` and then `flags`, to a program in the prefix that has the
    /// archive linked in. It can be copied to a guest or to another user.
    pub fn compile(&self, source: &Path, flags: &[&str]) -> PathBuf {
        let folder = TempDir::new_in(self.prefix()).unwrap().keep();
        let program = folder.join(source.file_stem().unwrap());
        succeed(
            self.compiler()
                .args(["-O2", "-g"])
                .args(self.pkg_config(&["--cflags", "corescope"]))
                .arg(source)
                .args(flags)
                .arg(self.prefix().join("lib/libcorescope.a"))
                .args(["-pthread", "-ldl", "-o"])
                .arg(&program),
        );
        program
    }
}
