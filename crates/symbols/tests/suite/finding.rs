//! Where binaries are looked for, and which are refused.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use corescope_symbols::{Binary, BuildId, Cache, Identity, Reason, Request, SearchPaths};
use corescope_testkit::{announce_skip, have};

use crate::support::{Workshop, name_at, offset_of, open, request};

struct Recorded {
    workshop: Workshop,
    path: PathBuf,
    identity: Identity,
    spin: u64,
}

impl Recorded {
    fn new(command: &str) -> Option<Recorded> {
        let workshop = have(&["gcc", "nm", "readelf", "objcopy"]).then(Workshop::new)?;
        let path = workshop.build("program", "deep.c", command);
        let identity = open(&path).identity().unwrap();
        Some(Recorded {
            spin: offset_of(&path, "spin"),
            workshop,
            path,
            identity,
        })
    }

    fn request(&self) -> Request<'_> {
        request(&self.path, &self.identity)
    }

    fn cached(&self) -> SearchPaths {
        let cache = Cache::at(self.workshop.path("cache"));
        cache.store(&self.identity, &open(&self.path)).unwrap();
        SearchPaths {
            cache: Some(cache),
            ..SearchPaths::default()
        }
    }

    fn assert_found_with_lines(&self, paths: &SearchPaths) {
        let binary = paths.find(&self.request()).unwrap();
        assert_eq!(name_at(&binary, self.spin).unwrap(), "spin");
        assert!(binary.source_line(self.spin).unwrap().0.ends_with("deep.c"));
    }
}

#[test]
fn a_rebuilt_file_is_refused_and_its_cached_copy_is_used() {
    for command in ["gcc", "gcc -Wl,--build-id=none", "gcc -Wl,--build-id=md5"] {
        let Some(recorded) = Recorded::new(command) else {
            return;
        };
        let paths = recorded.cached();
        let other = recorded.workshop.build("other", "split.c", command);
        fs::write(&recorded.path, fs::read(other).unwrap()).unwrap();
        let missing = SearchPaths::default()
            .find(&recorded.request())
            .unwrap_err();
        assert_eq!(missing.reason(), Reason::Mismatch);
        assert!(
            missing
                .to_string()
                .contains(recorded.path.to_str().unwrap())
        );
        recorded.assert_found_with_lines(&paths);

        let mode = recorded
            .workshop
            .path("cache")
            .metadata()
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0);
        let fresh = Cache::at(recorded.workshop.path("fresh"));
        assert!(
            fresh
                .store(&recorded.identity, &open(&recorded.path))
                .is_err()
        );
    }
}

#[test]
fn the_cache_keeps_the_richest_copy_and_a_linked_debug_file() {
    for (first, second) in [
        ("full", "stripped"),
        ("stripped", "full"),
        ("linked", "stripped"),
    ] {
        let Some(recorded) = Recorded::new("gcc") else {
            return;
        };
        recorded.workshop.shell(&format!(
            "cp program full; objcopy -S full stripped; objcopy --only-keep-debug full p.dbg
             objcopy --add-gnu-debuglink=p.dbg stripped linked; cp {first} program"
        ));
        recorded.cached();
        recorded.workshop.shell(&format!("cp {second} program"));
        let paths = recorded.cached();
        recorded.workshop.shell("rm program p.dbg");
        recorded.assert_found_with_lines(&paths);
    }
}

#[test]
fn perfs_cache_is_read_also_by_a_padded_id() {
    let Some(mut recorded) = Recorded::new("gcc -Wl,--build-id=md5").filter(|_| have(&["perf"]))
    else {
        return;
    };
    recorded
        .workshop
        .shell("perf --buildid-dir $PWD/perf buildid-cache --add program; rm program");
    let paths = SearchPaths {
        perf_cache: Some(recorded.workshop.path("perf")),
        ..SearchPaths::default()
    };
    recorded.assert_found_with_lines(&paths);
    let Identity::BuildId(id) = recorded.identity else {
        panic!()
    };
    recorded.identity =
        Identity::BuildId(BuildId::new(&[id.as_bytes(), &[0; 4]].concat()).unwrap());
    recorded.assert_found_with_lines(&paths);
}

#[test]
fn with_symfs_nothing_else_is_searched() {
    let Some(recorded) = Recorded::new("gcc") else {
        return;
    };
    let paths = SearchPaths {
        symfs: Some(recorded.workshop.path("root")),
        ..recorded.cached()
    };
    assert_eq!(
        paths.find(&recorded.request()).unwrap_err().reason(),
        Reason::Absent
    );
    let escape = request(Path::new("/../program"), &recorded.identity);
    recorded
        .workshop
        .shell("mkdir -p root$PWD; objcopy -S program root$PWD/program");
    assert!(paths.find(&escape).is_err());
    assert_eq!(
        name_at(&paths.find(&recorded.request()).unwrap(), recorded.spin),
        None
    );

    let Identity::BuildId(id) = recorded.identity else {
        panic!()
    };
    let id = id.to_string();
    let (folder, name) = (
        format!("root/usr/lib/debug/.build-id/{}", &id[..2]),
        &id[2..],
    );
    recorded.workshop.shell(&format!(
        "mkdir -p {folder}; objcopy --only-keep-debug program {folder}/{name}.debug"
    ));
    recorded.assert_found_with_lines(&paths);
}

