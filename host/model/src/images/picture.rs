//! One image as it is sent: its own bytes where they fit, or else a smaller copy.

use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
use image::imageops::{self, FilterType};
use image::{
    DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Rgb, RgbImage,
};

use super::Reason;
use super::limits::{FEWEST_BYTES, Fit};

/// The most memory that an image's pixels may take. 8,000 by 8,000 with transparency fit.
const DECODED_BYTES: u64 = 256 << 20;
/// The most working memory for the finer way of scaling, which needs 16 bytes a pixel.
const SCALING_BYTES: u64 = 128 << 20;
const JPEG_QUALITY: u8 = 85;

/// What an image's first bytes say of it.
#[derive(Clone, Copy)]
pub(super) struct Outline {
    format: ImageFormat,
    /// In base64.
    bytes: usize,
    /// Zero where the header cannot be read. The server may still make something of it.
    size: (u32, u32),
}

pub(crate) struct Picture {
    pub media_type: &'static str,
    pub base64: String,
    /// Tells the model how this differs from the original.
    pub note: Option<String>,
    pub(super) size: (u32, u32),
    pub(super) is_scaled: bool,
}

impl Outline {
    pub(super) fn of(bytes: &[u8]) -> Result<Self, Reason> {
        let format = image::guess_format(bytes).ok().filter(ImageFormat::reading_enabled);
        let format = format.ok_or(Reason::Damaged)?;
        let size = ImageReader::with_format(Cursor::new(bytes), format).into_dimensions();
        Ok(Self { format, bytes: in_base64(bytes.len()), size: size.unwrap_or_default() })
    }

    pub(super) fn fits(&self, fit: &Fit) -> bool {
        let is_readable = self.size != (0, 0);
        self.bytes <= fit.bytes
            && scale(self.size, fit) >= 1.0
            && (fit.formats.contains(&self.format) || !is_readable)
    }

    /// The most bytes that it will take under this fit, or under one that only allows fewer.
    pub(super) fn weight(&self, fit: &Fit) -> usize {
        match self.fits(fit) {
            true => self.bytes,
            false => (2 * self.bytes).max(FEWEST_BYTES).min(fit.bytes),
        }
    }
}

impl Picture {
    /// Slow unless the outline fits, and so not for the runtime's workers.
    pub(super) fn new(bytes: &[u8], outline: Outline, fit: &Fit) -> Result<Self, Reason> {
        if outline.fits(fit) {
            return Ok(Self::encoded(bytes, outline.format, outline.size));
        }
        let original = opaque(decode(bytes)?);
        let (width, height) = original.dimensions();
        let mut factor = scale((width, height), fit).min(1.0);
        let mut is_lossless = outline.format != ImageFormat::Jpeg;
        let mut picture = loop {
            let size = [width, height].map(|side| ((f64::from(side) * factor) as u32).max(1));
            let smaller = (factor < 1.0).then(|| resize(&original, size[0], size[1]));
            let pixels = smaller.as_ref().unwrap_or(&original);
            let mut picture = Self::of_pixels(pixels, is_lossless)?;
            if is_lossless && picture.base64.len() > fit.bytes {
                is_lossless = false;
                picture = Self::of_pixels(pixels, is_lossless)?;
            }
            if picture.base64.len() <= fit.bytes {
                break picture;
            }
            factor *= 0.9 * (fit.bytes as f64 / picture.base64.len() as f64).sqrt();
        };
        picture.is_scaled = factor < 1.0;
        if picture.is_scaled {
            let (to_width, to_height) = picture.size;
            picture.note =
                Some(format!("[Scaled down from {width}x{height} to {to_width}x{to_height}.]"));
        } else if outline.format == ImageFormat::Gif {
            picture.note = Some("[The first frame of a GIF.]".into());
        }
        Ok(picture)
    }

    pub(super) fn fits(&self, fit: &Fit) -> bool {
        self.base64.len() <= fit.bytes && scale(self.size, fit) >= 1.0
    }

    fn of_pixels(pixels: &RgbImage, is_lossless: bool) -> Result<Self, Reason> {
        let mut bytes = Vec::new();
        let (format, written) = match is_lossless {
            true => (ImageFormat::Png, pixels.write_with_encoder(PngEncoder::new(&mut bytes))),
            false => {
                let encoder = JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY);
                (ImageFormat::Jpeg, pixels.write_with_encoder(encoder))
            }
        };
        written.map_err(|_| Reason::Damaged)?;
        Ok(Self::encoded(&bytes, format, pixels.dimensions()))
    }

    fn encoded(bytes: &[u8], format: ImageFormat, size: (u32, u32)) -> Self {
        let base64 = BASE64_STANDARD.encode(bytes);
        Self { media_type: format.to_mime_type(), base64, note: None, size, is_scaled: false }
    }
}

/// The pixels, the right way up: a copy loses the metadata that says how to turn them.
pub(super) fn decode(bytes: &[u8]) -> Result<DynamicImage, Reason> {
    let read = || -> ImageResult<DynamicImage> {
        let mut limits = image::Limits::default();
        limits.max_alloc = Some(DECODED_BYTES);
        let mut reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
        reader.limits(limits.clone());
        let mut decoder = reader.into_decoder()?;
        limits.reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut pixels = DynamicImage::from_decoder(decoder)?;
        pixels.apply_orientation(orientation);
        Ok(pixels)
    };
    read().map_err(|error| match error {
        ImageError::Limits(_) => Reason::Vast,
        _ => Reason::Damaged,
    })
}

/// Lays the pixels on white, or on black if most of what shows is light and would vanish on white.
fn opaque(pixels: DynamicImage) -> RgbImage {
    if !pixels.color().has_alpha() {
        return pixels.into_rgb8();
    }
    let pixels = pixels.into_rgba8();
    let lightness = |[_, green, _, alpha]: [u8; 4]| (i64::from(green) - 192) * i64::from(alpha);
    let is_light = pixels.pixels().map(|pixel| lightness(pixel.0)).sum::<i64>() > 0;
    let ground = if is_light { 0 } else { 255 };
    RgbImage::from_fn(pixels.width(), pixels.height(), |x, y| {
        let [red, green, blue, alpha] = pixels.get_pixel(x, y).0.map(u32::from);
        Rgb([red, green, blue].map(|own| ((own * alpha + ground * (255 - alpha)) / 255) as u8))
    })
}

fn resize(pixels: &RgbImage, width: u32, height: u32) -> RgbImage {
    match u64::from(pixels.width()) * u64::from(height) * 16 <= SCALING_BYTES {
        true => imageops::resize(pixels, width, height, FilterType::CatmullRom),
        false => imageops::thumbnail(pixels, width, height),
    }
}

/// The largest factor by which an image of this size fits.
fn scale((width, height): (u32, u32), fit: &Fit) -> f64 {
    let by_side = f64::from(fit.side) / f64::from(width.max(height));
    by_side.min((fit.pixels as f64 / (f64::from(width) * f64::from(height))).sqrt())
}

fn in_base64(bytes: usize) -> usize {
    bytes.div_ceil(3) * 4
}
