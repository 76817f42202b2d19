//! Claude Code's names for tools, as its agents, commands, rules and hooks write them.

/// Each of its tools beside ours. Of several with one of ours, the first stands for them.
const TOOLS: [(&str, &str); 19] = [
    ("Bash", "bash"),
    ("Read", "read"),
    ("Edit", "edit"),
    ("Write", "write"),
    ("Grep", "grep"),
    ("Glob", "find"),
    ("Agent", "task"),
    ("WebFetch", "fetch"),
    ("TodoWrite", "todo"),
    ("AskUserQuestion", "ask"),
    ("Skill", "skill"),
    ("BashOutput", "job"),
    ("KillShell", "job"),
    ("KillBash", "job"),
    ("LS", "find"),
    ("MultiEdit", "edit"),
    ("NotebookEdit", "edit"),
    ("NotebookRead", "read"),
    ("Task", "task"),
];

/// Our name for one of its tools. `mcp__SERVER__TOOL` is `SERVER__TOOL`, and `mcp__SERVER` is the
/// pattern `SERVER__*`. Any other name is taken for one of ours already.
pub fn our_tool(theirs: &str) -> String {
    match theirs.strip_prefix("mcp__") {
        Some(tool) if tool.contains("__") || tool.ends_with('*') => tool.into(),
        Some(server) => format!("{server}__*"),
        None => {
            let known = TOOLS.iter().find(|(name, _)| name.eq_ignore_ascii_case(theirs));
            known.map_or(theirs, |(_, ours)| ours).into()
        }
    }
}

/// Its names for one of our tools, the usual one first.
pub fn their_tools(ours: &str) -> Vec<String> {
    let known = TOOLS.iter().filter(|(_, name)| *name == ours).map(|(name, _)| (*name).into());
    let mut names: Vec<String> = known.collect();
    if names.is_empty() {
        names.push(if ours.contains("__") { format!("mcp__{ours}") } else { ours.into() });
    }
    names
}
