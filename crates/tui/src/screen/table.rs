//! The table, and the calls under its rows.

use anstyle::Style;
use corescope_profile::{Direction, Entry, Ratio, SideBySide, Table, Weight};
use corescope_view::{attribution_text, cell_text, function_label, percent, printable, ratio_text};

use super::{ACCENT, BOLD, FAINT, Row, heat, share};
use crate::app::App;
use crate::listing::{Context, Label, Line, Listing, Node};
use crate::text::{Span, clip, width_of};

/// However narrow the terminal, a column is not cut to less.
const LEAST_COLUMN_WIDTH: usize = 9;

#[derive(Clone, Copy)]
enum Number {
    Children,
    Own,
    Samples,
    Period,
}

/// The columns of a table.
struct Layout {
    /// Each has a column for each event.
    numbers: Vec<Number>,
    ratios: Vec<Ratio>,
    /// For each sort key.
    widths: Vec<usize>,
}

impl Number {
    fn heading(self, table: &Table, all: Weight) -> String {
        let heading = match self {
            Self::Children => "Children",
            Self::Own if table.children => "Self",
            Self::Own => "Overhead",
            Self::Samples => "Samples",
            Self::Period => "Period",
        };
        format!("{heading:>0$} ", self.width(all))
    }

    fn width(self, all: Weight) -> usize {
        match self {
            Self::Children | Self::Own => 8,
            Self::Samples => all.samples.to_string().len().max(8),
            Self::Period => all.period.to_string().len().max(7) + 1,
        }
    }

    fn cell(self, entry: &Entry, event: usize, all: Weight) -> Span {
        let count = |count: u64| format!("{count:0$} ", self.width(all)).into();
        match self {
            Self::Children => share(entry.total[event], all),
            Self::Own => share(entry.own[event], all),
            Self::Samples => count(entry.own[event].samples),
            Self::Period => count(entry.own[event].period),
        }
    }
}

impl Layout {
    fn of(app: &mut App<'_>, width: usize) -> Self {
        let (samples, periods) = (app.options.sample_counts, app.options.periods);
        let (listing, context) = app.listing();
        let numbers = [
            context.table().children.then_some(Number::Children),
            Some(Number::Own),
            samples.then_some(Number::Samples),
            periods.then_some(Number::Period),
        ];
        let numbers: Vec<_> = numbers.into_iter().flatten().collect();
        let together = SideBySide::of(context.table(), context.explorer.profile.recording);
        let ratios = together.map_or_else(Vec::new, |it| it.ratios);
        let width = width.saturating_sub(ratios.iter().map(|it| in_column("", it).len()).sum());
        let mut widths = listing.widths.clone();
        // Names in the middle leave room for the last one, until the user scrolls to see more.
        if let Some((last, middle)) = widths.split_last_mut()
            && listing.cursor.shift == 0
        {
            let totals = &context.table().totals;
            let taken = |number: &Number| {
                totals
                    .iter()
                    .map(|&all| number.width(all) + 1)
                    .sum::<usize>()
            };
            let room = width.saturating_sub(numbers.iter().map(taken).sum::<usize>() + 3);
            let room = room - (*last).min(room / 2);
            while middle.iter().map(|width| width + 2).sum::<usize>() > room
                && let Some(widest) = middle.iter_mut().max()
                && *widest > LEAST_COLUMN_WIDTH
            {
                *widest = (*widest - 1).min(room.max(LEAST_COLUMN_WIDTH));
            }
        }
        Self {
            numbers,
            ratios,
            widths,
        }
    }

    fn names(&self, texts: impl Iterator<Item = String>) -> String {
        let mut line = String::new();
        for (position, (text, &width)) in texts.zip(&self.widths).enumerate() {
            line.push(' ');
            if position + 1 == self.widths.len() {
                line.push_str(&text);
                break;
            }
            let text = shorten(text, width);
            let padding = (width + 1).saturating_sub(width_of(&text));
            line.extend(text.chars().chain(std::iter::repeat_n(' ', padding)));
        }
        line
    }
}