#[test]
fn a_debug_file_of_another_build_is_not_used() {
    for command in ["gcc", "gcc -Wl,--build-id=none"] {
        let Some(recorded) = Recorded::new(command) else {
            return;
        };
        recorded
            .workshop
            .shell("cp program p.dbg; objcopy -S --add-gnu-debuglink=p.dbg program");
        recorded.workshop.build("p.dbg", "split.c", command);
        let binary = open(&recorded.path);
        assert_eq!(
            (binary.debug_path(), binary.symbol(recorded.spin)),
            (None, None)
        );
    }
}

#[test]
fn without_a_build_id_the_inode_and_time_decide() {
    let Some(recorded) = Recorded::new("gcc -Wl,--build-id=none") else {
        return;
    };
    let metadata = recorded.path.metadata().unwrap();
    let (major, minor) = (
        rustix::fs::major(metadata.dev()),
        rustix::fs::minor(metadata.dev()),
    );
    let is_found = |inode, same_machine, recorded_at| {
        let identity = &Identity::Inode {
            major,
            minor,
            inode,
            generation: 0,
        };
        SearchPaths::default()
            .find(&Request {
                identity,
                same_machine,
                recorded_at,
                ..recorded.request()
            })
            .is_ok()
    };
    let (now, second) = (SystemTime::now(), Duration::from_secs(1));
    assert!(is_found(metadata.ino(), true, Some(now + second)));
    assert!(!is_found(
        metadata.ino(),
        true,
        Some(metadata.modified().unwrap() - second)
    ));
    assert!(!is_found(metadata.ino() + 1, true, None));
    assert!(is_found(metadata.ino() + 1, false, None));
}

#[test]
fn a_deleted_name_is_tried_and_special_files_are_not_opened() {
    let Some(recorded) = Recorded::new("gcc") else {
        return;
    };
    let find = |path: &Path| SearchPaths::default().find(&request(path, &recorded.identity));
    assert!(find(&recorded.workshop.path("program (deleted)")).is_ok());
    recorded.workshop.shell("mkfifo pipe");
    for path in [&recorded.workshop.path("pipe"), Path::new("/dev/zero")] {
        assert!(
            find(path)
                .unwrap_err()
                .to_string()
                .contains("not a regular file")
        );
    }
}

#[test]
fn the_vdso_is_ours_or_a_cached_one() {
    let Some((id, mut image)) = Binary::own_vdso() else {
        return announce_skip("a vdso");
    };
    let workshop = Workshop::new();
    let cache = Cache::at(workshop.path("cache"));
    let paths = SearchPaths {
        cache: Some(cache.clone()),
        ..SearchPaths::default()
    };
    let find = |id| paths.find(&request(Path::new("[vdso]"), &Identity::BuildId(id)));
    let ours = find(id).unwrap();
    let mut names = (0..image.len() as u64).filter_map(|offset| name_at(&ours, offset));
    assert!(names.any(|name| name.ends_with("clock_gettime")));

    let at = memchr::memmem::find(&image, id.as_bytes()).unwrap();
    image[at] ^= 1;
    let other = BuildId::new(&image[at..][..id.as_bytes().len()]).unwrap();
    assert_eq!(find(other).unwrap_err().reason(), Reason::Mismatch);
    let copy = Binary::from_bytes(image, Path::new("[vdso]")).unwrap();
    cache.store(&Identity::BuildId(other), &copy).unwrap();
    assert!(find(other).is_ok());
}

#[test]
fn a_live_process_in_a_container_shows_its_own_files() {
    use std::io::Read;
    let Some(recorded) = Recorded::new("gcc").filter(|_| have(&["unshare"])) else {
        return;
    };
    let script = "mkdir inside; mount -t tmpfs none inside; cp program inside; echo; exec cat";
    let mut command = Command::new("unshare");
    command
        .args(["-rm", "sh", "-ec", script])
        .current_dir(recorded.workshop.path(""));
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    if child.stdout.as_mut().unwrap().read_exact(&mut [0]).is_ok() {
        let path = recorded.workshop.path("inside/program");
        let outside = request(&path, &recorded.identity);
        assert!(SearchPaths::default().find(&outside).is_err());
        let binary = SearchPaths::default()
            .find(&Request {
                pid: child.id(),
                ..outside
            })
            .unwrap();
        assert_eq!(name_at(&binary, recorded.spin).unwrap(), "spin");
    } else {
        announce_skip("user and mount namespaces");
    }
    child.wait().unwrap();
}

/// Recordings store this hash. The value is that of Python's `xxhash` on the documented words.
#[test]
fn the_hash_of_a_layout_never_changes() {
    let program = corescope_testkit::repository().join("tests/fixtures/symfs/files/calls");
    assert_eq!(open(&program).layout(), 0xbee8_03c8_aff2_51a7);
}
