//! Finds the instructions that fault most: `cargo run --example sample`

use std::collections::BTreeMap;

use corescope::perfdata::Side;
use corescope::{Record, Sampler, Sampling, Target};

fn main() -> corescope::Result<()> {
    let mut sampler = Sampler::on("page-faults", Sampling::every(16), &Target::this_process())?;
    sampler.enable()?;
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| std::hint::black_box(vec![1_u8; 64 << 20]));
        }
    });
    sampler.disable()?;

    let mut faults: BTreeMap<Option<u64>, u64> = BTreeMap::new();
    sampler.drain(|record| match record {
        Record::Sample(sample) => {
            *faults.entry(sample.ip).or_default() += sample.period.unwrap_or(0)
        }
        Record::Side(Side::Lost { count, .. }, _) => eprintln!("{count} samples were lost"),
        _ => {}
    })?;
    for (address, count) in faults {
        println!("{count:>8} at {address:x?}");
    }
    println!("{:>8} in all", sampler.read()?);
    Ok(())
}
