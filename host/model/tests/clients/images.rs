//! Images are fitted to each API, and whatever is lost is told once to the model and the user.

use std::io::Cursor;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use image::{DynamicImage, ImageFormat, Rgb, RgbImage, Rgba, RgbaImage};
use serde_json::json;
use tellin_events::*;
use tellin_model::*;
use tellin_testkit::{ModelServer, Recorded, Reply, ServerOptions, Vendor};

use crate::conversation::*;

fn encode(pixels: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    pixels.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn plain(width: u32, height: u32) -> Vec<u8> {
    encode(RgbImage::from_pixel(width, height, Rgb([9, 90, 200])), ImageFormat::Png)
}

/// A small image in a file of this many bytes, which is quick to make and to decode.
fn heavy(width: u32, bytes: usize) -> Vec<u8> {
    let mut file = plain(width, 1);
    file.resize(bytes, 0);
    file
}

fn noise(side: u32) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(1);
    encode(
        RgbImage::from_fn(side, side, |_, _| Rgb([(); 3].map(|()| random.u8(..)))),
        ImageFormat::Png,
    )
}

struct Rig {
    server: ModelServer,
    model: Arc<dyn Model>,
    conversation: Conversation,
}

impl Rig {
    fn new(provider: &str, vendor: Vendor) -> Self {
        let server = ModelServer::with(ServerOptions { vendor, ..Default::default() });
        server.respond_with(|_| Reply::new().reasoning("Hm.").text("Seen"));
        let model = open_with(&server, &format!("{provider}/mock"), json!({}));
        Self { server, model, conversation: Conversation::new("Go") }
    }

    /// A server that answers with whatever `objection` gives.
    fn fussy(
        provider: &str,
        objection: impl Fn(&Recorded) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let rig = Self::new(provider, Vendor::Plain);
        rig.server.respond_with(move |sent| objection(sent).unwrap_or(Reply::new().text("Seen")));
        rig
    }

    /// Sends a prompt with these images, and gives the request that was answered.
    async fn show(&mut self, images: impl IntoIterator<Item = Vec<u8>>) -> Recorded {
        let content = images.into_iter().map(|bytes| self.conversation.store(bytes)).collect();
        let prompt = UserMessage { content, ..Default::default() };
        self.conversation.messages.push(Message::User(Arc::new(prompt)));
        self.conversation.step(&self.model).await;
        assert_eq!(self.server.rejections(), [""; 0]);
        self.server.requests().pop().unwrap()
    }

    fn notices(&self) -> Vec<String> {
        std::mem::take(&mut self.conversation.notices.lock())
    }
}

fn widths(request: &Recorded) -> Vec<u32> {
    request.images().iter().map(|image| image.size.0).collect()
}

#[tokio::test]
async fn an_image_that_fits_is_sent_as_it_is() {
    for provider in ["anthropic", "openai", "vllm"] {
        let mut rig = Rig::new(provider, Vendor::Plain);
        assert_eq!(rig.show([plain(3000, 4)]).await.images()[0].bytes, plain(3000, 4));
        assert_eq!(rig.notices(), [""; 0]);
    }
}

#[tokio::test]
async fn an_image_over_a_limit_is_made_to_fit_once() {
    let mut rig = Rig::new("anthropic", Vendor::Plain);
    let first = rig.show([heavy(50, 4_500_000), plain(16_000, 4)]).await;
    assert_eq!(widths(&first), [50, 8000]);
    assert!(first.holds("[Scaled down from 16000x4 to 8000x2.]"));
    assert_eq!(rig.notices(), ["Scaled down 1 image to fit anthropic/mock."]);

    let reads = rig.conversation.reads.load(Relaxed);
    let second = rig.show([]).await;
    assert!(second.text().starts_with(first.text().strip_suffix("]}").unwrap()));
    assert_eq!(rig.conversation.reads.load(Relaxed), reads);
    assert_eq!(rig.notices(), [""; 0]);
}

