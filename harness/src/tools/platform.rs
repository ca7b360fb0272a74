//! An operating system and a processor, by the names that downloads give them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Platform {
    pub conda: &'static str,
    /// As Go spells them.
    pub os: &'static str,
    pub arch: &'static str,
}

impl Platform {
    pub fn current() -> Self {
        Self::of(std::env::consts::OS, std::env::consts::ARCH)
    }

    /// From Rust's names.
    pub fn of(os: &str, arch: &str) -> Self {
        let (conda, os, arch) = match (os, arch) {
            ("linux", "x86_64") => ("linux-64", "linux", "amd64"),
            ("linux", "aarch64") => ("linux-aarch64", "linux", "arm64"),
            ("macos", "x86_64") => ("osx-64", "darwin", "amd64"),
            ("macos", "aarch64") => ("osx-arm64", "darwin", "arm64"),
            _ => ("this platform", "", ""),
        };
        Self { conda, os, arch }
    }
}
