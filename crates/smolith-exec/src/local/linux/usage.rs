//! Measures what resource limits miss: they are per process or per file, and some ignore root.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::local::process::Usage;

/// The usage of the process `pid`, or of its whole group if that `is_many`.
pub(in crate::local) fn usage(pid: i32, is_many: bool) -> Usage {
    let mut usage = Usage::default();
    let members = if is_many { group(pid) } else { vec![pid] };
    for member in members {
        let status = fs::read(format!("/proc/{member}/status")).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let field = |name| {
            let value = status.lines().find_map(|line| line.strip_prefix(name))?;
            value.split_whitespace().next()?.parse::<u64>().ok()
        };
        usage.memory += field("RssAnon:").unwrap_or(0) << 10;
        usage.threads += field("Threads:").unwrap_or(0);
        let open = fs::read_dir(format!("/proc/{member}/fd")).into_iter().flatten().flatten();
        let files = open.filter_map(|descriptor| fs::metadata(descriptor.path()).ok());
        usage.unlinked += files.filter(|file| file.nlink() == 0).map(|file| file.blocks() * 512).sum::<u64>();
    }
    usage
}

fn group(leader: i32) -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // SAFETY: `getpgid` takes and returns only numbers. rustix's would panic on the group 0 of kernel threads.
    pids.filter(|pid| unsafe { libc::getpgid(*pid) } == leader).collect()
}
