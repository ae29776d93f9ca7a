//! What the built-in tables add to `stat -- true`.

use crate::measure::{Job, Lab};

const ROUNDS: usize = 300;

/// A name from the table against its raw number; Cascade Lake's table is the largest.
pub fn cost(lab: &Lab) -> anyhow::Result<()> {
    for (cpu, name, raw) in [
        ("cascadelakex", "mem_load_retired.l2_miss", "r10d1"),
        ("cascadelakex", "INSTRUCTIONS_RETIRED", "rc0"),
        ("cascadelakex", "ocr.all_reads.l3_miss.any_snoop", "r1b7"),
    ] {
        let job = |event| {
            let mut job = Job::new("env", &format!("PERF_CPUID={cpu}"));
            job.0
                .extend(Job::ours(&format!("stat -e {event} -- true")).0);
            job
        };
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..ROUNDS {
            times[0].push(lab.run(&job(raw), None)?);
            times[1].push(lab.run(&job(name), None)?);
        }
        let [without, with] = times.map(|mut times| {
            times.sort_by(f64::total_cmp);
            1000.0 * times[ROUNDS / 2]
        });
        let added = with - without;
        println!(
            "- stat -e {name} -- true, as {cpu}: {with:.2} ms, or {added:.2} ms more than with {raw}."
        );
    }
    Ok(())
}
