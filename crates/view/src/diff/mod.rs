//! Two recordings compared: tables, JSON, folded stacks and a differential flame graph.

mod folded;
mod json;
mod page;
mod table;

use corescope_profile::diff::{
    Change, Code, Comparison, Diff, FunctionRow, Gap, MOST_DRIFT, SIDES, StackRow, Verdict,
};

pub use folded::write_diff_folded;
pub use json::write_diff_json;
pub use page::write_diff_page;
pub use table::write_diff;

use crate::text::printable;

pub struct DiffLayout {
    /// What to call the two recordings.
    pub paths: [String; 2],
    /// Whether functions are listed with their callees.
    pub children: bool,
    /// Whether the table is of stacks, and not of functions.
    pub stacks: bool,
    /// Rows that are not marked need this percentage of either recording.
    pub percent_limit: f64,
}

impl DiffLayout {
    fn change_of<'a>(&self, row: &'a FunctionRow) -> &'a Change {
        if self.children { &row.whole } else { &row.own }
    }

    fn stack_rows<'a>(&self, diff: &Diff, event: &'a Comparison) -> Vec<StackRow<'a>> {
        let mut rows = match diff.has_stacks {
            true => event.stack_rows(),
            false => Vec::new(),
        };
        rows.retain(|row| event.is_worth_showing(row.change, self.percent_limit));
        event.sort(&mut rows, diff.criteria.by_share, |row| row.change);
        rows
    }
}

fn label(code: &Code) -> String {
    printable(&code.label()).into_owned()
}

/// Without the error of having been divided by 100.
fn percent(part: f64) -> f64 {
    (1e10 * part).round() / 1e8
}

fn verdict_text(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Slower => "slower",
        Verdict::New => "new",
        Verdict::Faster => "faster",
        Verdict::Gone => "gone",
        Verdict::Drift => "drift",
        Verdict::Unchanged => "unchanged",
        Verdict::TooFew => "too few",
    }
}

/// A ratio as the percentage that it adds.
fn growth_text(ratio: f64) -> String {
    match ratio {
        _ if !ratio.is_finite() => String::from("-"),
        ..10.0 => format!("{:+.1}%", 100.0 * (ratio - 1.0)),
        _ => format!("{ratio:.0}x"),
    }
}

fn interval_text(change: &Change) -> String {
    match change.bounds {
        [low, high] if low == high => String::from("exact"),
        // A single sample bounds the factor by billions.
        [low, high] if low < 0.0005 && high >= 1000.0 => String::from("any"),
        [low, high] if high >= 1000.0 => format!("{} or more", growth_text(low)),
        [low, high] => format!("{} to {}", growth_text(low), growth_text(high)),
    }
}

fn event_name(event: &Comparison) -> String {
    match &event.event.names {
        [a, b] if a == b => printable(a).into_owned(),
        [a, b] => format!("{} against {}", printable(a), printable(b)),
    }
}

fn gap_text(side: &str, gap: Gap) -> String {
    match gap {
        Gap::Multiplexed { scale } => {
            format!("{side} was multiplexed, so its counts are scaled by {scale:.2}.")
        }
        Gap::MaybeMultiplexed { groups } => format!(
            "{side} may have been multiplexed and does not say, so the intervals allow for counts up to {groups} times as high."
        ),
        Gap::Throttled { paused_ns, scale } => {
            let pause = format!(
                "{side} was throttled for up to {:.1} ms",
                paused_ns as f64 / 1e6
            );
            let scaled = scale.map(|scale| format!(", so its counts are scaled by {scale:.2}"));
            format!(
                "{pause}{}. The intervals allow for any row having run in the pauses.",
                scaled.unwrap_or_default()
            )
        }
        Gap::Damaged => format!(
            "{side} is damaged or unfinished, so its counts have no upper bound; --shares compares what is left."
        ),
        Gap::SampledDensely { share } => format!(
            "{side} was sampled so much more often that up to {:.0}% of its time may be the cost of that. The intervals allow for it.",
            100.0 * share
        ),
    }
}

/// What the verdicts of an event rest on, a sentence each.
fn notes(diff: &Diff, event: &Comparison) -> Vec<String> {
    let criteria = diff.criteria;
    let noise = match event.is_exact {
        true => String::from("Every event was sampled, so the counts are exact."),
        false => format!(
            "Intervals are of sampling noise, and hold together with {}% confidence.",
            percent(criteria.confidence)
        ),
    };
    let least = percent(criteria.min_change);
    let mut notes = vec![format!("{noise} Changes under {least}% are not marked.")];
    for (side, gaps) in SIDES.iter().zip(&event.gaps) {
        notes.extend(gaps.iter().map(|&gap| gap_text(side, gap)));
    }
    if event.is_cut_unevenly {
        notes.push("More stacks are [truncated] in one recording than in the other. The intervals of stacks and callers allow for that.".into());
    }
    if criteria.by_share {
        notes.push("Costs are shares of each recording: when one grows, the others shrink.".into());
    }
    notes.extend(event.drift.and_then(|drift| {
        let growth = growth_text(drift);
        match drift.max(1.0 / drift) {
            ..1.01 => None,
            ..=MOST_DRIFT => Some(format!(
                "Most hot functions moved together by {growth}. That may be the machine, so it is not marked."
            )),
            _ => Some(format!(
                "Most hot functions moved together by {growth}. If the runs did different amounts of work, use --shares."
            )),
        }
    }));
    notes.extend(diff.renamed.iter().map(|[a, b]| {
        format!(
            "A's {} is compared with B's {}.",
            printable(a),
            printable(b)
        )
    }));
    notes
}

/// How many functions have each mark, how many stacks have any, and that of the whole.
fn conclusion<'a>(
    diff: &Diff,
    event: &Comparison,
    functions: impl Iterator<Item = &'a Change> + Clone,
) -> String {
    let stacks = marked_stacks(diff, event);
    let count = |verdict| (functions.clone().filter(|it| it.verdict == verdict)).count();
    let counted = |count: usize, noun: &str| match count {
        1 => format!("1 {noun}"),
        _ => format!("{count} {noun}s"),
    };
    let marks = [
        Verdict::Slower,
        Verdict::New,
        Verdict::Faster,
        Verdict::Gone,
    ];
    let mut parts: Vec<_> = (marks.into_iter().filter(|&mark| count(mark) > 0))
        .map(|mark| {
            format!(
                "{} {}",
                counted(count(mark), "function"),
                verdict_text(mark)
            )
        })
        .collect();
    parts.extend((stacks > 0).then(|| counted(stacks, "stack")));
    let overall = event.overall.filter(|it| it.is_marked());
    parts.extend(overall.map(|it| format!("{} overall", verdict_text(it))));
    if !parts.is_empty() {
        format!("Changed: {}", parts.join(", "))
    } else if count(Verdict::Unchanged) + count(Verdict::Drift) > 0 {
        String::from("Unchanged: nothing differs by more than the noise")
    } else if event.is_in_doubt {
        String::from(
            "Too few samples to tell, given what the notes say is missing: record both alike, with fewer events or a lower -F",
        )
    } else {
        String::from("Too few samples to tell: record for longer, or with a higher -F")
    }
}

fn marked_stacks(diff: &Diff, event: &Comparison) -> usize {
    let rows = diff.has_stacks.then(|| event.stack_rows());
    let marked = (rows.iter().flatten()).filter(|row| row.change.verdict.is_marked());
    marked.count()
}
