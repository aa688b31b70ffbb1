//! What a component's objects get when they are written, and a revision holds beside them.
//!
//! Version 0.1 had no supplements. Inside the objects, supplements would have changed the id of every plan
//! that waits, and upgraded every release.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Component;
use crate::base::{add_once, yaml};
use crate::model::ocm::ImageFixes;
use crate::object::{DesiredObject, Kind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Supplements {
    /// The digest that OCM verified, if Flux pulls the chart by it and the source has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart_digest: Option<String>,
    #[serde(skip_serializing_if = "ImageFixes::is_empty")]
    pub images: ImageFixes,
}

impl Component {
    /// The component's source or release, with the supplements.
    pub(crate) fn supplemented(&self, object: &DesiredObject) -> DesiredObject {
        let Some(Supplements { chart_digest, images }) = &self.supplements else {
            return object.clone();
        };
        match (object.target().kind, chart_digest) {
            (Kind::OCI_REPOSITORY, Some(digest)) => {
                let value = Value::from(digest.as_str());
                object
                    .extended(digest, move |source| source["spec"]["ref"]["digest"] = value.clone())
            }
            (kind, _) if kind.is_release() && !images.is_empty() => {
                let images = images.clone();
                object.amended(images.digest().bytes(), move |release| images.add_to(release))
            }
            _ => object.clone(),
        }
    }

    /// The component's `object` and its `successor` in `next`, in the form in which the two compare.
    pub(crate) fn beside(
        &self,
        object: &DesiredObject,
        (next, successor): (&Self, &DesiredObject),
    ) -> (DesiredObject, DesiredObject) {
        let are_compared = match (&self.supplements, &next.supplements) {
            (Some(own), Some(others)) => own != others,
            (None, Some(others)) => object != successor && others.are_in(object, successor),
            (_, None) => false,
        };
        if !are_compared {
            return (object.clone(), successor.clone());
        }
        (self.supplemented(object), next.supplemented(successor))
    }
}

impl Supplements {
    /// Whether `object` contains supplements that `successor` lacks, as after a read from the cluster.
    fn are_in(&self, object: &DesiredObject, successor: &DesiredObject) -> bool {
        let has_some = |object: &DesiredObject| {
            let object = object.value();
            object["spec"]["ref"]["digest"].is_string() || self.images.are_in(&object)
        };
        has_some(object) && !has_some(successor)
    }
}

impl ImageFixes {
    /// Whether a HelmRelease or an Application has one of these blanks, or any such post-renderer.
    fn are_in(&self, release: &Value) -> bool {
        let mut renderers = release["spec"]["postRenderers"].as_array().into_iter().flatten();
        renderers.any(Self::is_post_renderer) || self.has_blank_in(&helm_values(release))
    }

    /// Adds the fixes to a HelmRelease or an Application.
    pub(crate) fn add_to(&self, release: &mut Value) {
        if let Some(text) = release.pointer_mut("/spec/source/helm/values")
            && let Some(Ok(mut values)) = text.as_str().map(yaml::parse)
        {
            self.add_blanks_to(&mut values);
            *text = yaml::to_string(&values).into();
        }
        let Some(values) = release.pointer_mut("/spec/values") else { return };
        self.add_blanks_to(values);
        // Our post-renderer goes last, and so changes no image that the user's post-renderers rewrite.
        if let Some(own) = self.post_renderer() {
            add_once(&mut release["spec"]["postRenderers"], own);
        }
    }
}

/// The Helm values of a HelmRelease or an Application.
pub(crate) fn helm_values(release: &Value) -> Cow<'_, Value> {
    match release.pointer("/spec/source/helm/values").and_then(Value::as_str) {
        Some(text) => Cow::Owned(yaml::parse(text).unwrap_or_default()),
        None => Cow::Borrowed(&release["spec"]["values"]),
    }
}
