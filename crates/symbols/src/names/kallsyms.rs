//! The text of `/proc/kallsyms`: `ADDRESS TYPE NAME [MODULE]`.

use super::{Binding, Candidate, Symbol, Table, TableBuilder, hex_field, trimmed_lines};

const PAGE: u64 = 4096;

pub(crate) struct Kallsyms {
    table: Table,
    /// Where each run of one module's symbols begins, in order. The kernel proper has no name.
    modules: Runs,
    /// The address of the symbol that was asked for.
    pub reference: Option<u64>,
}

impl Kallsyms {
    /// `None` if no symbol has an address, as under `kptr_restrict`.
    pub fn parse(text: &[u8], reference_name: Option<&str>) -> Option<Kallsyms> {
        let mut symbols = Vec::with_capacity(text.len() / 40);
        let mut names = Vec::with_capacity(text.len() / 2);
        let mut modules: Vec<&[u8]> = vec![b""];
        let mut reference = None;
        for line in trimmed_lines(text) {
            let Some((address @ 1.., [kind, b' ' | b'\t', rest @ ..])) = hex_field(line) else {
                continue;
            };
            let (name, module) = split_module(rest.trim_ascii_start());
            if reference.is_none()
                && module.is_empty()
                && reference_name.map(str::as_bytes) == Some(name)
            {
                reference = Some(address);
            }
            // Types that perf leaves out still end the symbol before them.
            let is_named = matches!(kind.to_ascii_uppercase(), b'T' | b'W' | b'D' | b'B');
            if name.starts_with(b"$")
                || name.is_empty()
                || !is_named && !matches!(kind, b'r' | b'R')
            {
                continue;
            }
            if modules.last() != Some(&module) {
                modules.push(module);
            }
            symbols.push(Line {
                address,
                name: is_named.then_some(names.len() as u32),
                module: modules.len() as u32 - 1,
            });
            names.extend_from_slice(name);
            names.push(0);
        }
        if !symbols.is_sorted_by_key(|line| line.address) {
            symbols.sort_by_key(|line| line.address);
        }
        let (candidates, modules) = bound(&symbols, &modules);
        let mut table = TableBuilder::default();
        table.add_all(candidates, names);
        let table = table.finish();
        (!table.is_empty()).then_some(Kallsyms {
            table,
            modules,
            reference,
        })
    }

    /// The symbol at `address`, and its module.
    pub fn find(&self, address: u64) -> Option<(Symbol<'_>, Option<&str>)> {
        let symbol = self.table.find(address)?;
        let run = self
            .modules
            .partition_point(|run| run.0 <= symbol.start)
            .checked_sub(1)?;
        Some((symbol, self.modules[run].1.as_deref()))
    }
}

fn split_module(text: &[u8]) -> (&[u8], &[u8]) {
    if let Some(text) = text.strip_suffix(b"]")
        && let Some(open) = memchr::memrchr(b'[', text)
    {
        return (text[..open].trim_ascii_end(), &text[open + 1..]);
    }
    (text, b"")
}

struct Line {
    address: u64,
    name: Option<u32>,
    module: u32,
}

type Runs = Vec<(u64, Option<Box<str>>)>;

/// Says how far each symbol may reach: the last one of a module gets about a page.
fn bound(lines: &[Line], modules: &[&[u8]]) -> (Vec<Candidate>, Runs) {
    let mut candidates = Vec::with_capacity(lines.len());
    let mut runs = Vec::new();
    for run in lines.chunk_by(|a, b| a.module == b.module) {
        let module = modules[run[0].module as usize];
        let name = (!module.is_empty()).then(|| String::from_utf8_lossy(module).into());
        runs.push((run[0].address, name));
        let mut groups = run.chunk_by(|a, b| a.address == b.address).peekable();
        while let Some(aliases) = groups.next() {
            let address = aliases[0].address;
            let last_page = address.saturating_add(2 * PAGE - 1) & !(PAGE - 1);
            let limit = groups.peek().map_or(last_page, |next| next[0].address);
            // perf shows the last of several aliases.
            if let Some(name) = aliases.iter().rev().find_map(|alias| alias.name) {
                candidates.push(Candidate {
                    address,
                    size: 0,
                    limit,
                    name,
                    binding: Binding::Global,
                });
            }
        }
    }
    (candidates, runs)
}
