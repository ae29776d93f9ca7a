//! Where the recorded kernel's symbols and code are looked for.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{Failure, Image, Kernel, KernelRequest, LIVE_LIST, List, PROC_KALLSYMS, Running};
use super::{running_kernel_build_id, slide};
use crate::elf::Elf;
use crate::find::{DebugSearch, Folder, by_build_id};
use crate::{Binary, Missing, Reason, SearchPaths};

/// The names of the kernel's files in a bundle.
const IMAGE: &str = "elf";
const MEMORY: &str = "kcore";
const LIST: &str = "kallsyms";

impl KernelRequest<'_> {
    fn is_running(&self) -> bool {
        match self.build_id.zip(running_kernel_build_id()) {
            Some((recorded, running)) => recorded == running,
            None => {
                let running = rustix::system::uname();
                let is_release = |release: &str| release.as_bytes() == running.release().to_bytes();
                self.same_machine && self.release.is_none_or(is_release)
            }
        }
    }
}

impl SearchPaths {
    pub fn kernel(&self, request: &KernelRequest) -> Result<Kernel, Missing> {
        // A recorder that may not see kernel addresses writes zero.
        let reference = request.reference.filter(|&(_, address)| address != 0);
        let request = &KernelRequest {
            reference,
            ..*request
        };
        let is_named = self.kallsyms.is_some() || self.vmlinux.is_some();
        let mut missing = Missing::default();
        if self.packed.is_some() && !is_named {
            if let Some(kernel) = self.packed_kernel(request) {
                return Ok(kernel);
            }
            missing = self.not_in_archive()?;
        }
        let folder = self.kernel_folder();
        let mut note =
            |path: &Path, (reason, detail): Failure| missing.note(path.display(), reason, detail);
        let confine = |path| if is_named { path } else { self.confined(path) };
        let mut images = self.kernel_images(request).into_iter().map(confine);
        let image = images.find_map(|path| {
            self.open_image(&path, request)
                .map_err(|it| note(&path, it))
                .ok()
        });
        let mut read = |path: &Path| {
            List::read(path, reference, &folder, LIST)
                .map_err(|it| note(path, it))
                .ok()
        };

        // What the user names is never silently replaced by something else.
        if is_named {
            let list = self.kallsyms.as_deref().and_then(read);
            let is_complete = self.kallsyms.is_some() == list.is_some()
                && (self.vmlinux.is_none() || image.is_some());
            let running = self.running(request).filter(|_| list.is_none());
            return if is_complete {
                Ok(Kernel {
                    list,
                    image,
                    running,
                })
            } else {
                Err(missing)
            };
        }
        // A saved list is much quicker to read, but may be of another boot.
        let running = self.running(request);
        if (reference.is_some() || running.is_none())
            && let Some(list) = self
                .saved_kallsyms(request)
                .iter()
                .find_map(|path| read(path))
        {
            return Ok(Kernel {
                list: Some(list),
                image,
                running,
            });
        }
        // Without a reference, nothing says where another machine loaded the same kernel.
        let is_usable = running.is_some() && (reference.is_some() || request.same_machine);
        let list = is_usable.then(|| read(Path::new(PROC_KALLSYMS))).flatten();
        if !is_usable && self.symfs.is_none() {
            missing.note(PROC_KALLSYMS, Reason::Mismatch, "another kernel is running");
        }
        let entry = self.own_cache().zip(request.build_id);
        if list.is_none() && entry.is_some_and(|(cache, id)| cache.has_evicted(&id)) {
            missing.blame(Reason::Evicted);
        }
        match list.is_some() || image.is_some() {
            true => Ok(Kernel {
                list,
                image,
                running: None,
            }),
            false => Err(missing),
        }
    }

    /// The kernel's and its modules' code at their recorded addresses, with the patches that it made as it ran.
    pub fn kernel_memory(&self) -> Option<Binary> {
        let folder = self.kernel_folder();
        let on_disk = || Some((Elf::open(self.kcore.as_ref()?).ok()?, self.kcore.clone()?));
        let (elf, path) = folder.elf(MEMORY).or_else(on_disk)?;
        folder.keep_elf(MEMORY, &elf, &path);
        Some(Binary::new(elf, &path, DebugSearch::beside(&path)))
    }

