//! Which names and values look like secrets.

use std::path::Path;

/// A word of a name that ends in one of these marks a secret, as in `PGPASSWORD`.
const TELLING_ENDS: [&str; 8] =
    ["APIKEY", "CREDENTIAL", "CREDENTIALS", "PASSPHRASE", "PASSWD", "PASSWORD", "SECRET", "TOKEN"];
const TELLING_WORDS: [&str; 13] = [
    "AUTH", "COOKIE", "DSN", "KEY", "KEYS", "MNEMONIC", "PASS", "PAT", "PEPPER", "PW", "PWD",
    "SALT", "WEBHOOK",
];
/// A name that ends in one of these only says something about a secret.
const HARMLESS_ENDS: [&str; 28] = [
    "ALGORITHM",
    "DIR",
    "DOMAIN",
    "EMAIL",
    "ENABLED",
    "ENDPOINT",
    "EXPIRATION",
    "EXPIRY",
    "FILE",
    "HEADER",
    "HOST",
    "IN",
    "LENGTH",
    "LIFETIME",
    "METHOD",
    "MODE",
    "NAME",
    "PATH",
    "PORT",
    "PREFIX",
    "PROVIDER",
    "REGION",
    "SOCK",
    "TIMEOUT",
    "TTL",
    "TYPE",
    "USER",
    "USERNAME",
];
const SWITCHES: [&str; 9] =
    ["false", "no", "none", "null", "off", "on", "true", "undefined", "yes"];

pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split(['_', '-', '.']).collect();
    let is_telling = |word: &&str| {
        TELLING_WORDS.contains(word) || TELLING_ENDS.iter().any(|end| word.ends_with(end))
    };
    name != "PWD"
        && words.iter().any(is_telling)
        && !words.last().is_some_and(|last| HARMLESS_ENDS.contains(last))
}

/// Whether a value with a secret's name is something else: a switch, a size, a path, an address,
/// or a stand-in for the real one.
pub(super) fn is_harmless(name: &str, value: &str) -> bool {
    let is_size = value.len() < 6 && value.parse::<u32>().is_ok() && !is_password_name(name);
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && (value.contains('.') || Path::new(value).exists());
    let is_address = value.contains("://") && !is_random(value);
    SWITCHES.iter().any(|switch| value.eq_ignore_ascii_case(switch))
        || is_size
        || is_path
        || is_address
        || is_template(value)
}

pub(super) fn is_password_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    name.contains("PASS") || name.contains("SECRET")
}

/// Such as `${X}`, `$X`, `<password>`, `{}`, `%s` or `***`.
pub(super) fn is_template(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|name| {
        name.chars().all(|own| own.is_ascii_uppercase() || own == '_')
            || name.chars().all(|own| own.is_ascii_lowercase() || own == '_')
    });
    let is_bracketed =
        [("${", "}"), ("$(", ")"), ("#{", "}"), ("{", "}"), ("<", ">"), ("[", "]"), ("%(", "s")]
            .iter()
            .any(|(open, close)| {
                value.starts_with(open) && value.ends_with(close) && !is_random(value)
            });
    is_variable
        || is_bracketed
        || matches!(value, "%s" | "%v")
        || value.chars().all(|own| "*xX.…".contains(own))
}

/// Whether it has a stretch that no person would have made up, as a key does.
pub(super) fn is_random(value: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    value.split(|own: char| !own.is_ascii_alphanumeric()).any(|run| {
        let pairs = || run.as_bytes().windows(2);
        let digit_changes = pairs().filter(|pair| class(&pair[0]).0 != class(&pair[1]).0).count();
        let changes = pairs().filter(|pair| class(&pair[0]) != class(&pair[1])).count();
        run.len() >= 12 && digit_changes >= 3 || run.len() >= 16 && changes * 2 >= run.len()
    })
}

/// Whether it is unlikely to turn up by chance, so that it can be masked wherever it stands.
pub(super) fn is_distinctive(value: &str) -> bool {
    let has_letter = value.contains(char::is_alphabetic);
    let has_other = value.contains(|own: char| !own.is_alphabetic() && !"_-. ".contains(own));
    value.len() >= 7 && has_letter && has_other || value.len() >= 16
}

/// Whether it is a long number, or letters in jumbled case. In code those are constants and names,
/// so this tells something only of a value that is known to be secret.
pub(super) fn is_no_word(value: &str) -> bool {
    let is_hump = |pair: &&[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
    value.len() >= 10 && value.bytes().all(|byte| byte.is_ascii_digit())
        || value.len() >= 8 && value.as_bytes().windows(2).filter(is_hump).count() >= 2
}