fn in_column(text: &str, ratio: &Ratio) -> String {
    format!(
        "{text:>0$} ",
        printable(&ratio.name).chars().count().max(7) + 1
    )
}

/// Addresses differ at their ends, and names at their starts.
fn shorten(text: String, width: usize) -> String {
    let Some(excess @ 1..) = width_of(&text).checked_sub(width) else {
        return text;
    };
    match text.split_once("0x") {
        Some((mode, digits))
            if digits.len() > excess && digits.bytes().all(|digit| digit.is_ascii_hexdigit()) =>
        {
            format!("{mode}..{}", &digits[excess..])
        }
        _ => format!("{}..", clip(&text, width.saturating_sub(2))),
    }
}

/// Of one of the current table's events.
pub fn event_name(app: &App<'_>, member: usize) -> String {
    let explorer = &app.page.explorer;
    let event = explorer.tables[app.selection.table].events.start + member;
    printable(&explorer.profile.recording.header.events[event].name).into_owned()
}

pub fn title(app: &App<'_>) -> String {
    let (tables, position) = (&app.page.explorer.tables, app.selection.table);
    let totals = &tables[position].totals;
    let names: Vec<_> = (0..totals.len())
        .map(|member| event_name(app, member))
        .collect();
    let mut all = Weight::default();
    totals.iter().for_each(|weight| all += *weight);
    let which = match tables.len() {
        1 => String::new(),
        count => format!("[{}/{count}] ", position + 1),
    };
    let together = SideBySide::of(&tables[position], app.page.explorer.profile.recording);
    let how = together.map_or_else(String::new, |it| {
        format!("; {}", attribution_text(it.attribution))
    });
    format!(
        "{which}{}: {} samples, event count {}{how}",
        names.join(", "),
        all.samples,
        all.period
    )
}

/// Help and quitting, and as many other keys as there is room for.
pub fn hints(app: &mut App<'_>, room: usize) -> String {
    let has_events = app.page.explorer.tables.len() > 1;
    let can_go_back = !app.page.zooms.is_empty() || !app.selection.search.is_empty();
    let hints = [
        ("? help", true),
        ("Esc back", can_go_back),
        ("Tab event", has_events),
        ("Enter calls", app.listing().1.has_calls()),
        ("a source", true),
        ("/ search", true),
        ("m zoom", !can_go_back),
        ("q quit", true),
    ];
    let mut hints: Vec<_> = (hints.into_iter())
        .filter_map(|(hint, applies)| applies.then_some(hint))
        .collect();
    while hints.len() > 2 && hints.join("  ").len() > room {
        hints.remove(hints.len() - 2);
    }
    hints.join("  ")
}

pub fn headings(app: &mut App<'_>, width: usize) -> Row {
    let layout = Layout::of(app, width);
    let (listing, context) = app.listing();
    let table = context.table();
    let mut numbers = String::from("  ");
    for number in &layout.numbers {
        numbers.extend(table.totals.iter().map(|&all| number.heading(table, all)));
    }
    numbers.extend(
        layout
            .ratios
            .iter()
            .map(|it| in_column(&printable(&it.name), it)),
    );
    let keys = context.explorer.options.keys.iter();
    let names = layout.names(keys.map(|key| printable(&key.heading).into_owned()));
    Row {
        rest: vec![Span::styled(names, BOLD)],
        shift: listing.cursor.shift,
        ..Row::of(numbers, BOLD)
    }
}

