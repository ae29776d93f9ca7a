//! Takes a recording through every output. The fuzz target shares this file.

use std::fs::File;
use std::io::{self, sink};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use corescope_export::{Dataset, Document, Format, Request, Source};
use corescope_perfdata::Reader;
use corescope_perfdata::write::Writer;
use corescope_profile::{
    Error, Filters, GraphOrder, Profile, ProfileOptions, Purpose, RecordCounts, Recording, Scope,
    SortKey, Table, TableOptions, TraceKind, rewrite,
};
use corescope_symbols::SearchPaths;
use corescope_view::{self as view, Fields, GraphStyle, Layout, ScriptOptions, SideRecords};

const KEYS: [&str; 3] = [
    "comm,dso,symbol",
    "pid,cpu,region,srcline,trace,mem,tlb,symbol_daddr,weight,cgroup,ax",
    "symbol_from,dso_to,cycles",
];
const FIELDS: &str = "+pid,+misc,+addr,+data_src,+weight,+ins_lat,+srcline,+iregs,+uregs,+brstacksym,+phys_addr,+data_page_size,+cgroup,+counters,+flags,+callindent,+insn,+disasm";

/// The number of samples, if the recording is readable at all. Binaries come from `symfs` only.
pub fn every_output(bytes: &[u8], symfs: PathBuf) -> Option<u64> {
    let paths = SearchPaths {
        symfs: Some(symfs),
        ..SearchPaths::default()
    };
    let records = || Some(Reader::from_bytes(bytes.to_vec()).ok()?.split());
    let (header, mut first_pass) = records()?;
    let mut recording = Recording::new(header, paths, None);
    if let Some(kind) = recording.trace_kind() {
        let letters = match kind {
            TraceKind::CoreSight => "i7gl4be",
            TraceKind::IntelPt if bytes.len().is_multiple_of(3) => "qibxwpoe",
            TraceKind::IntelPt => "i7gl4bxwpoe",
            TraceKind::ArmSpe => "i2fmtbaMe",
        };
        let options = letters.parse().unwrap();
        recording
            .decode_trace(&mut first_pass, options, Purpose::Timeline)
            .ok()?;
    }
    let (recording, header) = (&recording, recording.recorded_header());
    let threads = NonZeroUsize::MIN;
    let scope = Scope {
        stacks: true,
        regions: true,
        ..Scope::new(threads)
    };

    let counts = RecordCounts::read(header, first_pass).ok()?;
    view::write_header(header, &mut sink())
        .and_then(|()| view::write_record_counts(header, &counts, &mut sink()))
        .unwrap();
    view::header_json(header);
    for (keys, style) in KEYS.into_iter().zip(["graph", "fractal,callee", "flat"]) {
        let keys: Vec<_> = keys
            .split(',')
            .filter_map(|key| SortKey::parse(key, recording).ok())
            .collect();
        if !keys.is_empty() {
            let options = ProfileOptions {
                scope: scope.clone(),
                keys,
                inlines: true,
            };
            report(
                &Profile::read(recording, records()?.1, &options).ok()?,
                options.keys,
                style,
            )
            .unwrap();
        }
    }
    let request = Request {
        scope: scope.clone(),
        filters: Filters::default(),
        inlines: true,
        events: None,
    };
    for format in [
        Format::Html,
        Format::Pprof,
        Format::Firefox,
        Format::Perfetto,
    ] {
        if let Ok(document) = Document::read(format, recording, records()?.1, &request) {
            document.write(false, &mut sink()).unwrap();
        }
    }
    let folder = tempfile::tempdir().unwrap();
    let source = Source::new(folder.path(), &File::open(folder.path()).unwrap(), 0o600).unwrap();
    let added = Dataset::new(folder.path()).add(&source, recording, records()?.1, &request);
    assert!(!matches!(added, Err(Error::Output(_))), "{added:?}");
    let is_recorded =
        |field: &String| Fields::parse(std::slice::from_ref(field), recording, true).is_ok();
    let fields: Vec<String> = FIELDS
        .split(',')
        .map(str::to_owned)
        .filter(is_recorded)
        .collect();
    let options = ScriptOptions {
        fields: Fields::parse(&fields, recording, true).unwrap(),
        filters: Filters::default(),
        nanoseconds: true,
        inlines: true,
        max_stack: usize::MAX,
        trace_errors: true,
        side_records: SideRecords {
            tasks: true,
            mappings: true,
            switches: true,
            losses: true,
        },
    };
    view::write_script(recording, records()?.1, &scope, &options, sink()).ok()?;
    let _ = rewrite(recording, records()?.1, false, threads, |header| {
        Writer::to_pipe(Box::new(sink()), header, None)
    });
    Some(counts.samples.iter().sum())
}

fn report(profile: &Profile<'_>, keys: Vec<SortKey>, style: &str) -> io::Result<()> {
    let graph = GraphStyle::parse(style, GraphOrder::Caller, 0.5).unwrap();
    let options = TableOptions {
        keys,
        filters: Filters::default(),
        children: true,
        graph: graph.map(|style| style.options),
        percent_limit: 0.0,
        join_groups: true,
        threads: NonZeroUsize::MIN,
    };
    let tables = Table::all(profile, &options);
    let layout = Layout {
        keys: &options.keys,
        fixed: Vec::new(),
        sample_counts: true,
        periods: true,
        by_weight: false,
        separator: None,
        quiet: false,
        graph,
    };
    view::report_json(profile, &tables, &options.keys, false);
    let regions = view::RegionTable::new(&profile.regions, &profile.recording.names, true);
    regions.to_json();
    regions.write(&mut sink())?;
    view::write_report(profile, &tables, &layout, &mut sink())?;
    view::write_folded(profile, &[0], &options.filters, &mut sink())
}
