//! Converts media that a model cannot take as it is, with the system's ffmpeg.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;

use super::Part;
use crate::Media;

const FRAMES: u32 = 8;
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// The file may come from the sandbox, so formats that refer to other files, such as playlists, are left out.
const FORMATS: &str = "mov,matroska,avi,mpeg,mpegts,flv,asf,ogg,gif,wav,mp3,flac,aac,aiff,bmp_pipe,tiff_pipe,\
                       ppm_pipe,pgm_pipe,ico";

/// The parts that stand for the file, or why there are none.
type Converted = Result<Vec<Part>, String>;

/// Frames spread evenly over a video, after a line that says so.
pub(super) async fn frames(video: &Media) -> Converted {
    let folder = stage(video).await?;
    let probe = ["-show_entries", "format=duration", "-of", "csv=p=0"];
    let seconds = run("ffprobe", folder.path(), &probe).await?.trim().parse::<f64>().ok();
    // A recording that was streamed to disk states no duration.
    let step = seconds.filter(|seconds| *seconds > 0.0).map_or(1.0, |seconds| seconds / f64::from(FRAMES));
    let filter = format!(
        "select='gte(t-start_t,selected_n*{step})',\
         scale='min(768,iw)':'min(768,ih)':force_original_aspect_ratio=decrease"
    );
    let count = FRAMES.to_string();
    let options = ["-vf", &filter, "-fps_mode", "vfr", "-frames:v", &count, "-q:v", "4", "%d.jpg"];
    run("ffmpeg", folder.path(), &options).await?;

    let mut parts = Vec::new();
    while let Ok(frame) = collect(folder.path(), &format!("{}.jpg", parts.len() + 1), "image/jpeg").await {
        parts.push(frame);
    }
    if parts.is_empty() {
        return Err("the video has no frames".into());
    }
    parts.insert(0, Part::Text(format!("[A video, as {} frames {step:.1} seconds apart:]", parts.len())));
    Ok(parts)
}

pub(super) async fn png(image: &Media) -> Converted {
    let folder = stage(image).await?;
    run("ffmpeg", folder.path(), &["-frames:v", "1", "out.png"]).await?;
    Ok(vec![collect(folder.path(), "out.png", "image/png").await?])
}

pub(super) async fn wav(sound: &Media) -> Converted {
    let folder = stage(sound).await?;
    run("ffmpeg", folder.path(), &["-ac", "1", "-ar", "16000", "-t", "3600", "out.wav"]).await?;
    Ok(vec![collect(folder.path(), "out.wav", "audio/wav").await?])
}

/// Writes the input to a file, since many containers cannot be read from a pipe.
async fn stage(media: &Media) -> Result<tempfile::TempDir, String> {
    let failed = |error| format!("it could not be written to a temporary folder ({error})");
    let folder = tempfile::tempdir().map_err(failed)?;
    tokio::fs::write(folder.path().join("input"), media.data()).await.map_err(failed)?;
    Ok(folder)
}

async fn collect(folder: &Path, name: &str, mime: &str) -> Result<Part, String> {
    let data = tokio::fs::read(folder.join(name)).await.map_err(|_| "ffmpeg found nothing in it")?;
    Ok(Part::Media(Media::new(mime, data)))
}

async fn run(program: &str, folder: &Path, options: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    command.args(["-v", "error", "-protocol_whitelist", "file", "-format_whitelist", FORMATS, "-i", "input"]);
    command.args(options).current_dir(folder).stdin(Stdio::null()).kill_on_drop(true);
    match tokio::time::timeout(TIME_LIMIT, command.output()).await {
        Ok(Ok(output)) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Ok(Ok(_)) => Err("ffmpeg could not read it".into()),
        Ok(Err(_)) => Err("install ffmpeg to have it converted".into()),
        Err(_) => Err(format!("ffmpeg did not convert it within {TIME_LIMIT:?}")),
    }
}
