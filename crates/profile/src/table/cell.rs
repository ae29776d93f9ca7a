//! The value of one sort key for one entry.

use std::sync::Arc;

use super::sort_key::{Facet, SortKey};
use crate::attribute::Value;
use crate::data_source::DataSource;
use crate::profile::naming::Site;
use crate::profile::{Function, Profile};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cell {
    /// The sample does not say.
    Missing,
    Number(u64),
    Address(u64),
    Text(Arc<str>),
    /// A thread's ID and name.
    Thread(u32, Arc<str>),
    Function(Function),
    /// A source file's path, and a line in it.
    Line(Arc<str>, u32),
    File(Arc<str>),
}

impl Cell {
    pub(super) fn of_site(site: Site, key: &SortKey, profile: &Profile<'_>) -> Self {
        let function = profile.function(site.function);
        let line = site.line.map(|line| profile.naming.lines[line].clone());
        match (key.facet, line) {
            (Facet::Dso, _) => Self::Text(Arc::clone(&function.dso)),
            (Facet::Line, Some((file, line))) => Self::Line(file, line),
            (Facet::File, Some((file, _))) => Self::File(file),
            (Facet::File, None) => Self::Missing,
            _ => Self::Function(function.clone()),
        }
    }

    pub(super) fn of_value(value: Value, key: &SortKey, profile: &Profile<'_>) -> Self {
        let recording = profile.recording;
        match (value, key.facet) {
            (Value::Missing, _) => Self::Missing,
            (Value::Name(name), _) => Self::Text(Arc::clone(&recording.names[name])),
            (Value::Thread(tid, name), _) => Self::Thread(tid, Arc::clone(&recording.names[name])),
            (Value::Frame(frame), _) => match profile.frames.find(&frame) {
                Some(frame) => Self::of_site(profile.naming.own_site(frame), key, profile),
                None => Self::Missing,
            },
            (Value::Number(number), Facet::Hex) => Self::Address(number),
            (Value::Number(bits), Facet::Memory(describe)) => {
                Self::Text(describe(DataSource(bits)).into())
            }
            (Value::Number(id), Facet::Cgroup) => recording
                .cgroup(id)
                .cloned()
                .map_or(Self::Number(id), Self::Text),
            (Value::Number(number), _) => Self::Number(number),
        }
    }
}
