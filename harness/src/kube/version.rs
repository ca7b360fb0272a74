//! A version of Kubernetes, as `--kubernetes-version` and image tags spell it.

use std::fmt;

use crate::{Error, Result};

/// The oldest that the harness is tested with.
const OLDEST_MINOR: u32 = 29;

/// A minor version such as `1.34`, or a release such as `1.34.3` or `1.38.0-rc.0`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Version {
    pub minor: u32,
    patch: Option<u32>,
    prerelease: Option<String>,
}

impl Version {
    /// What it accepts is safe in a path and in a URL.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let (numbers, prerelease) = text.split_once('-').map_or((text, None), |(numbers, rest)| (numbers, Some(rest)));
        let numbers: Vec<u32> = numbers.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        let is_prerelease = |text: &str| {
            text.split_once('.').is_some_and(|(stage, number)| {
                ["alpha", "beta", "rc"].contains(&stage) && number.parse::<u32>().is_ok()
            })
        };
        match numbers[..] {
            [1, minor] if prerelease.is_none() => Some(Self { minor, patch: None, prerelease: None }),
            [1, minor, patch] if prerelease.is_none_or(is_prerelease) => {
                Some(Self { minor, patch: Some(patch), prerelease: prerelease.map(str::to_owned) })
            }
            _ => None,
        }
    }

    /// The release in an image's tag, or in what a server reports: `v1.34.3-k3s1` and `v1.34.3+k3s1` are 1.34.3.
    pub fn of_build(text: &str) -> Option<Self> {
        let text = text.split(['+', '@']).next()?;
        let prefixes = text.match_indices('-').map(|(at, _)| &text[..at]).chain([text]);
        prefixes.rev().find_map(Self::parse).filter(Self::is_release)
    }

    /// The value of `--kubernetes-version`.
    pub fn of_flag(text: &str) -> Result<Self> {
        let refuse = |cause: String| Error::Input(format!("--kubernetes-version {text:?} is {cause}"));
        let version =
            Self::parse(text).ok_or_else(|| refuse("not a Kubernetes version such as 1.34 or 1.34.3".into()))?;
        if !version.is_supported() {
            return Err(refuse(format!("too old: orphanproof needs Kubernetes 1.{OLDEST_MINOR} or later")));
        }
        Ok(version)
    }

    pub fn is_supported(&self) -> bool {
        self.minor >= OLDEST_MINOR
    }

    pub fn is_release(&self) -> bool {
        self.patch.is_some()
    }

    pub fn patch(&self) -> Option<u32> {
        self.patch
    }

    /// Whether `release` is this one, or a final release of this minor version.
    pub fn admits(&self, release: &Self) -> bool {
        self == release || (!self.is_release() && self.minor == release.minor && release.prerelease.is_none())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)?;
        self.patch.iter().try_for_each(|patch| write!(f, ".{patch}"))?;
        self.prerelease.iter().try_for_each(|prerelease| write!(f, "-{prerelease}"))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("v1.34.3-k3s1", Some("1.34.3"))]
    #[case("v1.34.3+k3s1", Some("1.34.3"))]
    #[case("v1.37.0-rc.1@sha256:ab", Some("1.37.0-rc.1"))]
    #[case("v1.34", None)]
    #[case("latest", None)]
    fn a_build_names_its_release(#[case] build: &str, #[case] release: Option<&str>) {
        assert_eq!(Version::of_build(build).map(|version| version.to_string()).as_deref(), release);
    }

    #[rstest]
    fn a_flag_that_names_no_usable_version_is_refused(
        #[values("1.28", "1.3", "1", "", "latest", "1.34.3.1", "1.35-rc.1", "1.35.0-rc./../x")] text: &str,
    ) {
        assert!(matches!(Version::of_flag(text), Err(Error::Input(message)) if message.contains(text)));
    }
}
