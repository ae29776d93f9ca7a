//! The device files of a snapshot: cores and trace units.

use std::path::Path;

use super::Error;
use super::buffer::LONGEST_NAME;
use super::ini::Ini;
use crate::{Config, Etm3Registers, Etm4Registers};

pub struct Device {
    pub name: String,
    /// Its type, in capitals.
    pub kind: String,
    pub is_source: bool,
    pub file: Ini,
}

impl Device {
    pub fn read(folder: &Path, name: &str) -> Result<Device, Error> {
        let file = Ini::read(folder, name)?;
        let section = file.section("device");
        let name = section.require("name")?.to_owned();
        if name.len() > LONGEST_NAME {
            return Err(file.invalid(format!(
                "its name is longer than the limit of {LONGEST_NAME} bytes"
            )));
        }
        Ok(Device {
            name,
            kind: section.get("type").unwrap_or_default().to_ascii_uppercase(),
            is_source: section
                .get("class")
                .is_some_and(|class| class.eq_ignore_ascii_case("trace_source")),
            file,
        })
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    /// The settings of a unit that traces `core`, or `None` if it traces no instructions.
    pub fn config(&self, core: Option<&Device>) -> Result<Option<Config>, Error> {
        let section = self.file.section("regs");
        let optional = |name| Ok::<_, Error>(section.number(name)?.unwrap_or(0) as u32);
        let required = |name| section.require(name).and_then(|_| optional(name));
        let etm4 = || {
            let is_m_profile =
                |core: &Device| core.kind.starts_with("CORTEX-M") || core.kind.ends_with("-M");
            Ok::<_, Error>(Etm4Registers {
                trcconfigr: required("TRCCONFIGR")?,
                trctraceidr: required("TRCTRACEIDR")?,
                trcidr0: required("TRCIDR0")?,
                trcidr1: optional("TRCIDR1")?,
                trcidr2: required("TRCIDR2")?,
                trcidr8: optional("TRCIDR8")?,
                trcdevarch: optional("TRCDEVARCH")?,
                m_profile: core.is_some_and(is_m_profile),
                guesses_after_gaps: true,
            })
        };
        let etm3 = || {
            Ok::<_, Error>(Etm3Registers {
                etmcr: required("ETMCR")?,
                etmtraceidr: required("ETMTRACEIDR")?,
                etmccer: required("ETMCCER")?,
                etmidr: required("ETMIDR")?,
            })
        };
        let kind = self.kind.replace("ETMV", "ETM");
        Ok(Some(match kind.as_bytes() {
            [b'E', b'T', b'E', ..] => Config::Ete(etm4()?),
            [b'E', b'T', b'M', b'4', ..] => Config::Etm4(etm4()?),
            [b'E', b'T', b'M', b'3', ..] => Config::Etm3(etm3()?),
            [b'P', b'T', b'M', ..] | [b'P', b'F', b'T', ..] => Config::Ptm(etm3()?),
            _ => return Ok(None),
        }))
    }
}
