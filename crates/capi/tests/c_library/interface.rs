//! Our headers and exports, against each other and against libperf's.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use corescope_testkit::{CLibrary, have, repository, stdout_of, succeed};
use tempfile::TempDir;

use crate::support::{KernelTools, include_flag};

fn files_in(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

fn text_of(files: &BTreeSet<PathBuf>) -> String {
    let texts = files.iter().map(|file| fs::read_to_string(file).unwrap());
    texts.collect()
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}

/// The public headers under one `include`.
struct Headers {
    root: PathBuf,
    files: BTreeSet<PathBuf>,
    scratch: TempDir,
}

impl Headers {
    fn new(root: PathBuf) -> Self {
        let folders = files_in(&root).into_iter();
        let public = folders.filter(|folder| !folder.ends_with("internal"));
        Self {
            files: public.flat_map(|folder| files_in(&folder)).collect(),
            root,
            scratch: TempDir::new().unwrap(),
        }
    }

    fn ours(library: &CLibrary) -> Self {
        Self::new(library.prefix().join("include"))
    }

    /// Compiles `code` after all of the headers, in the scratch folder.
    fn compile(&self, compiler: &str, flags: &[&str], code: &str) -> String {
        fs::write(self.scratch.path().join("code.c"), code).unwrap();
        let mut command = Command::new(compiler);
        command
            .current_dir(&self.scratch)
            .arg(include_flag(&self.root));
        for file in &self.files {
            command.arg("-include").arg(file);
        }
        stdout_of(command.args(flags).arg("code.c"))
    }

    /// Each function's prototype, by its name.
    fn functions(&self) -> BTreeMap<String, String> {
        self.compile("gcc", &["-fsyntax-only", "-aux-info", "functions"], "");
        let listing = fs::read_to_string(self.scratch.path().join("functions")).unwrap();
        let function = |line: &str| {
            let (place, prototype) = line.split_once("*/ extern ")?;
            let name = words(prototype.split_once('(')?.0).next_back()?;
            let is_here = place.contains(self.root.to_str()?);
            is_here.then(|| (name.to_owned(), prototype.to_owned()))
        };
        listing.lines().filter_map(function).collect()
    }

    /// The size of each of `types`, and the offset of each field in it.
    fn layouts(&self, types: &[&str]) -> BTreeSet<String> {
        let sizes: Vec<_> = types.iter().map(|it| format!("sizeof({it})")).collect();
        let code = format!("int sizes[] = {{{}}};", sizes.join(","));
        let flags = ["-fsyntax-only", "-Xclang", "-fdump-record-layouts"];
        let mut facts = BTreeSet::new();
        for record in self.compile("clang", &flags, &code).split("***") {
            let mut lines = record.lines().filter_map(|line| line.split_once('|'));
            let name = lines.next().map_or("", |(_, name)| name.trim());
            for (offset, field) in lines.filter(|_| types.contains(&name)) {
                // An array's type holds its length. An unnamed member shows only its place in the source.
                if !field.contains(" at ") {
                    facts.insert(format!("{name}: {} {}", offset.trim(), field.trim()));
                }
            }
        }
        facts
    }

    fn values(&self, constants: &BTreeSet<&str>) -> String {
        let print = |name| format!("printf(\"{name} %ld\\n\", (long){name});\n");
        let body: String = constants.iter().map(print).collect();
        self.compile("gcc", &[], &format!("int main(void) {{ {body} }}"));
        stdout_of(&mut Command::new(self.scratch.path().join("a.out")))
    }
}

/// The version of each function that `file` exports. An archive has none.
fn exports(file: &Path) -> BTreeMap<String, String> {
    let is_archive = file.extension().is_some_and(|it| it == "a");
    let table = if is_archive {
        "--extern-only"
    } else {
        "--dynamic"
    };
    let listing = stdout_of(Command::new("nm").args(["--defined-only", table]).arg(file));
    let symbol = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, kind, symbol] if kind != "A" => {
            let (name, version) = symbol.split_once("@@").unwrap_or((symbol, ""));
            Some((name.to_owned(), version.to_owned()))
        }
        _ => None,
    };
    listing.lines().filter_map(symbol).collect()
}

#[test]
fn every_library_exports_what_the_headers_declare_and_nothing_else() {
    let Some(library) = CLibrary::new() else {
        return;
    };
    let declared: Vec<_> = Headers::ours(&library).functions().into_keys().collect();
    for file in [
        "libperf.so",
        "libperf.a",
        "libcorescope.so",
        "libcorescope.a",
    ] {
        let exported = exports(&library.prefix().join("lib").join(file));
        assert_eq!(
            exported.keys().cloned().collect::<Vec<_>>(),
            declared,
            "{file}"
        );
        for (name, version) in exported.iter().filter(|_| file.ends_with(".so")) {
            let is_ours = name.starts_with("corescope_");
            let family = if is_ours { "CORESCOPE_" } else { "LIBPERF_" };
            assert!(version.starts_with(family), "{name}@{version}");
        }
    }
}

