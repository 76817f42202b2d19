//! Values that several kinds of event carry.

use serde_json::Value;

use crate::is_default;

data! {
    /// A part of a prompt or of a tool's result.
    #[serde(rename_all = "snake_case")]
    pub enum Content {
        Text(String),
        /// The bytes are in the session's blob store, under this hash.
        Image { media_type: String, blob: String },
        /// A case that a later release added.
        #[serde(untagged)]
        #[cfg_attr(feature = "schema", schemars(skip))]
        Other(Value),
    }

    /// Data for the host to draw. The model never sees it.
    #[serde(rename_all = "snake_case")]
    pub enum Card {
        /// Shown as it is, line for line.
        Text(String),
        Markdown(String),
        /// As `Text`, and coloured. `language` is a name or a file extension.
        Code { language: String, text: String },
        /// The hunks of a unified diff, from the first `@@` on.
        Diff { path: String, unified: String },
        Table { header: Vec<String>, rows: Vec<Vec<String>> },
        /// A case that a later release added.
        #[serde(untagged)]
        #[cfg_attr(feature = "schema", schemars(skip))]
        Other(Value),
    }

    /// A tool as the model is told of it, and as a front end shows it.
    #[derive(Default)]
    pub struct ToolSpec {
        pub name: String,
        pub description: String,
        /// A JSON Schema for the input.
        pub parameters: Value,
        #[serde(default, skip_serializing_if = "is_default")]
        pub kind: ToolKind,
        /// The parameter that says what a call is about, then any that says where.
        #[serde(default, skip_serializing_if = "is_default")]
        pub subject: Vec<String>,
    }

    /// What a tool does with its subject.
    #[derive(Copy, Default, Eq)]
    #[serde(rename_all = "snake_case")]
    pub enum ToolKind {
        /// Shows the file that it names.
        Read,
        /// Changes the file that it names.
        Edit,
        Search,
        /// Runs it as a command, whose outcome is at the end of the output.
        Execute,
        Fetch,
        #[default]
        #[serde(other)]
        Other,
    }

    /// What one or more requests used.
    #[derive(Copy, Default)]
    #[serde(default)]
    pub struct Usage {
        /// All input tokens, cached ones included.
        pub input: u64,
        /// All output tokens, reasoning included.
        pub output: u64,
        #[serde(skip_serializing_if = "is_default")]
        pub cache_read: u64,
        #[serde(skip_serializing_if = "is_default")]
        pub cache_write: u64,
        /// US dollars; absent where the price is unknown.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub cost: Option<f64>,
    }

    /// How much the agent's tools may do without asking, from least to most.
    #[derive(Copy, Default, Eq, PartialOrd, Ord)]
    #[serde(rename_all = "kebab-case")]
    pub enum Mode {
        ReadOnly,
        #[default]
        Workspace,
        Full,
    }
}

impl Content {
    /// The text parts of `content`, joined by blank lines.
    pub fn text_of(content: &[Content]) -> String {
        let texts = content.iter().filter_map(|part| match part {
            Content::Text(text) => Some(text.as_str()),
            Content::Image { .. } | Content::Other(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }
}

impl Card {
    /// What a front end shows for [`Card::Other`].
    pub const UNKNOWN: &str = "(Upgrade tellin to see this card.)";
}

impl Usage {
    /// The sum of both. Its cost is unknown once any request's is.
    pub fn plus(self, other: Usage) -> Usage {
        if self == Usage::default() {
            return other;
        }
        Usage {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            cost: self.cost.zip(other.cost).map(|(a, b)| a + b),
        }
    }
}

impl Mode {
    pub const ALL: [Mode; 3] = [Mode::ReadOnly, Mode::Workspace, Mode::Full];

    pub fn name(self) -> &'static str {
        match self {
            Mode::ReadOnly => "read-only",
            Mode::Workspace => "workspace",
            Mode::Full => "full",
        }
    }

    /// Reads a logged mode. One that a later release added counts as the narrowest.
    pub(crate) fn or_narrowest<'de, D, T>(deserializer: D) -> Result<T, D::Error>
    where
        D: serde::Deserializer<'de>,
        T: From<Mode>,
    {
        let name: String = serde::Deserialize::deserialize(deserializer)?;
        Ok(name.parse().unwrap_or(Mode::ReadOnly).into())
    }
}

impl std::str::FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> Result<Mode, String> {
        let found = Mode::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| {
            format!("There is no mode \"{name}\". Use read-only, workspace or full.")
        })
    }
}
