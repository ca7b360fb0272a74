//! Times one run of the program, and reads its CPU time and peak memory.

#![allow(dead_code, reason = "each benchmark uses a part of it")]

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::desk::Desk;

pub struct Measured {
    pub seconds: f64,
    /// Of the harness alone, without the control plane or the operator. Linux only.
    pub megabytes: f64,
    /// The same for its CPU time.
    pub cpu_seconds: f64,
    pub report: Value,
}

/// Runs `orphanproof` with these arguments. A run with another exit status measures nothing.
pub fn run(desk: &Desk, line: &str, status: i32) -> Measured {
    let mut command = desk.command(line);
    command.stdout(std::fs::File::create(desk.path("stdout")).unwrap()).stderr(Stdio::null());
    let began = Instant::now();
    let mut child = command.spawn().unwrap();
    let (mut megabytes, mut cpu_seconds) = (f64::NAN, f64::NAN);
    let ended = loop {
        megabytes = peak_megabytes(child.id()).unwrap_or(megabytes);
        cpu_seconds = cpu_seconds_of(child.id()).unwrap_or(cpu_seconds);
        if let Some(ended) = child.try_wait().unwrap() {
            break ended;
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(ended.code(), Some(status), "{}", desk.read("stdout"));
    Measured { seconds, megabytes, cpu_seconds, report: desk.json("orphanproof-out/report.json") }
}

/// The kernel counts a process's own user and system time in hundredths of a second.
fn cpu_seconds_of(pid: u32) -> Option<f64> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let ticks = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    Some(ticks.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / 100.0)
}

fn peak_megabytes(pid: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kilobytes.parse::<f64>().ok()? / 1024.0)
}

/// Whether the command line asks for this part. With no names on it, every part runs.
pub fn is_asked(part: &str) -> bool {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    names.is_empty() || names.iter().any(|name| name == part)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
