//! The name of a function's entry, which other entries may hold for it.

use std::sync::{Arc, Mutex};

use gimli::{AttributeValue, UnitOffset, constants as dw};
use rustc_hash::FxHashMap;

use super::DebugInfo;
use super::file::DebugFile;
use super::unit::Unit;
use crate::demangle;

/// From an inlined call to its function, to its declaration, and a few more for LTO.
const MAX_REFERENCES: u32 = 8;

/// Demangled names by their raw form: most functions are inlined in many places.
#[derive(Default)]
pub(super) struct Names(Mutex<FxHashMap<Box<[u8]>, Arc<str>>>);

impl Names {
    fn demangled(&self, raw: &[u8]) -> Option<Arc<str>> {
        if let Some(name) = self.0.lock().ok()?.get(raw) {
            return Some(name.clone());
        }
        let name = demangle(raw).into();
        Some(
            self.0
                .lock()
                .ok()?
                .entry(raw.into())
                .or_insert(name)
                .clone(),
        )
    }
}

enum Name {
    /// Has the scopes and template arguments.
    Linkage(Arc<str>),
    Plain(Arc<str>),
}

impl DebugInfo {
    pub(super) fn function_name(
        &self,
        file: &DebugFile,
        unit: &Unit,
        entry: UnitOffset,
    ) -> Option<Arc<str>> {
        let (Name::Linkage(name) | Name::Plain(name)) =
            self.name(file, unit, entry, MAX_REFERENCES)?;
        Some(name)
    }

    fn name(
        &self,
        file: &DebugFile,
        unit: &Unit,
        entry: UnitOffset,
        references: u32,
    ) -> Option<Name> {
        let (mut linkage, mut plain, mut origin) = (None, None, None);
        unit.for_each_attribute(entry, |attribute| match attribute.name() {
            dw::DW_AT_linkage_name | dw::DW_AT_MIPS_linkage_name => {
                linkage = Some(attribute.value())
            }
            dw::DW_AT_name => plain = Some(attribute.value()),
            dw::DW_AT_abstract_origin | dw::DW_AT_specification => origin = Some(attribute.value()),
            _ => {}
        })?;
        let text = |value| self.names.demangled(unit.string(self, file, value)?);
        if let Some(name) = linkage.and_then(text) {
            return Some(Name::Linkage(name));
        }
        let inherited = origin.and_then(|origin| {
            let references = references.checked_sub(1)?;
            let (file, offset) = match origin {
                AttributeValue::UnitRef(entry) => return self.name(file, unit, entry, references),
                AttributeValue::DebugInfoRef(offset) => (file, offset.0 as u64),
                AttributeValue::DebugInfoRefSup(offset) => (self.supplement()?, offset.0 as u64),
                _ => return None,
            };
            let unit = file.unit_around(offset)?;
            self.name(
                file,
                &unit,
                UnitOffset((offset - unit.offset) as usize),
                references,
            )
        });
        match inherited {
            Some(Name::Linkage(_)) => inherited,
            _ => plain.and_then(text).map(Name::Plain).or(inherited),
        }
    }
}
