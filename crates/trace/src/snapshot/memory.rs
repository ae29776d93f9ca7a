//! A core's memory, from the dumps of its device file.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use corescope_files::Mapping;

use super::Error;
use super::files::{locate, open_regular};
use super::ini::{Ini, Section};
use crate::{Code, Context, Security, Space};

const MOST_DUMPS: usize = 4096;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    dumps: Arc<[Dump]>,
}

#[derive(Debug)]
struct Dump {
    address: u64,
    file: Arc<Mapping>,
    part: Range<usize>,
    /// One bit for each state of the core in which it is seen.
    states: u16,
}

impl PartialEq for Dump {
    fn eq(&self, other: &Dump) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
            && (self.address, &self.part, self.states) == (other.address, &other.part, other.states)
    }
}

/// Each security state has four bits, one for each exception level.
const NON_SECURE: u16 = 0x000f;
const SECURE: u16 = 0x00f0;
const REALM: u16 = 0x0f00;
const ROOT: u16 = 0xf000;
const EL0_AND_EL1: u16 = 0x3333;
const EL2: u16 = 0x4444;
const EL3: u16 = 0x8888;

fn states_of(space: &str) -> u16 {
    match space.to_ascii_uppercase().as_str() {
        "N" | "NP" => NON_SECURE,
        "S" | "SP" => SECURE,
        "R" => REALM,
        "ROOT" => ROOT,
        "EL1N" => NON_SECURE & EL0_AND_EL1,
        "EL1S" => SECURE & EL0_AND_EL1,
        "EL1R" => REALM & EL0_AND_EL1,
        "EL2" | "EL2N" | "H" => NON_SECURE & EL2,
        "EL2S" => SECURE & EL2,
        "EL2R" => REALM & EL2,
        "EL3" => EL3,
        _ => u16::MAX,
    }
}

impl Code for Memory {
    fn space(&mut self, context: &Context) -> Space {
        if self.dumps.iter().all(|dump| dump.states == u16::MAX) {
            return Space(u16::MAX.into());
        }
        let security = match context.security {
            Security::NonSecure => NON_SECURE,
            Security::Secure => SECURE,
            Security::Realm => REALM,
            Security::Root => ROOT,
        };
        let level = match context.exception_level {
            Some(2) => EL2,
            Some(3) => EL3,
            _ => EL0_AND_EL1,
        };
        Space((security & level).into())
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        let mut seen = self
            .dumps
            .iter()
            .filter(|dump| u64::from(dump.states) & space.0 != 0);
        seen.find_map(|dump| {
            let offset = usize::try_from(address.checked_sub(dump.address)?).ok()?;
            dump.file[dump.part.clone()]
                .get(offset..)
                .filter(|rest| !rest.is_empty())
        })
    }
}

/// Maps each file once, however many cores name it.
pub struct Loader<'a> {
    folder: &'a Path,
    files: HashMap<String, Option<Arc<Mapping>>>,
    pub warnings: Vec<String>,
}

impl<'a> Loader<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Loader {
            folder,
            files: HashMap::new(),
            warnings: Vec::new(),
        }
    }

    pub fn memory(&mut self, core: &Ini) -> Result<Memory, Error> {
        let is_dump = |section: &Section| {
            section
                .name
                .get(..4)
                .is_some_and(|start| start.eq_ignore_ascii_case("dump"))
        };
        let mut dumps = Vec::new();
        for section in core.sections().filter(is_dump) {
            if dumps.len().max(self.files.len()) == MOST_DUMPS {
                return Err(core.invalid(format!(
                    "there are more dumps than the limit of {MOST_DUMPS}"
                )));
            }
            dumps.extend(self.dump(section)?);
        }
        Ok(Memory {
            dumps: dumps.into(),
        })
    }

    fn dump(&mut self, section: Section) -> Result<Option<Dump>, Error> {
        let address = section
            .number("address")?
            .ok_or_else(|| section.lacks("address"))?;
        let (offset, length) = (
            section.number("offset")?.unwrap_or(0),
            section.number("length")?,
        );
        Ok(self.file(section.require("file")?).map(|file| {
            let within = |offset: u64| offset.min(file.len() as u64) as usize;
            let part = within(offset)..within(offset.saturating_add(length.unwrap_or(u64::MAX)));
            Dump {
                address,
                file,
                part,
                states: section.get("space").map_or(u16::MAX, states_of),
            }
        }))
    }

    fn file(&mut self, name: &str) -> Option<Arc<Mapping>> {
        let load = || {
            let path = locate(self.folder, name);
            let mapped = open_regular(&path).and_then(|file| Mapping::whole(&file));
            let warn = |cause: &_| {
                self.warnings.push(format!(
                    "cannot read {}: {cause}; its code will be missing",
                    path.display()
                ))
            };
            mapped.inspect_err(warn).ok().map(Arc::new)
        };
        self.files
            .entry(name.to_owned())
            .or_insert_with(load)
            .clone()
    }
}
