//! The terms between slashes, and those of them that every event takes.

use crate::error::{Problem, invalid};
use crate::syntax::{number, split_unquoted};
use crate::{BranchFilter, CallGraph, Event, Source};

const CONFIG_WORDS: [&str; 5] = ["config", "config1", "config2", "config3", "config4"];
const COMMON: [&str; 6] = [
    "name",
    "period",
    "freq",
    "call-graph",
    "stack-size",
    "branch_type",
];

/// `key` or `key=value`.
#[derive(Clone, Copy)]
pub struct Term<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

impl Term<'_> {
    /// A term without a value is a flag that is set.
    pub fn number(&self) -> Result<u64, Problem> {
        self.value.map_or(Ok(1), number)
    }

    fn positive(&self) -> Result<u64, Problem> {
        match self.value.map(number).transpose()? {
            Some(0) | None => invalid(format!("'{}' needs a value above 0", self.key)),
            Some(value) => Ok(value),
        }
    }
}

pub fn split(text: &str) -> impl Iterator<Item = Term<'_>> {
    let terms = split_unquoted(text, ',').map(str::trim);
    terms.filter(|term| !term.is_empty()).map(|term| {
        let (key, value) = term.split_once('=').unzip();
        Term {
            key: key.unwrap_or(term).trim(),
            value: value.map(|value| value.trim().trim_matches('\'')),
        }
    })
}

/// The index of `config`, `config1` and so on.
pub fn config_word(name: &str) -> Option<usize> {
    let mut words = CONFIG_WORDS.iter();
    words.position(|word| word.eq_ignore_ascii_case(name))
}

pub fn common_names() -> impl Iterator<Item = String> {
    COMMON.into_iter().chain(CONFIG_WORDS).map(str::to_owned)
}

/// Applies a term that every event takes. `false` if this is not one.
pub fn apply_common(event: &mut Event, term: Term<'_>) -> Result<bool, Problem> {
    if let (Some(word), Source::Kernel(encoding)) = (config_word(term.key), &mut event.source) {
        encoding.config[word] = term.number()?;
        return Ok(true);
    }
    if let (Source::Resctrl(_, domain), false) =
        (&mut event.source, term.key.eq_ignore_ascii_case("name"))
    {
        return match term.value.map(number).transpose()?.map(u32::try_from) {
            Some(Ok(id)) if term.key.eq_ignore_ascii_case("domain") => {
                *domain = Some(id);
                Ok(true)
            }
            _ => invalid("its only terms are 'domain=N' and 'name=TEXT'"),
        };
    }
    let sampling = &mut event.sampling;
    match term.key.to_ascii_lowercase().as_str() {
        "name" => match term.value {
            Some("") | None => return invalid("'name' needs a value"),
            Some(name) => event.name = name.to_owned(),
        },
        // The later one wins, so that either overrides the period of an alias.
        "period" => (sampling.period, sampling.frequency) = (Some(term.positive()?), None),
        "freq" => (sampling.period, sampling.frequency) = (None, Some(term.positive()?)),
        "call-graph" => sampling.call_graph = Some(call_graph(term.value.unwrap_or_default())?),
        "stack-size" => match u16::try_from(term.positive()?.saturating_add(7) & !7) {
            Ok(size) => sampling.stack_size = Some(size.into()),
            Err(_) => return invalid("the kernel copies at most 65528 bytes of stack"),
        },
        "branch_type" => {
            sampling.branches = Some(match term.value.unwrap_or_default() {
                value if value.eq_ignore_ascii_case("no") => BranchFilter::empty(),
                value => value.parse()?,
            })
        }
        "aux-output" => {
            return invalid(
                "corescope does not send PEBS samples into Intel PT; drop 'aux-output' and any braces, to sample beside the trace",
            );
        }
        "aux-sample-size" | "aux-action" => {
            return invalid(format!(
                "corescope lets no event sample or steer a trace; drop '{}', and trace less with -S or --filter",
                term.key
            ));
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn call_graph(value: &str) -> Result<CallGraph, Problem> {
    match value.to_ascii_lowercase().as_str() {
        "no" => Ok(CallGraph::None),
        "fp" => Ok(CallGraph::FramePointer),
        "dwarf" => Ok(CallGraph::Dwarf),
        "lbr" => Ok(CallGraph::Lbr),
        _ => invalid("'call-graph' is fp, dwarf, lbr or no"),
    }
}

pub fn unknown(key: &str, known: Vec<String>) -> Problem {
    let otherwise = format!("this event takes {}", known.join(", "));
    crate::suggest::unknown(format!("term {key:?}"), key, known, otherwise)
}
