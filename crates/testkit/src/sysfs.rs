//! Made-up sysfs trees, for `SYSFS_PATH`.

use std::path::Path;

use tempfile::TempDir;

/// A folder that holds `files`, each a path and a line of text.
pub fn file_tree<P: AsRef<Path>>(files: impl IntoIterator<Item = (P, &'static str)>) -> TempDir {
    let root = TempDir::new().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
    }
    root
}

/// A sysfs tree with `files` in its folder of PMUs.
pub fn pmu_tree(files: &[(&str, &'static str)]) -> TempDir {
    let devices = Path::new("bus/event_source/devices");
    file_tree(files.iter().map(|(path, text)| (devices.join(path), *text)))
}
