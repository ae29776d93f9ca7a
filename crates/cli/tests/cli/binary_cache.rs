//! The cache of binaries stays within its limit, and leaves room on its disk.

use corescope_testkit::{stdout_of, succeed};

use crate::doctor::finding;
use crate::lab::*;
use crate::layouts::{FAULTS, own, sh};
use crate::record_held_files::with_short_lived;
use crate::support::*;

/// Makes the program `N`, whose function is `work_0000000N`.
fn make_program(lab: &Lab, number: u32, megabytes: u32) {
    sh(
        lab,
        &format!(
            "sed s/XXXXXXXX/0000000{number}/g template > {number}; truncate -s {megabytes}M {number}; chmod +x {number}"
        ),
    );
}

fn cache_summary(lab: &Lab, setting: &str) -> String {
    let output = lab
        .corescope("doctor --json")
        .env("CORESCOPE_CACHE_SIZE", setting)
        .output();
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    finding(&report, "binary-cache")["summary"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn the_copy_that_was_used_longest_ago_is_evicted_and_its_report_says_so() {
    let Some(lab) = Lab::new().map(with_short_lived) else {
        return;
    };
    let strangers = format!(".cache/corescope/binaries/{}/notes", "a".repeat(40));
    sh(&lab, &format!("install -D template {strangers}"));
    let record = |number| {
        make_program(&lab, number, 20);
        sh(
            &lab,
            &format!(
                "CORESCOPE_CACHE_SIZE=' 80m' $0 {FAULTS} -o {number}.data ./{number}; rm {number}"
            ),
        );
    };
    let is_named = |number| {
        own(
            &lab,
            &format!("-i {number}.data"),
            &format!("work_0000000{number}"),
        ) == 3
    };
    (1..=3).for_each(record);
    assert!(is_named(1));
    record(4);
    assert_eq!([1, 2, 3, 4].map(is_named), [true, false, true, true]);
    assert_has(
        &lab.remarks("report -i 2.data"),
        "its copy was evicted from the cache",
    );
    assert!(lab.path(&strangers).exists());

    let taken = stdout_of(&mut lab.shell("du -sm --apparent-size .cache | cut -f1"));
    let summary = cache_summary(&lab, "80M");
    let (_, used) = summary.split_once(" take ").unwrap();
    let (used, _) = used.split_once(" of at most 80 MiB in ").unwrap();
    assert_near(used.parse().unwrap(), taken.trim().parse().unwrap(), 1.1);
    assert_has(&cache_summary(&lab, "plenty"), "which is no size");
}

#[test]
fn by_default_the_cache_leaves_most_of_a_small_disk_free() {
    let Some(lab) = Lab::new().filter(Lab::has_namespaces).map(with_short_lived) else {
        return;
    };
    make_program(&lab, 0, 150);
    (1..=9).for_each(|number| make_program(&lab, number, 10));
    let script = format!(
        "set -e; mount -t tmpfs -o size=100m none disk; export CORESCOPE_CACHE_DIR=$PWD/disk/cache
        for n in 1 2 3 4 5 6 7 8 9 0; do $0 {FAULTS} -q -o disk/$n.data ./$n; df -m --output=used disk | tail -1; done
        rm 9; $0 report -i disk/9.data | grep -q work_00000009"
    );
    std::fs::write(lab.path("script"), script).unwrap();
    let output = succeed(&mut lab.shell("mkdir disk; unshare -rm sh -c \"$(cat script)\" \"$0\""));
    let used = String::from_utf8_lossy(&output.stdout).into_owned();
    assert!(
        used.split_whitespace()
            .all(|it| (10..=26).contains(&it.parse::<u32>().unwrap())),
        "{used}"
    );
    assert_eq!(
        stderr(&output).matches("could not be copied").count(),
        1,
        "{output:?}"
    );
    assert_has(&stderr(&output), "the cache is limited to 24 MiB");
}
