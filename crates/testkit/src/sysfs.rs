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

/// Gives a group under `sysfs/fs/resctrl` its members, and each of its counters the same text.
pub fn resctrl_group(sysfs: &Path, group: &str, tasks: &str, domains: &[u32], counts: &str) {
    let folder = sysfs.join("fs/resctrl").join(group);
    for domain in domains {
        let data = folder.join(format!("mon_data/mon_L3_{domain:02}"));
        std::fs::create_dir_all(&data).unwrap();
        for event in ["llc_occupancy", "mbm_total_bytes", "mbm_local_bytes"] {
            std::fs::write(data.join(event), format!("{counts}\n")).unwrap();
        }
    }
    std::fs::write(folder.join("tasks"), format!("{tasks}\n")).unwrap();
    std::fs::write(folder.join("cpus_list"), "\n").unwrap();
}

/// Adds a plain folder in resctrl's layout to a sysfs tree. Every cache holds 1 MiB.
pub fn add_resctrl(sysfs: &Path, features: &str, domains: &[u32], counts: &str) {
    let write = |path: &str, text: &str| {
        let path = sysfs.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
    };
    write(
        "fs/resctrl/info/L3_MON/mon_features",
        &features.replace(' ', "\n"),
    );
    write("fs/resctrl/info/L3_MON/num_rmids", "256");
    std::fs::create_dir(sysfs.join("fs/resctrl/mon_groups")).unwrap();
    resctrl_group(sysfs, "", "", domains, counts);
    for domain in domains {
        for (file, text) in [
            ("level", "3"),
            ("id", &domain.to_string()),
            ("size", "1024K"),
        ] {
            write(
                &format!("devices/system/cpu/cpu{domain}/cache/index3/{file}"),
                text,
            );
        }
    }
}

/// A sysfs tree with `files` in its folder of PMUs.
pub fn pmu_tree(files: &[(&str, &'static str)]) -> TempDir {
    let devices = Path::new("bus/event_source/devices");
    file_tree(files.iter().map(|(path, text)| (devices.join(path), *text)))
}
