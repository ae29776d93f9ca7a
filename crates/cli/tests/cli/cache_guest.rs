//! Cache monitoring on the kernel's own resctrl, over counters whose true values are known.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use corescope::{CacheEvent, CacheMonitor, Cause, Target};
use corescope_perfdata::Reader;
use corescope_profile::{Filters, ProfileOptions, Reading, Recording, Scope, Timeline};
use corescope_symbols::SearchPaths;
use corescope_testkit::{Guest, GuestOutput};
use serde_json::Value;

use crate::lab::Lab;
use crate::support::*;

const MIB: f64 = (1 << 20) as f64;
/// A thread's share is rounded, and a process has a little besides what it holds.
const ROUNDING: f64 = 4096.0;
const OVERHEAD: f64 = 0.4 * MIB;

const FUNCTIONS: &str = r#"
R=/sys/fs/resctrl
hold() {
    trap 'kill -9 $(jobs -p) 2>/dev/null; wait 2>/dev/null' EXIT
    rm -f /run/ready
    holder "$@" >/run/ready &
    pid=$!
    until [ -s /run/ready ]; do sleep 0.05; done
}
anonymous() { awk '/^Anonymous:/ { print $2 * 1024 }' /proc/$1/smaps_rollup; }
ours() { find $R -maxdepth 3 -name 'corescope-*'; }
await_group() { until [ -n "$(ours)" ] && [ -n "$(cat $(ours)/tasks)" ]; do sleep 0.05; done; }
finding() { "$@" corescope doctor | grep -A 1 cache-monitor; }
"#;

/// The lab keeps other recordings off the host's CPUs meanwhile.
fn guest(options: &str) -> Option<(Guest, Lab)> {
    let mut guest = x86_guest(&format!("--cpu haswell {options}"))?;
    guest.compile("holder.c", &[], "holder").define(FUNCTIONS);
    Some((guest, Lab::plain()))
}

fn number(output: &GuestOutput, step: &str) -> f64 {
    output.succeeded(step).stdout.trim().parse().unwrap()
}

