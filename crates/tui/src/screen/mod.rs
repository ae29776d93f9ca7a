//! What the state looks like, as styled text. Every untrusted name is escaped by here.

mod table;

use anstyle::{AnsiColor, Style};
use corescope_profile::Weight;
use corescope_view::{percent, printable};

use crate::app::{App, Menu, Overlay, Question};
use crate::source::{Item, Source};
use crate::text::{Span, width_of};
use crate::zoom::flags;

const BOLD: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const ACCENT: Style = AnsiColor::Cyan.on_default().bold();
const NOTICE: Style = AnsiColor::Yellow.on_default().bold();
/// With fewer lines than this, the list gets them all.
const LEAST_FRAMED_HEIGHT: usize = 5;

#[derive(Default)]
pub struct Row {
    /// Stays in place when the rest scrolls sideways.
    pub fixed: Vec<Span>,
    pub rest: Vec<Span>,
    /// At the right edge, where there is room.
    pub aside: Option<Span>,
    pub shift: usize,
    pub is_highlighted: bool,
}

impl Row {
    fn of(text: impl Into<String>, style: Style) -> Self {
        Self {
            fixed: vec![Span::styled(text, style)],
            ..Self::default()
        }
    }

    fn width(&self) -> usize {
        let width = |spans: &[Span]| spans.iter().map(|span| width_of(&span.text)).sum::<usize>();
        width(&self.fixed) + width(&self.rest).saturating_sub(self.shift)
    }

    fn bar(text: String, aside: String) -> Self {
        Self {
            aside: Some(aside.into()),
            is_highlighted: true,
            ..Self::of(text, BOLD)
        }
    }
}

/// As in perf: red from 5%, and green from 0.5%.
fn heat(share: f64) -> Style {
    match share {
        5.0.. => AnsiColor::Red.on_default(),
        0.5.. => AnsiColor::Green.on_default(),
        _ => Style::new(),
    }
}

fn share(weight: Weight, all: Weight) -> Span {
    let share = percent(weight.period, all.period);
    Span::styled(format!("{share:7.2}% "), heat(share))
}

/// One row for each line of the terminal.
pub fn compose(app: &mut App<'_>, width: usize, height: usize) -> Vec<Row> {
    let is_framed = height >= LEAST_FRAMED_HEIGHT;
    let mut rows = if is_framed {
        top(app, width)
    } else {
        Vec::new()
    };
    let has_status = is_framed || height > 0 && (app.prompt.is_some() || app.message.is_some());
    let room = height.saturating_sub(rows.len() + usize::from(has_status));
    app.room = (width, room);
    let columns = Columns::of(app);
    let (body, hints, place) = match app.overlays.last_mut() {
        None => {
            let (body, place) = table::body(app);
            let taken = warning_count(app).len() + place.len() + 2;
            (body, table::hints(app, width.saturating_sub(taken)), place)
        }
        Some(Overlay::Menu(menu)) => {
            let body = menu_body(menu, columns.all, room);
            let place = format!("{}/{}", menu.cursor.at + 1, menu.choices.len());
            (body, "Enter choose  Esc back".into(), place)
        }
        Some(Overlay::Source(source)) => {
            let hints = "Tab next hottest  H hottest  n samples  Esc back  ? help";
            (
                source_body(source, columns, room),
                hints.into(),
                String::new(),
            )
        }
        Some(Overlay::Text(pager)) => {
            let (lines, has_more) = pager.window(width, room);
            let body = lines.into_iter().map(|line| Row::of(line, Style::new()));
            let place = if has_more { "Space for more" } else { "" };
            (body.collect(), "Esc back".into(), place.into())
        }
    };
    app.is_at_right_end =
        body.iter().any(|row| row.shift > 0) && body.iter().all(|row| row.width() <= width);
    if let (Some(Overlay::Source(source)), Some(headings)) = (app.overlays.last(), rows.last_mut())
    {
        headings.fixed.extend(
            source
                .file_above()
                .map(|file| Span::styled(format!("  {file}"), ACCENT)),
        );
    }
    rows.extend(body);
    rows.resize_with(height - usize::from(has_status), Row::default);
    rows.extend(has_status.then(|| status(app, hints, place)));
    rows
}

fn top(app: &mut App<'_>, width: usize) -> Vec<Row> {
    let name = printable(&app.options.name).into_owned();
    let mut rows = match app.overlays.last() {
        None => vec![Row::bar(table::title(app), name)],
        Some(Overlay::Source(source)) => {
            let title = format!("Source of {}", source.title);
            vec![Row::bar(title, table::event_name(app, 0))]
        }
        Some(Overlay::Menu(menu)) => return vec![Row::bar(menu.title.into(), name)],
        Some(Overlay::Text(pager)) => return vec![Row::bar(pager.title.into(), name)],
    };
    rows.extend(narrowing(app));
    if !app.overlays.is_empty() {
        rows.push(Row::of(
            format!("{}  Line", Columns::of(app).headings()),
            BOLD,
        ));
    } else if app.shows_headings {
        rows.push(table::headings(app, width));
    }
    rows
}

