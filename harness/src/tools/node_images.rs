//! Which image the nodes run.

use crate::config::{ClusterOptions, Provider};
use crate::kube::version::Version;
use crate::{Error, Result};

/// A project's official node images.
pub(crate) struct Catalog {
    repository: &'static str,
    /// What follows the Kubernetes version in a tag.
    suffix: &'static str,
    /// One tag for each minor version.
    tags: &'static [&'static str],
}

/// kind publishes tags again for each of its releases, so these carry digests.
pub(crate) const KIND: Catalog = Catalog {
    repository: "kindest/node",
    suffix: "",
    tags: &[
        "v1.29.14@sha256:8703bd94ee24e51b778d5556ae310c6c0fa67d761fae6379c8e0bb480e6fea29",
        "v1.30.13@sha256:397209b3d947d154f6641f2d0ce8d473732bd91c87d9575ade99049aa33cd648",
        "v1.31.14@sha256:6f86cf509dbb42767b6e79debc3f2c32e4ee01386f0489b3b2be24b0a55aac2b",
        "v1.32.11@sha256:5fc52d52a7b9574015299724bd68f183702956aa4a2116ae75a63cb574b35af8",
        "v1.33.7@sha256:d26ef333bdb2cbe9862a0f7c3803ecc7b4303d8cea8e814b481b09949d353040",
        "v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48",
        "v1.35.0@sha256:452d707d4862f52530247495d180205e029056831160e22870e37e3f6c1ac31f",
        "v1.36.4@sha256:099e049362a1526b2db71494e1947aae99bd16290d7c895f2b7ea312e3cbfaed",
        "v1.37.0@sha256:a1ed56cfb0e7b93589bdf97c8cd566405a265939e3620fc4f5de89adff580ae5",
    ],
};

pub(crate) const K3S_DEFAULT: &str = "rancher/k3s:v1.34.12-k3s1";

pub(crate) const K3S: Catalog = Catalog {
    repository: "rancher/k3s",
    suffix: "-k3s1",
    tags: &[
        "v1.29.15-k3s1",
        "v1.30.14-k3s2",
        "v1.31.14-k3s1",
        "v1.32.13-k3s1",
        "v1.33.13-k3s1",
        "v1.34.12-k3s1",
        "v1.35.9-k3s1",
        "v1.36.5-k3s1",
        "v1.37.2-k3s1",
    ],
};

impl Catalog {
    /// The image that the user's flags ask for, if they ask for one.
    pub fn chosen(&self, options: &ClusterOptions) -> Result<Option<String>> {
        match (&options.node_image, &options.kubernetes_version) {
            (Some(image), _) if image.is_empty() || image.starts_with('-') => {
                Err(Error::Input(format!("--node-image {image:?} is not the name of an image")))
            }
            (Some(image), _) => Ok(Some(image.clone())),
            (None, Some(version)) => self.image(version).map(Some),
            (None, None) => Ok(None),
        }
    }

    fn image(&self, flag: &str) -> Result<String> {
        let wanted = Version::of_flag(flag)?;
        let pinned = self.tags.iter().find(|tag| Version::of_build(tag).is_some_and(|release| wanted.admits(&release)));
        match pinned {
            Some(tag) => Ok(format!("{}:{tag}", self.repository)),
            None if wanted.is_release() => Ok(format!("{}:v{wanted}{}", self.repository, self.suffix)),
            None => Err(Error::Input(format!(
                "no {} image is pinned for Kubernetes {wanted}: give a full version, such as {wanted}.0, or --node-image",
                self.repository
            ))),
        }
    }
}

/// The release that the nodes of a kind or k3s cluster will run, if the flags tell.
pub(crate) fn release(options: &ClusterOptions) -> Result<Option<Version>> {
    let image = match options.provider {
        Provider::Kind => KIND.chosen(options)?,
        _ => K3S.chosen(options)?.or_else(|| Some(K3S_DEFAULT.to_owned())),
    };
    let name = image.as_deref().and_then(|image| image.split('@').next());
    let tag = name.and_then(|name| name.rsplit_once(":v")).map(|(_, tag)| tag);
    // The tag of an image of the user's own may be a version of anything.
    Ok(tag.and_then(Version::of_build).filter(Version::is_supported))
}

/// Fails if `--kubernetes-version` was given and the nodes report another one.
pub(crate) fn check_version(options: &ClusterOptions, served: &str) -> Result<()> {
    let Some(wanted) = &options.kubernetes_version else {
        return Ok(());
    };
    match Version::parse(wanted).zip(Version::of_build(served)) {
        Some((wanted, served)) if wanted.admits(&served) => Ok(()),
        _ => {
            Err(Error::Input(format!("the node image runs Kubernetes {served}, but --kubernetes-version is {wanted}")))
        }
    }
}

#[cfg(test)]
mod tests {
    use assert_matches::assert_matches;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(KIND, "1.33", "kindest/node:v1.33.7@sha256:d26e")]
    #[case(KIND, "v1.34.3", "kindest/node:v1.34.3@sha256:0849")]
    #[case(KIND, "1.29.1", "kindest/node:v1.29.1")]
    #[case(KIND, "1.37", "kindest/node:v1.37.0@sha256:a1ed")]
    #[case(K3S, "1.36", "rancher/k3s:v1.36.5-k3s1")]
    #[case(K3S, "1.34", K3S_DEFAULT)]
    #[case(K3S, "1.30.14", "rancher/k3s:v1.30.14-k3s2")]
    #[case(K3S, "1.34.1", "rancher/k3s:v1.34.1-k3s1")]
    fn picks_by_version(#[case] catalog: Catalog, #[case] version: &str, #[case] expected: &str) {
        let image = catalog.image(version).unwrap();
        // Sixty digits of each digest are left out above.
        let shown = image.len() - if image.contains('@') { 60 } else { 0 };
        assert_eq!(&image[..shown], expected);
    }

    #[rstest]
    #[case("1.99", "is pinned")]
    #[case("1.3", "too old")]
    #[case("latest", "not a Kubernetes version")]
    #[case("1", "not a Kubernetes version")]
    #[case("1.34.3.1", "not a Kubernetes version")]
    fn refuses_other_versions(#[case] version: &str, #[case] cause: &str) {
        assert_matches!(KIND.image(version), Err(Error::Input(message)) if message.contains(cause));
    }

    #[test]
    fn a_node_image_wins_but_must_run_the_version() {
        let options = ClusterOptions {
            node_image: Some("mine:1".into()),
            kubernetes_version: Some("1.34".into()),
            ..Default::default()
        };
        assert_eq!(KIND.chosen(&options).unwrap().unwrap(), "mine:1");
        assert_matches!(check_version(&options, "v1.34.3+k3s1"), Ok(()));
        assert_matches!(check_version(&options, "v1.33.7"), Err(Error::Input(_)));
    }
}