#[test]
fn the_test_programs_call_every_function_of_libperfs_family() {
    let Some(library) = CLibrary::new() else {
        return;
    };
    let programs = text_of(&files_in(&repository().join("crates/capi/tests/programs")));
    let used: BTreeSet<_> = words(&programs).collect();
    for name in Headers::ours(&library).functions().keys() {
        assert!(
            name.starts_with("corescope_") || used.contains(&**name),
            "{name}"
        );
    }
}

#[test]
fn each_header_stands_alone_in_c_and_cxx() {
    let Some(library) = CLibrary::new().filter(|_| have(&["g++"])) else {
        return;
    };
    let headers = Headers::ours(&library);
    for language in [["-xc", "-std=c99"], ["-xc++", "-std=c++11"]] {
        succeed(
            Command::new("gcc")
                .args(["-fsyntax-only", "-Wall", "-Wextra", "-Werror"])
                .arg(include_flag(&headers.root))
                .args(language)
                .args(&headers.files),
        );
    }
}

#[test]
fn libperfs_58_exports_and_8_other_functions_have_its_versions_and_types() {
    let Some((library, tools)) = CLibrary::new().zip(KernelTools::get()) else {
        return;
    };
    let map = fs::read_to_string(tools.libperf("libperf.map")).unwrap();
    let listed: BTreeSet<_> = words(&map).filter(|word| word.contains("perf_")).collect();
    let exported = exports(&library.prefix().join("lib/libperf.so"));
    let versioned = exported
        .iter()
        .filter(|(_, version)| *version == "LIBPERF_0.0.1");
    assert_eq!(
        versioned.map(|(name, _)| &**name).collect::<BTreeSet<_>>(),
        listed
    );

    let declared = Headers::new(tools.libperf("include")).functions();
    assert_eq!((listed.len(), declared.len()), (58, 58 + 8));
    assert!(declared.keys().all(|name| exported.contains_key(name)));
    // A second declaration of another type is an error.
    let prototypes: String = declared.into_values().collect();
    Headers::ours(&library).compile("gcc", &["-fsyntax-only", "-Werror"], &prototypes);
}

#[test]
fn libperfs_headers_macros_constants_and_layouts_are_all_there() {
    let library = CLibrary::new().filter(|_| have(&["clang"]));
    let Some((library, tools)) = library.zip(KernelTools::get()) else {
        return;
    };
    let (ours, theirs) = (
        Headers::ours(&library),
        Headers::new(tools.libperf("include")),
    );
    for file in &theirs.files {
        let relative = file.strip_prefix(&theirs.root).unwrap();
        assert!(ours.files.contains(&ours.root.join(relative)), "{file:?}");
    }

    let text = text_of(&theirs.files);
    let defined = text
        .lines()
        .filter_map(|line| words(line.strip_prefix("#define")?).next());
    let macros: Vec<_> = defined
        .filter(|name| !name.starts_with("__LIBPERF"))
        .collect();
    assert_eq!(
        macros.iter().filter(|it| it.contains("for_each")).count(),
        5
    );
    let our_macros = ours.compile("gcc", &["-E", "-dM"], "");
    let our_macros: BTreeSet<_> = words(&our_macros).collect();
    for name in &macros {
        assert!(our_macros.contains(name), "{name}");
    }

    let enumerators = text
        .lines()
        .filter_map(|line| words(line.strip_prefix('\t')?).next());
    let is_number = |name: &&str| {
        name.contains('_')
            && !name.contains(char::is_lowercase)
            && !["LIBPERF_API", "BPF_PERF_DEFAULT_ATTR_MAP_PATH"].contains(name)
    };
    let constants: BTreeSet<_> = enumerators.chain(macros).filter(is_number).collect();
    assert!(constants.len() > 40, "{constants:?}");
    assert_eq!(ours.values(&constants), theirs.values(&constants));

    let types = text.lines().filter_map(|line| line.strip_suffix(" {"));
    let is_record = |line: &&str| line.starts_with("struct ") || line.starts_with("union ");
    let types: Vec<_> = types.filter(is_record).collect();
    let (ours, theirs) = (ours.layouts(&types), theirs.layouts(&types));
    assert!(types.len() > 50 && theirs.len() > 10 * types.len());
    let differences: Vec<_> = ours.symmetric_difference(&theirs).collect();
    assert!(differences.is_empty(), "{differences:#?}");
}
