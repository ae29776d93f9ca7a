//! Linking as a user would.

use std::process::Command;

use corescope_testkit::{repository, stdout_of, succeed};

use crate::support::{example, usable_library};

#[test]
fn each_package_links_shared_and_static_and_from_cxx() {
    let Some(library) = usable_library() else {
        return;
    };
    let program = library.prefix().join("overflow");
    for package in ["libperf", "corescope"] {
        for linkage in [&[][..], &["--static"]] {
            let flags = library.pkg_config(&[&["--cflags", "--libs", package], linkage].concat());
            let mut compile = library.compiler();
            compile.arg(example("overflow")).args(flags).args(linkage);
            succeed(compile.arg("-o").arg(&program));
            let mut run = Command::new(&program);
            let output = stdout_of(run.env("LD_LIBRARY_PATH", library.prefix().join("lib")));
            assert_eq!(output, "3 overflows in 300 page faults\n");
        }
    }
    let source = library.prefix().join("user.cc");
    let code = "#include <perf/cpumap.h>\n\
                int main() { return perf_cpu_map__nr(perf_cpu_map__new(\"1-3\")) != 3; }";
    std::fs::write(&source, code).unwrap();
    succeed(&mut Command::new(library.compile(&source, &[])));
}

#[test]
fn the_script_says_what_is_wrong_with_its_arguments() {
    for (arguments, reason) in [
        (&[][..], "give one PREFIX"),
        (&["--prefix"], "unknown option --prefix"),
        (&["--archive"], "--archive needs a value"),
        (
            &["--archive", "absent.a", "unused"],
            "no archive at 'absent.a'",
        ),
    ] {
        let mut script = Command::new(repository().join("scripts/install-c-library"));
        let output = script.args(arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(reason), "{said}");
    }
}
