//! `corescope script`

use std::process::ExitCode;

use anyhow::anyhow;
use corescope_profile::{Error, Purpose};
use corescope_view::{Fields, ScriptOptions, SideRecords, write_header, write_script};

use crate::args::input::InputArgs;
use crate::args::itrace::{ItraceArgs, Usual};
use crate::args::selection::SelectionArgs;
use crate::print;

#[derive(clap::Args)]
pub struct Args {
    /// The fields to print, such as comm,pid,time,ip,sym; or +FIELD and -FIELD to change the usual ones
    #[arg(
        short = 'F',
        long,
        value_name = "FIELD,...",
        allow_hyphen_values = true
    )]
    fields: Vec<String>,
    /// Print times in nanoseconds
    #[arg(long)]
    ns: bool,
    /// Print no stacks
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Print at most so many frames of each stack
    #[arg(long, value_name = "N", conflicts_with = "hide_call_graph")]
    max_stack: Option<usize>,
    /// Begin with what the recording says about its machine and events
    #[arg(long)]
    header: bool,
    /// Also print when threads start, are renamed and end
    #[arg(long)]
    show_task_events: bool,
    /// Also print mappings
    #[arg(long)]
    show_mmap_events: bool,
    /// Also print when threads get and leave a CPU
    #[arg(long)]
    show_switch_events: bool,
    /// Also print where records were lost
    #[arg(long)]
    show_lost_events: bool,
    /// Print the calls in a hardware trace, indented by their depth
    #[arg(long, group = "view", conflicts_with = "no_itrace")]
    call_trace: bool,
    /// Print their returns too
    #[arg(long, group = "view", conflicts_with = "no_itrace")]
    call_ret_trace: bool,
    /// Print each instruction in a hardware trace
    #[arg(long, group = "view", conflicts_with = "no_itrace", value_name = "FORM", num_args = 0..=1, default_missing_value = "disasm", ignore_case = true)]
    insn_trace: Option<InstructionForm>,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    itrace: ItraceArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InstructionForm {
    /// As assembly
    Disasm,
    /// As bytes
    Raw,
}

impl Args {
    /// The values of `--itrace` and `-F` that a view of a trace stands for.
    fn view(&self) -> Option<(&'static str, &'static str)> {
        match (self.call_trace, self.call_ret_trace, self.insn_trace) {
            (true, ..) => Some(("ce", "-ip,-event,-period,+callindent")),
            (_, true, _) => Some(("cre", "-ip,-event,-period,+callindent,+flags")),
            (.., Some(InstructionForm::Disasm)) => Some(("i1e", "-event,-period,+disasm")),
            (.., Some(InstructionForm::Raw)) => Some(("i1e", "-event,-period,+insn")),
            _ => None,
        }
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (mut recording, mut records) = args.input.open()?;
    let view = args.view();
    if view.is_some() {
        recording.expect_trace()?;
    }
    let usual = Usual {
        coresight: "be",
        intel_pt: "bxwpoe",
        arm_spe: "fmtbaMie",
    };
    let usual = view.map_or(usual, |view| Usual::for_all(view.0));
    let itrace = (args.itrace).apply(&mut recording, &mut records, usual, Purpose::Analysis)?;
    let fields = view.iter().map(|view| view.1.to_owned());
    let fields: Vec<String> = fields.chain(args.fields.iter().cloned()).collect();
    let scope = args
        .selection
        .scope(&recording, args.input.threads(), !args.hide_call_graph)?;
    let options = ScriptOptions {
        fields: Fields::parse(&fields, &recording, scope.stacks)
            .map_err(|reason| anyhow!(reason))?,
        filters: args.selection.filters(),
        nanoseconds: args.ns || view.is_some(),
        trace_errors: itrace.map_or(!args.itrace.no_itrace, |it| it.has_errors()),
        inlines: args.selection.inlines(),
        max_stack: args.max_stack.unwrap_or(usize::MAX),
        side_records: SideRecords {
            tasks: args.show_task_events,
            mappings: args.show_mmap_events,
            switches: args.show_switch_events,
            losses: args.show_lost_events,
        },
    };
    if args.header {
        print::result(|out| write_header(&recording.header, out))?;
    }
    let quality = write_script(&recording, records, &scope, &options, print::raw_stdout()?)
        .map_err(|error| match error {
            Error::Read(error) => anyhow!(error).context(args.input.failure()),
            other => other.into(),
        })?;
    print::warnings(&quality.warnings(&recording.dsos));
    Ok(ExitCode::SUCCESS)
}
