//! What the reader had to pass over.

use std::collections::{BTreeMap, BTreeSet};

use crate::features::Feature;
use crate::record::RecordType;

const MAX_LISTED_PLACES: usize = 10;

/// The damage and the unknown parts of a recording that was read all the same.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    damage: Vec<String>,
    unlisted_damage: u64,
    /// The thread whose file is being read, which offsets then refer to.
    pub(super) thread: Option<u32>,
    pub(super) unknown_records: BTreeMap<RecordType, u64>,
    pub(super) unknown_features: BTreeSet<Feature>,
    /// The largest attr that has more than the known fields.
    pub(super) long_attr: Option<usize>,
    pub(super) order_abandoned: bool,
}

impl Notes {
    pub(super) fn damage(&mut self, description: String) {
        if self.damage.len() < MAX_LISTED_PLACES {
            self.damage.push(match self.thread {
                Some(number) => format!("data.{number}: {description}"),
                None => description,
            });
        } else {
            self.unlisted_damage += 1;
        }
    }

    /// Whether anything that was written has been lost.
    pub fn is_damaged(&self) -> bool {
        !self.damage.is_empty()
    }

    /// One sentence for each finding.
    pub fn messages(&self) -> Vec<String> {
        let mut messages = self.damage.clone();
        if self.unlisted_damage > 0 {
            messages.push(format!(
                "the recording is damaged in {} more places",
                self.unlisted_damage
            ));
        }
        let records = self.unknown_records.iter().take(MAX_LISTED_PLACES);
        let unknown: Vec<String> = records
            .map(|(kind, count)| format!("record type {} ({count} of them)", kind.0))
            .chain(
                self.unknown_features
                    .iter()
                    .map(|feature| format!("feature {}", feature.0)),
            )
            .chain(
                self.long_attr
                    .map(|size| format!("the end of {size}-byte attrs")),
            )
            .collect();
        if !unknown.is_empty() {
            messages.push(format!(
                "skipped what this version does not know: {}",
                unknown.join(", ")
            ));
        }
        if self.order_abandoned {
            let limit = super::records::MAX_QUEUED_BYTES >> 20;
            messages.push(format!(
                "over {limit} MiB of records had to wait in memory for earlier ones, so some may be out of order"
            ));
        }
        messages
    }
}
