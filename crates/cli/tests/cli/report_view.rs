//! The interactive view in a real terminal, against the text report and the truth of `ledger.c`.

use corescope_testkit::{Terminal, repository};

use crate::lab::*;
use crate::regions::with_scenes;
use crate::report::recorded;
use crate::support::CORESCOPE;

pub struct View {
    pub terminal: Terminal,
    pub lab: Lab,
}

impl View {
    /// A terminal with room for every row.
    pub fn beside(lab: Option<Lab>) -> Option<Self> {
        let lab = lab?;
        let terminal = Terminal::new(lab.folder(), 200, 150)?;
        Some(Self { terminal, lab })
    }

    pub fn of_ledger(flags: &str) -> Option<Self> {
        Self::beside(recorded("helper")).inspect(|view| view.open(flags))
    }

    pub fn open(&self, flags: &str) {
        self.terminal
            .start(&format!("'{CORESCOPE}' report {flags}"));
        self.terminal.wait_for("q quit");
    }

    #[track_caller]
    pub fn after(&self, keys: &str, expected: &str) -> String {
        self.terminal.press(keys).wait_for(expected)
    }

    /// The rows must become those of one table of the text report, all of them and in its order.
    #[track_caller]
    fn assert_table(&self, table: usize, flags: &str) {
        let text = self.lab.text(format!("report -g none {flags}").trim());
        let expected = rows(text.split("# Samples:").nth(table + 1).unwrap());
        assert!(!expected.is_empty(), "{text}");
        self.terminal
            .wait_until(&format!("{expected:#?}"), |screen| rows(screen) == expected);
    }

    /// Of the first event, as the view spells it.
    fn percent(&self, samples: u32) -> String {
        let all = self.lab.report("")["events"][0]["samples"]
            .as_f64()
            .unwrap();
        format!("{:.2}%", 100.0 * f64::from(samples) / all)
    }
}

/// The lines that begin with a percentage.
fn rows(text: &str) -> Vec<String> {
    let row = |line: &str| {
        let words: Vec<_> = line.trim_start_matches('+').split_whitespace().collect();
        words.first()?.ends_with('%').then(|| words.join(" "))
    };
    text.lines().filter_map(row).collect()
}

#[test]
fn the_rows_are_those_of_the_text_report() {
    let Some(view) = View::of_ledger("") else {
        return;
    };
    view.assert_table(0, "");
    view.terminal.press("n");
    view.assert_table(0, "-n");
    view.terminal.press("c");
    view.assert_table(0, "-n --no-children");
    view.terminal.press("c L").enter("20%");
    view.assert_table(0, "-n --percent-limit 20");
    view.after("L 1 0 1 Enter", "The limit is a percentage");
    view.after("i", "event : name = page-faults:u");
    view.after("?", "Callers and callees");
    view.after("q", "q quit");
    assert_eq!(view.terminal.press("q").status(), 0);

    let flags = "--sort pid,srcline --show-total-period --no-children";
    view.open(flags);
    view.assert_table(0, flags);
}

#[test]
fn rows_open_into_callers_and_callees() {
    let Some(view) = View::of_ledger("--sort symbol -S touch -g count") else {
        return;
    };
    view.terminal.enter("/touch");
    view.after(
        "Enter",
        "touch\n- Callers\n+ 400 rent\n+ 150 snack (inlined)\n+ 50 food\n\n",
    );
    view.after(
        "Down Down Enter",
        "- 400 rent\n+ 300 main\n+ 100 helper\n+ 150 snack",
    );
    view.after("Down -", "+ 400 rent\n+ 150 snack");
    view.after("C", "touch\n\n");

    view.terminal.enter("/food");
    view.after(
        "e",
        "food\n- Callees\n- 150 snack (inlined)\ntouch\n50 touch\n- Callers\n- 200 main\n",
    );
    view.after("V", "50 touch ledger\n");
    view.terminal.press("q").status();

    view.open("--sort symbol -S touch");
    view.terminal.enter("/rent");
    let [all, main, helper] = [400, 300, 100].map(|samples| view.percent(samples));
    view.after("+", &format!("+ {main} main\n+ {helper} helper\n"));
    view.terminal
        .wait_for(&format!("- Callees\n{all} touch\n- Callers\n"));
    view.terminal.press("q").status();

    view.open("--sort symbol -S touch -g fractal");
    view.terminal.enter("/rent");
    view.after("E", "- Callers\n- 75.00% main\n");
}

