//! `corescope doctor`

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use corescope::internal::{Finding, Status, checkup};
use corescope_symbols::{Cache, CacheUsage};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Check counts, overflows, samples and stacks against built-in loops with known answers
    #[arg(long)]
    validate: bool,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (text, json, is_success) = if args.validate {
        let report = corescope_validate::validate();
        (report.to_string(), report.to_json(), report.is_success())
    } else {
        let mut findings = checkup();
        findings.push(binary_cache());
        (
            findings.iter().map(to_text).collect(),
            json!({"findings": findings.iter().map(to_json).collect::<Value>()}),
            findings.iter().all(|it| it.status != Status::Blocked),
        )
    };
    let output = if args.json {
        format!("{json:#}\n")
    } else {
        text
    };
    match std::io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        result => result?,
    }
    Ok(ExitCode::from(u8::from(!is_success)))
}

fn binary_cache() -> Finding {
    let measure = |cache: Cache| {
        let folder = cache.dir().display();
        let CacheUsage {
            entries,
            bytes,
            limit,
        } = cache
            .usage()
            .map_err(|error| format!("{folder}: {error}"))?;
        let [used, limit] = [bytes, limit].map(|it| it as f64 / f64::from(1 << 20));
        Ok(format!(
            "{entries} binaries take {used:.1} of at most {limit:.0} MiB in {folder}"
        ))
    };
    let no_home = || {
        String::from(
            "recordings keep no copies of binaries, as neither HOME nor CORESCOPE_CACHE_DIR is set",
        )
    };
    let (status, summary) = match Cache::user().ok_or_else(no_home).and_then(measure) {
        Ok(summary) => (Status::Ok, summary),
        Err(summary) => (Status::Unknown, summary),
    };
    Finding {
        check: "binary-cache",
        status,
        summary,
        fix: None,
    }
}

fn word(status: Status) -> &'static str {
    match status {
        Status::Ok => "ok",
        Status::Limited => "limited",
        Status::Blocked => "blocked",
        Status::Unknown => "unknown",
    }
}

fn to_text(finding: &Finding) -> String {
    let mut text = format!(
        "{:<8} {:<15} {}\n",
        word(finding.status),
        finding.check,
        finding.summary
    );
    let fix = finding.fix.as_ref().map(ToString::to_string);
    for line in fix.unwrap_or_default().lines() {
        text += &format!("{:25}{}\n", "", line.trim_start());
    }
    text
}

fn to_json(finding: &Finding) -> Value {
    let fix = finding.fix.as_ref();
    json!({
        "check": finding.check,
        "status": word(finding.status),
        "summary": finding.summary,
        "fix": fix.map(|fix| json!({"command": fix.command, "advice": fix.advice})),
    })
}
