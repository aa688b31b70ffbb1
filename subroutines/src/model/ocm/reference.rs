//! OCI references. Parsing crates fill in `docker.io` and `latest`, which must not reach a source.

/// `[oci://|http://|https://]host[:port]/segment[/segment...][:tag][@digest]`
#[derive(Debug, PartialEq)]
pub(super) struct Reference<'a> {
    /// The host and the repository.
    pub location: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
    pub insecure: bool,
}

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let schemes = ["oci://", "http://", "https://"];
        let rest = schemes.iter().find_map(|scheme| text.strip_prefix(scheme)).unwrap_or(text);
        let (rest, digest) = rest.split_once('@').unwrap_or((rest, ""));
        let digest = Some(digest).filter(|digest| !digest.is_empty());
        let (location, tag) = match rest.rsplit_once(':') {
            Some((location, tag)) if !tag.contains('/') => (location, Some(tag)),
            _ => (rest, None),
        };
        let is_whole = location.contains('/') && !location.split('/').any(str::is_empty);
        let tag = tag.filter(|tag| !tag.is_empty());
        is_whole.then_some(Self { location, tag, digest, insecure: text.starts_with("http://") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_begins_the_tag_only_after_the_last_slash() {
        let parts = |text| Reference::parse(text).map(|r| (r.location, r.tag, r.insecure));
        assert_eq!(parts("http://h:5000/a/b:1@sha256:ab"), Some(("h:5000/a/b", Some("1"), true)));
        assert_eq!(parts("oci://[::1]:5000/a@sha256:ab"), Some(("[::1]:5000/a", None, false)));
        for broken in ["", "chart:1", "h:5000", "h//a", "ftp://h/a"] {
            assert_eq!(parts(broken), None, "{broken}");
        }
    }
}
