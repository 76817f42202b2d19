//! What each API takes of images, and how a request's images share that.

use image::ImageFormat::{self, Gif, Jpeg, Png, WebP};

const MB: usize = 1_000_000;
/// An image is left out rather than made smaller than this, in bytes of base64 or pixels a side.
pub(super) const FEWEST_BYTES: usize = 128 << 10;
pub(super) const SHORTEST_SIDE: u32 = 768;

/// Bytes are counted in base64, as they are sent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    pub count: usize,
    pub request_bytes: usize,
    pub each: Fit,
    /// Above this many images in a request, none may have a side longer than this.
    pub crowded: (usize, u32),
}

/// What one image may be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Fit {
    pub bytes: usize,
    pub side: u32,
    pub pixels: u64,
    /// GIF is listed only where an animated one is taken too.
    pub formats: &'static [ImageFormat],
}

impl Limits {
    /// Local servers decode little besides PNG and JPEG. A refusal teaches the rest.
    pub(crate) const UNKNOWN: Limits = Limits {
        count: 500,
        request_bytes: 32 * MB,
        each: Fit { bytes: 20 * MB, side: 8000, pixels: 30_000_000, formats: &[Png, Jpeg] },
        crowded: (usize::MAX, u32::MAX),
    };

    const HOSTED: Fit = Fit { formats: &[Png, Jpeg, WebP], ..Self::UNKNOWN.each };

    /// The limit on pixels is 30,000 patches of 32 by 32.
    pub(crate) const OPENAI: Limits =
        Limits { count: 1500, request_bytes: 50 * MB, each: Self::HOSTED, ..Self::UNKNOWN };

    pub(crate) const DEEPSEEK: Limits = Limits {
        count: 600,
        request_bytes: 48 << 20,
        each: Fit {
            bytes: 32 << 20,
            side: 8192,
            pixels: u64::MAX,
            formats: &[Png, Jpeg, WebP, Gif],
        },
        crowded: (14, 4096),
    };

    pub(crate) const GEMINI: Limits = Limits {
        count: 3000,
        request_bytes: 20 * MB,
        each: Fit { bytes: 7 * MB, ..Self::HOSTED },
        ..Self::UNKNOWN
    };

    pub(crate) const MISTRAL: Limits =
        Limits { count: 8, each: Fit { bytes: 10 * MB, ..Self::HOSTED }, ..Self::UNKNOWN };

    pub(crate) const GROQ: Limits = Limits { count: 5, request_bytes: 4 * MB, ..Self::UNKNOWN };

    /// Whoever serves it. Some of its hosts take no more than 5 MB an image.
    pub(crate) fn claude(window: Option<u64>) -> Limits {
        Limits {
            count: if window > Some(200_000) { 600 } else { 100 },
            request_bytes: 32 * MB,
            each: Fit { bytes: 5 << 20, side: 8000, ..Self::DEEPSEEK.each },
            crowded: (20, 2000),
        }
    }

    /// The fit of each image in a request that has `count`, before they share its size.
    pub(super) fn fit(&self, count: usize) -> Fit {
        let (many, side) = self.crowded;
        if count > many { Fit { side: side.min(self.each.side), ..self.each } } else { self.each }
    }
}

/// How many of the oldest images must go for the rest to fit in `room`, and the bytes that each of
/// the rest may then have. `sizes` are oldest first. The allowance moves by halves, so that it
/// seldom changes from one request to the next.
pub(super) fn share(sizes: &[usize], room: usize, mut allowance: usize) -> (usize, usize) {
    let total = |allowance: usize| sizes.iter().map(|size| allowance.min(*size)).sum::<usize>();
    while total(allowance) > room && allowance > FEWEST_BYTES {
        allowance = FEWEST_BYTES.max(allowance / 2);
    }
    let mut rest = total(allowance);
    let mut dropped = 0;
    while rest > room {
        rest -= allowance.min(sizes[dropped]);
        dropped += 1;
    }
    (dropped, allowance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn images_shrink_before_any_goes_and_the_oldest_go_first() {
        assert_eq!(share(&[MB, 9 * MB], 6 * MB, 5 * MB), (0, 5 * MB));
        assert_eq!(share(&[MB, 9 * MB, 9 * MB], 6 * MB, 4 * MB), (0, 2 * MB));
        assert_eq!(share(&[MB, MB, 10, MB], 2 * FEWEST_BYTES + 10, MB), (1, FEWEST_BYTES));
        assert_eq!(share(&[MB], 0, MB), (1, FEWEST_BYTES));
    }
}
