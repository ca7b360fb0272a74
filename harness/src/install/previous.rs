//! Refuses a previous release that would only test the current one against itself.

use std::collections::BTreeSet;

use super::Prepared;
use super::images::template_of;
use super::step::Step;
use crate::cluster::ControllerProcess;
use crate::kube::object::{Object, containers};
use crate::{Error, Result};

impl Prepared {
    /// Checks a previous release against `current`, the release under test.
    pub fn check_differs_from(&self, current: &Self) -> Result<()> {
        let title = self.title();
        if let Some(image) = self.release.checkout.as_ref().and_then(|_| self.image_of(current)) {
            return Err(Error::Input(format!(
                "the previous release, {title}, would run {image}, which is the image under test; \
                 under `previous`, give it an `install` that names its own image"
            )));
        }
        let mut own = self.saved_images.iter().flat_map(|saved| &saved.names);
        let is_other_file = self.release.image_files != current.release.image_files;
        if let Some(image) = own.find(|name| is_other_file && current.controller_images().contains(name.as_str())) {
            return Err(Error::Input(format!(
                "the previous release, {title}, has a file for the image {image}, which the release under test runs; \
                 give the two images different tags"
            )));
        }
        // A command may install anything, and an image's file may hold anything.
        let is_known =
            !self.steps.iter().any(Step::is_opaque) && self.release.image_files == current.release.image_files;
        // A bundle gets new certificates each time that it is rendered.
        let install = |prepared: &Self| format!("{:?}", prepared.release.install);
        let installs_the_same = self.objects == current.objects || install(self) == install(current);
        if is_known && installs_the_same && self.programs().eq(current.programs()) {
            return Err(Error::Input(format!(
                "the previous release, {title}, is identical to the release under test: \
                 it installs the same objects and runs the same programs"
            )));
        }
        Ok(())
    }

    fn programs(&self) -> impl Iterator<Item = &ControllerProcess> {
        self.controllers.iter().filter_map(|controller| controller.process.as_ref()).filter(|it| !it.is_image())
    }

    fn controller_images(&self) -> BTreeSet<&str> {
        let from_image =
            self.controllers.iter().filter(|it| it.process.as_ref().is_none_or(ControllerProcess::is_image));
        let pods = from_image.filter_map(|controller| template_of(controller, &self.objects));
        pods.flat_map(containers).map(|container| container.text("/image")).collect()
    }

    /// An image of `current` that a controller of this release would run: one that the user has built, or any if this
    /// release runs nothing of its own.
    fn image_of(&self, current: &Self) -> Option<&str> {
        let run = self.controller_images();
        let has_nothing_own = self.programs().next().is_none() && run.is_subset(&current.controller_images());
        let built = current.release.images.iter().chain(current.saved_images.iter().flat_map(|saved| &saved.names));
        let built = Vec::from_iter(built.filter(|image| !self.release.images.contains(image)).map(String::as_str));
        run.into_iter().find(|image| has_nothing_own || built.contains(image))
    }
}
