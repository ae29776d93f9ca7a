//! Counts what sorting costs: `cargo run --example count -- cycles instructions`

use corescope::Group;

fn main() -> corescope::Result<()> {
    let mut events: Vec<String> = std::env::args().skip(1).collect();
    if events.is_empty() {
        events = vec!["task-clock".into(), "page-faults".into()];
    }
    let mut group = Group::new(events)?;
    group.notes().iter().for_each(|note| eprintln!("{note}"));

    let mut numbers: Vec<u32> = (0..1_000_000_u32)
        .map(|n| n.wrapping_mul(2_654_435_761))
        .collect();
    let ((), counts) = group.measure(|| numbers.sort())?;
    for (name, count) in counts.iter() {
        println!("{count:>16} {name}");
    }
    Ok(())
}
