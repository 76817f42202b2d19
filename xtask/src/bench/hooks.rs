//! What Claude Code's rules and hooks cost where they are in use.

use serde_json::{Value, json};

use super::rig::Rig;
use super::{Figures, figures, median};

pub(super) fn rules_and_hooks(rig: &Rig) -> Figures {
    let measure = |settings: Value| {
        rig.home.write(rig.home.user().join(".claude/settings.json"), settings.to_string());
        let steps = rig.steps(&[], (0..20).map(|number| rig.agent.run(&format!("echo {number}"))));
        rig.play([]);
        (rig.one_shot(), median(steps))
    };
    let rules = (0..20 * rig.scale)
        .flat_map(|number| [format!("Bash(tool{number}:*)"), format!("Read(**/*.key{number})")]);
    let hook = json!([{"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}]}]);
    let plain = measure(json!({}));
    let ruled = measure(json!({"permissions": {"deny": Value::from_iter(rules)}}));
    let hooked = measure(json!({"hooks": {"PreToolUse": hook}}));
    figures([
        ("40 deny rules: added to a one-shot, ms", ruled.0 - plain.0),
        ("40 deny rules: added to a command's step, ms", ruled.1 - plain.1),
        ("A PreToolUse hook: added to a one-shot, ms", hooked.0 - plain.0),
        ("A PreToolUse hook: added to a command's step, ms", hooked.1 - plain.1),
    ])
}
