//! `corescope report`

use std::io;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use corescope_perfdata::Records;
use corescope_profile::{
    Explorer, GraphOrder, Profile, ProfileOptions, Purpose, RecordCounts, Recording, Scope,
    SortKey, Table, TableOptions,
};
use corescope_tui::{self as tui, Tty};
use corescope_view::{self as view, GraphStyle, Layout, Subject};

use crate::args::input::InputArgs;
use crate::args::itrace::{ItraceArgs, Usual};
use crate::args::selection::SelectionArgs;
use crate::{print, progress};

const GRAPH_THRESHOLD: f64 = 0.5;

#[derive(clap::Args)]
pub struct Args {
    /// Open the interactive view; the default on a terminal
    #[arg(long, overrides_with = "stdio", conflicts_with_all = ["json", "field_separator", "quiet", "header", "header_only", "stats"])]
    tui: bool,
    /// Print text; the default elsewhere
    #[arg(long, conflicts_with = "json")]
    stdio: bool,
    /// Print one JSON object
    #[arg(long, conflicts_with_all = ["field_separator", "quiet", "header", "show_nr_samples", "show_total_period"])]
    json: bool,
    /// Group samples by these keys, such as pid, comm, dso, symbol, srcline or cpu [default: comm,dso,symbol]
    #[arg(short, long, value_name = "KEY,...")]
    sort: Option<String>,
    /// Add what each function's callees took; the default with stacks
    #[arg(long, overrides_with = "no_children")]
    children: bool,
    /// Show only what each function took itself
    #[arg(long)]
    no_children: bool,
    /// Call graphs: graph, fractal, flat, folded or none; the least percentage; caller or callee; percent, period or count
    #[arg(short = 'g', long, value_name = "STYLE", num_args = 0..=1, default_missing_value = "")]
    call_graph: Option<String>,
    /// Show call graphs from the caller down
    #[arg(short = 'G', long)]
    inverted: bool,
    /// Count recorded branches instead of samples; the default for a recording that has them
    #[arg(short, long, overrides_with = "no_branch_stack")]
    branch_stack: bool,
    /// Count samples, even if they have branches
    #[arg(long)]
    no_branch_stack: bool,
    /// Show loads and stores by cache level, latency, function, data symbol and cache line
    #[arg(long, conflicts_with_all = ["branch_stack", "stats", "header_only"])]
    mem: bool,
    /// Show them in one table, with perf's columns
    #[arg(long, conflicts_with_all = ["mem", "branch_stack", "stats", "header_only"])]
    mem_mode: bool,
    /// Leave out entries below this percentage
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,
    /// Put the events side by side, even if they were not recorded as a group
    #[arg(long, overrides_with = "no_group")]
    group: bool,
    /// Give each event of a group a table of its own
    #[arg(long)]
    no_group: bool,
    /// Put the samples of a hybrid CPU's core types in one table
    #[arg(long, conflicts_with_all = ["stats", "header_only", "group"])]
    hybrid_merge: bool,
    /// Add a column of sample counts
    #[arg(short = 'n', long)]
    show_nr_samples: bool,
    /// Add a column of event counts
    #[arg(long)]
    show_total_period: bool,
    /// Put this between columns, instead of padding them
    #[arg(short = 't', long, value_name = "SEP", value_parser = separator)]
    field_separator: Option<String>,
    /// Leave out the comment lines
    #[arg(short, long)]
    quiet: bool,
    /// Begin with what the recording says about its machine and events
    #[arg(long)]
    header: bool,
    /// Print only that
    #[arg(long, conflicts_with_all = ["stats", "SelectionArgs", "sort", "itrace"])]
    header_only: bool,
    /// Count the records of each type
    #[arg(long, conflicts_with_all = ["SelectionArgs", "sort", "itrace"])]
    stats: bool,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    itrace: ItraceArgs,
    #[command(flatten)]
    input: InputArgs,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number
        .filter(|number| (0.0..=100.0).contains(number))
        .ok_or("give a percentage, from 0 to 100")
}