/// All that leaves samples or rows out.
fn narrowing(app: &mut App<'_>) -> Option<Row> {
    let is_table = app.overlays.is_empty();
    let (listing, context) = app.listing();
    let mut parts = Vec::new();
    let flags = flags(&context.explorer.options.filters);
    if !flags.is_empty() {
        let share = percent(listing.selected.period, context.table().totals[0].period);
        parts.push(format!("Zoom ({share:.2}%): {flags}"));
    }
    if is_table && !context.search.is_empty() {
        parts.push(format!("Search: {}", printable(context.search)));
    }
    if is_table && context.percent_limit > 0.0 {
        parts.push(format!("Limit: {}%", context.percent_limit));
    }
    (!parts.is_empty()).then(|| Row::of(parts.join("   "), ACCENT))
}

fn warning_count(app: &App<'_>) -> String {
    match app.warnings.len() {
        0 => String::new(),
        1 => "w 1 warning  ".into(),
        count => format!("w {count} warnings  "),
    }
}

fn status(app: &App<'_>, hints: String, place: String) -> Row {
    let mut row = if let Some(prompt) = &app.prompt {
        let question = match prompt.question {
            Question::Search => "/",
            Question::PercentLimit => "Leave out what is below (%): ",
        };
        let mut row = Row::of(format!("{question}{}", printable(&prompt.text)), BOLD);
        row.fixed.push(Span::styled(" ", Style::new().invert()));
        row
    } else if let Some(message) = &app.message {
        Row::of(message, NOTICE)
    } else {
        let mut row = Row::of(hints, FAINT);
        row.fixed
            .insert(0, Span::styled(warning_count(app), NOTICE));
        row
    };
    row.aside = Some(place.into());
    row
}

/// The numbers beside a source line.
#[derive(Clone, Copy)]
struct Columns {
    all: Weight,
    children: bool,
    samples: bool,
}

impl Columns {
    fn of(app: &App<'_>) -> Self {
        let explorer = &app.page.explorer;
        let table = &explorer.tables[app.selection.table];
        let has_stacks = explorer.profile.recording.has_stacks(table.events.start);
        Self {
            all: table.totals[0],
            children: table.children || has_stacks && app.selection.graph.is_some(),
            samples: app.options.sample_counts,
        }
    }

    fn headings(self) -> String {
        let shares = if self.children {
            "Children     Self "
        } else {
            "Overhead "
        };
        format!("{shares}{}", if self.samples { "  Samples " } else { "" })
    }

    fn cells(self, (own, total): (Weight, Weight)) -> Vec<Span> {
        let total = self.children.then(|| share(total, self.all));
        let samples = self.samples.then(|| format!("{:9} ", own.samples).into());
        total
            .into_iter()
            .chain([share(own, self.all)])
            .chain(samples)
            .collect()
    }
}

fn source_body(source: &mut Source, columns: Columns, height: usize) -> Vec<Row> {
    let blank = " ".repeat(columns.headings().len());
    let window = source.cursor.window(source.items.len(), height);
    let row = |at: usize| {
        let (fixed, rest) = match &source.items[at] {
            Item::File(path) => (Vec::new(), Span::styled(path.clone(), ACCENT)),
            Item::Gap => (
                vec![Span::styled(format!("{blank}   ..."), FAINT)],
                String::new().into(),
            ),
            Item::Line {
                number,
                text,
                weights,
            } => {
                let mut fixed =
                    weights.map_or_else(|| vec![blank.clone().into()], |it| columns.cells(it));
                let number = number.map(|number| number.to_string()).unwrap_or_default();
                fixed.push(Span::styled(format!("{number:>6}  "), FAINT));
                let style = if weights.is_some() {
                    BOLD
                } else {
                    Style::new()
                };
                (fixed, Span::styled(text.clone(), style))
            }
        };
        Row {
            fixed,
            rest: vec![rest],
            aside: None,
            shift: source.cursor.shift,
            is_highlighted: at == source.cursor.at,
        }
    };
    window.map(row).collect()
}

fn menu_body(menu: &mut Menu, all: Weight, height: usize) -> Vec<Row> {
    let window = menu.cursor.window(menu.choices.len(), height);
    let row = |at: usize| {
        let choice = &menu.choices[at];
        Row {
            fixed: choice.weight.iter().map(|&it| share(it, all)).collect(),
            rest: vec![format!(" {}", choice.label).into()],
            aside: None,
            shift: menu.cursor.shift,
            is_highlighted: at == menu.cursor.at,
        }
    };
    window.map(row).collect()
}
