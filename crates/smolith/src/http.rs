//! The starting point of every HTTP client.

/// A client builder that uses the system's proxies and certificates.
pub fn client() -> reqwest::ClientBuilder {
    // An error only means that the program chose a provider of its own, which serves as well.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds without cmake")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().user_agent(concat!("smolith/", env!("CARGO_PKG_VERSION")))
}

/// Follows redirects only within an origin: another must see neither the keys nor the body.
pub(crate) fn within_origin() -> reqwest::redirect::Policy {
    reqwest::redirect::Policy::custom(|redirect| match redirect.previous() {
        [first, rest @ ..] if rest.len() < 5 && first.origin() == redirect.url().origin() => {
            redirect.follow()
        }
        _ => redirect.stop(),
    })
}

/// The innermost cause of an error, which names the trouble and, unlike the outer ones, not the URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
