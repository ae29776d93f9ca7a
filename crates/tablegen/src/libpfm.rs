//! Learns libpfm4's names by asking it to encode each unit mask, and each pair of them.

use corescope_events::table::libpfm::{Family, UnitMask, pairing};
use corescope_testkit::{Libpfm, LibpfmEvent, Refusal};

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
        // Some defaults give way only to two other masks together.
        for (second, third) in masks.iter().flat_map(|a| masks.iter().map(move |b| (a, b))) {
            questions.push(format!(
                "{name}:{}:{}:{}",
                masks[0].name, second.name, third.name
            ));
        }
    }
    let mut answers = libpfm
        .encode(pmu, &questions)
        .into_iter()
        .map(|answer| answer.map(|attr| u128::from(attr.config) | u128::from(attr.config1) << 64));
    let learn = |event: &LibpfmEvent| {
        let count = 1 + 2 * event.masks.len().pow(2);
        let answers: Vec<_> = answers.by_ref().take(count).collect();
        let (pairs, triples) = answers[1..].split_at(count / 2);
        family(event, answers[0].ok(), pairs, triples).to_string()
    };
    events.iter().map(learn).collect::<Vec<_>>().join("\n")
}

/// `pairs` has a row for each mask, with the mask alone on the diagonal. `triples` has the same
/// with the first mask added.
fn family(
    event: &LibpfmEvent,
    plain: Option<u128>,
    pairs: &[Answer],
    triples: &[Answer],
) -> Family {
    let rows: Vec<_> = pairs.chunks(event.masks.len().max(1)).collect();
    // A mask's own bits are those that it has in any company.
    let own = |(row, more): (&&[Answer], &[Answer])| {
        let answers = row.iter().chain(more).flatten();
        answers.copied().reduce(|a, b| a & b).unwrap_or_default()
    };
    let own: Vec<_> = rows
        .iter()
        .zip(triples.chunks(rows.len().max(1)))
        .map(own)
        .collect();
    let brings = |index: usize| match rows[index][index] {
        Ok(alone) => alone & !own[index],
        Err(_) => {
            let defaults = rows[index]
                .iter()
                .zip(&own)
                .filter_map(|(it, own)| Some(it.ok()? & !own));
            defaults.fold(0, |a, b| a | b) & !own[index]
        }
    };
    let brings: Vec<_> = (0..rows.len()).map(brings).collect();
    let (mut masks, mut displaced) = (Vec::new(), Vec::new());
    for (index, mask) in event.masks.iter().enumerate() {
        let judge = |(other, answer): (usize, &Answer)| {
            let (given, brought) = (own[index] | own[other], brings[index] | brings[other]);
            match answer {
                // A pair with bits that neither mask explains is refused, and so never misencoded.
                Ok(bits) if bits & !given & !brought == 0 => {
                    letter_for(brought & (given | !bits), &mut displaced)
                }
                Err(Refusal::MaskMissing) => pairing::INCOMPLETE,
                _ => pairing::CLASH,
            }
        };
        masks.push(UnitMask {
            name: mask.name.clone(),
            bits: own[index],
            brings: brings[index],
            is_precise: mask.is_precise,
            pairings: rows[index]
                .iter()
                .enumerate()
                .map(judge)
                .map(char::from)
                .collect(),
        });
    }
    Family {
        name: event.name.clone(),
        plain,
        is_precise: event.is_precise,
        masks,
        displaced,
    }
}

fn letter_for(bits: u128, displaced: &mut Vec<u128>) -> u8 {
    if !displaced.contains(&bits) {
        displaced.push(bits);
    }
    let position = displaced.iter().position(|it| *it == bits);
    let letter = position.and_then(|position| (pairing::COMPLETE..=b'~').nth(position));
    letter.expect("an event has at most 62 sets of defaults")
}
