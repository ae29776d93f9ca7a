//! libperf's own programs on our library, and ours on libperf.

use std::process::Command;

use corescope_testkit::{CLibrary, announce_skip, is_root, paranoid_level, stdout_of, succeed};

use crate::support::{KernelTools, include_flag, program, usable_library};

#[test]
fn its_tests_of_maps_pass_unchanged() {
    let Some((library, tools)) = CLibrary::new().zip(KernelTools::get()) else {
        return;
    };
    for name in ["cpumap", "threadmap"] {
        let source = tools.libperf(&format!("tests/test-{name}.c"));
        let output = stdout_of(&mut Command::new(tools.test(&library, name, &source, &[])));
        assert!(output.ends_with("...OK\n"), "{output}");
    }
}

/// What libperf's counting example prints: two clocks, each with its times.
pub fn assert_two_clocks_ran(output: &str) {
    let numbers = output.split([' ', ',', '\n']).flat_map(str::parse::<u64>);
    let numbers: Vec<_> = numbers.collect();
    assert!(numbers.len() == 6 && !numbers.contains(&0), "{output}");
}

#[test]
fn its_counting_example_runs_unchanged() {
    if !is_root() && paranoid_level() > 1 {
        return announce_skip("the right to count in the kernel");
    }
    if let Some((library, tools)) = CLibrary::new().zip(KernelTools::get()) {
        let counting = tools.example(&library, "counting");
        assert_two_clocks_ran(&stdout_of(&mut Command::new(counting)));
    }
}

#[test]
fn programs_built_against_it_give_the_same_answers_on_ours() {
    let Some((library, tools)) = usable_library().zip(KernelTools::get()) else {
        return;
    };
    for name in ["maps", "counts", "rings"] {
        let built = library.prefix().join(name);
        succeed(
            Command::new("gcc")
                .args(["-O2", "-DEXPORTED_ONLY", "-Wl,-z,now", "-o"])
                .args([&built, &program(name)])
                .arg(include_flag(&tools.libperf("include")))
                .arg("-L")
                .args([tools.libperf(""), "-lperf".into()]),
        );
        let [theirs, ours] = [tools.libperf(""), library.prefix().join("lib")].map(|folder| {
            let loaded = stdout_of(
                Command::new("ldd")
                    .arg(&built)
                    .env("LD_LIBRARY_PATH", &folder),
            );
            assert!(
                loaded.contains(folder.join("libperf.so").to_str().unwrap()),
                "{loaded}"
            );
            succeed(Command::new(&built).env("LD_LIBRARY_PATH", folder))
        });
        assert!(
            !ours.stdout.is_empty() && ours.stdout == theirs.stdout,
            "{name}"
        );
        // The loader would complain here of a missing symbol version.
        assert_eq!(String::from_utf8_lossy(&ours.stderr), "");
    }
}
