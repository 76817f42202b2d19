//! Themes: tints for the terminal's background, and what stands in for them.

use vt100::Color;

use super::*;

const IDENTIFIED: &str = "\x1b[?62c";

fn scene(colours: Colours, settings: Value) -> Rig {
    let mut rig = Rig::with(80, 24, settings, Surroundings { colours, ..surroundings() });
    rig.prompt("a prompt");
    rig.edit("a", "@@ -1 +1 @@\n-the same old\n+the same new\n");
    rig
}

fn band(rig: &Rig) -> Color {
    rig.cell_of("a prompt").bgcolor()
}

#[test]
fn tints_wait_for_the_background_and_follow_it() {
    let mut rig = scene(Colours::True, json!({}));
    assert_eq!(band(&rig), Color::Default);
    rig.keys(&[DARK, IDENTIFIED].concat());
    assert_eq!(band(&rig), Color::Rgb(22, 22, 22));
    assert_eq!(rig.cell_of("tellin").bgcolor(), band(&rig));
    assert_eq!(rig.terminal.screen().cell(0, 79).unwrap().bgcolor(), band(&rig));

    rig.keys("\x1b[?997;2n");
    assert!(rig.output.contains("\x1b]11;?"));
    rig.keys(LIGHT);
    assert_eq!(band(&rig), Color::Rgb(232, 232, 232));
    assert_eq!(rig.app.editor.text(), "");
}

#[test]
fn a_terminal_that_keeps_its_background_to_itself_gets_legible_dark_tints() {
    let mut rig = scene(Colours::Indexed, json!({}));
    rig.keys(IDENTIFIED);
    assert_eq!(band(&rig), Color::Idx(237));
    assert_eq!(rig.cell_of("a prompt").fgcolor(), Color::Idx(253));
}

#[test]
fn without_tints_a_diff_is_told_by_colour_and_without_colour_by_signs() {
    let cases = [
        (Colours::Palette, "auto", Color::Idx(2)),
        (Colours::True, "plain", Color::Idx(2)),
        (Colours::None, "dark", Color::Default),
    ];
    for (colours, theme, added) in cases {
        let mut rig = scene(colours, json!({"theme": theme}));
        rig.keys(&[DARK, IDENTIFIED].concat());
        rig.shows("1 + the same new");
        assert!(!rig.output.contains(";48;"));
        assert_eq!(rig.cell_of("the same new").fgcolor(), added);
        assert!(rig.cell_of("new").underline() && !rig.cell_of("the same new").underline());
    }
}

#[test]
fn a_theme_and_colours_can_be_set() {
    let settings = json!({"theme": "light", "colours": {"accent": "#ff8700", "added": "17"}});
    let mut rig = scene(Colours::True, settings.clone());
    rig.keys(DARK);
    assert_eq!(band(&rig), Color::Rgb(232, 232, 232));
    assert_eq!(rig.cell_of("You").fgcolor(), Color::Rgb(255, 135, 0));
    assert_eq!(rig.cell_of("the same new").bgcolor(), Color::Idx(17));
    assert_eq!(scene(Colours::Palette, settings).cell_of("You").fgcolor(), Color::Idx(6));

    let wrong = serde_json::from_value::<Settings>(json!({"colours": {"accent": "teal?"}}));
    assert!(wrong.unwrap_err().to_string().contains("like \"cyan\""));
}
