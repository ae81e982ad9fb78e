//! What Bedrock needs beyond JSON: a region, signed requests, and a binary stream.

pub(super) mod frames;
mod host;

use futures_util::FutureExt;
use reqsign_aws_v4::{
    Credential, DefaultCredentialProvider, PercentEncodingMode, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqwest::header::HeaderValue;

use super::builder::AwsOptions;
use super::fault::{Cause, Fault};
use super::providers::Env;

/// The region from the options, the model's ARN, the environment or the AWS config file.
pub(super) fn region(options: &AwsOptions, id: &str, env: Env) -> Option<String> {
    let in_arn = || Some(id.strip_prefix("arn:")?.split(':').nth(2)?.to_owned());
    let variables = ["AWS_REGION", "AWS_DEFAULT_REGION", "AWS_REGION_NAME"];
    let in_file = || {
        let config = options.profile.iter().fold(SharedConfig::new(), SharedConfig::with_profile);
        // Files are read in place, so the future is ready at once.
        Some(config.load(&host::context()).now_or_never()?.ok()?.region()?.to_owned())
    };
    options.region.clone().or_else(in_arn).or_else(|| variables.into_iter().find_map(env)).or_else(in_file)
}

/// Signs with SigV4, by the keys given or else by the usual chain of sources.
pub(super) struct Signer(reqsign_core::Signer<Credential>);

impl Signer {
    pub fn new(options: &AwsOptions, region: &str) -> Self {
        let method =
            RequestSigner::new("bedrock", region).with_percent_encoding_mode(PercentEncodingMode::Double);
        if let (Some(id), Some(secret)) = (&options.access_key_id, &options.secret_access_key) {
            let keys = StaticCredentialProvider::new(id, secret);
            let keys = options.session_token.iter().fold(keys, |keys, token| keys.with_session_token(token));
            return Self(reqsign_core::Signer::new(host::context(), keys, method));
        }
        let chain = DefaultCredentialProvider::builder();
        // As in AWS's own tools, a profile named in code wins over keys in the environment.
        let chain = options.profile.iter().fold(chain, |chain, profile| chain.with_profile(profile).no_env());
        Self(reqsign_core::Signer::new(host::context(), chain.build(), method))
    }

    pub async fn sign(&self, mut request: reqwest::Request) -> Result<reqwest::Request, Fault> {
        let body = request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default();
        let digest = reqsign_core::hash::hex_sha256(&host::Host, body).map_err(unsigned)?;
        let (mut parts, ()) =
            http::Request::post(request.url().as_str()).body(()).map_err(unsigned)?.into_parts();
        parts.headers = std::mem::take(request.headers_mut());
        parts.headers.insert("x-amz-content-sha256", HeaderValue::try_from(digest).map_err(unsigned)?);
        self.0.sign(&mut parts, None).await.map_err(unsigned)?;
        *request.headers_mut() = parts.headers;
        Ok(request)
    }
}

fn unsigned(error: impl std::fmt::Display) -> Fault {
    let sources = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
    Fault::new(Cause::Key, format!("no usable AWS credentials: {error}; set {sources}"))
}
