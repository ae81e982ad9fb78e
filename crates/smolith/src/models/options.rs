//! An [`ApiModel`] from a JSON object, for Python and for config files.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::ApiModel;
use crate::{Error, Json, Result};

const NAMES: &str = "model, api_base, api_key, api_version, aws, headers, query, body, timeout, retries, \
                     retry_delay, requests_per_minute";

impl ApiModel {
    /// Builds a model from an object with `model` (`provider/id`) and any of `api_base`, `api_key`,
    /// `api_version`, `headers`, `query`, `body`, `timeout` and `retry_delay` (seconds), `retries`,
    /// `requests_per_minute` and `aws` (`region`, `profile`, `access_key_id`, `secret_access_key`,
    /// `session_token`). Null means unset. A missing key is reported by the first request.
    #[doc(hidden)]
    pub fn from_options(options: Json) -> Result<Self> {
        let name = options["model"].as_str();
        let mut builder = Self::builder(name.ok_or_else(|| Error::config("name a model, as provider/id"))?);
        for (name, value) in options.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            match name.as_str() {
                "model" => {}
                "api_base" => builder.api_base = read(name, value, "text")?,
                "api_key" => builder.api_key = read(name, value, "text")?,
                "api_version" => builder.api_version = read(name, value, "text")?,
                "aws" => builder.aws = read(name, value, "a table of region, profile and keys")?,
                "headers" => builder.headers = pairs(name, value)?,
                "query" => builder.query = pairs(name, value)?,
                "body" => builder.body = read(name, value, "a table")?,
                "timeout" => builder.timeout = seconds(name, value)?,
                "retries" => builder.retries = read(name, value, "a whole number, 0 or more")?,
                "retry_delay" => builder.retry_delay = seconds(name, value)?,
                "requests_per_minute" => builder.requests_per_minute = read(name, value, "a number")?,
                _ => return Err(Error::config(format!("unknown model option {name:?}; use one of {NAMES}"))),
            }
        }
        builder.build_without_key_check()
    }
}

/// Serde's own message would quote the value, which may be a key.
fn read<T: DeserializeOwned>(name: &str, value: &Json, expected: &str) -> Result<T> {
    T::deserialize(value).map_err(|_| Error::config(format!("the model option {name} must be {expected}")))
}

fn pairs(name: &str, value: &Json) -> Result<Vec<(String, String)>> {
    Ok(read::<BTreeMap<_, _>>(name, value, "a table of texts")?.into_iter().collect())
}

fn seconds(name: &str, value: &Json) -> Result<Duration> {
    Duration::try_from_secs_f64(read(name, value, "a number of seconds")?)
        .map_err(|_| Error::config(format!("the model option {name} must be 0 seconds or more")))
}
