//! The README and `docs/`: their links lead somewhere, and their commands run as written.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use corescope_testkit::pt::{self, Build, Kernel, Settings, Walk};
use corescope_testkit::traced::Rings;
use corescope_testkit::{have, repository, shared, succeed};

use crate::fake_tracer::{Board, ETM4};
use crate::lab::Lab;
use crate::support::*;
use crate::traced_program::{Program, USER};

/// What a command needs around it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    AnyMachine,
    Pmu,
    Resctrl,
    Tracer(&'static str),
    /// A recording of this kind of trace.
    Trace(&'static str),
}

fn stage_of(page: &str, line: &str) -> Stage {
    let has = |words: &[&str]| words.iter().any(|word| line.contains(word));
    let tracer = ["intel_pt", "arm_spe", "cs_etm"]
        .into_iter()
        .find(|it| has(&[it]));
    match page {
        _ if tracer.is_some() => Stage::Tracer(tracer.unwrap()),
        _ if has(&["--call-trace", "--protocol pt"]) => Stage::Trace("intel_pt"),
        "intel-pt" => Stage::Trace("intel_pt"),
        "arm-spe" => Stage::Trace("arm_spe"),
        "trace" | "decode" => Stage::Trace("cs_etm"),
        "precise" | "branches" | "hybrid" => Stage::Pmu,
        _ if has(&["l2_miss", "--mem", "Topdown", "events cycles"]) => Stage::Pmu,
        _ if has(&["corescope cache", "llc_occupancy"]) => Stage::Resctrl,
        _ => Stage::AnyMachine,
    }
}

fn pages() -> Vec<PathBuf> {
    let docs = repository().join("docs").read_dir().unwrap();
    let mut pages: Vec<_> = docs.map(|it| it.unwrap().path()).collect();
    pages.retain(|it| it.extension().is_some_and(|it| it == "md"));
    pages.sort();
    pages.insert(0, repository().join("README.md"));
    pages
}

/// In the manual's order, as scripts in which `COMMAND` and the process 1234 exist.
fn commands(stage: Stage) -> Vec<String> {
    const RUNNING: &str =
        "(end=$(($(date +%s) + 4)); while [ $(date +%s) -lt $end ]; do ./server; done) & pid=$!";
    let mut found = Vec::new();
    for path in pages() {
        let page = path.file_stem().unwrap().to_str().unwrap();
        let text = fs::read_to_string(&path).unwrap();
        for line in text.lines().filter_map(|it| it.strip_prefix("    ")) {
            let line = line.trim_start_matches("$ ");
            let program = line.split(' ').next().unwrap();
            if ["corescope", "gcc", "mkdir"].contains(&program)
                && !line.contains("...]")
                && stage_of(page, line) == stage
            {
                found.push(match line.contains("-p 1234") {
                    true => format!(
                        "set -e; {RUNNING}\n{}\nwait $!; wait",
                        line.replace("1234", "$pid")
                    ),
                    false => line.replace("COMMAND", "./server"),
                });
            }
        }
    }
    assert!(!found.is_empty(), "{stage:?}");
    found
}

fn copy(from: impl AsRef<Path>, to: impl AsRef<Path>) {
    let mut install = Command::new("install");
    succeed(install.arg("-D").arg(from.as_ref()).arg(to.as_ref()));
}

/// The programs that the manual speaks of.
fn furnish(lab: &Lab) {
    lab.build("revised", &[]);
    for name in ["server", "program"] {
        copy(lab.path("revised"), lab.path(name));
    }
    copy(std::env::current_exe().unwrap(), lab.path("tests.exe"));
    let pipeline =
        "#!/bin/sh\nexec ./tests.exe --ignored --exact regions_in_rust::pipeline_program";
    fs::write(lab.path("pipeline.sh"), pipeline).unwrap();
    copy(lab.path("pipeline.sh"), lab.path("pipeline"));
}

fn run_all(lab: &Lab, stage: Stage) {
    for line in commands(stage) {
        succeed(&mut lab.typed(&line));
    }
}

fn run_those_for_any_machine(lab: &Lab) {
    furnish(lab);
    let source = "tests/workloads/revised.c";
    copy(repository().join(source), lab.path(source));
    fs::write(lab.path("app.js"), "for (let i = 0; i < 2e8; i++);").unwrap();
    fs::write(lab.path("Makefile"), "all:\n\t./server\n").unwrap();
    lab.run("record -o host1.data ./server");
    lab.run("record -o host2.data ./server");
    lab.run("archive -i host2.data -o host2.tar.zst");
    succeed(&mut lab.typed("head -c -9000 host1.data > damaged.data"));
    run_all(lab, Stage::AnyMachine);
}

#[test]
fn commands_run_for_this_user() {
    if let Some(lab) = Lab::new().filter(|_| have(&["node", "make"])) {
        run_those_for_any_machine(&lab);
    }
}

#[test]
fn commands_run_without_privilege() {
    if let Some(lab) = Lab::unprivileged().filter(|_| have(&["node", "make"])) {
        // It may be installed where only this user can reach it.
        succeed(&mut lab.shell("install \"$(command -v node)\" node"));
        run_those_for_any_machine(&lab);
    }
}

fn run_in_guest(cpu: &str, stage: Stage) {
    let Some(mut guest) = x86_guest(&format!("--cpu {cpu} --parallel")) else {
        return;
    };
    let (_turn, lines) = (Lab::plain(), commands(stage));
    guest.compile("revised.c", &[], "server");
    guest.define("cp \"$(command -v server)\" .; cp server pipeline\n");
    for (number, line) in lines.iter().enumerate() {
        // The live view runs until it is interrupted.
        let interrupt = "timeout --foreground --preserve-status -s INT 3 corescope cache";
        guest.step(
            &number.to_string(),
            &line.replace("corescope cache", interrupt),
        );
    }
    let output = guest.run();
    for number in 0..lines.len() {
        output.succeeded(&number.to_string());
    }
}

#[test]
fn commands_for_a_pmu_run_in_a_guest() {
    run_in_guest("sapphirerapids", Stage::Pmu);
}

#[test]
fn commands_for_resctrl_run_in_a_guest() {
    run_in_guest("haswell", Stage::Resctrl);
}

#[test]
fn commands_that_record_trace_run_on_stand_ins() {
    for pmu in ["intel_pt", "arm_spe", "cs_etm"] {
        let board = match pmu {
            "intel_pt" => crate::record_intel_pt::board(&[]),
            "arm_spe" => crate::record_arm_spe::board(),
            _ => Board::new(ETM4),
        };
        let Some(board) = board else { continue };
        furnish(&board.lab);
        for line in commands(Stage::Tracer(pmu)) {
            let preloaded = "SYSFS_PATH=sysfs LD_PRELOAD=./fake_tracer corescope";
            succeed(&mut board.lab.typed(&line.replace("corescope", preloaded)));
        }
    }
}

#[test]
fn commands_that_read_coresight_run_on_a_snapshot_and_a_generated_trace() {
    let Some(snapshot) = shared("corpus/coresight/etm/juno_r1_1") else {
        return;
    };
    let lab = Lab::plain();
    Program::new(USER, "main: bl leaf; b main\nleaf: ret").record(&lab, "on:main E E main+1 E");
    std::os::unix::fs::symlink(snapshot, lab.path("snapshot")).unwrap();
    std::os::unix::fs::symlink("symfs", lab.path("root")).unwrap();
    run_all(&lab, Stage::Trace("cs_etm"));
}

#[test]
fn commands_that_read_intel_pt_run_on_a_generated_trace() {
    let lab = Lab::plain();
    let Some(walk) = Walk::of_winding(lab.folder(), Build::Static, 1) else {
        return;
    };
    let (kernel, settings) = (Kernel::new(lab.folder()), Settings::default());
    let walk = kernel.serve(&walk, 2003);
    let stream = pt::trace(&walk, &settings);
    fs::write(lab.path("pt.bin"), &stream.bytes).unwrap();
    copy(&walk.mappings[0].path, lab.path("program"));
    let setup = pt::setup(Rings::PerCpu, &settings, false);
    pt::record(lab.folder(), setup, &kernel, &[walk], &stream, 1 << 20);
    run_all(&lab, Stage::Trace("intel_pt"));
}

#[test]
fn commands_that_read_spe_run_on_generated_records() {
    if let Some(lab) = crate::spe::recording(Rings::PerCpu, crate::spe::NEOVERSE_N1, true) {
        run_all(&lab, Stage::Trace("arm_spe"));
    }
}

#[test]
fn each_link_leads_to_a_file_and_a_heading_and_each_page_is_in_the_readme() {
    let anchor = |heading: &str| {
        let is_kept = |it: &char| it.is_alphanumeric() || "-_ ".contains(*it);
        let kept: String = heading.trim().chars().filter(is_kept).collect();
        kept.to_lowercase().replace(' ', "-")
    };
    let readme = fs::read_to_string(&pages()[0]).unwrap();
    for page in pages() {
        let name = page.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || readme.contains(&format!("(docs/{name})")));
        for rest in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if link.contains("://") {
                continue;
            }
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = page.with_file_name(if file.is_empty() { name } else { file });
            assert!(target.exists(), "{name}: {link}");
            if !heading.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|it| it.starts_with('#'));
                let is_it = |it: &str| anchor(it.trim_start_matches('#')) == heading;
                assert!(headings.any(is_it), "{name}: {link}");
            }
        }
    }
}