fn objects(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn assert_holds(bytes: f64, mebibytes: f64) {
    assert_near(bytes, mebibytes * MIB + OVERHEAD / 2.0, OVERHEAD / 2.0);
}

#[test]
fn every_kind_of_target_reads_its_true_values() {
    let Some((mut guest, _lab)) = guest("") else {
        return;
    };
    let stat = "corescope stat -x, -e llc_occupancy";
    let traffic = "mbm_total_bytes,mbm_local_bytes,task-clock";
    guest
        .add(&std::env::current_exe().unwrap(), "tests")
        .step("process", &format!("hold 12 2 1; {stat},{traffic} -p $pid sleep 4; anonymous $pid"))
        .step("one-group", &format!("hold 4 3 0; {stat} -p $pid & await_group; wc -l <$(ours)/tasks; kill $!; wait $!"))
        .step("intervals", &format!("hold 12 3 0; {stat} -I 400 -p $pid sleep 2; anonymous $pid"))
        .step("domains", &format!("hold 12 3 0; {stat} --per-domain -p $pid sleep 1.2; anonymous $pid"))
        .step("threads", &format!("hold 12 3 0; {stat} --per-thread -p $pid sleep 1.2; anonymous $pid"))
        .step("thread", &format!("hold 12 3 0; {stat} -t $pid sleep 1.2; anonymous $pid"))
        .step("command", &format!("{stat} holder 6 1 0 1"))
        .step("children", &format!("{stat} -I 1500 busybox sh -c 'holder 3 0 0 2 & holder 5 0 0 2'"))
        .step(
            "cgroup",
            &format!(
                "mkdir -p /sys/fs/cgroup/a/b; hold 20 0 0
                 hold 3 1 0; echo $pid >/sys/fs/cgroup/a/cgroup.procs
                 hold 5 1 0; (sleep 1; echo $pid >/sys/fs/cgroup/a/b/cgroup.procs) &
                 {stat} -a -G a sleep 2.5"
            ),
        )
        .step(
            "cpus",
            "hold 1 0 1; taskset -ap 2 $pid >/dev/null
             taskset 1 corescope stat -x, -a -A -e mbm_total_bytes sleep 3",
        )
        .step("machine", "hold 1 0 1; nobody corescope cache -a -j -n 1 -I 2000")
        .step("top", "hold 20 0 0; hold 7 0 1; corescope cache -j -n 3")
        .step("record", "hold 12 2 1; corescope record -N -e llc_occupancy,mbm_total_bytes -p $pid sleep 3; anonymous $pid")
        .step("page", "corescope run -N -e llc_occupancy,cpu-clock -o run.data holder 6 0 1 1")
        .step("library", "tests --ignored --exact cache_guest::the_library_inside_the_guest")
        .step("left", "ours");
    let output = guest.run();
    let text = |step| output.succeeded(step).stderr;
    let assert_shares = |step, event, shares: &[f64]| {
        let counts = counts(&text(step), event);
        assert_eq!(counts.len(), shares.len(), "{}", text(step));
        for (count, share) in counts.into_iter().zip(shares) {
            assert_near(count, number(&output, step) * share, ROUNDING);
        }
    };

    assert_shares("process", "llc_occupancy", &[1.0]);
    let [total, local, milliseconds] = traffic
        .split(',')
        .map(|it| count(&text("process"), it))
        .collect::<Vec<_>>()[..]
    else {
        unreachable!()
    };
    println!(
        "traffic over its true value: {:.3}",
        total / (milliseconds * 1e6)
    );
    assert_near(total / (milliseconds * 1e6), 1.0, 0.05);
    assert_near(local / total, 0.5, 0.01);
    assert_eq!(number(&output, "one-group"), 4.0);

    let intervals = text("intervals");
    let rows = csv_rows(&intervals);
    assert_shares("intervals", "llc_occupancy", &vec![1.0; rows.len()]);
    assert!(
        rows[0][7].ends_with("(warming up)") && rows[3][7] == "of the cache",
        "{intervals}"
    );
    assert_shares("domains", "llc_occupancy/domain=1/", &[0.5]);
    assert_shares("threads", "llc_occupancy", &[0.25; 4]);
    assert_shares("thread", "llc_occupancy", &[0.25]);
    assert_holds(count(&text("command"), "llc_occupancy"), 6.0);
    assert!(!text("command").contains("warming"));
    assert_near(
        counts(&text("children"), "llc_occupancy")[0],
        8.0 * MIB + OVERHEAD,
        OVERHEAD,
    );
    assert_holds(count(&text("cgroup"), "llc_occupancy"), 8.0);
    let by_cpu = counts(&text("cpus"), "mbm_total_bytes");
    assert!(by_cpu[0] < 1e9 && by_cpu[1] > 2.7e9, "{by_cpu:?}");
    let machine = &objects(&output.succeeded("machine").stdout)[0];
    assert_near(
        machine["mbm_total_bytes"]["per_second"].as_f64().unwrap(),
        1.1e9,
        0.2e9,
    );

    let top = objects(&output.succeeded("top").stdout);
    // The idle one may get a row too, but after the busy one.
    let busiest = top.iter().find(|it| it["name"] == "holder").unwrap();
    let last = &top.iter().rfind(|it| it["id"] == busiest["id"]).unwrap()["llc_occupancy"];
    assert_eq!(last["status"], "ok", "{top:?}");
    assert_holds(last["bytes"].as_f64().unwrap(), 7.0);
    assert_near(last["percent"].as_f64().unwrap(), 100.0 * 7.2 / 32.0, 0.7);
    assert_has(&text("top"), "no IPC");

    let tracks = tracks_of(&output.path("perf.data"));
    assert_eq!(tracks["llc_occupancy"][0], Reading::Gap("warming up"));
    assert_near(
        median(&tracks["llc_occupancy"]),
        number(&output, "record"),
        ROUNDING,
    );
    assert_near(median(&tracks["mbm_total_bytes per second"]), 1e9, 0.2e9);
    output.succeeded("page");
    assert_holds(
        median(&tracks_of(&output.path("run.data"))["llc_occupancy"]),
        6.0,
    );
    assert!(output.path("run.html").exists());
    assert_has(&output.succeeded("library").stdout, "1 passed");
    assert_eq!(output.succeeded("left").stdout, "");
}

pub fn tracks_of(path: &std::path::Path) -> BTreeMap<String, Vec<Reading>> {
    let (header, records) = Reader::from_file(std::fs::File::open(path).unwrap())
        .unwrap()
        .split();
    let recording = Recording::new(header, SearchPaths::user(), None);
    let options = ProfileOptions {
        scope: Scope::new(std::num::NonZeroUsize::MIN),
        keys: Vec::new(),
        inlines: false,
    };
    let (timeline, _) = Timeline::read(&recording, records, &options, &Filters::default()).unwrap();
    let tracks = timeline.tracks.into_iter();
    tracks
        .map(|it| {
            (
                it.name,
                it.points.iter().map(|point| point.reading).collect(),
            )
        })
        .collect()
}

pub fn median(readings: &[Reading]) -> f64 {
    let level = |reading: &Reading| match reading {
        Reading::Level(level) => Some(*level),
        Reading::Gap(_) => None,
    };
    let mut levels: Vec<_> = readings.iter().filter_map(level).collect();
    levels.sort_by(f64::total_cmp);
    levels[levels.len() / 2]
}

#[test]
#[ignore = "every_kind_of_target_reads_its_true_values runs it, in the guest"]
fn the_library_inside_the_guest() {
    let open = |target| CacheMonitor::on(&[CacheEvent::Occupancy], &[target]);
    let mut monitor = open(Target::this_process()).unwrap();
    assert_eq!(
        (monitor.domains(), monitor.cache_size(1)),
        (&[0, 1][..], Some(16 << 20))
    );
    let mut level = || {
        monitor.read()[0]
            .total(CacheEvent::Occupancy)
            .value()
            .unwrap()
    };
    let before = level();
    let _table = std::hint::black_box(vec![1_u8; 8 << 20]);
    std::thread::sleep(Duration::from_millis(1100));
    let after = level();
    assert!(before.is_warming_up() && !after.is_warming_up() && after.coverage() == 1.0);
    assert_near((after.bytes() - before.bytes()) as f64, 8.0 * MIB, OVERHEAD);
    assert_eq!(
        open(Target::this_thread()).unwrap_err().cause(),
        Cause::Overlap
    );
}

#[test]
fn two_monitors_share_the_only_rmid_until_the_last_one_ends() {
    let Some((mut guest, _lab)) = guest("--rmids 2") else {
        return;
    };
    let stat = "corescope stat -x, -e llc_occupancy";
    guest
        .step(
            "shared",
            &format!(
                "hold 12 3 0
                 {stat} -o first -p $pid & first=$!; await_group
                 corescope cache -j -I 300 -p $pid >second & second=$!
                 until [ -s second ]; do sleep 0.1; done
                 {stat} -t $pid true 2>overlap; echo $first >holder
                 finding >doctor
                 kill $first; wait $first; ours >between; sleep 1.5
                 kill $second; wait $second; ours >after; anonymous $pid"
            ),
        )
        .step(
            "foreign",
            &format!(
                "hold 12 1 0; until mkdir $R/mon_groups/pqos 2>/dev/null; do sleep 0.2; done
                 echo $pid >$R/mon_groups/pqos/tasks
                 {stat} -p $pid true 2>taken
                 {stat} -o borrowed -t $pid true
                 {stat} true 2>exhausted
                 [ $(cat $R/mon_groups/pqos/tasks) = $pid ] && anonymous $pid"
            ),
        )
        .step(
            "draining",
            &format!("echo 0 >$R/info/L3_MON/max_threshold_occupancy; rmdir $R/mon_groups/pqos; {stat} true"),
        )
        .step("denied", &format!("nobody {stat} true"));
    let output = guest.run();
    let file = |name| std::fs::read_to_string(output.path(name)).unwrap();

    let truth = number(&output, "shared");
    assert_near(count(&file("first"), "llc_occupancy"), truth, ROUNDING);
    for line in objects(&file("second")) {
        assert_near(
            line["llc_occupancy"]["bytes"].as_f64().unwrap(),
            truth,
            ROUNDING,
        );
        assert_eq!(line["llc_occupancy"]["coverage"], 1.0);
    }
    assert_eq!((file("between").lines().count(), &*file("after")), (1, ""));
    assert_has(&file("overlap"), "partly overlaps");
    assert_has(
        &file("overlap"),
        &format!("corescope (process {})", file("holder").trim()),
    );
    assert_has(&file("doctor"), "no RMID is left");

    assert_has(&file("taken"), "mon_groups/pqos, which another tool holds");
    assert_near(
        count(&file("borrowed"), "llc_occupancy"),
        number(&output, "foreign") / 2.0,
        ROUNDING,
    );
    // intel/intel-cmt-cat#158
    for (message, status, remedy) in [
        (file("exhausted"), "Out of RMIDs", "end another monitor"),
        (
            output.step("draining").stderr,
            "Out of RMIDs",
            "max_threshold_occupancy",
        ),
        (output.step("denied").stderr, "", "run as root"),
    ] {
        assert_has(&message, &format!("(last_cmd_status: {status}"));
        assert_has(&message, remedy);
    }
    assert_has(&file("exhausted"), "pqos");
}

#[test]
fn eight_targets_take_fair_turns_on_three_rmids() {
    let Some((mut guest, _lab)) = guest("--rmids 4") else {
        return;
    };
    guest
        .step(
            "cache",
            "for size in 1 2 3 4 5 6 7 8; do hold $size 1 0; pids=$pids,$pid; done
             corescope cache -j -I 500 -n 80 -p ${pids#,}",
        )
        .step("stat", "hold 8 6 1; corescope stat -x, --per-thread -e llc_occupancy,mbm_total_bytes -p $pid sleep 20; anonymous $pid")
        .step("left", "ours");
    let output = guest.run();

    let lines = objects(&output.succeeded("cache").stdout);
    let (mut covered, mut statuses) = ([0.0; 8], BTreeSet::new());
    let (mut turns, mut has_turn) = ([0; 8], [false; 8]);
    for (target, line) in (0..8).cycle().zip(&lines) {
        let reading = &line["llc_occupancy"];
        let coverage = reading["coverage"].as_f64().unwrap();
        let had_turn = std::mem::replace(&mut has_turn[target], coverage > 0.0);
        turns[target] += u32::from(coverage > 0.0 && !had_turn);
        assert_eq!(reading["bytes"].is_null(), coverage == 0.0);
        reading["bytes"]
            .as_f64()
            .inspect(|bytes| assert_holds(*bytes, target as f64 + 1.0));
        covered[target] += coverage / 2.0;
        statuses.insert(reading["status"].as_str().unwrap());
    }
    println!("seconds covered of 40, for each target: {covered:.1?}");
    let (least, most) = (
        covered.into_iter().reduce(f64::min),
        covered.into_iter().reduce(f64::max),
    );
    // The order is exact. A turn's length is not: it ends at a reading, after the slowest draining.
    let fewest_turns = turns.into_iter().min().unwrap();
    assert!(turns.iter().all(|it| *it <= fewest_turns + 1), "{turns:?}");
    assert!(
        least >= Some(3.5) && most.unwrap() - least.unwrap() <= 5.0,
        "{covered:?}"
    );
    assert!(
        statuses.is_superset(&["ok", "warming up", "waiting", "draining"].into()),
        "{statuses:?}"
    );
    assert_has(&output.step("cache").stderr, "take turns");

    let text = output.succeeded("stat").stderr;
    let levels = counts(&text, "llc_occupancy");
    assert_eq!(levels.len(), 8);
    levels
        .iter()
        .for_each(|it| assert_near(*it, number(&output, "stat") / 8.0, ROUNDING));
    assert_near(counts(&text, "mbm_total_bytes")[7], 20e9, 2e9);
    assert!(
        csv_rows(&text)
            .iter()
            .all(|row| row[5].parse::<f64>().unwrap() < 50.0),
        "{text}"
    );
    assert_eq!(output.succeeded("left").stdout, "");
}

#[test]
fn threads_come_and_go_and_nothing_stays_behind() {
    let Some((mut guest, _lab)) = guest("") else {
        return;
    };
    let stat = "corescope stat -x, -e llc_occupancy";
    guest
        .step("churn", &format!("hold 12 0 0 600 churn; {stat} -I 250 -p $pid sleep 3"))
        .step("churn-threads", "hold 12 0 0 600 churn; corescope cache -j --per-thread -I 100 -n 20 -p $pid")
        .step("after-churn", "ours")
        .step(
            "signals",
            &format!(
                "hold 2 0 0
                 for signal in INT TERM HUP; do
                     for command in '{stat}' 'corescope cache' 'corescope record -N -e llc_occupancy'; do
                         $command -p $pid >/dev/null & await_group; kill -$signal $!; wait $!; ours
                     done
                 done"
            ),
        )
        .step(
            "killed",
            &format!(
                "hold 2 0 0; {stat} -p $pid & await_group; kill -9 $!; wait $!; ours | wc -l
                 hold 3 0 0; {stat} -o other -p $pid true; ours | wc -l
                 {stat} -p $pid & await_group; sleep 1.2; kill -9 $!; wait $!
                 {stat} -o same -p $pid true; ours | wc -l"
            ),
        )
        .step(
            "allocation",
            &format!(
                "mkdir $R/gold; hold 12 3 0; echo $pid >$R/gold/tasks
                 {stat} -o split -p $pid & until [ $(ours | wc -l) = 2 ]; do sleep 0.05; done
                 sleep 0.5; [ $(cat $R/gold/tasks) = $pid ] || exit 1
                 kill $!; wait $!; [ $(cat $R/gold/tasks) = $pid ] && anonymous $pid"
            ),
        )
        .step("locked", &format!("exec 9<$R; flock 9; {stat} true 9<&-; flock -u 9; ours"));
    let output = guest.run();
    let file = |name| std::fs::read_to_string(output.path(name)).unwrap();

    // A thread that was missed would take its share of 12 MiB with it.
    let levels = counts(&output.succeeded("churn").stderr, "llc_occupancy");
    let whole = levels
        .iter()
        .filter(|it| (12.0 * MIB..13.0 * MIB).contains(it));
    assert!(
        levels.len() >= 10 && whole.count() + 1 >= levels.len(),
        "{levels:?}"
    );
    let lines = objects(&output.succeeded("churn-threads").stdout);
    let threads: BTreeSet<_> = lines.iter().map(|it| it["id"].as_u64()).collect();
    let measured = lines
        .iter()
        .filter(|it| it["llc_occupancy"]["bytes"].is_u64());
    assert!(threads.len() > 20 && measured.count() >= 20);
    assert_eq!(output.succeeded("after-churn").stdout, "");
    assert_eq!(output.succeeded("signals").stdout, "");

    assert_eq!(output.succeeded("killed").stdout, "1\n0\n0\n");
    assert_holds(count(&file("other"), "llc_occupancy"), 3.0);
    assert_holds(count(&file("same"), "llc_occupancy"), 3.0);
    assert!(file("other").contains("warming up") && !file("same").contains("warming up"));
    assert_near(
        count(&file("split"), "llc_occupancy"),
        number(&output, "allocation"),
        ROUNDING,
    );
    assert_has(
        &output.step("locked").stderr,
        "/sys/fs/resctrl is locked by",
    );
}

#[test]
fn cache_takes_each_kind_of_target() {
    let Some((mut guest, _lab)) = guest("") else {
        return;
    };
    let cache = "corescope cache -j -I 1200 -n 1";
    let stat = "corescope stat -x, -e llc_occupancy";
    guest
        .step("cpus", &format!("hold 1 0 1; taskset -ap 2 $pid >/dev/null; taskset 1 {cache} -C 0,1"))
        .step("cgroup", &format!("mkdir /sys/fs/cgroup/a /sys/fs/cgroup/b; hold 3 1 0; echo $pid >/sys/fs/cgroup/a/cgroup.procs; {cache} -G a"))
        .step("domains", &format!("hold 12 1 0; {cache} --per-domain -p $pid"))
        .step("command", &format!("{cache} -- holder 6 0 0 >command.json"))
        .step("top", &format!("hold 2 0 1; hold 2 0 1; {cache} --top 1"))
        .step("no-children", &format!("{stat} -i -I 1500 busybox sh -c 'holder 5 0 0 2; true'"))
        .step(
            "moved",
            &format!(
                "hold 3 0 0; echo $pid >/sys/fs/cgroup/b/cgroup.procs
                 hold 5 0 0; echo $pid >/sys/fs/cgroup/a/cgroup.procs
                 {stat} -o old -a -G a & old=$!; await_group; kill -STOP $old
                 (sleep 1.5; echo $pid >/sys/fs/cgroup/b/cgroup.procs; sleep 0.5; kill -CONT $old) &
                 corescope cache -j -I 500 -n 9 -G b; kill $old; wait $old; true"
            ),
        )
        .step(
            "reader",
            &format!(
                "hold 2 0 0; {stat} -o owner -p $pid & owner=$!; await_group
                 nobody corescope cache -j -I 200 -p $pid >reader.json &
                 until [ -s reader.json ]; do sleep 0.05; done
                 kill $owner; wait $owner; ours"
            ),
        );
    let output = guest.run();
    let lines = |step| objects(&output.succeeded(step).stdout);
    let held = |line: &Value| line["llc_occupancy"]["bytes"].as_f64().unwrap();

    let by_cpu = lines("cpus");
    let rate = |cpu: usize| {
        by_cpu[cpu]["mbm_total_bytes"]["per_second"]
            .as_f64()
            .unwrap()
    };
    assert!(rate(0) < 0.4e9 && rate(1) > 0.8e9, "{by_cpu:?}");
    assert_holds(held(&lines("cgroup")[0]), 3.0);
    let domains = lines("domains");
    assert_eq!((domains.len(), &domains[1]["domain"]), (2, &1.into()));
    assert_holds(2.0 * held(&domains[1]), 12.0);
    let printed = std::fs::read_to_string(output.path("command.json")).unwrap();
    assert_holds(held(&objects(printed.lines().last().unwrap())[0]), 6.0);
    assert_eq!(lines("top").len(), 2, "the machine and one process");
    assert!(counts(&output.succeeded("no-children").stderr, "llc_occupancy")[0] < MIB);
    let moved = lines("moved");
    assert!(
        moved[3..]
            .iter()
            .all(|it| it["llc_occupancy"]["status"] == "ok"),
        "{moved:?}"
    );
    assert_holds(held(&moved[8]), 8.0);
    assert_eq!(output.succeeded("reader").stdout, "");
}

#[test]
fn a_monitor_with_every_rmid_gives_one_to_another() {
    let Some((mut guest, _lab)) = guest("--rmids 3") else {
        return;
    };
    guest
        .step(
            "asked",
            "hold 1 0 0; first=$pid; hold 2 0 0; corescope cache -p $first,$pid >/dev/null & holder=$!
             until [ $(ours | wc -l) = 2 ]; do sleep 0.05; done
             hold 6 0 0; corescope stat -x, -o second -e llc_occupancy -p $pid sleep 1; kill $holder; wait $holder",
        )
        .step(
            "foreign",
            "for name in a b; do until mkdir $R/mon_groups/$name 2>/dev/null; do sleep 0.2; done; done
             hold 1 0 0; corescope cache -n 1 -a -p $pid",
        );
    let output = guest.run();
    let second = std::fs::read_to_string(output.path("second")).unwrap();
    assert_holds(count(&second, "llc_occupancy"), 6.0);
    assert_eq!(output.step("foreign").status, 1);
    assert_has(&output.step("foreign").stderr, "Out of RMIDs");
}

#[test]
fn doctor_tells_each_obstacle_apart() {
    let Some((mut unmounted, lab)) = guest("--unmounted") else {
        return;
    };
    let stat = "corescope stat -x, -e llc_occupancy,task-clock true";
    unmounted
        .step("unmounted", "finding")
        .step("stat", stat)
        .step(
            "fix",
            "eval \"$(sed -n 's/^ *fix: //p' unmounted.stdout)\"; finding",
        )
        .step("nobody", "finding nobody")
        .step(
            "kernel",
            "umount $R; grep -v resctrl /proc/filesystems >/run/filesystems
             mount --bind /run/filesystems /proc/filesystems; finding",
        );
    let output = unmounted.run();
    for (step, expected) in [
        ("unmounted", "which is not mounted"),
        ("fix", "15 of 16 RMIDs are free"),
        ("nobody", "no permission"),
        ("kernel", "this kernel lacks resctrl"),
    ] {
        assert_has(&output.succeeded(step).stdout, expected);
    }
    assert_eq!(output.step("stat").status, 1);
    assert_has(&output.step("stat").stderr, "fix: mount -t resctrl");

    drop(lab);
    let (mut plain, _lab) = guest("--cpu nehalem").unwrap();
    plain
        .step("doctor", "finding")
        .step("stat", stat)
        .step("cache", "corescope cache -n 1");
    let output = plain.run();
    let lack = "this CPU has no cache monitoring";
    assert_has(&output.succeeded("doctor").stdout, lack);
    let text = output.succeeded("stat").stderr;
    assert!(
        text.contains("<not supported>,Bytes,llc_occupancy") && count(&text, "task-clock") > 0.0
    );
    assert_has(&text, lack);
    assert_eq!(output.step("cache").status, 1);
    assert_has(&output.step("cache").stderr, lack);
}
