fn main() {
    println!("cargo::rerun-if-changed=src/print.c");
    println!("cargo::rerun-if-changed=include/perf/core.h");
    cc::Build::new()
        .include("include")
        .file("src/print.c")
        .compile("capi_print");
}
