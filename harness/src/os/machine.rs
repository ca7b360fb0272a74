//! What this machine has to spare, within the limits of the container that the program may run in.

use std::time::{Duration, Instant};

use sysinfo::System;

/// Long enough to span the bursts and the waits of a case.
const WINDOW: Duration = Duration::from_secs(2);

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

/// Measures how busy the whole machine's cores are. It does not see a container's quota.
#[derive(Default)]
pub struct Load {
    /// The counters, and when they were last read.
    reading: Option<(System, Instant)>,
    idle_cores: f32,
}

impl Load {
    /// How many cores were idle between the last two readings, which lie at least two seconds apart. Zero until then.
    pub fn idle_cores(&mut self) -> f32 {
        match &mut self.reading {
            Some((_, at)) if at.elapsed() < WINDOW => {}
            Some((system, at)) => {
                system.refresh_cpu_usage();
                *at = Instant::now();
                self.idle_cores = idle_cores(system.cpus().iter().map(|cpu| cpu.usage()));
            }
            None => {
                self.reading = System::new().ok().map(|mut system| {
                    system.refresh_cpu_usage();
                    (system, Instant::now())
                });
            }
        }
        self.idle_cores
    }
}

fn idle_cores(busy_percentages: impl Iterator<Item = f32>) -> f32 {
    busy_percentages.map(|busy| 1.0 - busy / 100.0).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_idle_parts_of_cores_add_up() {
        assert_eq!(idle_cores([0.0, 75.0, 100.0].into_iter()), 1.25);
    }

    #[test]
    fn no_core_is_idle_while_each_has_a_busy_thread() {
        let (mut load, end) = (Load::default(), Instant::now() + WINDOW * 3 / 2);
        assert_eq!(load.idle_cores(), 0.0);
        let all = load.reading.as_ref().unwrap().0.cpus().len();
        std::thread::scope(|scope| {
            (0..cores()).for_each(|_| _ = scope.spawn(|| while Instant::now() < end {}));
        });
        assert!(load.idle_cores() < (all - cores()) as f32 + 0.4, "{} of {all}", load.idle_cores);
    }
}
