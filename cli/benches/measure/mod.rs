//! Times one run of the program, and reads its peak memory.

#![allow(dead_code, reason = "each benchmark uses a part of it")]

use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::desk::Desk;

pub struct Measured {
    pub seconds: f64,
    /// Of the harness alone, without the control plane or the operator. Linux only.
    pub megabytes: f64,
    pub report: Value,
}

/// Runs `orphanproof run` with these flags. A run with another exit status measures nothing.
pub fn run(desk: &Desk, flags: &str, status: i32) -> Measured {
    let mut command = desk.command(&format!("run {flags}"));
    command.stdout(std::fs::File::create(desk.path("stdout")).unwrap()).stderr(Stdio::null());
    let began = Instant::now();
    let mut child = command.spawn().unwrap();
    let mut megabytes = f64::NAN;
    let ended = loop {
        megabytes = peak_megabytes(child.id()).unwrap_or(megabytes);
        if let Some(ended) = child.try_wait().unwrap() {
            break ended;
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    let seconds = began.elapsed().as_secs_f64();
    assert_eq!(ended.code(), Some(status), "{}", desk.read("stdout"));
    Measured { seconds, megabytes, report: desk.json("orphanproof-out/report.json") }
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
