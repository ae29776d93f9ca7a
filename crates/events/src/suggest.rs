//! Suggestions for a mistyped name.

use crate::Problem;

const MOST_SUGGESTIONS: usize = 3;

/// "No such `what`", with the candidates nearest to `typed`, or else the advice `otherwise`.
pub fn unknown(
    what: impl Into<String>,
    typed: &str,
    candidates: impl IntoIterator<Item = String>,
    otherwise: impl Into<String>,
) -> Problem {
    Problem::Unknown {
        what: what.into(),
        suggestions: nearest(typed, candidates),
        otherwise: otherwise.into(),
    }
}

/// The same, if there is anything to suggest.
pub fn if_near(
    what: impl Into<String>,
    typed: &str,
    candidates: impl IntoIterator<Item = String>,
) -> Option<Problem> {
    let problem = unknown(what, typed, candidates, "");
    matches!(&problem, Problem::Unknown { suggestions, .. } if !suggestions.is_empty())
        .then_some(problem)
}

fn nearest(typed: &str, candidates: impl IntoIterator<Item = String>) -> Vec<String> {
    let typed = typed.to_ascii_lowercase();
    let tolerance = (typed.len() / 3).clamp(1, 4);
    let mut scored: Vec<_> = candidates
        .into_iter()
        .filter_map(|candidate| {
            let lower = candidate.to_ascii_lowercase();
            if typed.len() > lower.len() + tolerance {
                return None;
            }
            let edits = strsim::osa_distance(&typed, &lower);
            let part_of_it = typed.len() >= 4 && lower.contains(&typed);
            (edits <= tolerance || part_of_it).then_some((edits, candidate))
        })
        .collect();
    scored.sort();
    scored.dedup();
    let fewest = scored.first().map(|(edits, _)| *edits);
    scored.retain(|(edits, _)| Some(*edits) == fewest);
    scored.truncate(MOST_SUGGESTIONS);
    scored.into_iter().map(|(_, name)| name).collect()
}
