//! `register` and `permissions`: building the manifest during `init`.

use serde_json::Value;
use tellin_agent::Delegation;
use tellin_base::{Result, error};
use tellin_events::{CommandSpec, ToolKind, ToolSpec};

use super::Guest;
use crate::contract::api::{permissions, register};
use crate::contract::limits::{REGISTRATIONS, TOOL_SPEC_BYTES, label, size};
use crate::contract::manifest::{Hook, KindSet, Manifest, PluginTool};
use crate::contract::permission::{Permission, SecretHeader};
use crate::store::discovery::is_name;

/// What a word that a plugin completes may begin with. The shell has `/`, `!` and `@`.
const SIGNS: &str = "#$%&+:~";
const NAME_RULE: &str =
    "must have 1 to 64 letters, digits, - and _, and begin with a letter or digit";

impl Guest {
    pub(super) fn draft(&mut self, change: impl FnOnce(&mut Manifest) -> Result<()>) {
        let Some(draft) = &mut self.draft else {
            let late = "warning: a registration after init was ignored";
            return self.plugin.log.lock().push(late.into());
        };
        let Ok(manifest) = draft else { return };
        if let Err(error) = change(manifest).and_then(|()| check_counts(manifest)) {
            *draft = Err(error);
        }
    }

    fn request(&mut self, permission: Permission) {
        self.draft(|manifest| {
            permission.validate()?;
            manifest.permissions.insert(permission);
            Ok(())
        });
    }

    fn hook(&mut self, hook: Hook) {
        self.draft(|manifest| {
            manifest.hooks.insert(hook);
            manifest.permissions.extend(hook.needs().iter().cloned());
            Ok(())
        });
    }
}

pub(super) fn check_counts(manifest: &Manifest) -> Result<()> {
    let counts = [
        (manifest.commands.len(), "commands"),
        (manifest.tools.len(), "tools"),
        (manifest.subscriptions.len() + manifest.unknown_events.len(), "subscriptions"),
        (manifest.permissions.len(), "permissions"),
    ];
    match counts.into_iter().find(|(count, _)| *count > REGISTRATIONS) {
        Some((_, what)) => Err(error!("it has more than {REGISTRATIONS} {what}")),
        None => Ok(()),
    }
}

fn check_name(noun: &str, name: &str, is_taken: bool) -> Result<()> {
    if !is_name(name) || name.starts_with(['-', '_']) {
        return Err(error!("the {noun} name {:?} {NAME_RULE}", label(name.into())));
    }
    if is_taken { Err(error!("it registers the {noun} {name} twice")) } else { Ok(()) }
}

fn own_tool(manifest: &mut Manifest, name: String) -> Result<&mut PluginTool> {
    let tool = manifest.tools.iter_mut().find(|tool| tool.spec.name == name);
    tool.ok_or_else(|| error!("it has no tool {}", label(name)))
}

/// A plain or shifted key would take over typing.
fn is_chord(key: &str) -> bool {
    let modifiers = key.rsplit_once('+').map_or("", |(modifiers, _)| modifiers);
    let strong = |name: &str| ["ctrl", "alt"].iter().any(|known| name.eq_ignore_ascii_case(known));
    key.len() <= 32 && modifiers.split('+').any(strong)
}

/// A provider refuses the whole request if one tool's input is not an object.
fn object_schema(text: &str) -> Option<Value> {
    let mut schema: serde_json::Map<_, _> = serde_json::from_str(text).ok()?;
    (schema.entry("type").or_insert("object".into()) == "object").then(|| schema.into())
}

impl register::Host for Guest {
    fn command(&mut self, spec: register::CommandSpec) {
        let plugin = Some(self.plugin.name().to_owned());
        let register::CommandSpec { name, description, hint, key } = spec;
        self.draft(|manifest| {
            let taken = manifest.commands.iter().any(|old| old.name.eq_ignore_ascii_case(&name));
            check_name("command", &name, taken)?;
            if key.as_deref().is_some_and(|key| !is_chord(key)) {
                return Err(error!("the key of /{name} needs ctrl or alt, as in ctrl+alt+p"));
            }
            let (description, hint) = (label(description), hint.map(label));
            manifest.commands.push(CommandSpec {
                name,
                description,
                hint,
                key,
                sign: None,
                plugin,
            });
            Ok(())
        });
    }

    fn tool(&mut self, spec: register::ToolSpec) {
        let register::ToolSpec { name, description, parameters, read_only } = spec;
        self.draft(|manifest| {
            check_name("tool", &name, manifest.tools.iter().any(|old| old.spec.name == name))?;
            if description.len() + parameters.len() > TOOL_SPEC_BYTES {
                let most = size(TOOL_SPEC_BYTES);
                return Err(error!("the description and schema of {name} are over {most}"));
            }
            let parameters = object_schema(&parameters).ok_or_else(|| {
                error!("the parameters of {name} must be a JSON Schema of type \"object\"")
            })?;
            let spec = ToolSpec { name, description, parameters, ..ToolSpec::default() };
            manifest.tools.push(PluginTool {
                spec,
                read_only,
                needs_user: false,
                delegation: None,
            });
            Ok(())
        });
    }

