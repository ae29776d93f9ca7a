//! libpfm4, asked about CPUs that are not here.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::{repository, skip, stdout_of, succeed};

pub struct Libpfm(TempDir);

/// An event, or one of its unit masks.
pub struct LibpfmEvent {
    pub name: String,
    pub is_precise: bool,
    pub masks: Vec<LibpfmEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LibpfmAttr {
    pub config: u64,
    pub config1: u64,
    pub precise_ip: u8,
    pub excludes_user: bool,
    pub excludes_kernel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    MaskMissing,
    Other,
}

impl Libpfm {
    /// `None` after an announced skip.
    pub fn build() -> Option<Self> {
        if !cfg!(target_arch = "x86_64") {
            crate::announce_skip("libpfm4's x86 tables, which only its x86 build has");
            return None;
        }
        if !Path::new("/usr/include/perfmon/pfmlib.h").exists() {
            skip("libpfm4-dev");
            return None;
        }
        let folder = TempDir::new().unwrap();
        let mut gcc = Command::new("gcc");
        gcc.arg(repository().join("tests/oracles/libpfm.c"));
        succeed(gcc.args(["-lpfm", "-o"]).arg(folder.path().join("ask")));
        Some(Self(folder))
    }

    fn ask(&self, pmu: &str) -> Command {
        let mut command = Command::new(self.0.path().join("ask"));
        command.env("LIBPFM_FORCE_PMU", pmu);
        command
    }

    pub fn events(&self, pmu: &str) -> Vec<LibpfmEvent> {
        let mut events: Vec<LibpfmEvent> = Vec::new();
        for line in stdout_of(self.ask(pmu).arg("list")).lines() {
            let fields: Vec<_> = line.split(' ').collect();
            let event = LibpfmEvent {
                name: fields[1].to_owned(),
                is_precise: fields[2] == "1",
                masks: Vec::new(),
            };
            match events.last_mut() {
                Some(last) if fields[0] == "mask" => last.masks.push(event),
                _ => events.push(event),
            }
        }
        assert!(!events.is_empty(), "libpfm4 has no PMU '{pmu}'");
        events
    }

    pub fn encode(&self, pmu: &str, names: &[String]) -> Vec<Result<LibpfmAttr, Refusal>> {
        let questions = self.0.path().join(format!("{pmu}.txt"));
        std::fs::write(&questions, names.join("\n")).unwrap();
        let answers = stdout_of(self.ask(pmu).stdin(File::open(questions).unwrap()));
        let answer = |line: &str| {
            let numbers: Vec<u64> = line.split(' ').flat_map(str::parse).collect();
            match numbers[..] {
                [config, config1, precise_ip, user, kernel] => Ok(LibpfmAttr {
                    config,
                    config1,
                    precise_ip: precise_ip as u8,
                    excludes_user: user == 1,
                    excludes_kernel: kernel == 1,
                }),
                _ if line == "-6" => Err(Refusal::MaskMissing),
                _ => Err(Refusal::Other),
            }
        };
        let answers: Vec<_> = answers.lines().map(answer).collect();
        assert_eq!(answers.len(), names.len());
        answers
    }
}
