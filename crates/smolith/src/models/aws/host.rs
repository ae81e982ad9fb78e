//! The files, programs, network and hashes that the credential chain uses.

use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, OsEnv, Result};
use ring::{digest, hmac};

#[derive(Debug)]
pub(super) struct Host;

pub(super) fn context() -> Context {
    Context::new()
        .with_env(OsEnv)
        .with_file_read(Host)
        .with_http_send(Host)
        .with_command_execute(Host)
        .with_crypto(Host)
}

fn failed(error: impl std::error::Error + 'static) -> Error {
    Error::unexpected(crate::http::root_cause(&error))
}

impl FileRead for Host {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        // The chain looks at the source to tell a missing file from an unreadable one.
        std::fs::read(path)
            .map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let client = crate::http::client().timeout(Duration::from_secs(30));
        // Plain HTTP is the machine's own role service: near if it exists, and never behind a proxy.
        let local = request.uri().scheme_str() == Some("http");
        let client = if local { client.no_proxy().connect_timeout(Duration::from_secs(1)) } else { client };
        let request = request.try_into().map_err(failed)?;
        let response = client.build().map_err(failed)?.execute(request).await.map_err(failed)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut whole = http::Response::new(response.bytes().await.map_err(failed)?);
        (*whole.status_mut(), *whole.headers_mut()) = (status, headers);
        Ok(whole)
    }
}

impl CommandExecute for Host {
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        let output = command.args(arguments).kill_on_drop(true).output().await.map_err(failed)?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input).as_ref().try_into().map_err(failed)
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        digest::digest(&digest::SHA256, input).as_ref().try_into().map_err(failed)
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key);
        hmac::sign(&key, input).as_ref().try_into().map_err(failed)
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input).as_ref().try_into().map_err(failed)
    }
}
