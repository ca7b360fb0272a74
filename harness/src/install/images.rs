//! Gets the images of the releases to where their Pods will run.

use serde_json::Value;

use super::{Installer, Prepared, ResolvedController};
use crate::cluster::local::sandbox;
use crate::config::Release;
use crate::image::{self, SavedImage};
use crate::kube::object::{Object, containers, default_container};
use crate::tools::Tools;
use crate::{Error, Result};

const REMEDY: &str =
    "If you build this image, list it under `operator.images`, or give its controller an `entrypoint` in its place.";

/// The images in the files that a release names. One with no name stands for the image of the first controller.
pub(super) fn read_saved(
    release: &Release,
    controllers: &[ResolvedController],
    objects: &[Value],
) -> Result<Vec<SavedImage>> {
    let mut first_image = controllers.first().and_then(|controller| {
        let pod = template_of(controller, objects)?;
        let wanted = release.controllers.first().and_then(|first| first.container.as_ref());
        let named = wanted.and_then(|name| pod.items("/spec/containers").iter().find(|it| it["name"] == **name));
        Some(named.or(default_container(pod))?.text("/image").to_owned())
    });
    let mut all = Vec::new();
    for path in &release.image_files {
        for mut saved in image::archive::read(path)? {
            if saved.names.is_empty() {
                let cause = "an image has no name, and only one such image can stand for the first controller's";
                saved
                    .names
                    .push(first_image.take().ok_or_else(|| Error::Input(format!("{}: {cause}", path.display())))?);
            }
            all.push(saved);
        }
    }
    Ok(all)
}

pub(super) fn template_of<'o>(controller: &ResolvedController, objects: &'o [Value]) -> Option<&'o Value> {
    objects.iter().find(|object| object.reference() == controller.workload).map(|it| &it["spec"]["template"])
}

/// For the local cluster: gets the images that are known to be needed, before any deadline runs.
pub async fn fetch_images(releases: &[Prepared], tools: &Tools) -> Result<()> {
    let images = tools.images();
    for Prepared { release, saved_images, .. } in releases {
        images.declare(&release.images, saved_images)?;
    }
    let mut needed = Vec::new();
    for Prepared { controllers, objects, .. } in releases {
        let processes = || controllers.iter().filter_map(|it| Some((it.process.as_ref()?, template_of(it, objects)?)));
        for (from_image, pod) in processes().filter(|(process, _)| process.is_image()) {
            let own = processes().filter(|(other, _)| other.workload == from_image.workload && !other.is_image());
            let replaced = Vec::from_iter(own.filter_map(|(other, _)| other.container.as_deref()));
            needed.extend(containers(pod).filter(|container| !replaced.contains(&container.text("/name"))));
        }
    }
    if !needed.is_empty() {
        tools.own_program()?;
        sandbox::check(tools).await?;
    }
    for container in needed {
        images.of_container(container).await.map_err(|error| match error {
            Error::Input(cause) => Error::Input(format!("{cause}\n{REMEDY}")),
            Error::Environment(cause) => Error::Environment(format!("{cause}\n{REMEDY}")),
        })?;
    }
    let objects = releases.iter().flat_map(|prepared| &prepared.objects);
    let jobs = objects.filter_map(|it| {
        if it.is("batch", "Job") { Some(&it["spec"]["template"]) } else { it.is("", "Pod").then_some(it) }
    });
    // The default ServiceAccount seldom may write. A failure is remembered, and the node says so if the Job comes.
    for container in jobs.filter(|pod| !pod.text("/spec/serviceAccountName").is_empty()).flat_map(containers) {
        let _ = images.of_container(container).await;
    }
    Ok(())
}

impl Installer {
    /// Copies the images that the releases list into the cluster's nodes. Returns each one's digest.
    pub async fn load_images(&self, releases: &[Prepared]) -> Result<Vec<(String, String)>> {
        let names = releases.iter().flat_map(|prepared| prepared.release.images.clone());
        let names = Vec::from_iter(std::collections::BTreeSet::from_iter(names));
        let saved = Vec::from_iter(releases.iter().flat_map(|prepared| prepared.saved_images.clone()));
        self.site.cluster.load_images(&names, &saved).await
    }
}
