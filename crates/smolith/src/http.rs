//! The starting point of every HTTP client.

/// A client builder that uses the system's proxies and certificates.
pub fn client() -> reqwest::ClientBuilder {
    // An error only means that the program chose a provider of its own, which serves as well.
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().user_agent(concat!("smolith/", env!("CARGO_PKG_VERSION")))
}