#[test]
fn a_search_keeps_the_matching_rows_as_it_is_typed() {
    let Some(view) = View::of_ledger("-n") else {
        return;
    };
    view.after("/ T O U C", "Search: TOUC");
    let (main, helper) = (view.percent(500), view.percent(100));
    let matching = [
        format!("{main} {main} 500 ledger ledger [.] touch"),
        format!("{helper} {helper} 100 helper ledger [.] touch"),
    ];
    view.terminal
        .wait_until("two rows", |screen| rows(screen) == matching);
    view.after("x", "No rows match");
    view.after("BSpace Enter", "q quit 1/2");
    view.terminal.press("Escape");
    view.assert_table(0, "-n");
}

#[test]
fn zooms_are_the_filters_of_the_text_report() {
    let Some(view) = View::of_ledger("-n --sort symbol") else {
        return;
    };
    let threads = view.lab.report("-S touch --sort tid");
    let [main, helper] = [0, 1].map(|at| &threads["events"][0]["entries"][at]["tid"]);
    view.terminal.enter("/touch");
    let (more, less) = (view.percent(500), view.percent(100));
    view.after(
        "Left t",
        &format!("{more} thread {main} (ledger)\n{less} thread {helper} (helper)\n"),
    );
    view.after("Down Enter", &format!("): --tid {helper}\n"));
    view.terminal
        .wait_for(&format!("{less} {less} 100 [.] touch\n"));
    view.assert_table(0, &format!("-n --sort symbol --tid {helper}"));

    view.after("d", &format!("--tid {helper} --dsos ledger\n"));
    view.assert_table(0, &format!("-n --sort symbol --tid {helper} --dsos ledger"));
    view.after("t", "): --dsos ledger\n");
    view.assert_table(0, "-n --sort symbol --dsos ledger");
    view.after("m", "Zoom out of shared object ledger");
    view.terminal.press("End Enter");
    view.assert_table(0, "-n --sort symbol");
}

#[test]
fn a_row_zooms_into_its_regions() {
    let Some(view) = View::beside(with_scenes(Lab::new())) else {
        return;
    };
    view.lab
        .run("record -q --regions -e page-faults:u -c 1 ./scenes faults 200");
    view.open("-n --sort symbol");
    view.terminal.enter("/touch_pages");
    let (outer, inner) = (view.percent(5 * 300), view.percent(5 * 200));
    view.after(
        "Left R",
        &format!("{outer} region outer\n{inner} region inner\n"),
    );
    view.after("Down Enter", &format!("{inner} 1000 [.] touch_pages\n"));
    view.assert_table(0, "-n --sort symbol --region inner");
}

#[test]
fn source_lines_have_their_own_samples_and_their_callees() {
    let Some(view) = View::of_ledger("-n --sort symbol -S touch") else {
        return;
    };
    let source = std::fs::read_to_string(repository().join("tests/workloads/ledger.c")).unwrap();
    let line = |total, own, text: &str| {
        let number = source.lines().position(|line| line.trim() == text).unwrap() + 1;
        format!(
            "\n{} {} {own} {number} {text}\n",
            view.percent(total),
            view.percent(own)
        )
    };
    view.terminal.enter("/food");
    view.after("a", &line(50, 0, "touch(50);"));
    view.terminal.wait_for(&line(150, 0, "snack();"));
    view.terminal.wait_for("tests/workloads/ledger.c\n");
    view.terminal
        .wait_until("two lines with samples", |screen| rows(screen).len() == 2);
    view.terminal.resize(200, 8);
    view.after("End", "Samples Line /");
    view.terminal.resize(200, 150);

    view.terminal.press("q").enter("/touch");
    view.after("a", &line(600, 600, "*next = 1; /* every fault */"));
    view.after(
        "q t Down Enter a",
        &line(100, 100, "*next = 1; /* every fault */"),
    );
}