fn separator(text: &str) -> Result<String, &'static str> {
    match text {
        "" | "." => Err("percentages have a dot in them, so use another separator"),
        _ => Ok(text.replace("\\t", "\t")),
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let tty = args.terminal()?;
    let (mut recording, mut records) = args.input.open()?;
    if !args.stats && !args.header_only {
        let arm_spe = if args.mem || args.mem_mode {
            "M"
        } else {
            "fmtbaMi"
        };
        let usual = Usual {
            coresight: "ib",
            intel_pt: "ibxwo",
            arm_spe,
        };
        (args.itrace).apply(&mut recording, &mut records, usual, Purpose::Analysis)?;
    }
    if args.hybrid_merge {
        recording.merge_core_types();
    }
    if args.group {
        recording.group_all_events();
    }
    let header = &recording.header;
    if args.header_only && args.json {
        print::json(&view::header_json(header))?;
    } else if args.header_only || args.header {
        print::result(|out| view::write_header(header, out))?;
        args.input.show_progress(&records);
    }
    if args.stats {
        let counts = RecordCounts::read(header, records).with_context(|| args.input.failure())?;
        print::warnings(&counts.warnings);
        match args.json {
            true => print::json(&view::record_counts_json(header, &counts))?,
            false => print::result(|out| view::write_record_counts(header, &counts, out))?,
        }
    } else if !args.header_only {
        args.show_tables(&recording, records, tty)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn is_by_weight(&self) -> bool {
        self.mem || self.mem_mode
    }

    /// Whether to print the several tables of `--mem`, which have no room for stacks.
    fn is_memory_overview(&self) -> bool {
        let wants_one_table = self.json || self.tui || self.children || self.call_graph.is_some();
        self.mem && self.sort.is_none() && !wants_one_table
    }

    /// Where to open the interactive view, unless text is wanted or is all that can be had.
    fn terminal(&self) -> anyhow::Result<Option<Tty>> {
        let is_tree = self
            .graph(GRAPH_THRESHOLD)?
            .is_none_or(|style| style.is_tree());
        if self.tui {
            anyhow::ensure!(
                is_tree,
                "-g flat and -g folded are layouts of text; drop --tui"
            );
            let tty = Tty::open()
                .map_err(|lack| anyhow!("cannot use --tui: {lack}; --stdio prints text"))?;
            return Ok(Some(tty));
        }
        let asks_for_text = self.stdio
            || self.json
            || self.quiet
            || self.header
            || self.header_only
            || self.stats
            || self.field_separator.is_some()
            || self.is_memory_overview()
            || !is_tree;
        let is_wanted = !asks_for_text && tui::is_ours_to_draw_on(io::stdout());
        Ok(is_wanted.then(Tty::open).and_then(Result::ok))
    }

    fn subject(&self) -> Subject {
        match () {
            () if self.mem => Subject::Memory,
            () if self.mem_mode => Subject::MemoryAsInPerf,
            () if self.branch_stack => Subject::Branches,
            () if self.no_branch_stack => Subject::Samples,
            () => Subject::Usual,
        }
    }

    fn graph(&self, threshold: f64) -> anyhow::Result<Option<GraphStyle>> {
        let order = if self.no_children && !self.inverted {
            GraphOrder::Callee
        } else {
            GraphOrder::Caller
        };
        let style = self
            .call_graph
            .as_deref()
            .unwrap_or(if self.json { "none" } else { "" });
        GraphStyle::parse(style, order, threshold).map_err(|reason| anyhow!(reason))
    }

    fn show_tables(
        &self,
        recording: &Recording,
        records: Records,
        tty: Option<Tty>,
    ) -> anyhow::Result<()> {
        // The view grows only the branches that are opened, so it can afford the light ones.
        let threshold = match tty {
            Some(_) => 0.0,
            None => self.percent_limit.unwrap_or(GRAPH_THRESHOLD),
        };
        let (keys, filters, threads) = (
            self.subject().keys(self.sort.as_deref(), recording)?,
            self.selection.filters(),
            self.input.threads(),
        );
        let by_sample = !keys.iter().any(SortKey::is_of_a_branch) && !self.is_memory_overview();
        let (children, graph) = (
            by_sample && !self.no_children && (self.children || !self.is_by_weight()),
            self.graph(threshold)?.filter(|_| by_sample),
        );
        let reading = ProfileOptions {
            scope: Scope {
                by_weight: self.is_by_weight(),
                ..self
                    .selection
                    .scope(recording, threads, children || graph.is_some())?
            },
            keys: keys
                .iter()
                .cloned()
                .chain(filters.keys())
                .chain(Explorer::keys(recording).filter(|_| tty.is_some()))
                .collect(),
            inlines: self.selection.inlines(),
        };
        let profile =
            Profile::read(recording, records, &reading).with_context(|| self.input.failure())?;
        let options = TableOptions {
            keys,
            filters,
            children,
            graph: graph.map(|style| style.options),
            percent_limit: self.percent_limit.unwrap_or(0.0),
            join_groups: !self.no_group && !self.json,
            threads,
        };
        if let Some(tty) = tty {
            let whole = TableOptions {
                graph: None,
                percent_limit: 0.0,
                ..options.clone()
            };
            let explorer = Explorer::new(&profile, whole);
            if explorer
                .tables
                .iter()
                .any(|table| !table.entries.is_empty())
            {
                return self.browse(tty, explorer, graph);
            }
        }
        let tables = Table::all(&profile, &options);
        print::warnings(&profile.warnings());
        if tables.iter().all(|table| table.entries.is_empty()) {
            let is_filtered = self.selection.is_partial() || self.percent_limit.is_some();
            print::note(if is_filtered {
                "no samples match the selection"
            } else {
                "the recording has no samples"
            });
        }
        if self.json {
            let mut json = view::report_json(&profile, &tables, &options.keys, graph.is_some());
            if !self.no_group && recording.header.features.groups().is_some() {
                json["groups"] = view::groups_json(&profile, &options);
            }
            return print::json(&json);
        }
        let layout = Layout {
            keys: &options.keys,
            fixed: view::fixed_keys(&options.filters, &options.keys),
            sample_counts: self.show_nr_samples,
            periods: self.show_total_period,
            by_weight: self.is_by_weight(),
            separator: self.field_separator.as_deref(),
            quiet: self.quiet,
            graph,
        };
        print::result(|out| match self.is_memory_overview() {
            true => view::write_memory_overview(&profile, &options, &layout, out),
            false => view::write_report(&profile, &tables, &layout, out),
        })
    }

    fn browse(
        &self,
        tty: Tty,
        explorer: Explorer<'_>,
        graph: Option<GraphStyle>,
    ) -> anyhow::Result<()> {
        progress::stop();
        // The view has them too; these remain when it has closed.
        print::warnings(&explorer.profile.warnings());
        let options = tui::Options {
            name: match self.input.input == *"-" {
                true => String::from("standard input"),
                false => self.input.input.display().to_string(),
            },
            graph,
            percent_limit: self.percent_limit.unwrap_or(0.0),
            sample_counts: self.show_nr_samples,
            periods: self.show_total_period,
        };
        tui::browse(tty, explorer, options).context("cannot use the terminal; --stdio prints text")
    }
}
