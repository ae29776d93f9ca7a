//! Paths as a process with another root folder sees them.

use std::path::{Component, Path, PathBuf};

/// As in the kernel.
const MAX_LINKS: u32 = 40;

/// `path` as seen from inside `root`, which neither `..` nor a link can leave. A loop of links
/// gives `root` itself, which no one takes for a file.
pub(crate) fn under(root: &Path, path: &Path) -> PathBuf {
    if root == "/" {
        return path.to_owned();
    }
    let (mut inside, mut links) = (PathBuf::new(), 0);
    match follow(root, path, &mut inside, &mut links) {
        Some(()) => root.join(inside),
        None => root.to_owned(),
    }
}

fn follow(root: &Path, path: &Path, inside: &mut PathBuf, links: &mut u32) -> Option<()> {
    for component in path.components() {
        match component {
            Component::RootDir => inside.clear(),
            Component::ParentDir => drop(inside.pop()),
            Component::Normal(name) => match root.join(&inside).join(name).read_link() {
                Ok(_) if *links == MAX_LINKS => return None,
                Ok(target) => {
                    *links += 1;
                    follow(root, &target, inside, links)?;
                }
                Err(_) => inside.push(name),
            },
            _ => {}
        }
    }
    Some(())
}
