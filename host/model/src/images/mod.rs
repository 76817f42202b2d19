//! Fits a request's images to what the model's API takes. An image is scaled down before any is
//! left out, the oldest go first, and both the model and the user are told.

mod limits;
mod picture;
mod refusal;
mod selection;

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tellin_events::{Content, Message};

pub(crate) use limits::Limits;
use picture::{Outline, Picture};
pub(crate) use selection::Selection;

use crate::Request;

/// Why an image is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    NoImages,
    TooMany,
    NoRoom,
    Refused,
    Damaged,
    Vast,
    Lost,
}

macro_rules! reasons {
    ($($reason:ident $cause:literal $advice:literal)*) => {
        impl Reason {
            /// What the model gets in the image's place.
            pub(crate) fn note(self) -> &'static str {
                match self {
                    $(Self::$reason => concat!("[An image was left out: ", $cause, ".]"),)*
                }
            }

            /// The cause and what to do, for the user.
            fn explanation(self) -> &'static str {
                match self {
                    $(Self::$reason => concat!($cause, ". ", $advice),)*
                }
            }
        }
    };
}

reasons! {
    NoImages "this model takes no images" "Choose one that does with /model."
    TooMany "a request can hold only so many, and the oldest go first" "Attach again any that matter."
    NoRoom "a request can be only so large, and the oldest go first" "Attach again any that matter."
    Refused "the provider refused it" "Save it anew as PNG or JPEG, and attach that."
    Damaged "it is damaged" "Save it anew as PNG or JPEG, and attach that."
    Vast "it has too many pixels to scale down" "Attach a smaller copy."
    Lost "its stored copy cannot be read" "Attach it again."
}

/// What a request has in an image's place.
#[derive(Clone)]
pub(crate) enum Shown {
    Picture(Arc<Picture>),
    LeftOut(Reason),
}

impl PartialEq for Shown {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Picture(a), Self::Picture(b)) => Arc::ptr_eq(a, b),
            (Self::LeftOut(a), Self::LeftOut(b)) => a == b,
            _ => false,
        }
    }
}

/// An image of a request, and the index of the message that it is in.
#[derive(Clone, PartialEq)]
pub(crate) struct Placed {
    pub message: usize,
    pub shown: Shown,
}

/// What one model has made of images so far.
#[derive(Default)]
pub(crate) struct Images {
    remembered: Mutex<Memory>,
    lessons: Mutex<Lessons>,
}

/// By the address of the message that holds each image, and its place there.
type Memory = HashMap<(usize, usize), Arc<Mutex<Remembered>>>;

/// The work done on one image, kept for as long as its message exists.
struct Remembered {
    /// It also keeps the message's address from being reused.
    message: Weak<dyn Send + Sync>,
    outline: Option<Result<Outline, Reason>>,
    /// It outlasts a trial without the image.
    picture: Option<Arc<Picture>>,
    /// What the latest request had.
    shown: Option<Shown>,
    /// The server has answered a request that had it.
    is_accepted: bool,
    told_scaled: bool,
    told_left_out: bool,
}

/// What the server's refusals have taught.
#[derive(Clone, Default)]
struct Lessons {
    /// Lower than the API's own.
    limits: Option<Limits>,
    /// By hash.
    refused: HashSet<String>,
    /// The search that an attempt left for the next one.
    trials: VecDeque<Vec<String>>,
}

/// An image in a request.
struct Found<'a> {
    message: usize,
    hash: &'a str,
    remembered: Arc<Mutex<Remembered>>,
}

impl Images {
    /// The images of a request to `model`, oldest first.
    pub(crate) fn of<'a>(
        &'a self,
        request: &'a Request,
        model: &'a str,
        limits: Limits,
    ) -> Selection<'a> {
        let mut remembered = self.remembered.lock();
        remembered.retain(|_, image| image.lock().message.strong_count() > 0);
        let mut found = Vec::new();
        for (index, message) in request.messages.iter().enumerate() {
            match message {
                Message::User(prompt) => {
                    found.extend(find(index, prompt, &prompt.content, &mut remembered));
                }
                Message::Tool(result) => {
                    found.extend(find(index, result, &result.content, &mut remembered));
                }
                Message::Assistant(_) => {}
            }
        }
        Selection::new(request, model, found, limits, &self.lessons)
    }
}

fn find<'a, M: Send + Sync + 'static>(
    index: usize,
    message: &Arc<M>,
    content: &'a [Content],
    remembered: &mut Memory,
) -> Vec<Found<'a>> {
    let new = || Remembered {
        message: Arc::<M>::downgrade(message),
        outline: None,
        picture: None,
        shown: None,
        is_accepted: false,
        told_scaled: false,
        told_left_out: false,
    };
    let mut found = Vec::new();
    for (place, part) in content.iter().enumerate() {
        if let Content::Image { blob, .. } = part {
            let entry = remembered.entry((Arc::as_ptr(message).addr(), place));
            let remembered = entry.or_insert_with(|| Arc::new(Mutex::new(new()))).clone();
            found.push(Found { message: index, hash: blob, remembered });
        }
    }
    found
}
