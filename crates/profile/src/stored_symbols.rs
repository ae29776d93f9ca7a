//! The names that a recording carries itself, for binaries that are not at hand.

use std::sync::{Arc, OnceLock};

use corescope_perfdata::{Addressing, Features, Header, SymbolTable};
use corescope_symbols::{Arch, Symbol, SymbolList};
use rustc_hash::FxHashMap;

use crate::dso::{Dso, DsoKind};

/// One file's names.
#[derive(Clone)]
pub(crate) struct StoredNames {
    list: Arc<SymbolList>,
    addressing: Addressing,
}

impl StoredNames {
    pub fn symbol(&self, dso: &Dso, offset: u64) -> Option<Symbol<'_>> {
        let bias = match self.addressing {
            Addressing::Kernel => 0,
            Addressing::FileOffset(bias) => bias,
            Addressing::MappingOffset(bias) => bias.wrapping_sub(*dso.first_mapped.get()?),
        };
        self.list.symbol(offset, bias)
    }
}

/// Nothing is parsed until a binary is missing.
#[derive(Default)]
pub(crate) struct StoredSymbols {
    sections: Option<Features>,
    has_thumb: bool,
    by_path: OnceLock<FxHashMap<Vec<u8>, StoredNames>>,
    kallsyms: OnceLock<Vec<u8>>,
}

impl StoredSymbols {
    pub fn new(header: &Header, arch: Option<Arch>) -> Self {
        let mut sections = None;
        for feature in SymbolTable::FEATURES {
            if let Some(payload) = header.features.payload(feature) {
                sections
                    .get_or_insert_with(|| Features::new(header.endian))
                    .set_payload(feature, payload.to_vec());
            }
        }
        Self {
            sections,
            has_thumb: matches!(arch, Some(Arch::Arm | Arch::Aarch64)),
            ..Self::default()
        }
    }

    pub fn set_kallsyms(&self, text: Vec<u8>) {
        self.kallsyms.get_or_init(|| text);
    }

    pub fn names(&self, dso: &Dso) -> Option<StoredNames> {
        if let (DsoKind::Kernel { .. }, Some(text)) = (&dso.kind, self.kallsyms.get())
            && let Ok(list) = SymbolList::from_kallsyms(text)
        {
            return Some(StoredNames {
                list: list.into(),
                addressing: Addressing::Kernel,
            });
        }
        let sections = self.sections.as_ref()?;
        self.by_path
            .get_or_init(|| self.parse(sections))
            .get(&dso.path)
            .cloned()
    }

    fn parse(&self, sections: &Features) -> FxHashMap<Vec<u8>, StoredNames> {
        let address_bits = !u64::from(self.has_thumb);
        let entry = |SymbolTable {
                         path,
                         addressing,
                         symbols,
                     }| {
            let symbols = symbols
                .iter()
                .map(|(address, size, name)| (address & address_bits, u64::from(*size), &name[..]));
            (
                path,
                StoredNames {
                    list: SymbolList::new(symbols).into(),
                    addressing,
                },
            )
        };
        let tables = SymbolTable::all(sections).into_iter();
        tables
            .filter(|table| !table.symbols.is_empty())
            .map(entry)
            .collect()
    }
}
