//! Reading 200 groups of 8 caches, against bare reads of the same files.

use std::fs::File;
use std::hint::black_box;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::channel;
use std::time::Instant;

use corescope::{CacheEvent, CacheMonitor, Target};
use corescope_testkit::{add_resctrl, resctrl_group};
use rustix::process::{Resource, getrlimit, setrlimit};

const GROUPS: usize = 200;
const DOMAINS: [u32; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
const ROUNDS: usize = 301;
const COUNT: u64 = 123_456_789_012;

fn main() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
    let sysfs = tempfile::tempdir().unwrap();
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("SYSFS_PATH", sysfs.path()) };
    add_resctrl(
        sysfs.path(),
        "llc_occupancy mbm_total_bytes mbm_local_bytes",
        &DOMAINS,
        "0",
    );

    // A plain folder makes no files for a new group, so each thread is in one already.
    let (mut targets, mut paths) = (Vec::new(), Vec::new());
    for group in 0..GROUPS {
        let (sender, id) = channel();
        std::thread::spawn(move || {
            sender.send(rustix::thread::gettid().as_raw_pid()).unwrap();
            loop {
                std::thread::park();
            }
        });
        let (tid, name) = (id.recv().unwrap(), format!("mon_groups/{group}"));
        resctrl_group(
            sysfs.path(),
            &name,
            &tid.to_string(),
            &DOMAINS,
            &COUNT.to_string(),
        );
        targets.push(Target::thread(tid as u32));
        for event in CacheEvent::ALL {
            let file = |domain| format!("fs/resctrl/{name}/mon_data/mon_L3_{domain:02}/{event}");
            paths.extend(DOMAINS.map(|domain| sysfs.path().join(file(domain))));
        }
    }
    let mut monitor = CacheMonitor::on(CacheEvent::ALL, &targets).unwrap();
    let files: Vec<_> = paths.iter().map(|path| File::open(path).unwrap()).collect();
    let read = |file: &File| file.read_at(black_box(&mut [0; 32]), 0).unwrap();

    let mut times = [Vec::new(), Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let mut time = |which: usize, work: &mut dyn FnMut() -> usize| {
            let start = Instant::now();
            let result = work();
            times[which].push(start.elapsed().as_secs_f64());
            result
        };
        let bytes = time(0, &mut || files.iter().map(read).sum());
        assert_eq!(
            bytes,
            time(1, &mut || paths
                .iter()
                .map(|it| read(&File::open(it).unwrap()))
                .sum())
        );
        let total = time(2, &mut || {
            let usages = monitor.read().iter();
            let readings =
                usages.flat_map(|usage| CacheEvent::ALL.iter().map(|it| usage.total(*it)));
            readings
                .map(|it| it.value().unwrap().bytes() as usize)
                .sum()
        });
        // The traffic stands still, which leaves the occupancy.
        assert_eq!(total, GROUPS * DOMAINS.len() * COUNT as usize);
    }
    let [kept, reopened, ours] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        1000.0 * times[ROUNDS / 2]
    });
    println!("CacheMonitor::read of {} files: {ours:.2} ms", files.len());
    println!(
        "  {:.2} times a pread of each, kept open ({kept:.2} ms)",
        ours / kept
    );
    println!(
        "  {:.2} times an open, a read and a close of each ({reopened:.2} ms)",
        ours / reopened
    );
}
