//! The one sanitiser. Whatever a terminal would obey or hide is replaced by something visible.

const TAB_STOP: usize = 4;

/// What to show at `column` in place of `grapheme`, unless it is safe as it is.
pub fn stand_in(grapheme: &str, width: usize, column: usize) -> Option<String> {
    if grapheme == "\t" {
        return Some(" ".repeat(TAB_STOP - column % TAB_STOP));
    }
    (width == 0 || grapheme.contains(is_unsafe)).then(|| grapheme.chars().map(spell).collect())
}

/// Text that is safe to print on a terminal outside the interface. Newlines and tabs stay.
pub fn sanitise(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match is_unsafe(character) && !matches!(character, '\n' | '\t') {
            true => safe.push_str(&spell(character)),
            false => safe.push(character),
        }
    }
    safe
}

/// Controls, line separators, direction marks and overrides.
fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn spell(character: char) -> String {
    match u32::from(character) {
        code @ ..0x20 => char::from_u32(0x2400 + code).into_iter().collect(),
        0x7f => "␡".into(),
        code => format!("<U+{code:04X}>"),
    }
}
