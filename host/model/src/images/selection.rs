//! The images of one request: which go and in what form, and what to change after a refusal.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use tellin_base::text::counted;
use tellin_events::Level;

use super::limits::{FEWEST_BYTES, Fit, Limits, SHORTEST_SIDE, share};
use super::picture::{self, Outline, Picture};
use super::refusal::{Complaint, trials};
use super::{Found, Lessons, Placed, Reason, Shown};
use crate::Request;
use crate::failure::Failure;

/// A generous figure for the rest of a request, which is encoded only after its images.
const BYTES_PER_TOKEN: u64 = 6;

pub(crate) struct Selection<'a> {
    request: &'a Request<'a>,
    model: &'a str,
    images: Vec<Found<'a>>,
    /// What is being tried. It becomes the model's only once the server answers under it.
    limits: Limits,
    is_lowered: bool,
    /// The sets of hashes still to leave out on trial. The first is out now.
    trials: VecDeque<Vec<String>>,
    lessons: &'a Mutex<Lessons>,
}

pub(crate) struct Plan {
    pub placed: Vec<Placed>,
    /// An image that an earlier request had is now different or gone.
    pub alters_history: bool,
}

impl<'a> Selection<'a> {
    pub(super) fn new(
        request: &'a Request<'a>,
        model: &'a str,
        images: Vec<Found<'a>>,
        limits: Limits,
        lessons: &'a Mutex<Lessons>,
    ) -> Self {
        let limits = lessons.lock().limits.unwrap_or(limits);
        let trials = std::mem::take(&mut lessons.lock().trials);
        Self { request, model, images, limits, is_lowered: false, trials, lessons }
    }

    /// What to send for each image. Each is read and scaled only when its fit has changed.
    pub(crate) async fn plan(&self) -> Plan {
        let mut plan = Plan { placed: Vec::new(), alters_history: false };
        let (choices, fit) = self.choose();
        for (image, choice) in self.images.iter().zip(choices) {
            let shown = match choice {
                Ok(outline) => self.prepare(image, outline, fit).await,
                Err(reason) => Shown::LeftOut(reason),
            };
            let mut remembered = image.remembered.lock();
            match &shown {
                Shown::Picture(picture) => remembered.picture = Some(picture.clone()),
                Shown::LeftOut(_) if self.trials.is_empty() => remembered.picture = None,
                Shown::LeftOut(_) => {}
            }
            let before = remembered.shown.replace(shown.clone());
            plan.alters_history |=
                remembered.is_accepted && before.is_some_and(|before| before != shown);
            plan.placed.push(Placed { message: image.message, shown });
        }
        if !self.is_lowered && self.trials.is_empty() {
            self.tell();
        }
        plan
    }

    /// The server has answered the latest plan.
    pub(crate) fn accepted(&mut self) {
        let mut lessons = self.lessons.lock();
        lessons.refused.extend(self.trials.pop_front().into_iter().flatten());
        if self.is_lowered {
            lessons.limits = Some(self.limits);
        }
        drop(lessons);
        for image in &self.images {
            image.remembered.lock().is_accepted = true;
        }
        self.tell();
    }

    /// Leaves the next plan to the next attempt.
    pub(crate) fn postpone(&mut self) {
        let mut lessons = self.lessons.lock();
        lessons.trials = std::mem::take(&mut self.trials);
        if self.is_lowered {
            lessons.limits = Some(self.limits);
        }
    }

    /// Whether another plan may get past this failure of a request of `size` bytes.
    pub(crate) async fn refused(&mut self, failure: &Failure, size: usize) -> bool {
        let Some(complaint) = Complaint::of(failure) else { return false };
        if self.trials.pop_front().is_some() && !self.trials.is_empty() {
            return true;
        }
        let sent = self.sent();
        if sent.is_empty() {
            return false;
        }
        if let Some(limits) = self.lowered(complaint, &sent, size) {
            self.limits = limits;
            self.is_lowered = true;
            return true;
        }
        if complaint == Complaint::RequestTooLarge {
            return false;
        }
        let is_new = |image: &&Found| !image.remembered.lock().is_accepted;
        let mut suspects: Vec<_> = sent.iter().map(|(image, _)| *image).filter(is_new).collect();
        if self.find_damaged(&suspects).await {
            return true;
        }
        // With every new one out, the server must mind one that it once took.
        if suspects.is_empty() {
            suspects = sent.iter().map(|(image, _)| *image).collect();
        }
        let is_out =
            |image: &&Found| image.remembered.lock().shown == Some(Shown::LeftOut(Reason::Refused));
        self.trials = trials(&hashes(suspects), &hashes(self.images.iter().filter(is_out)));
        true
    }

    /// Each image's outline or why it is left out, and what the others must fit.
    fn choose(&self) -> (Vec<Result<Outline, Reason>>, Fit) {
        let mut count = 0;
        let newest_first = self.images.iter().rev().map(|image| {
            let outline = match self.limits.count {
                0 => Err(Reason::NoImages),
                _ if self.is_refused(image.hash) => Err(Reason::Refused),
                most if count == most => Err(Reason::TooMany),
                _ => self.outline(image),
            };
            count += usize::from(outline.is_ok());
            outline
        });
        let mut choices: Vec<_> = newest_first.collect();
        choices.reverse();

        let fit = self.limits.fit(count);
        let sizes: Vec<_> = choices.iter().flatten().map(|outline| outline.weight(&fit)).collect();
        let text = self.request.input_tokens.saturating_mul(BYTES_PER_TOKEN);
        let room = (self.limits.request_bytes as u64).saturating_sub(text) as usize;
        let (dropped, bytes) = share(&sizes, room, fit.bytes);
        for choice in choices.iter_mut().filter(|choice| choice.is_ok()).take(dropped) {
            *choice = Err(Reason::NoRoom);
        }
        (choices, Fit { bytes, ..fit })
    }

