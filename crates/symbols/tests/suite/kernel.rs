//! Kernel symbols from lists, images and the running kernel.

use std::collections::HashMap;
use std::process::Command;

use corescope_symbols::{
    BuildId, Cache, Kernel, KernelRequest, Missing, Reason, SearchPaths, running_kernel_build_id,
};
use corescope_testkit::{announce_skip, have};

use crate::support::{Workshop, hex};

pub const LIST: &str = "\
ffffffff81000000 T _stext
ffffffff81000000 T _text\r
  ffffffff81000100   T   __x64_sys_read  \r
ffffffff81000100 t last_alias
not a symbol
ffffffff81000200 W weak
ffffffff81000300 R constants
ffffffff81000400 D data
ffffffffc0002000 t second\t[other]\r
ffffffffc0000000 t first [driver] ";

const TEXT: u64 = 0xffff_ffff_8100_0000;
const ELSEWHERE: KernelRequest = KernelRequest {
    build_id: None,
    release: None,
    reference: None,
    same_machine: false,
};

pub fn from_list(text: &[u8], reference: Option<u64>) -> Result<Kernel, Missing> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let paths = SearchPaths {
        kallsyms: Some(file.path().into()),
        ..SearchPaths::default()
    };
    paths.kernel(&KernelRequest {
        reference: reference.map(|address| ("_text", address)),
        ..ELSEWHERE
    })
}

fn name(kernel: &Kernel, address: u64) -> Option<&str> {
    kernel
        .symbol(address)
        .map(|symbol| std::str::from_utf8(symbol.raw_name).unwrap())
}

#[test]
fn an_untidy_list() {
    let kernel = from_list(LIST.as_bytes(), Some(TEXT)).unwrap();
    let names = [0xff, 0x100, 0x2ff, 0x300, 0x10_0000].map(|offset| name(&kernel, TEXT + offset));
    assert_eq!(
        names,
        [Some("_text"), Some("last_alias"), Some("weak"), None, None]
    );
    assert_eq!((name(&kernel, TEXT - 1), kernel.module(TEXT)), (None, None));
    for (address, symbol, module) in [
        (0xffff_ffff_c000_0010, "first", "driver"),
        (0xffff_ffff_c000_2010, "second", "other"),
    ] {
        assert_eq!(
            (name(&kernel, address), kernel.module(address)),
            (Some(symbol), Some(module))
        );
    }
}

#[test]
fn a_list_of_another_boot_names_the_kernel_but_not_its_modules() {
    let slide = 0x20_0000;
    let kernel = from_list(LIST.as_bytes(), Some(TEXT + slide)).unwrap();
    let symbol = kernel.symbol(TEXT + slide + 0x210).unwrap();
    assert_eq!(
        (symbol.raw_name, symbol.start, symbol.size),
        (&b"weak"[..], TEXT + slide + 0x200, 0x100)
    );
    assert_eq!(name(&kernel, 0xffff_ffff_c000_0010 + slide), None);
}

#[test]
fn hidden_addresses_and_another_kernel_are_explained() {
    let hidden = from_list(b"0000000000000000 T _text\n0000000000000000 t read\n", None);
    assert!(hidden.err().unwrap().to_string().contains("kptr_restrict"));
    let request = KernelRequest {
        build_id: BuildId::new(&[1; 20]),
        release: Some("0.1"),
        same_machine: true,
        ..ELSEWHERE
    };
    assert_eq!(
        SearchPaths::default()
            .kernel(&request)
            .err()
            .unwrap()
            .reason(),
        Reason::Mismatch
    );
}

#[test]
fn an_image_is_relocated_and_has_lines() {
    if !have(&["gcc", "nm"]) {
        return;
    }
    let workshop = Workshop::new();
    let path = workshop.build("vmlinux", "deep.c", "gcc -no-pie");
    let address =
        |name| hex(&workshop.shell(&format!("nm vmlinux | grep ' {name}$'"))[..16]) + TEXT;
    let build_id = match crate::support::open(&path).identity().unwrap() {
        corescope_symbols::Identity::BuildId(id) => Some(id),
        _ => None,
    };
    let paths = SearchPaths {
        vmlinux: Some(path),
        ..SearchPaths::default()
    };
    let request = KernelRequest {
        build_id,
        reference: Some(("_start", address("_start"))),
        ..ELSEWHERE
    };
    let kernel = paths.kernel(&request).unwrap();
    assert_eq!(name(&kernel, address("spin") + 1), Some("spin"));
    assert!(
        kernel.source_frames(address("spin"))[0]
            .file
            .as_ref()
            .unwrap()
            .ends_with("deep.c")
    );
    assert!(
        paths
            .kernel(&KernelRequest {
                build_id: BuildId::new(&[1]),
                ..request
            })
            .is_err()
    );
}

#[test]
fn the_running_kernel_is_named_as_perf_names_it() {
    if !have(&["perf"]) {
        return;
    }
    let workshop = Workshop::new();
    let record = "perf --buildid-dir $PWD/perf record -o perf.data -q -g -e cpu-clock:k -c 100000 -- \
                  dd if=/dev/zero of=/dev/null bs=64 count=200000 status=none";
    let is_recorded = Command::new("sh")
        .args(["-c", record])
        .current_dir(workshop.path(""))
        .output();
    let list = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let text = list
        .lines()
        .find_map(|line| line.strip_suffix(" T _text"))
        .map_or(0, hex);
    if !is_recorded.unwrap().status.success() || text == 0 || running_kernel_build_id().is_none() {
        return announce_skip("the right to sample the kernel");
    }
    let script = workshop.shell("perf --buildid-dir $PWD/perf script -i perf.data -F ip,sym");
    let frames = script
        .lines()
        .filter_map(|line| line.trim().split_once(' '));
    let frames: HashMap<_, _> = frames
        .map(|(ip, name)| (hex(ip), name))
        .filter(|it| it.0 >= text && it.1 != "[unknown]")
        .collect();
    assert!(frames.len() > 10);

    let cache = Cache::at(workshop.path("cache"));
    cache.store_kallsyms().unwrap();
    let request = KernelRequest {
        build_id: running_kernel_build_id(),
        reference: Some(("_text", text)),
        ..ELSEWHERE
    };
    workshop.shell("mkdir root; ln -s ../perf root/.debug");
    for paths in [
        SearchPaths::default(),
        SearchPaths {
            cache: Some(cache),
            ..SearchPaths::default()
        },
        SearchPaths {
            symfs: Some(workshop.path("root")),
            ..SearchPaths::default()
        },
    ] {
        let kernel = paths.kernel(&request).unwrap();
        for (&address, &expected) in &frames {
            assert_eq!(name(&kernel, address), Some(expected), "{address:#x}");
        }
    }
}