#[test]
fn each_event_has_a_table_and_a_group_has_columns() {
    let Some(view) = View::beside(Lab::new()) else {
        return;
    };
    view.lab.build("ledger", &[WITH_FRAME_POINTERS]);
    view.lab
        .run("record -e {page-faults/period=1/u,minor-faults/period=7/u} -g ./ledger");
    view.open("-n --no-group");
    view.assert_table(0, "-n --no-group");
    view.after("Tab", "[2/2] minor-faults");
    view.assert_table(1, "-n --no-group");
    view.after("Tab", "[1/2] page-faults");
    view.terminal.press("q").status();
    view.open("-n");
    view.assert_table(0, "-n");
}

#[test]
fn it_follows_the_size_of_the_window_down_to_one_cell() {
    let Some(view) = View::of_ledger("--sort symbol --no-children") else {
        return;
    };
    let top = format!("+ {} [.] touch\n", view.percent(600));
    let terminal = &view.terminal;
    terminal.resize(70, 6);
    terminal.wait_until("three rows and the keys", |screen| {
        rows(screen).len() == 3
            && screen
                .lines()
                .nth(5)
                .is_some_and(|it| it.starts_with("? help"))
    });
    terminal.wait_for(&top);
    terminal.resize(10, 2);
    terminal.wait_until("rows alone", |screen| rows(screen).len() == 2);
    for (columns, lines) in [(1, 1), (3, 5)] {
        terminal.resize(columns, lines);
        terminal.press("e End Home Right Left a NPage q ? NPage q m End q C / x Enter Left Home");
    }
    terminal.resize(200, 150);
    view.assert_table(0, "--sort symbol --no-children");
}

#[test]
fn a_narrow_window_cuts_the_names_in_the_middle_until_it_is_scrolled() {
    let Some(view) = View::of_ledger("--no-children") else {
        return;
    };
    view.terminal.resize(50, 30);
    view.terminal.wait_for("Command Shared .. Symbol\n");
    view.terminal.wait_for(" ledger ledger [.] touch\n");
    view.terminal.wait_for("q quit 1/");
    view.after("Right", "Object Symbol\n");
    // It stops at the end of the longest name.
    for _ in 0..8 {
        view.after("Right i", "Header");
        view.after("q", "q quit");
    }
    view.after("Left Left Left Left", "Overhead Command");
}

#[test]
fn escape_sequences_in_a_name_stay_text() {
    let Some(view) = View::beside(recorded("\x1b]2;X\x07\x1b[2J\n日")) else {
        return;
    };
    let shown = r"\u{1b}]2;X\u{7}\u{1b}[2J\n日";
    let title = view.terminal.state("#{pane_title}");
    view.open("--sort comm -S touch");
    view.terminal.wait_for(shown);
    view.after("Down t", "--tid");
    view.after("m", &format!("({shown})\nZoom into command {shown}\n"));
    view.after("End Enter", &format!("--comms {shown}"));
    view.after("i", r"./ledger \u{1b}]2;X");
    view.terminal.press("q q").status();
    assert_eq!(view.terminal.state("#{pane_title}"), title);
    assert!(!view.terminal.written().contains("\x1b]2;"));
}

#[test]
fn no_color_leaves_the_cursor_visible() {
    let Some(view) = View::of_ledger("") else {
        return;
    };
    let has_colour =
        |screen: &str| (1..8).any(|colour| screen.contains(&format!("\x1b[3{colour}m")));
    view.after("Enter", "- Calle");
    assert!(has_colour(&view.terminal.styled_screen()));
    view.terminal.press("q").status();
    view.terminal.run("export NO_COLOR=1");
    view.open("");
    view.after("Enter", "- Calle");
    let screen = view.terminal.styled_screen();
    assert!(!has_colour(&screen), "{screen:?}");
    assert!(screen.lines().nth(2).unwrap().contains("7m"), "{screen:?}");
}