#[tokio::test]
async fn the_twenty_first_image_makes_all_smaller_and_voids_signatures() {
    let mut rig = Rig::new("anthropic", Vendor::Plain);
    assert_eq!(widths(&rig.show(vec![plain(2400, 2); 20]).await), [2400; 20]);
    assert_eq!(widths(&rig.show([plain(2400, 2)]).await), [2000; 21]);
    assert_eq!(rig.notices(), ["Scaled down 21 images to fit anthropic/mock."]);
}

#[tokio::test]
async fn past_the_count_only_the_oldest_go() {
    let limits = [
        ("anthropic", Vendor::Plain, 100),
        ("mistral", Vendor::Mistral, 8),
        ("groq", Vendor::Groq, 5),
    ];
    for (provider, vendor, most) in limits {
        let mut rig = Rig::new(provider, vendor);
        rig.show((1..=most).map(|width| plain(width, 1))).await;
        let request = rig.show([plain(most + 1, 1)]).await;
        assert_eq!(widths(&request), Vec::from_iter(2..=most + 1));
        assert_eq!(request.text().matches("An image was left out").count(), 1);
        rig.show([]).await;
        let [notice] = &rig.notices()[..] else { panic!("{provider} must give one notice") };
        assert!(notice.starts_with(&format!("Left out image 1 of {}", most + 1)), "{notice}");
    }
}

