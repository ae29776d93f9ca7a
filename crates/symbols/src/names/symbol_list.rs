//! Symbols that a recorder looked up and stored, for the code that it sampled.

use std::io;

use super::{Kallsyms, Symbol, Table, TableBuilder};

/// How far the last symbol reaches, if it states no size.
const LONGEST_FUNCTION: u64 = 1 << 20;

/// Names that stand in for a binary.
pub struct SymbolList(Names);

enum Names {
    Table(Table),
    Kallsyms(Kallsyms),
}

impl SymbolList {
    /// From addresses, sizes and names. A symbol without a size reaches to the next one.
    pub fn new<'a>(symbols: impl IntoIterator<Item = (u64, u64, &'a [u8])>) -> SymbolList {
        let mut table = TableBuilder::default();
        for (address, size, name) in symbols {
            table.add_within(
                address,
                size,
                address.saturating_add(LONGEST_FUNCTION),
                name,
            );
        }
        SymbolList(Names::Table(table.finish()))
    }

    /// From a copy of `/proc/kallsyms`. It is an error if that hides its addresses.
    pub fn from_kallsyms(text: &[u8]) -> io::Result<SymbolList> {
        match Kallsyms::read(text, None)? {
            list if list.is_empty() => Err(crate::source::invalid("no symbols")),
            list => Ok(SymbolList(Names::Kallsyms(list))),
        }
    }

    /// The symbol at `position`, which is `bias` below the list's address for it.
    pub fn symbol(&self, position: u64, bias: u64) -> Option<Symbol<'_>> {
        let address = position.wrapping_add(bias);
        let symbol = match &self.0 {
            Names::Table(table) => table.find(address)?,
            Names::Kallsyms(list) => list.find(address)?.0,
        };
        Some(symbol.rebased(address, position))
    }
}