/// The lines in sight, and the cursor's place among all.
pub fn body(app: &mut App<'_>) -> (Vec<Row>, String) {
    let ((width, height), style, shows_dsos) = (app.room, app.options.graph, app.shows_dsos);
    let layout = Layout::of(app, width);
    let (listing, context) = app.listing();
    if listing.lines.is_empty() {
        let advice = match context.table().entries.is_empty() {
            true => "  No samples of this event are in the zoom.",
            false => "  No rows match.",
        };
        return (vec![Row::of(advice, FAINT)], String::new());
    }
    let window = listing.cursor.window(listing.lines.len(), height);
    let row = |at: usize| {
        let row = match listing.lines[at] {
            Line::Row(entry) => entry_row(entry, &layout, listing, context),
            Line::Call(id, step) => {
                let (node, whole) = (&listing.nodes[id], listing.whole(id, context));
                let amount = style.map(|style| style.amount(node.weight, whole));
                let amount = format!("{:>7} ", amount.unwrap_or_default());
                let amount = Span::styled(amount, heat(percent(node.weight.period, whole)));
                call_row(
                    node,
                    step,
                    amount,
                    listing.cursor.shift,
                    shows_dsos,
                    context,
                )
            }
        };
        Row {
            shift: listing.cursor.shift,
            is_highlighted: at == listing.cursor.at,
            ..row
        }
    };
    let so_far = listing.lines[..=listing.cursor.at].iter();
    let place = so_far.filter(|line| matches!(line, Line::Row(_))).count();
    (
        window.map(row).collect(),
        format!("{place}/{}", listing.row_count),
    )
}

fn sign(node: &Node) -> &'static str {
    match (node.can_open(), node.is_open) {
        (false, _) => "  ",
        (true, false) => "+ ",
        (true, true) => "- ",
    }
}

fn entry_row(position: usize, layout: &Layout, listing: &Listing, context: Context<'_>) -> Row {
    let table = context.table();
    let entry = &table.entries[position];
    let sign = match listing.node_of(Line::Row(position)) {
        Some(node) => sign(&listing.nodes[node]),
        None if context.has_calls() => "+ ",
        None => "  ",
    };
    let mut row = Row::of(sign, Style::new());
    for number in &layout.numbers {
        let events = table.totals.iter().enumerate();
        row.fixed
            .extend(events.map(|(event, &all)| number.cell(entry, event, all)));
    }
    let ratio = |ratio| in_column(&ratio_text(entry.ratio(ratio)), ratio).into();
    row.fixed.extend(layout.ratios.iter().map(ratio));
    let cells = entry.cells.iter().zip(&context.explorer.options.keys);
    row.rest.push(
        layout
            .names(cells.map(|(cell, key)| cell_text(cell, key)))
            .into(),
    );
    row
}

fn call_row(
    node: &Node,
    step: usize,
    amount: Span,
    shift: usize,
    shows_dsos: bool,
    context: Context<'_>,
) -> Row {
    let sign = if step == 0 { sign(node) } else { "  " };
    let indent = format!("{}{sign}", "  ".repeat(node.depth + 1));
    // What is left of a number that is partly scrolled out would read as another.
    let has_amount = step == 0 && shift <= indent.len();
    let mut rest = vec![indent.into()];
    match &node.label {
        Label::Row => {}
        Label::Heading(Direction::Callees) => rest.push(Span::styled("Callees", ACCENT)),
        Label::Heading(Direction::Callers) => rest.push(Span::styled("Callers", ACCENT)),
        Label::Run(functions) => {
            let function = context.explorer.profile.function(functions[step]);
            rest.push(match has_amount {
                true => amount,
                false => " ".repeat(width_of(&amount.text)).into(),
            });
            rest.push(function_label(function).into());
            if shows_dsos {
                rest.push(Span::styled(
                    format!("  {}", printable(&function.dso)),
                    FAINT,
                ));
            }
        }
    }
    Row {
        rest,
        ..Row::default()
    }
}

#[cfg(test)]
mod tests {
    use super::shorten;

    #[test]
    fn shortening_keeps_the_part_that_differs() {
        let short = |text: &str| shorten(text.into(), 10);
        assert_eq!(short("[.] 0x0000000000401a2c"), "[.] ..1a2c");
        assert_eq!(short("libpython3.11.so"), "libpytho..");
        assert_eq!(short("[.] 0x1a2c"), "[.] 0x1a2c");
    }
}