#[tokio::test]
async fn images_share_the_size_of_a_request() {
    let mut rig = Rig::new("groq", Vendor::Groq);
    let request = rig.show((1..=4).map(|width| heavy(width, 1_500_000))).await;
    assert_eq!(widths(&request), [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_copy_keeps_its_orientation_and_what_is_light_stays_visible() {
    let mut photo = encode(RgbImage::new(9000, 9), ImageFormat::Jpeg);
    let turned =
        b"\xff\xe1\0\x22Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0";
    photo.splice(2..2, *turned);
    let logo = RgbaImage::from_fn(2, 1, |x, _| Rgba([255, 255, 255, 255 * x as u8]));
    let mut rig = Rig::new("gemini", Vendor::Gemini);
    let sent = rig.show([photo, encode(logo, ImageFormat::Gif)]).await.images();
    assert_eq!((sent[0].media_type.as_str(), sent[0].size), ("image/jpeg", (8, 8000)));
    let logo = image::load_from_memory(&sent[1].bytes).unwrap().into_rgb8();
    assert_eq!(logo.into_raw(), [0, 0, 0, 255, 255, 255]);
}

#[tokio::test]
async fn an_image_that_cannot_be_used_costs_only_itself() {
    let mut cut = plain(9000, 9);
    cut.truncate(cut.len() - 40);
    // A header that claims 65,535 pixels each way.
    let mut vast = encode(RgbaImage::new(1, 1), ImageFormat::Gif);
    vast[6..10].fill(0xff);
    let mut rig = Rig::new("anthropic", Vendor::Plain);
    let request = rig.show([plain(1, 1), cut, vast, b"text".to_vec(), plain(2, 1)]).await;
    assert_eq!(widths(&request), [1, 2]);
    let notices = rig.notices();
    assert!(notices[0].starts_with("Left out 2 of 5 images for anthropic/mock: it is damaged."));
    assert!(notices[1].contains("image 3 of 5") && notices[1].contains("too many pixels"));
}

#[tokio::test]
async fn refused_images_are_found_and_cost_only_themselves() {
    let refusals = [
        ("anthropic", Reply::error(400, "Could not process image")),
        ("vllm", Reply::error(500, "Failed to load image or audio file")),
        ("openai", Reply::new().fail("invalid_image")),
    ];
    for (provider, refusal) in refusals {
        let is_bad = |width: &u32| width.is_multiple_of(10);
        let mut rig = Rig::fussy(provider, move |sent| {
            widths(sent).iter().any(is_bad).then(|| refusal.clone())
        });
        assert_eq!(widths(&rig.show([1, 10, 2].map(|width| plain(width, 1))).await), [1, 2]);
        assert!(rig.notices()[0].contains("image 2 of 3"));
        let request = rig.show([20, 3, 30].map(|width| plain(width, 1))).await;
        assert_eq!(widths(&request), [1, 2, 3]);
        assert_eq!(rig.notices().len(), 1);

        let before = rig.server.requests().len();
        assert_eq!(widths(&rig.show([plain(4, 1)]).await), [1, 2, 3, 4]);
        assert_eq!((rig.server.requests().len(), rig.notices().len()), (before + 1, 0));
    }
}

#[tokio::test]
async fn a_damaged_image_is_found_without_asking_again() {
    let mut cut = plain(10, 9);
    cut.truncate(cut.len() - 20);
    let mut rig = Rig::fussy("openai", |sent| {
        let is_damaged =
            |image: &tellin_testkit::SentImage| image::load_from_memory(&image.bytes).is_err();
        sent.images().iter().any(is_damaged).then(|| Reply::error(400, "Invalid image data"))
    });
    assert_eq!(widths(&rig.show([plain(1, 1), plain(2, 1), cut]).await), [1, 2]);
    assert_eq!(rig.server.requests().len(), 2);
    assert!(rig.notices()[0].contains("it is damaged"));
}

#[tokio::test]
async fn lower_limits_are_learned_from_refusals() {
    let mut rig = Rig::fussy("vllm", |sent| {
        let words = "At most 2 image(s) may be provided in one prompt.";
        (sent.images().len() > 2).then(|| Reply::error(400, words))
    });
    assert_eq!(widths(&rig.show((1..=4).map(|width| plain(width, 1))).await), [3, 4]);

    let mut rig = Rig::fussy("vllm", |sent| {
        (widths(sent)[0] > 1000).then(|| Reply::error(400, "Images may be up to 1000px wide"))
    });
    assert_eq!(widths(&rig.show([plain(1200, 2)]).await), [900]);

    let mut rig = Rig::fussy("vllm", |sent| {
        (sent.body.len() > 300_000).then(|| Reply::status(413, "Request Entity Too Large"))
    });
    assert_eq!(rig.show([noise(400)]).await.images()[0].media_type, "image/jpeg");
}

#[tokio::test]
async fn an_error_that_no_image_causes_is_reported_and_costs_none() {
    let mut rig = Rig::fussy("openai", |sent| {
        sent.holds("Go").then(|| Reply::error(400, "Invalid schema for function 'image'"))
    });
    let content = vec![rig.conversation.store(plain(1, 1)), rig.conversation.store(plain(2, 1))];
    let prompt = Message::User(Arc::new(UserMessage { content, ..Default::default() }));
    rig.conversation.messages.push(prompt);
    assert!(rig.conversation.ask(&rig.model).await.unwrap_err().message.contains("schema"));
    rig.conversation.messages.remove(0);
    assert_eq!(widths(&rig.show([]).await), [1, 2]);
    assert_eq!(rig.notices(), [""; 0]);
}

#[tokio::test]
async fn a_model_that_takes_no_images_is_told_of_each_and_so_is_the_user() {
    let mut rig = Rig::new("local", Vendor::Plain);
    let settings = json!({ "models": { "mock": { "images": false } } });
    rig.model = open_with(&rig.server, "local/mock", settings);
    assert!(rig.show([plain(1, 1)]).await.holds("this model takes no images"));
    rig.show([]).await;
    rig.show([plain(1, 1)]).await;
    let advice = "for local/mock: this model takes no images. Choose one that does with /model.";
    assert_eq!(
        rig.notices(),
        ["the image", "image 2 of 2"].map(|it| format!("Left out {it} {advice}"))
    );
}

#[tokio::test]
async fn the_image_of_a_failed_call_reaches_claude() {
    let mut rig = Rig::new("anthropic", Vendor::Plain);
    rig.server.push(Reply::new().call("read", json!({})));
    let content = vec![rig.conversation.store(plain(7, 1))];
    let result = ToolResult { content, is_error: true, ..Default::default() };
    rig.conversation.step_with(&rig.model, |_, _| result.clone()).await;
    assert_eq!(widths(&rig.show([]).await), [7]);
}