    fn tool_subject(&mut self, name: String, kind: register::ToolKind, subject: Vec<String>) {
        self.draft(|manifest| {
            let spec = &mut own_tool(manifest, name)?.spec;
            let is_text = |name: &String| spec.parameters["properties"][name]["type"] == "string";
            if subject.len() > 2 || !subject.iter().all(is_text) {
                let name = &spec.name;
                return Err(error!(
                    "the subject of {name} must be one or two of its string parameters"
                ));
            }
            spec.subject = subject;
            spec.kind = match kind {
                register::ToolKind::Read => ToolKind::Read,
                register::ToolKind::Edit => ToolKind::Edit,
                register::ToolKind::Search => ToolKind::Search,
                register::ToolKind::Execute => ToolKind::Execute,
                register::ToolKind::Fetch => ToolKind::Fetch,
                register::ToolKind::Other => ToolKind::Other,
            };
            Ok(())
        });
    }

    fn tool_delegates(&mut self, name: String, side_by_side: bool) {
        self.draft(|manifest| {
            let tool = own_tool(manifest, name)?;
            tool.read_only = true;
            tool.delegation =
                Some(if side_by_side { Delegation::SideBySide } else { Delegation::InOrder });
            Ok(())
        });
    }

    fn tool_needs_user(&mut self, name: String) {
        self.draft(|manifest| own_tool(manifest, name).map(|tool| tool.needs_user = true));
    }

    fn subscribe(&mut self, pattern: String) {
        let pattern = label(pattern);
        // A later release may have the kind, so this is no error.
        let is_known = KindSet::matching([&pattern]).meets(KindSet::ALL);
        if pattern.starts_with("wire/") {
            self.hook(Hook::WireTap);
        }
        self.draft(|manifest| {
            let list =
                if is_known { &mut manifest.subscriptions } else { &mut manifest.unknown_events };
            list.insert(pattern);
            Ok(())
        });
    }

    fn guard(&mut self) {
        self.hook(Hook::Guard);
    }

    fn input_transform(&mut self) {
        self.hook(Hook::InputTransform);
    }

    fn result_transform(&mut self) {
        self.hook(Hook::ResultTransform);
    }

    fn prompt_section(&mut self) {
        self.hook(Hook::PromptSection);
    }

    fn summarizer(&mut self) {
        self.hook(Hook::Summarizer);
    }

    fn before_prompt(&mut self) {
        self.hook(Hook::BeforePrompt);
    }

    fn before_stop(&mut self) {
        self.hook(Hook::BeforeStop);
    }

    fn before_switch(&mut self) {
        self.hook(Hook::BeforeSwitch);
    }

    fn before_close(&mut self) {
        self.hook(Hook::BeforeClose);
    }

    fn call_transform(&mut self) {
        self.hook(Hook::CallTransform);
    }

    fn before_step(&mut self) {
        self.hook(Hook::BeforeStep);
    }

    fn command_sign(&mut self, name: String, sign: String) {
        self.draft(|manifest| {
            let spec = manifest.commands.iter_mut().find(|spec| spec.name == name);
            let spec = spec.ok_or_else(|| error!("it has no command /{}", label(name)))?;
            if sign.len() != 1 || !SIGNS.contains(&sign) {
                return Err(error!("the sign of /{} must be one of {SIGNS}", spec.name));
            }
            spec.sign = Some(sign);
            Ok(())
        });
    }
}

impl permissions::Host for Guest {
    fn session(&mut self) {
        self.request(Permission::Session);
    }

    fn agent(&mut self) {
        self.request(Permission::Agent);
    }

    fn model(&mut self) {
        self.request(Permission::Model);
    }

    fn read(&mut self, path: String) {
        self.request(Permission::Read(path));
    }

    fn write(&mut self, path: String) {
        self.request(Permission::Write(path));
    }

    fn http(&mut self, host: String) {
        self.request(Permission::Http(host));
    }

    fn allowed_hosts(&mut self) {
        self.request(Permission::AllowedHosts);
    }

    fn exec(&mut self, program: String) {
        self.request(Permission::Exec(program));
    }

    fn env(&mut self, name: String) {
        self.request(Permission::Env(name));
    }

    fn cpu_ms(&mut self, most: u32) {
        self.request(Permission::CpuMs(most));
    }

    fn memory_mb(&mut self, most: u32) {
        self.request(Permission::MemoryMb(most));
    }

    fn secret(&mut self, secret: permissions::SecretHeader) {
        let permissions::SecretHeader { host, header, prefix, variable } = secret;
        self.request(Permission::Http(host.clone()));
        self.request(Permission::Secret(SecretHeader { host, header, prefix, variable }));
    }
}
