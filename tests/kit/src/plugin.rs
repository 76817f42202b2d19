//! Plugins for tests.

/// A TypeScript plugin with these permissions, whose default export has this body.
pub fn script(permissions: &str, body: &str) -> String {
    format!(
        "export const permissions = {{ {permissions} }};
        export default function (t: Tellin) {{
            const command = (name: string, run: any) => t.command(name, {{ description: name }}, run);
            {body}
        }}"
    )
}
