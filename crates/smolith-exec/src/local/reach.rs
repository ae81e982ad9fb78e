//! The paths that a guest may use. Those that do not exist are skipped later.

use std::path::PathBuf;

use super::server::Installation;
use super::workspace::Workspace;
use crate::policy::Policy;

/// Not the whole of `/usr` or `/etc`: applications and their secrets live there too.
#[cfg(target_os = "linux")]
const SYSTEM: &str = "/lib /lib64 /usr/lib /usr/lib64 /usr/local/lib /nix/store /etc/ld.so.cache \
    /usr/share/zoneinfo /etc/localtime /etc/timezone /usr/share/fonts /usr/local/share/fonts /usr/share/locale \
    /usr/share/matplotlib /etc/matplotlibrc /etc/mime.types /etc/httpd/mime.types /etc/os-release \
    /etc/ssl/openssl.cnf /proc/cpuinfo /proc/meminfo /sys/devices/system/cpu /sys/fs/cgroup/cpu.max \
    /sys/fs/cgroup/cpu/cpu.cfs_quota_us /sys/fs/cgroup/cpu/cpu.cfs_period_us /dev/zero /dev/random /dev/urandom";
#[cfg(not(target_os = "linux"))]
const SYSTEM: &str = "/usr/lib /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Fonts \
    /Library/Frameworks /opt/homebrew/Cellar /opt/homebrew/opt /opt/homebrew/lib /usr/local/Cellar /usr/local/opt \
    /usr/local/lib /nix/store /usr/share/zoneinfo /usr/share/locale /private/var/db/timezone /private/etc/localtime \
    /private/etc/apache2/mime.types /dev/zero /dev/random /dev/urandom";

const FOR_NETWORK: &str = "/etc/resolv.conf /etc/hosts /etc/host.conf /etc/nsswitch.conf /etc/gai.conf \
    /etc/services /etc/protocols /etc/ssl/certs /etc/ssl/cert.pem /etc/pki/tls/certs /etc/pki/ca-trust \
    /etc/ca-certificates /usr/share/ca-certificates /usr/local/share/ca-certificates";

const FOR_PROGRAMS: &str =
    "/bin /usr/bin /usr/local/bin /usr/libexec /usr/include /usr/share /etc/alternatives";

/// Under each of Python's prefixes. Not the prefix itself, which may be the user's project or `~/.local`.
const UNDER_PREFIX: &str =
    "lib lib64 pyvenv.cfg share/zoneinfo share/fonts fonts ssl/cacert.pem ssl/cert.pem";

pub(super) struct Reach {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl Reach {
    pub fn new(python: &Installation, workspace: &Workspace, policy: &Policy) -> Self {
        let only_if = |is_needed, paths: &'static str| if is_needed { paths } else { "" };
        let system = [SYSTEM, only_if(policy.network, FOR_NETWORK), only_if(policy.subprocess, FOR_PROGRAMS)];
        let mut read: Vec<PathBuf> =
            system.iter().flat_map(|paths| paths.split_whitespace()).map(Into::into).collect();
        for prefix in &python.prefixes {
            let names = UNDER_PREFIX.split_whitespace().chain(policy.subprocess.then_some("bin"));
            read.extend(names.map(|name| prefix.join(name)));
        }
        read.extend(python.folders.iter().chain(&policy.read).cloned());
        read.sort();
        read.dedup();
        Self { read, write: workspace.writable().into_iter().chain(policy.write.iter().cloned()).collect() }
    }
}
