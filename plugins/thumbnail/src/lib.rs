//! Makes a thumbnail of each picture that is uploaded. An S3 route sends the job.

use std::io::Cursor;
use std::path::Path;

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageDecoder, ImageReader, ImageResult};
use jobwick_sdk::{Context, Error};
use serde::Deserialize;

const LONGEST_SIDE: u32 = 200;

#[derive(Deserialize)]
struct Event {
    records: Vec<Upload>,
}

#[derive(Deserialize)]
struct Upload {
    bucket: String,
    key: String,
}

fn shrink(picture: &[u8]) -> ImageResult<Vec<u8>> {
    let mut decoder =
        ImageReader::new(Cursor::new(picture)).with_guessed_format()?.into_decoder()?;
    let orientation = decoder.orientation()?;
    let mut small = DynamicImage::from_decoder(decoder)?.thumbnail(LONGEST_SIDE, LONGEST_SIDE);
    small.apply_orientation(orientation);
    let mut jpeg = Vec::new();
    small.into_rgb8().write_with_encoder(JpegEncoder::new(&mut jpeg))?;
    Ok(jpeg)
}

/// Returns the thumbnails' keys.
fn thumbnail(cx: &Context, event: Event) -> Result<Vec<String>, Error> {
    let mut made = Vec::new();
    for Upload { bucket, key } in event.records {
        // The whole address finds it, even where `uploads` is only a prefix of the bucket.
        let address = format!("s3://{bucket}/{key}");
        // It may have been removed since its event was sent.
        let Some(picture) = cx.files("uploads").get(&address)? else { continue };
        let jpeg = shrink(&picture)
            .map_err(|error| Error::permanent(format!("{key} is no picture: {error}")))?;
        let target = Path::new(&key).with_extension("jpg").to_string_lossy().into_owned();
        cx.files("thumbnails").put(&target, jpeg)?;
        made.push(target);
    }
    Ok(made)
}

jobwick_sdk::export!(thumbnail);

#[cfg(test)]
mod tests {
    use image::{GenericImageView, ImageFormat};
    use jobwick_sdk::testing::{Harness, Outcome};
    use serde_json::json;

    use super::*;

    #[test]
    fn a_picture_is_shrunk_and_anything_else_fails_for_good() {
        let mut png = Cursor::new(Vec::new());
        DynamicImage::new_rgba8(400, 100).write_to(&mut png, ImageFormat::Png).unwrap();
        let mut harness = Harness::new();
        harness.file("uploads", "in/a.png", png.get_ref()).file("uploads", "b.png", "text");

        let upload = |key| json!({ "bucket": "shop", "key": key });
        let run =
            harness.run(thumbnail, json!({ "records": [upload("in/a.png"), upload("gone.png")] }));
        assert_eq!(run.outcome, Outcome::Ok(json!(["in/a.jpg"])));
        let small = image::load_from_memory(harness.stored("thumbnails", "in/a.jpg").unwrap());
        assert_eq!(small.unwrap().dimensions(), (200, 50));

        let run = harness.run(thumbnail, json!({ "records": [upload("b.png")] }));
        assert!(matches!(run.outcome, Outcome::Permanent(why) if why.contains("no picture")));
    }
}
