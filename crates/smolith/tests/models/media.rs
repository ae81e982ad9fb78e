//! Images, sound and video reach the model in its own form, or a note does.

use std::process::Command;

use smolith::Media;
use smolith::models::{Message, Part, Request, Role};

use crate::wire::{Say, Wire};
use crate::{for_every_provider, for_providers};

const NOTE: &str = "cannot perceive";
/// `bytes`, in base64.
const DATA: &str = "Ynl0ZXM=";

fn showing(mime: &str, data: &[u8]) -> Request {
    let parts = vec![Part::Text("What is this?".into()), Part::Media(Media::new(mime, data.to_vec()))];
    Request::new([Message::new(Role::User, parts)])
}

/// A file made by ffmpeg, or nothing if it is not installed.
fn generated(source: &str, name: &str) -> Option<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    if Command::new("ffmpeg").args(["-v", "error", "-f", "lavfi", "-i", source]).arg(&path).status().is_err()
    {
        return crate::skip::skip("ffmpeg is missing");
    }
    Some(std::fs::read(path).unwrap())
}

#[tokio::test]
async fn media_is_sent_where_it_has_a_place() {
    for_every_provider(async |case| {
        let hears = matches!(case.wire, Wire::Chat | Wire::Gemini | Wire::Bedrock);
        let watches = matches!(case.wire, Wire::Gemini | Wire::Bedrock);
        for (mime, taken) in
            [("image/png", true), ("audio/x-wav", hears), ("video/mp4", watches), ("font/ttf", false)]
        {
            // A broken video keeps ffmpeg busy, so one provider of each format tries it.
            if mime == "video/mp4" && case.wire == Wire::Chat && case.provider != "openai" {
                continue;
            }
            let warnings = case.warnings();
            case.will_say(&Say::text("A cat."));
            case.ask(&case.model(), &showing(mime, b"bytes")).await.unwrap();
            assert_eq!((case.sent().contains(DATA), case.sent().contains(NOTE)), (taken, !taken), "{mime}");
            assert_eq!(case.warnings() - warnings, usize::from(!taken));
        }
    })
    .await;
}

#[tokio::test]
async fn a_model_that_rejects_images_gets_a_note_and_the_user_one_warning() {
    for_every_provider(async |case| {
        let (model, request) = (case.model(), showing("image/png", b"bytes"));
        case.will_fail(500, "image input is not supported");
        for _ in 0..2 {
            case.will_say(&Say::text("I cannot see it."));
            case.ask(&model, &request).await.unwrap();
            assert!(case.sent().contains(NOTE) && !case.sent().contains(DATA));
        }
        assert_eq!((case.warnings(), case.server.bodies().len()), (1, 3));
    })
    .await;
}

#[tokio::test]
async fn one_broken_image_does_not_blind_the_model() {
    for_every_provider(async |case| {
        let model = case.model();
        case.will_fail(400, "Could not process image");
        for data in [&b"broken"[..], b"bytes"] {
            case.will_say(&Say::text("Hm."));
            case.ask(&model, &showing("image/png", data)).await.unwrap();
        }
        assert!(case.sent().contains(DATA));
    })
    .await;
}

#[tokio::test]
async fn other_formats_are_converted_and_video_becomes_frames() {
    let Some(video) = generated("testsrc=duration=4:size=64x48:rate=10", "a.mp4") else { return };
    let sound = generated("sine=duration=0.1", "a.flac").unwrap();
    let image = generated("color=size=8x8:duration=0.01", "a.bmp").unwrap();
    for_providers(
        |provider, _| provider == "openai",
        async |case| {
            for (request, expected, count) in [
                (showing("video/mp4", &video), "data:image/jpeg;base64,/9j/", 8),
                (showing("audio/flac", &sound), "\"data\":\"UklGR", 1),
                (showing("image/bmp", &image), "data:image/png;base64,iVBOR", 1),
            ] {
                case.will_say(&Say::text("A test card."));
                case.ask(&case.model(), &request).await.unwrap();
                assert_eq!(
                    (case.sent().matches(expected).count(), case.warnings()),
                    (count, 0),
                    "{expected}"
                );
            }
        },
    )
    .await;
}

#[tokio::test]
async fn a_video_cannot_name_another_file() {
    let Some(video) = generated("testsrc=duration=1:size=64x48", "a.ts") else { return };
    let private = tempfile::Builder::new().suffix(".ts").tempfile().unwrap();
    std::fs::write(&private, video).unwrap();
    let playlist = format!(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n",
        private.path().display()
    );
    let case = crate::Case::new("openai", Wire::Chat, false).await;
    case.will_say(&Say::text("Nothing."));
    case.ask(&case.model(), &showing("video/mp4", playlist.as_bytes())).await.unwrap();
    assert!(case.sent().contains(NOTE) && !case.sent().contains("base64"));
}