    fn kernel_folder(&self) -> Folder {
        self.folder(|| String::from("kernel"))
    }

    fn packed_kernel(&self, request: &KernelRequest) -> Option<Kernel> {
        let folder = self.kernel_folder();
        let read = |role| List::parse(&folder.get(role)?[..], request.reference).ok();
        let image = folder
            .elf(IMAGE)
            .and_then(|(elf, path)| self.image(elf, &path, request).ok());
        let running = read(LIVE_LIST).map(|list| Running {
            reference: None,
            list: Some(list).into(),
            folder: Folder::default(),
        });
        let list = read(LIST);
        (list.is_some() || image.is_some()).then_some(Kernel {
            list,
            image,
            running,
        })
    }

    fn running(&self, request: &KernelRequest) -> Option<Running> {
        (self.is_local() && request.is_running()).then(|| Running {
            reference: request
                .reference
                .map(|(name, address)| (name.to_owned(), address)),
            list: OnceLock::new(),
            folder: self.kernel_folder(),
        })
    }

    fn saved_kallsyms(&self, request: &KernelRequest) -> Vec<PathBuf> {
        let Some(id) = request.build_id else {
            return Vec::new();
        };
        let mut places: Vec<_> = self
            .own_cache()
            .map(|cache| cache.kallsyms(&id))
            .into_iter()
            .collect();
        if let Some(dir) = self.perf_cache_dir() {
            let entry = dir.join(format!("[kernel.kallsyms]/{id}"));
            places.push(if entry.is_file() {
                entry
            } else {
                entry.join("kallsyms")
            });
        }
        places
    }

    fn kernel_images(&self, request: &KernelRequest) -> Vec<PathBuf> {
        if let Some(named) = &self.vmlinux {
            return vec![named.clone()];
        }
        // Only a build ID vouches for an image that the user did not name.
        let Some(id) = request.build_id else {
            return Vec::new();
        };
        let root = self.root();
        let mut places = vec![by_build_id(
            &root.join("usr/lib/debug"),
            &id.to_string(),
            ".debug",
        )];
        places.extend(
            self.perf_cache_entries(&id)
                .iter()
                .map(|entry| entry.join("elf")),
        );
        if let Some(release) = request.release.filter(|release| !release.contains('/')) {
            places.extend([
                root.join(format!("usr/lib/debug/boot/vmlinux-{release}")),
                root.join(format!("usr/lib/debug/lib/modules/{release}/vmlinux")),
                root.join(format!("lib/modules/{release}/build/vmlinux")),
                root.join(format!("boot/vmlinux-{release}")),
            ]);
        }
        places
    }

    fn open_image(&self, path: &Path, request: &KernelRequest) -> Result<Image, Failure> {
        let elf = Elf::open(path).map_err(Reason::of)?;
        if let Some(recorded) = request.build_id.filter(|&id| Some(id) != elf.build_id()) {
            return Err((Reason::Mismatch, format!("its build ID is not {recorded}")));
        }
        if request.reference.is_none() && self.vmlinux.is_none() {
            return Err((
                Reason::Restricted,
                "the recording lacks the kernel's address".into(),
            ));
        }
        self.image(elf, path, request)
    }

    fn image(&self, elf: Elf, path: &Path, request: &KernelRequest) -> Result<Image, Failure> {
        let symbols = elf
            .symtab()
            .ok_or((Reason::Unreadable, "no symbols".to_owned()))?;
        let found = request.reference.and_then(|(name, _)| symbols.find(name));
        let slide = slide(request.reference, found.map(|(address, _)| address))?;
        let folder = self.kernel_folder();
        folder.keep_elf(IMAGE, &elf, path);
        let search = DebugSearch::for_kernel(self, path).in_folder(&folder);
        Ok(Image {
            binary: Binary::new(elf, path, search),
            slide,
        })
    }
}
