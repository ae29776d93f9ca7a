//! Symbol names, against perf and binutils.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::process::Command;

use corescope_symbols::demangle;
use corescope_testkit::{have, stdout_of};

use crate::support::{
    Section, Workshop, hex, name_at, offset_of, on_x86_64, open, remove_section_headers,
    system_libc,
};

/// Of all aliases, `perf probe` lists those that perf would show.
fn assert_perf_would_choose_the_same(path: &Path) {
    let mut command = Command::new("perf");
    let listed = stdout_of(
        command
            .args(["probe", "--no-demangle", "--funcs", "--filter=*", "-x"])
            .arg(path),
    );
    let listed: BTreeSet<_> = listed.lines().map(str::as_bytes).collect();
    let (binary, text) = (open(path), Section::text(path));
    let symbols = (text.offset..text.offset + text.size)
        .step_by(4)
        .filter_map(|it| binary.symbol(it));
    let ours: BTreeSet<_> = symbols.map(|symbol| symbol.raw_name).collect();
    let others: Vec<_> = ours
        .difference(&listed)
        .map(|it| String::from_utf8_lossy(it))
        .collect();
    assert!(
        ours.len() > 100 && others.is_empty(),
        "of {}, perf lacks {others:?}",
        ours.len()
    );
}

#[test]
fn aliases_are_chosen_as_perf_chooses() {
    if !have(&["gcc", "perf", "readelf"]) {
        return;
    }
    assert_perf_would_choose_the_same(&system_libc());
    let workshop = Workshop::new();
    assert_perf_would_choose_the_same(&workshop.build("static", "tour.c", "gcc -static"));
    // With another build ID, its debug file is not found.
    workshop.shell(&format!(
        "objcopy -R .note.gnu.build-id -R .gnu_debuglink {} bare",
        system_libc().display()
    ));
    assert_perf_would_choose_the_same(&workshop.path("bare"));
}

fn assert_plt_names(objdump: &str, command: &str) {
    if !have(&[objdump, command.split(' ').next().unwrap(), "readelf"]) {
        return;
    }
    let workshop = Workshop::new();
    let path = workshop.build("tour", "tour.c", command);
    let (binary, text) = (open(&path), Section::text(&path));
    let listing = stdout_of(Command::new(objdump).arg("-d").arg(&path));
    let labels = listing
        .lines()
        .filter_map(|line| line.strip_suffix(">:")?.split_once(" <"));
    let mut checked = 0;
    for (address, label) in labels {
        let Some(name) = ["@plt", "$plt", "$pltgot"]
            .iter()
            .find_map(|it| label.strip_suffix(it))
        else {
            continue;
        };
        let offset = text.offset_of(text.address) + hex(address) - text.address;
        assert_eq!(
            name_at(&binary, offset + 4),
            Some(format!("{name}@plt")),
            "{command}"
        );
        assert_eq!(
            binary.symbol(offset + 4).unwrap().start,
            offset,
            "{command}"
        );
        checked += 1;
    }
    assert!(checked >= 8, "{command}: {checked}");
}

#[test]
fn plt_entries_of_each_linker() {
    if !on_x86_64() || !have(&["ld.gold", "ld.lld", "mold"]) {
        return;
    }
    for flags in [
        "",
        "-no-pie",
        "-Wl,-z,ibtplt",
        "-Wl,-z,now",
        "-fuse-ld=gold",
        "-fuse-ld=lld",
        "-fuse-ld=mold",
    ] {
        assert_plt_names("objdump", &format!("gcc {flags}"));
    }
}

#[test]
fn plt_entries_of_each_architecture() {
    for triple in [
        "i686-linux-gnu",
        "aarch64-linux-gnu",
        "arm-linux-gnueabihf",
        "riscv64-linux-gnu",
        "s390x-linux-gnu",
    ] {
        assert_plt_names(&format!("{triple}-objdump"), &format!("{triple}-gcc"));
    }
}

#[test]
fn a_plt_entry_of_an_indirect_function_has_its_name() {
    if !on_x86_64() || !have(&["gcc", "readelf"]) {
        return;
    }
    let workshop = Workshop::new();
    let path = workshop.build("static", "tour.c", "gcc -static");
    let (binary, plt) = (open(&path), Section::find(&path, ".plt").unwrap());
    let names: Vec<_> = (plt.offset..plt.offset + plt.size)
        .map(|it| name_at(&binary, it).unwrap())
        .collect();
    assert!(names.iter().any(|name| name == "strcmp@plt"), "{names:?}");
}

