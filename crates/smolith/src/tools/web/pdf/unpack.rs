//! Decompresses a PDF file within limits. The extractor's own, older lopdf has none, so it gets a plain copy.

use lopdf::{DecompressError, Document, Error, LoadOptions, Object};

const MAX_UNPACKED_MB: usize = 256;
/// For each stream of objects or cross-references. Loading unpacks those, and parsing multiplies their size.
const MAX_INDEX_MB: usize = 16;

/// The file without compression, encryption, images and attachments, or why it cannot be read.
pub(super) fn plain_copy(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let options = LoadOptions { max_decompressed_size: Some(MAX_INDEX_MB << 20), ..LoadOptions::default() };
    let mut document = Document::load_mem_with_options(bytes, options).map_err(|error| error.to_string())?;
    if document.is_encrypted() {
        return Err("it needs a password".to_owned());
    }
    let mut room = MAX_UNPACKED_MB << 20;
    for stream in document.objects.values_mut().filter_map(|object| object.as_stream_mut().ok()) {
        // The extractor would read an image's pixels as drawing commands.
        let is_image =
            stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|kind| kind == b"Image");
        let is_wanted = !is_image && !stream.dict.has_type(b"EmbeddedFile");
        let content = match is_wanted.then(|| stream.get_plain_content_with_limit(room)) {
            Some(Ok(content)) => content,
            Some(Err(Error::Decompress(DecompressError::MemoryLimitExceeded { .. }))) => {
                return Err(format!("it unpacks to more than {MAX_UNPACKED_MB} MiB"));
            }
            _ => Vec::new(),
        };
        room = room.saturating_sub(content.len());
        stream.set_plain_content(content);
    }
    let mut plain = Vec::new();
    document.save_to(&mut plain).map_err(|error| error.to_string())?;
    Ok(plain)
}
