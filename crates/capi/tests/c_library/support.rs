//! Our test programs, and the real libperf.

use std::path::{Path, PathBuf};
use std::process::Command;

use corescope_testkit::{CLibrary, have, may_count, repository, skip, succeed};

/// The library, if this user may also open events.
pub fn usable_library() -> Option<CLibrary> {
    may_count().then(CLibrary::new)?
}

pub fn program(name: &str) -> PathBuf {
    repository().join(format!("crates/capi/tests/programs/{name}.c"))
}

pub fn example(name: &str) -> PathBuf {
    repository().join(format!("examples/c/{name}.c"))
}

pub fn include_flag(folder: &Path) -> String {
    format!("-I{}", folder.display())
}

/// Linux 6.12's `tools`, with libperf built in it.
pub struct KernelTools(PathBuf);

impl KernelTools {
    /// `None` is an announced skip.
    pub fn get() -> Option<Self> {
        if !have(&["make", "gcc", "xz"]) {
            return None;
        }
        let mut build = Command::new(repository().join("scripts/build-libperf"));
        let output = build.arg(env!("CARGO_TARGET_TMPDIR")).output().unwrap();
        if output.status.code() == Some(3) {
            skip("Debian's linux-source-6.12");
            return None;
        }
        assert!(output.status.success(), "{output:?}");
        let folder = String::from_utf8(output.stdout).unwrap();
        Some(Self(Path::new(folder.trim_end()).join("tools")))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.0.join(relative)
    }

    pub fn libperf(&self, relative: &str) -> PathBuf {
        self.0.join("lib/perf").join(relative)
    }

    /// One of libperf's examples, as it is, with nothing but our headers and library.
    pub fn example(&self, library: &CLibrary, name: &str) -> PathBuf {
        let source = self.libperf(&format!("Documentation/examples/{name}.c"));
        library.compile(&source, &[])
    }

    /// A program that runs libperf's test `name` from `source`. Our headers come first, so only
    /// the test's own macros and helpers come from the kernel's tree.
    pub fn test(&self, library: &CLibrary, name: &str, source: &Path, more: &[String]) -> PathBuf {
        let (main, program) = (library.prefix().join("main.c"), library.prefix().join(name));
        let calls_it = format!(
            "#include <tests.h>\nint tests_failed, tests_verbose;\n\
             int main(int argc, char **argv) {{ return !!test_{name}(argc, argv); }}\n"
        );
        std::fs::write(&main, calls_it).unwrap();
        succeed(
            library
                .compiler()
                .args(library.pkg_config(&["--cflags", "libperf"]))
                .args(["include", "tests"].map(|folder| include_flag(&self.libperf(folder))))
                .args([&main, source])
                .args(more)
                .arg(library.prefix().join("lib/libperf.a"))
                .args(["-pthread", "-ldl", "-o"])
                .arg(&program),
        );
        program
    }
}
