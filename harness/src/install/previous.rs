//! Refuses a previous release that would only test the current one against itself.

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
        // A command may install anything, and an image's file may hold anything.
        let is_known =
            !self.steps.iter().any(Step::is_opaque) && self.release.image_files == current.release.image_files;
        if is_known && self.objects == current.objects && self.programs().eq(current.programs()) {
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

    /// An image that the user has built for `current`, and that a controller of this release would run.
    fn image_of<'a>(&self, current: &'a Self) -> Option<&'a String> {
        let from_image =
            self.controllers.iter().filter(|it| it.process.as_ref().is_none_or(ControllerProcess::is_image));
        let pods = from_image.filter_map(|controller| template_of(controller, &self.objects));
        let run = Vec::from_iter(pods.flat_map(containers).map(|container| container.text("/image")));
        let mut built = current.release.images.iter().chain(current.saved_images.iter().flat_map(|saved| &saved.names));
        built.find(|image| run.contains(&image.as_str()) && !self.release.images.contains(image))
    }
}
