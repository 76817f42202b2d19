//! The limits that the real APIs put on a request's images.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, ImageReader};
use serde_json::Value;

use super::{Protocol, Recorded, Vendor};

const MB: usize = 1_000_000;

/// An image as a request carries it.
#[derive(Clone, Debug)]
pub struct SentImage {
    pub media_type: String,
    pub bytes: Vec<u8>,
    /// Zero if its header cannot be read, which this server lets pass.
    pub size: (u32, u32),
}

impl Recorded {
    /// In order, in any protocol.
    pub fn images(&self) -> Vec<SentImage> {
        let mut images = Vec::new();
        collect(&self.json(), &mut images);
        images
    }
}

fn collect(value: &Value, images: &mut Vec<SentImage>) {
    let url = value["image_url"]["url"].as_str().or(value["image_url"].as_str());
    let in_url = url.and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    let in_source = value["source"]["media_type"].as_str().zip(value["source"]["data"].as_str());
    if let Some((media_type, data)) = in_url.or(in_source) {
        let bytes = BASE64_STANDARD.decode(data).expect("an image is in base64");
        let reader = ImageReader::new(Cursor::new(&bytes)).with_guessed_format();
        let size = reader.ok().and_then(|reader| reader.into_dimensions().ok()).unwrap_or_default();
        return images.push(SentImage { media_type: media_type.into(), bytes, size });
    }
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    for child in fields.chain(value.as_array().into_iter().flatten()) {
        collect(child, images);
    }
}

pub(super) fn check(protocol: Protocol, vendor: Vendor, request: &Recorded) -> Result<(), String> {
    let images = request.images();
    let count = images.len();
    let (most, request_bytes, image_bytes, longest_side) = match (protocol, vendor) {
        (Protocol::Anthropic, _) => (100, 32 * MB, 5 << 20, if count > 20 { 2000 } else { 8000 }),
        (_, Vendor::DeepSeek) => (600, 48 << 20, 32 << 20, if count > 14 { 4096 } else { 8192 }),
        (_, Vendor::Gemini) => (3000, 20 * MB, 7 * MB, u32::MAX),
        (_, Vendor::Mistral) => (8, usize::MAX, 10 * MB, u32::MAX),
        (_, Vendor::Groq) => (5, 4 * MB, 4 * MB, u32::MAX),
        _ => (1500, 50 * MB, 20 * MB, u32::MAX),
    };
    if count > most {
        return Err(format!("too many images: {count} > {most}"));
    }
    if request.body.len() > request_bytes {
        return Err(format!("a request with images exceeds {request_bytes} bytes"));
    }
    for SentImage { media_type, bytes, size: (width, height) } in images {
        let format = image::guess_format(&bytes).ok();
        let patches = u64::from(width.div_ceil(32)) * u64::from(height.div_ceil(32));
        let problem = if format != ImageFormat::from_mime_type(&media_type) {
            "is not of its stated type"
        } else if vendor == Vendor::Gemini && format == Some(ImageFormat::Gif) {
            "is a GIF"
        } else if bytes.len().div_ceil(3) * 4 > image_bytes {
            "exceeds the maximum size"
        } else if width.max(height) > longest_side {
            "exceeds the maximum dimensions"
        } else if protocol == Protocol::Responses && patches > 30_000 {
            "exceeds 30000 patches"
        } else {
            continue;
        };
        return Err(format!("an image {problem}"));
    }
    Ok(())
}
