//! What the URL of a request asks for.

use std::fmt;

use crate::{Context, Result};

/// A kind as URLs name it, in any version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupResource {
    /// Empty for the core group.
    pub group: String,
    pub plural: String,
}

impl GroupResource {
    pub fn new(group: &str, plural: &str) -> Self {
        Self { group: group.to_owned(), plural: plural.to_owned() }
    }
}

impl fmt::Display for GroupResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.plural, if self.group.is_empty() { "" } else { "." }, self.group)
    }
}

pub(super) struct Target {
    pub resource: GroupResource,
    /// Whether the path goes on to name one object.
    pub is_named: bool,
}

impl Target {
    /// `None` for discovery and the like.
    pub fn of(path: &str) -> Option<Self> {
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (plural, is_named) = match rest {
            ["namespaces", _, "status" | "finalize"] => ("namespaces", true),
            ["namespaces", _, plural, name @ ..] | [plural, name @ ..] => (*plural, !name.is_empty()),
            [] => return None,
        };
        Some(Self { resource: GroupResource::new(group, plural), is_named })
    }
}

/// The parameters of a URL.
pub(super) struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &http::Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    /// Reads a boolean as the API server does.
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| value != "0" && !value.eq_ignore_ascii_case("false"))
    }

    /// With none, the caller asks for the most recent data. With zero, it accepts any.
    pub fn resource_version(&self) -> Option<u64> {
        self.get("resourceVersion")?.parse().ok()
    }

    /// Whether a watch begins with an event for each object that exists, as a streaming list does.
    pub fn has_initial_events(&self) -> bool {
        match self.get("sendInitialEvents") {
            Some(_) => self.is_on("sendInitialEvents"),
            None => self.resource_version().is_none_or(|version| version == 0),
        }
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|(key, _)| !names.contains(&key.as_str()));
        self
    }

    pub fn with(self, name: &str, value: impl ToString) -> Self {
        let mut query = self.without(&[name]);
        query.0.push((name.to_owned(), value.to_string()));
        query
    }

    /// The path of `uri`, with these parameters.
    pub fn on(&self, uri: &http::Uri) -> Result<http::Uri> {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        format!("{}?{query}", uri.path()).parse().context("cannot rewrite a request")
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("/api/v1/namespaces/a/secrets/b", Some(("secrets", true)))]
    #[case("/api/v1/namespaces/a", Some(("namespaces", true)))]
    #[case("/apis/apps/v1/namespaces/a/deployments", Some(("deployments.apps", false)))]
    #[case("/apis/a.b/v1/routes/c/status", Some(("routes.a.b", true)))]
    #[case("/apis/apps/v1", None)]
    #[case("/version", None)]
    fn a_path_names_its_resource(#[case] path: &str, #[case] expected: Option<(&str, bool)>) {
        let target = Target::of(path).map(|target| (target.resource.to_string(), target.is_named));
        assert_eq!(target, expected.map(|(resource, is_named)| (resource.to_owned(), is_named)));
    }

    #[rstest]
    #[case("watch=1", true, true)]
    #[case("watch=True&resourceVersion=0", true, true)]
    #[case("watch=true&resourceVersion=7", true, false)]
    #[case("watch=true&resourceVersion=7&sendInitialEvents=true", true, true)]
    #[case("watch=true&sendInitialEvents=false", true, false)]
    #[case("watch=False&resourceVersion=7", false, false)]
    fn a_watch_may_begin_with_what_exists(#[case] query: &str, #[case] is_watch: bool, #[case] has_initial: bool) {
        let query = Query::of(&format!("/pods?{query}").parse().unwrap());
        assert_eq!((query.is_on("watch"), query.has_initial_events()), (is_watch, has_initial));
    }
}