#[test]
fn padding_has_no_name_and_a_label_ends_with_its_section() {
    if !on_x86_64() || !have(&["gcc", "nm", "readelf"]) {
        return;
    }
    let workshop = Workshop::new();
    let path = workshop.build("deep", "deep.c", "gcc -falign-functions=256");
    let (binary, spin) = (open(&path), offset_of(&path, "spin"));
    let end = spin + binary.symbol(spin).unwrap().size;
    assert_eq!(name_at(&binary, end - 1).unwrap(), "spin");
    assert_eq!(name_at(&binary, end), None);
    let init = Section::find(&path, ".init").unwrap();
    assert_eq!(
        name_at(&binary, init.offset + init.size - 1).unwrap(),
        "_init"
    );
    assert_eq!(
        name_at(&binary, Section::find(&path, ".plt").unwrap().offset),
        None
    );
}

#[test]
fn stripped_files_keep_the_names_that_are_left() {
    if !on_x86_64() || !have(&["gcc", "nm", "readelf", "objcopy", "xz"]) {
        return;
    }
    let workshop = Workshop::new();
    let path = workshop.build("deep", "deep.c", "gcc -Wl,--export-dynamic-symbol=spin");
    let offsets = ["spin", "recurse"].map(|name| offset_of(&path, name));
    workshop.shell(
        "objcopy -S deep stripped; cp stripped headless
         objcopy --only-keep-debug deep symbols; objcopy -S --keep-symbol=recurse symbols; xz symbols
         objcopy --add-section .gnu_debugdata=symbols.xz stripped mini",
    );
    remove_section_headers(&workshop.path("headless"));
    let names =
        |file| offsets.map(|it| name_at(&open(&workshop.path(file)), it).unwrap_or_default());
    assert_eq!(names("stripped"), ["spin", ""]);
    assert_eq!(names("headless"), ["spin", ""]);
    assert_eq!(names("mini"), ["spin", "recurse"]);
}

#[test]
fn cpp_names_are_those_of_binutils() {
    if !have(&["g++", "nm", "c++filt"]) {
        return;
    }
    let workshop = Workshop::new();
    workshop.build("templates", "templates.cc", "g++ -O1 -g0 -fno-inline");
    let raw = workshop.shell("nm templates | awk '$2 ~ /[TtWw]/ { print $3 }' | tee raw");
    let plain = workshop.shell("c++filt --no-params --no-verbose < raw");
    let expected: HashMap<_, _> = raw.lines().zip(plain.lines()).collect();
    let differing = expected
        .iter()
        .map(|(raw, plain)| (demangle(raw.as_bytes()), plain));
    let differing: Vec<_> = differing.filter(|(ours, plain)| ours != **plain).collect();
    assert!(
        expected.len() > 100 && differing.is_empty(),
        "{} of {}: {differing:#?}",
        differing.len(),
        expected.len()
    );
}

#[test]
fn rust_names_lose_their_hashes_and_suffixes_stay() {
    for (raw, plain) in [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        (
            "_ZN4core3fmt5write17h0123456789abcdefE.llvm.123",
            "core::fmt::write",
        ),
        (
            "_ZN3a_b12Foo$LT$T$GT$3new17h0123456789abcdefE.cold",
            "a_b::Foo<T>::new",
        ),
        ("_RNvNtCs1234_7mycrate3foo3bar", "mycrate::foo::bar"),
        ("_ZN3foo3barEi.constprop.0", "foo::bar"),
        ("_Znwm@plt", "operator new@plt"),
        ("memcpy@@GLIBC_2.14", "memcpy@@GLIBC_2.14"),
        ("_Zebra", "_Zebra"),
    ] {
        assert_eq!(demangle(raw.as_bytes()), plain);
    }
}

/// The rest differ in spelling: `std::istream` in full, or parameters after a thunk's name.
#[test]
fn most_names_in_the_cpp_library_are_those_of_binutils() {
    if !have(&["g++", "nm", "c++filt"]) {
        return;
    }
    let workshop = Workshop::new();
    let raw = workshop.shell("nm -Dj --defined-only --without-symbol-versions $(g++ -print-file-name=libstdc++.so) | grep ^_Z | tee raw");
    let plain = workshop.shell("c++filt --no-params --no-verbose < raw");
    let ours: Vec<_> = raw.lines().map(|raw| demangle(raw.as_bytes())).collect();
    let same = ours
        .iter()
        .zip(plain.lines())
        .filter(|(ours, plain)| ours == plain)
        .count();
    let mangled: Vec<_> = ours.iter().filter(|name| name.starts_with("_Z")).collect();
    assert!(mangled.is_empty(), "{mangled:?}");
    assert!(
        same > 1000 && same * 10 > ours.len() * 9,
        "{same} of {}",
        ours.len()
    );
}
