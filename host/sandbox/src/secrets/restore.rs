//! Lets the model change a file that it has seen only with masks.

use std::borrow::Cow;

use super::Secrets;
use super::mask::masks;

impl Secrets {
    /// Puts back the values for the masks in `text`, which is meant for a file that holds `file`.
    /// A value never travels to another file: the error is a mask that stands for nothing in this one.
    pub fn restore<'a>(&self, text: &'a str, file: &str) -> Result<Cow<'a, str>, &'a str> {
        let mut masks = masks(text).peekable();
        if masks.peek().is_none() {
            return Ok(text.into());
        }
        // A value may have been revealed since the model saw its mask.
        let places = self.all_places(file);
        let values = places.iter().map(|place| &file[place.range.clone()]);
        let mut tagged: Vec<_> = values.map(|value| (self.0.tagger.tag(value), value)).collect();
        tagged.sort();
        tagged.dedup();

        let mut restored = String::new();
        let mut copied = 0;
        for (range, tag) in masks {
            let mask = &text[range.clone()];
            let mut values = tagged.iter().filter(|(own, _)| own == tag);
            let value = match (values.next(), values.next()) {
                // Such as a page of documentation, which is then read as it is.
                _ if file.contains(mask) => mask,
                (Some((_, value)), None) => value,
                _ => return Err(mask),
            };
            restored.extend([&text[copied..range.start], value]);
            copied = range.end;
        }
        Ok((restored + &text[copied..]).into())
    }

    /// Masks in `text` only the secrets that `file` holds.
    pub fn mask_those_of(&self, file: &str, text: &str) -> String {
        let mut places = self.places(text);
        places.retain(|place| file.contains(&text[place.range.clone()]));
        self.cover(text, 0..text.len(), &places)
    }

    /// The mask of a secret that an edit from `before` to `after` has altered, although what it
    /// `replaced` was not that secret. It matched inside of what the model cannot see.
    pub fn damaged(&self, before: &str, after: &str, replaced: &str) -> Option<String> {
        let places = self.places(before);
        let mut values: Vec<_> =
            places.iter().map(|place| (&before[place.range.clone()], &place.name)).collect();
        values.sort();
        values.chunk_by(|a, b| a.0 == b.0).find_map(|same| {
            let (value, name) = same[0];
            let is_damaged = !replaced.contains(value) && after.matches(value).count() < same.len();
            is_damaged.then(|| self.0.tagger.mask(name, value))
        })
    }
}
