//! Lists a folder as S3 lists a bucket: all the way down, and in the byte order of the keys.

use std::io;
use std::path::Path;

use super::{found, info};
use crate::blobs::{Key, Page};

/// Each page reads a large folder's names anew, so pages are long.
const PAGE: usize = 10_000;

pub(super) fn page(root: &Path, prefix: &str, after: &str) -> io::Result<Page> {
    let mut page = Page::default();
    // What is still to be visited, the next last. A folder's key ends with a slash.
    let mut pending = vec![String::new()];
    while let Some(key) = pending.pop() {
        if key.is_empty() || key.ends_with('/') {
            let mut children = children(root, &key)?;
            children.retain(|child| may_match(child, prefix, after));
            children.sort_unstable_by(|a, b| b.cmp(a));
            pending.extend(children);
        } else if page.files.len() == PAGE {
            page.next = page.files.last().map(|last| last.key.clone());
            break;
        } else if let Some(file) = found(root.join(&key).symlink_metadata())? {
            page.files.push(info(key, &file));
        }
    }
    Ok(page)
}

/// Whether the file, or any file in the folder, could be listed.
fn may_match(key: &str, prefix: &str, after: &str) -> bool {
    let leads_to = |text: &str| key.ends_with('/') && text.starts_with(key);
    (key.starts_with(prefix) || leads_to(prefix)) && (key > after || leads_to(after))
}

/// The keys of the files and folders in one folder. What no key can name is left out.
fn children(root: &Path, folder: &str) -> io::Result<Vec<String>> {
    let mut keys = Vec::new();
    for entry in found(root.join(folder).read_dir())?.into_iter().flatten() {
        let entry = entry?;
        let Ok(name) = entry.file_name().into_string() else { continue };
        let key = format!("{folder}{name}");
        let Some(kind) = found(entry.file_type())?.filter(|_| Key::new(&key).is_ok()) else {
            continue;
        };
        if kind.is_dir() {
            keys.push(key + "/");
        } else if kind.is_file() {
            keys.push(key);
        }
    }
    Ok(keys)
}
