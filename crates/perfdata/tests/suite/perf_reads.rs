//! The installed perf reads what the writer writes.

use std::fs::{self, File};

use corescope_perfdata::{Endian, Header};
use corescope_testkit::{have, shared, stdout_of};
use tempfile::TempDir;

use crate::made_up::{FEATURE_BITS, Form, header, round, rounds};
use crate::perf_writes::{record, workshop};
use crate::support::{Contents, perf, perf_lines, sorted};

fn perf_agrees(header: &Header, rounds: &[Vec<u8>], form: Form, samples: usize) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("perf.data");
    fs::write(&path, form.write(header, rounds)).unwrap();
    let ours = Contents::at(&path);
    assert_eq!(
        (ours.samples().len(), ours.notes.is_damaged()),
        (samples, false)
    );
    let theirs = sorted(perf_lines(&path, form.pipe));
    assert_eq!(theirs.len(), ours.lines().len(), "{form:?}");
    assert!(theirs == sorted(ours.lines()), "{form:?}");
}

fn perf_agrees_after_rewriting(original: &Contents) {
    let kept = original
        .records
        .iter()
        .filter(|kept| kept.kind.is_from_kernel());
    let records: Vec<&[u8]> = kept.map(|kept| kept.bytes.as_slice()).collect();
    let rounds: Vec<Vec<u8>> = records.chunks(500).map(<[_]>::concat).collect();
    for form in Form::ALL {
        perf_agrees(&original.header, &rounds, form, original.samples().len());
    }
}

#[test]
fn every_form() {
    if have(&["perf"]) {
        let header = header(Endian::NATIVE);
        // Each round is larger than a compressed block, and that than a record.
        let rounds = rounds(&header, 2, 20_000);
        for form in Form::ALL {
            perf_agrees(&header, &rounds, form, 40_000);
        }
    }
}

#[test]
fn the_other_byte_order() {
    if have(&["perf"]) {
        let header = header(Endian::Big);
        perf_agrees(&header, &rounds(&header, 3, 20), Form::FILE, 60);
    }
}

#[test]
fn a_folder_of_threads_rewritten_as_one_file() {
    if let Some(folder) = workshop() {
        let path = record(
            folder.path(),
            &["--threads", "-z", "-e", "cpu-clock:u,page-faults:u"],
        );
        perf_agrees_after_rewriting(&Contents::at(&path));
    }
}

#[test]
fn files_that_perf_6_1_refuses_and_tracepoints_rewritten() {
    let Some(folder) = shared("corpus/perf-data").filter(|_| have(&["perf"])) else {
        return;
    };
    for name in [
        "mstange-sleep.compressed2",
        "hotspot-PerfFormatLost",
        "perfparser-probe-file",
    ] {
        perf_agrees_after_rewriting(&Contents::at(&folder.join(format!("{name}.data"))));
    }
}

#[test]
fn a_file_abandoned_after_any_flush() {
    if !have(&["perf"]) {
        return;
    }
    let (folder, header) = (TempDir::new().unwrap(), header(Endian::NATIVE));
    let path = folder.path().join("perf.data");
    for form in Form::ALL {
        let mut writer = form.start(&header, File::create(&path).unwrap());
        for (done, round) in rounds(&header, 4, 30).iter().enumerate() {
            let ours = Contents::at(&path);
            assert_eq!(ours.samples().len(), 30 * done);
            assert_eq!(ours.warnings().contains("unfinished"), !form.pipe);
            assert_eq!(perf_lines(&path, form.pipe), ours.lines(), "{form:?}");
            writer.pending().extend(round);
            writer.flush().unwrap();
        }
    }
}

#[test]
fn a_file_whose_disk_filled_up() {
    use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
    if !have(&["perf"]) {
        return;
    }
    let (folder, header) = (TempDir::new().unwrap(), header(Endian::NATIVE));
    let path = folder.path().join("perf.data");
    // One sample fits where the feature table was, so the write that fails is the new table's.
    for (form, last) in [
        (Form::FILE, 31..32),
        (Form::FILE, 30..900),
        (Form::COMPRESSED, 30..900),
    ] {
        let mut file = File::from(memfd_create("full", MemfdFlags::ALLOW_SEALING).unwrap());
        let mut writer = form.start(&header, file.try_clone().unwrap());
        writer.pending().extend(round(&header, 0..30));
        writer.flush().unwrap();
        fcntl_add_seals(&file, SealFlags::GROW).unwrap();
        writer.pending().extend(round(&header, last));
        assert!(writer.flush().is_err());
        assert!(writer.finish().is_err());

        std::io::copy(&mut file, &mut File::create(&path).unwrap()).unwrap();
        let ours = Contents::at(&path);
        assert_eq!(ours.samples().len(), 30);
        assert!(ours.warnings().contains("unfinished"));
        assert_eq!(perf_lines(&path, false), ours.lines());
    }
}

#[test]
fn a_file_whose_writer_died_in_the_middle_of_a_flush() {
    if !have(&["perf"]) {
        return;
    }
    let (folder, header) = (TempDir::new().unwrap(), header(Endian::NATIVE));
    let path = folder.path().join("perf.data");
    for form in [Form::FILE, Form::COMPRESSED] {
        let mut writer = form.start(&header, File::create(&path).unwrap());
        writer.pending().extend(round(&header, 0..30));
        writer.flush().unwrap();
        let mut bytes = fs::read(&path).unwrap();
        bytes[FEATURE_BITS].fill(0);
        bytes.truncate(Contents::at(&path).header.data.unwrap().end as usize);
        bytes.extend(&round(&header, 30..60)[..999]);
        fs::write(&path, bytes).unwrap();

        let ours = Contents::at(&path);
        assert_eq!(ours.samples().len(), 30);
        assert_eq!(ours.header.features.cpu_counts(), Some((2, 2)));
        if form == Form::FILE {
            assert_eq!(perf_lines(&path, false), ours.lines());
        }
    }
}

#[test]
fn the_features() {
    if !have(&["perf"]) {
        return;
    }
    let (folder, mut header) = (TempDir::new().unwrap(), header(Endian::NATIVE));
    header.features.set_total_memory(4096);
    header.features.set_pmus(&[(1, "software".to_owned())]);
    header.features.set_groups(&[corescope_perfdata::Group {
        name: None,
        members: 0..2,
    }]);
    let bytes = Form::COMPRESSED.write(&header, &rounds(&header, 1, 2));
    fs::write(folder.path().join("perf.data"), bytes).unwrap();
    let text = stdout_of(perf(folder.path()).args(["report", "--header-only", "-i", "perf.data"]));
    for fact in [
        "hostname : host",
        "arch : x86_64",
        "nrcpus online : 2",
        "total memory : 4096 kB",
        "cmdline : record true",
        "pmu mappings: software = 1",
        "group: {cpu-clock,page-faults}",
        "compressed : Zstd, level = 1",
    ] {
        assert!(text.contains(fact), "{fact}:\n{text}");
    }
}
