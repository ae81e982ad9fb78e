use std::fs;
use std::path::Path;

use smolith_core::{ErrorKind, Json};

use super::*;

/// How far the scores are from those of transformers, as a share of their size.
async fn distance_from_transformers(model: &LocalModel, family: &str) -> f32 {
    let expected = fs::read(fixture(&format!("{family}.expected.json"))).unwrap();
    let expected: Json = serde_json::from_slice(&expected).unwrap();
    let (tokens, scores) = model.scores(expected["text"].as_str().unwrap()).await.unwrap();
    assert_eq!(Json::from(tokens.as_slice()), expected["tokens"]);
    let theirs: Vec<f32> = serde_json::from_value(expected["last_scores"].clone()).unwrap();
    let ours = &scores[scores.len() / tokens.len() * (tokens.len() - 1)..];
    assert_eq!(ours.len(), theirs.len());
    let distance: f32 = ours.iter().zip(&theirs).map(|(a, b)| (a - b).powi(2)).sum();
    (distance / theirs.iter().map(|b| b * b).sum::<f32>()).sqrt()
}

fn copy_of(family: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    for file in fs::read_dir(fixture(family)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

fn edit(path: &Path, change: impl Fn(String) -> String) {
    fs::write(path, change(fs::read_to_string(path).unwrap())).unwrap();
}

async fn assert_refused(path: &Path, cause: &str) {
    let error = failure(&LocalModel::new(path.to_str().unwrap()), &question("Hi")).await;
    let message = error.to_string();
    assert!(
        error.kind() == ErrorKind::Config && message.contains(cause) && !message.contains('\n'),
        "{message}"
    );
}

#[tokio::test]
async fn qwen_scores_match_transformers() {
    for family in ["qwen2", "qwen3"] {
        for suffix in ["", ".gguf"] {
            let model = LocalModel::new(fixture(&format!("{family}{suffix}")));
            let distance = distance_from_transformers(&model, family).await;
            assert!(distance < 0.03, "{family}{suffix}: {distance}");
        }
    }
}

#[tokio::test]
async fn files_saved_on_windows_read_the_same() {
    let copy = copy_of("qwen2");
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"] {
        edit(&copy.path().join(name), |text| format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    let answer = async |path: &str| ask(&LocalModel::new(path).max_tokens(8), &question("Hi")).await;
    assert_eq!(answer(copy.path().to_str().unwrap()).await, answer(&fixture("qwen2")).await);
}

#[tokio::test]
async fn unfit_folders_are_refused_with_the_cause() {
    let cases = [
        ("config.json", "\"qwen2\"", "\"gemma\"", "`gemma`"),
        ("config.json", "\"default\"", "\"yarn\"", "RoPE scaling"),
        ("config.json", "\"intermediate_size\": 32", "\"intermediate_size\": 64", "ffn_gate"),
        ("config.json", "\"num_hidden_layers\": 2", "\"num_hidden_layers\": 1", "blk.1."),
        ("config.json", "\"num_attention_heads\": 2", "\"num_attention_heads\": 0", "multiples of 32"),
        ("config.json", "{", "", "config.json"),
        ("chat_template.jinja", "endif", "", "chat template"),
        ("tokenizer.json", "\"BPE\"", "\"Other\"", "tokenizer"),
    ];
    for (name, from, to, cause) in cases {
        let copy = copy_of("qwen2");
        edit(&copy.path().join(name), |text| text.replace(from, to));
        assert_refused(copy.path(), cause).await;
    }
    for (name, cause) in
        [("model.safetensors", "no model.safetensors"), ("chat_template.jinja", "no chat template")]
    {
        let copy = copy_of("qwen2");
        fs::remove_file(copy.path().join(name)).unwrap();
        assert_refused(copy.path(), cause).await;
    }
}

#[tokio::test]
async fn damaged_or_missing_files_are_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("model.gguf"), fs::read(fixture("qwen2.gguf")).unwrap());
    assert_refused(&path, "no such file").await;
    for (length, cause) in [(0, "not a GGUF"), (300, "download it again"), (whole.len() - 500, "cut short")] {
        fs::write(&path, &whole[..length]).unwrap();
        assert_refused(&path, cause).await;
    }
}

#[tokio::test]
async fn weights_saved_again_are_quantized_again() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.gguf");
    let mut bytes = fs::read(fixture("qwen2.gguf")).unwrap();
    let scores = async |bytes: &[u8], seconds| {
        fs::write(&path, bytes).unwrap();
        let file = fs::File::options().write(true).open(&path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
        LocalModel::new(path.to_str().unwrap()).scores("Hi").await.unwrap()
    };
    let before = scores(&bytes, 1).await;
    // This stretch lies within the last layer's matrices.
    let end = bytes.len() - 2000;
    bytes[end - 1000..end].fill(0);
    assert_ne!(scores(&bytes, 2).await, before);
}
