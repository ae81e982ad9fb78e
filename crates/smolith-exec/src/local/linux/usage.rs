//! Measures what resource limits miss: they are per process or per file, and some ignore root.

use std::fs;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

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

/// The processor time of all threads of the process `pid`.
pub(in crate::local) fn time_worked(pid: i32) -> Option<Duration> {
    let (mut clock, mut time) = (0, MaybeUninit::uninit());
    // SAFETY: each call writes only to the local that it is given, and `time` is read only after it was written.
    let time: libc::timespec = unsafe {
        let is_known = libc::clock_getcpuclockid(pid, &mut clock) == 0
            && libc::clock_gettime(clock, time.as_mut_ptr()) == 0;
        is_known.then(|| time.assume_init())?
    };
    Some(Duration::new(time.tv_sec.try_into().ok()?, time.tv_nsec.try_into().ok()?))
}

fn group(leader: i32) -> Vec<i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    // SAFETY: `getpgid` takes and returns only numbers. rustix's would panic on the group 0 of kernel threads.
    pids.filter(|pid| unsafe { libc::getpgid(*pid) } == leader).collect()
}
