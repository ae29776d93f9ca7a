//! Learns libpfm4's names by asking it to encode each unit mask, and each pair of them.

use corescope_events::table::libpfm::{Family, UnitMask, combine, pairing};
use corescope_testkit::{Libpfm, LibpfmEvent, Refusal};

const UNIT_MASK: u128 = 0xff00;
const CONFIG1: u128 = u128::MAX << 64;

type Answer = Result<u128, Refusal>;

/// The text of the table for one of libpfm's PMUs.
pub fn table(libpfm: &Libpfm, pmu: &str) -> String {
    let events = libpfm.events(pmu);
    let mut questions = Vec::new();
    for LibpfmEvent { name, masks, .. } in &events {
        questions.push(name.clone());
        for first in masks {
            questions.extend(masks.iter().map(|second| match first.name == second.name {
                true => format!("{name}:{}", first.name),
                false => format!("{name}:{}:{}", first.name, second.name),
            }));
        }
    }
    let mut answers = libpfm
        .encode(pmu, &questions)
        .into_iter()
        .map(|answer| answer.map(|attr| u128::from(attr.config) | u128::from(attr.config1) << 64));
    let learn = |event: &LibpfmEvent| {
        let count = 1 + event.masks.len().pow(2);
        let answers: Vec<_> = answers.by_ref().take(count).collect();
        family(event, answers[0].ok(), &answers[1..]).to_string()
    };
    events.iter().map(learn).collect::<Vec<_>>().join("\n")
}

/// `pairs` has a row for each mask, with the mask alone on the diagonal.
fn family(event: &LibpfmEvent, plain: Option<u128>, pairs: &[Answer]) -> Family {
    let rows: Vec<_> = pairs.chunks(event.masks.len().max(1)).collect();
    let (field, shift) = match event.name.starts_with("OFFCORE_RESPONSE") {
        true => (CONFIG1, 64),
        false => (UNIT_MASK, 8),
    };
    let own = |index: usize| u128::from(event.masks[index].code) << shift & field;
    let mut masks = Vec::new();
    for (index, (mask, row)) in event.masks.iter().zip(&rows).enumerate() {
        let defaults = |(other, answer): (usize, &Answer)| {
            answer.map_or(0, |bits| bits & field & !own(index) & !own(other))
        };
        let brings = defaults((index, &row[index]));
        let in_company = row.iter().flatten().next().map_or(0, |bits| bits & !field);
        masks.push(UnitMask {
            name: mask.name.clone(),
            bits: row[index].map_or(in_company | own(index), |bits| bits & !brings),
            brings,
            tolerates: row.iter().enumerate().map(defaults).fold(0, |a, b| a | b),
            is_precise: mask.is_precise,
            pairings: String::new(),
        });
    }
    for (index, row) in rows.iter().enumerate() {
        // A pair that `combine` would get wrong is refused, so that none is encoded differently.
        let judge = |(other, answer): (&UnitMask, &Answer)| match answer {
            Ok(bits) if *bits == combine([&masks[index], other]) => pairing::COMPLETE,
            Err(Refusal::MaskMissing) => pairing::INCOMPLETE,
            _ => pairing::CLASH,
        };
        let pairings = masks.iter().zip(*row).map(judge).map(char::from);
        masks[index].pairings = pairings.collect();
    }
    Family {
        name: event.name.clone(),
        plain,
        is_precise: event.is_precise,
        masks,
    }
}
