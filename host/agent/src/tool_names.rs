//! A list of tools as a user writes it.

/// Names, separated by commas or spaces. One that ends in `*` stands for all that begin so.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolNames(Vec<String>);

impl From<&str> for ToolNames {
    fn from(text: &str) -> Self {
        let names = text.split(|c: char| c == ',' || c.is_whitespace());
        Self(names.filter(|name| !name.is_empty()).map(str::to_lowercase).collect())
    }
}

fn covers(pattern: &str, name: &str) -> bool {
    let name = name.to_lowercase();
    pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start))
}

impl ToolNames {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| covers(pattern, name))
    }

    /// The first entry that stands for none of these tools.
    pub fn unmatched(&self, tools: &[String]) -> Option<&str> {
        let is_unmatched = |pattern: &&String| !tools.iter().any(|name| covers(pattern, name));
        self.0.iter().find(is_unmatched).map(String::as_str)
    }
}