    fn is_refused(&self, hash: &str) -> bool {
        let is_on_trial = self.trials.front().is_some_and(|set| set.iter().any(|out| out == hash));
        is_on_trial || self.lessons.lock().refused.contains(hash)
    }

    fn read(&self, image: &Found) -> Result<Vec<u8>, Reason> {
        (self.request.blob)(image.hash).map_err(|_| Reason::Lost)
    }

    fn outline(&self, image: &Found) -> Result<Outline, Reason> {
        *image.remembered.lock().outline.get_or_insert_with(|| Outline::of(&self.read(image)?))
    }

    async fn prepare(&self, image: &Found<'_>, outline: Outline, fit: Fit) -> Shown {
        let fit = Fit { bytes: outline.weight(&fit), ..fit };
        let before = image.remembered.lock().picture.clone();
        if let Some(picture) = before.filter(|picture| picture.fits(&fit)) {
            return Shown::Picture(picture);
        }
        let made = match self.read(image) {
            Ok(bytes) => off_workers(move || Picture::new(&bytes, outline, &fit)).await,
            Err(reason) => Err(reason),
        };
        made.map(|picture| Shown::Picture(Arc::new(picture))).unwrap_or_else(|reason| {
            image.remembered.lock().outline = Some(Err(reason));
            Shown::LeftOut(reason)
        })
    }

    /// The pictures of the latest plan.
    fn sent(&self) -> Vec<(&Found<'a>, Arc<Picture>)> {
        let pictures =
            self.images.iter().filter_map(|image| match &image.remembered.lock().shown {
                Some(Shown::Picture(picture)) => Some((image, picture.clone())),
                _ => None,
            });
        pictures.collect()
    }

    /// Limits under which less would be sent, if the complaint is about a limit and there can be.
    fn lowered(
        &self,
        complaint: Complaint,
        sent: &[(&Found, Arc<Picture>)],
        size: usize,
    ) -> Option<Limits> {
        let sizes = sent.iter().map(|(_, picture)| picture.base64.len());
        let sides = sent.iter().map(|(_, picture)| picture.size.0.max(picture.size.1));
        let mut limits = self.limits;
        match complaint {
            Complaint::NoImages => limits.count = 0,
            Complaint::TooMany => limits.count = sent.len() - 1,
            Complaint::ImageTooLarge => {
                let bytes = sizes.max()?;
                let side = sides.max()?;
                if bytes <= FEWEST_BYTES && side <= SHORTEST_SIDE {
                    return None;
                }
                limits.each.bytes = FEWEST_BYTES.max(bytes / 3 * 2);
                limits.each.side = SHORTEST_SIDE.max(side / 4 * 3);
            }
            // Where most of it is text, compaction is the remedy.
            Complaint::RequestTooLarge if sizes.sum::<usize>() > size / 2 => {
                limits.request_bytes = size.min(limits.request_bytes) / 2;
            }
            Complaint::RequestTooLarge | Complaint::Other => return None,
        }
        Some(limits)
    }

    /// Decodes each, which is cheaper than asking the server, and tells whether any was damaged.
    async fn find_damaged(&self, suspects: &[&Found<'_>]) -> bool {
        let mut is_found = false;
        for image in suspects {
            let Ok(bytes) = self.read(image) else { continue };
            if let Err(reason) = off_workers(move || picture::decode(&bytes).map(drop)).await {
                image.remembered.lock().outline = Some(Err(reason));
                is_found = true;
            }
        }
        is_found
    }

    /// Tells the user what the latest plan does to images, where they have not heard it yet.
    fn tell(&self) {
        let mut scaled = 0;
        let mut left_out = BTreeMap::<Reason, Vec<usize>>::new();
        for (position, image) in self.images.iter().enumerate() {
            let remembered = &mut *image.remembered.lock();
            match &remembered.shown {
                Some(Shown::Picture(picture)) if picture.is_scaled && !remembered.told_scaled => {
                    remembered.told_scaled = true;
                    scaled += 1;
                }
                Some(Shown::LeftOut(reason)) if !remembered.told_left_out => {
                    remembered.told_left_out = true;
                    left_out.entry(*reason).or_default().push(position + 1);
                }
                _ => {}
            }
        }
        let model = self.model;
        if scaled > 0 {
            let text = format!("Scaled down {} to fit {model}.", counted(scaled, "image"));
            (self.request.notice)(Level::Info, text);
        }
        for (reason, positions) in left_out {
            let total = self.images.len();
            let which = match positions[..] {
                _ if total == 1 => "the image".to_owned(),
                [position] => format!("image {position} of {total}"),
                _ => format!("{} of {total} images", positions.len()),
            };
            let text = format!("Left out {which} for {model}: {}", reason.explanation());
            (self.request.notice)(Level::Warning, text);
        }
    }
}

/// Each once, in order.
fn hashes<'a>(images: impl IntoIterator<Item = &'a Found<'a>>) -> Vec<String> {
    let mut seen = HashSet::new();
    let hashes = images.into_iter().map(|image| image.hash);
    hashes.filter(|hash| seen.insert(*hash)).map(str::to_owned).collect()
}

/// Runs work on pixels on a thread of its own, one image at a time so that memory stays bounded.
async fn off_workers<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Reason> + Send + 'static,
) -> Result<T, Reason> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let in_turn = move || {
        let _turn = ONE_AT_A_TIME.lock();
        work()
    };
    tokio::task::spawn_blocking(in_turn).await.unwrap_or(Err(Reason::Damaged))
}
