//! What the user asked for, read and checked.

mod cluster_options;
mod file;
mod folder;
mod load;
mod manifests;
mod model;
mod release;
mod revision;
mod sample;
mod shapes;
mod source;
mod stand_ins;

use schemars::{Schema, generate::SchemaSettings, transform::RecursiveTransform};

pub use cluster_options::{ClusterOptions, Provider};
pub use folder::kustomization_in;
pub(crate) use load::hash_manifests;
pub(crate) use manifests::parse_rendered;
pub use manifests::read_manifests;
pub use model::*;
pub(crate) use source::{is_label, slug};
pub use stand_ins::plural_of;

/// The JSON Schema of `orphanproof.yaml`.
pub fn schema() -> serde_json::Value {
    // Draft 7 is the newest that the YAML support of common editors reads in full.
    let settings = SchemaSettings::draft07();
    // A field's default is often a blank that loading fills in. Its description has the real one.
    let settings = settings.with_transform(RecursiveTransform(|schema: &mut Schema| _ = schema.remove("default")));
    settings.into_generator().into_root_schema_for::<file::File>().to_value()
}
