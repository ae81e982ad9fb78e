//! A downloaded file as text.

use encoding_rs::{Encoding, UTF_8};
use reqwest::Url;

use super::{html, pdf};
use crate::ToolError;

/// Both converters recurse once for each level of nesting.
const STACK_BYTES: usize = 64 << 20;

pub(super) struct Document {
    pub url: Url,
    pub content_type: String,
    pub bytes: Vec<u8>,
}

impl Document {
    pub async fn into_text(self) -> Result<String, ToolError> {
        on_own_thread(move || self.convert()).await.map_err(ToolError::new)?
    }

    fn convert(&self) -> Result<String, ToolError> {
        if self.bytes.starts_with(b"%PDF-") || self.content_type.contains("/pdf") {
            return pdf::text(&self.bytes);
        }
        let declared = charset(&self.content_type);
        let looks_like_html = self.content_type.is_empty() && self.bytes.trim_ascii_start().starts_with(b"<");
        if self.content_type.contains("html") || looks_like_html {
            let encoding = declared.or_else(|| html::declared_encoding(&self.bytes)).unwrap_or(UTF_8);
            return html::to_markdown(&encoding.decode(&self.bytes).0, &self.url);
        }
        let (text, ..) = declared.unwrap_or(UTF_8).decode(&self.bytes);
        let is_media = ["image/", "audio/", "video/"].iter().any(|kind| self.content_type.starts_with(kind));
        if text.contains('\0') || (is_media && !self.content_type.contains("xml")) {
            let kind = &self.content_type;
            return Err(ToolError::new(format!(
                "this is a binary file ({kind}): only HTML, PDF and text can be read"
            )));
        }
        Ok(text.into_owned())
    }
}

/// Runs a converter on a large stack. The thread also contains the PDF library's panics on damaged files.
pub(crate) async fn on_own_thread<T: Send + 'static>(
    convert: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (done, converted) = tokio::sync::oneshot::channel();
    let thread =
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || drop(done.send(convert())));
    thread.map_err(|error| error.to_string())?;
    converted.await.map_err(|_| "the file is damaged and cannot be read".to_owned())
}

/// The encoding that a lower-case `Content-Type` names.
pub(super) fn charset(content_type: &str) -> Option<&'static Encoding> {
    let label = content_type.split_once("charset=")?.1.split(';').next()?;
    Encoding::for_label(label.trim_matches([' ', '"', '\'']).as_bytes())
}
