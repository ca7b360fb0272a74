//! What this machine has to spare, within the limits of the container that the program may run in.

use sysinfo::System;

/// How many cores the program may use.
pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// How many bytes of memory can be taken before the machine swaps or the container is killed. Zero if unknown.
pub fn available_memory() -> u64 {
    let Ok(mut system) = System::new() else { return 0 };
    system.refresh_memory();
    // A container's own figure of free memory counts the page cache as taken.
    let within_limit = system.cgroup_limits().map(|limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(within_limit.unwrap_or(u64::MAX))
}
