//! The one native function that the prelude is given: `native(name, ...args)` calls the WIT import
//! of that name, or does what JavaScript cannot do for itself.

use rquickjs::function::Rest;
use rquickjs::{Ctx, Exception, Result, Value};

use crate::bindings::tellin::plugin::types::{Card, Choice, Content, Level};
use crate::bindings::tellin::plugin::{
    agent, calls, children, clock, environment, exec, files, host, http, model, permissions, pipes,
    programs, register, results, scripts, session, state, tasks, tool_calls, turn, ui,
};
use crate::bindings::tellin::plugin::{dialogs, offers, providers, sessions};
use crate::bindings::tellin::script::{codecs, sources, system, urls};
use crate::convert::{Js, part, throw};
use crate::modules;

pub fn call<'js>(ctx: Ctx<'js>, name: String, args: Rest<Value<'js>>) -> Result<Value<'js>> {
    let ctx = &ctx;
    let mut args = args.0.into_iter();
    let mut next = || args.next().unwrap_or_else(|| Value::new_undefined(ctx.clone()));
    let raise = |error| throw(ctx, error);

    macro_rules! functions {
        ($($name:literal ($($arg:ident: $type:ty),*) => $body:expr;)*) => {
            match &*name {
                $($name => {
                    $(let $arg: $type = part(ctx, concat!($name, ": ", stringify!($arg)), next())?;)*
                    Js::into_js($body, ctx)
                })*
                "script.require" => {
                    Ok(modules::require(ctx, &String::from_js(ctx, next())?)?.into_value())
                }
                "script.commonJs" => modules::common_js(ctx, &String::from_js(ctx, next())?),
                _ => Err(Exception::throw_reference(ctx, &format!("There is no import {name}"))),
            }
        };
    }

    functions! {
        "register.command"(spec: register::CommandSpec) => register::command(&spec);
        "register.tool"(spec: register::ToolSpec) => register::tool(&spec);
        "register.toolSubject"(name: String, kind: register::ToolKind, subject: Vec<String>) =>
            register::tool_subject(&name, kind, &subject);
        "register.toolDelegates"(name: String, side_by_side: bool) =>
            register::tool_delegates(&name, side_by_side);
        "register.toolNeedsUser"(name: String) => register::tool_needs_user(&name);
        "register.subscribe"(pattern: String) => register::subscribe(&pattern);
        "register.guard"() => register::guard();
        "register.inputTransform"() => register::input_transform();
        "register.resultTransform"() => register::result_transform();
        "register.promptSection"() => register::prompt_section();
        "register.summarizer"() => register::summarizer();
        "register.beforePrompt"() => register::before_prompt();
        "register.beforeStop"() => register::before_stop();
        "register.beforeSwitch"() => register::before_switch();
        "register.beforeClose"() => register::before_close();
        "register.callTransform"() => register::call_transform();
        "register.beforeStep"() => register::before_step();
        "register.commandSign"(name: String, sign: String) => register::command_sign(&name, &sign);

        "permissions.session"() => permissions::session();
        "permissions.agent"() => permissions::agent();
        "permissions.model"() => permissions::model();
        "permissions.read"(path: String) => permissions::read(&path);
        "permissions.write"(path: String) => permissions::write(&path);
        "permissions.http"(host: String) => permissions::http(&host);
        "permissions.allowedHosts"() => permissions::allowed_hosts();
        "permissions.exec"(program: String) => permissions::exec(&program);
        "permissions.env"(name: String) => permissions::env(&name);
        "permissions.cpuMs"(most: u32) => permissions::cpu_ms(most);
        "permissions.memoryMb"(most: u32) => permissions::memory_mb(most);
        "permissions.secret"(header: permissions::SecretHeader) => permissions::secret(&header);

        "host.name"() => host::name();
        "host.settings"() => host::settings();
        "host.log"(level: Level, text: String) => host::log(level, &text);
        "host.cancelled"() => host::cancelled();
        "host.random"() => host::random().to_le_bytes().to_vec();

        "clock.startSleep"(ms: u32) => clock::start_sleep(ms).map_err(raise)?;
        "tasks.finish"(task: u32) => tasks::finish(task).map_err(raise)?;
        "tasks.cancel"(task: u32) => tasks::cancel(task);
        "calls.current"() => calls::current();
        "calls.enter"(call: u64) => calls::enter(call);
        "calls.later"() => calls::later().map_err(raise)?;
        "calls.answer"(call: u64, reply: calls::Reply) => calls::answer(call, Ok(&reply));
        "calls.fail"(call: u64, error: String) => calls::answer(call, Err(&error));

        "ui.notice"(level: Level, text: String) => ui::notice(level, &text).map_err(raise)?;
        "ui.show"(title: String, card: Card) => ui::show(&title, &card).map_err(raise)?;
        "ui.panel"(key: String, card: Option<Card>) => ui::panel(&key, card.as_ref()).map_err(raise)?;
        "ui.footer"(key: String, text: Option<String>) =>
            ui::footer(&key, text.as_deref()).map_err(raise)?;
        "ui.progress"(text: String) => ui::progress(&text).map_err(raise)?;
        "ui.startSelect"(title: String, choices: Vec<Choice>) =>
            ui::start_select(&title, &choices).map_err(raise)?;
        "ui.finishSelect"(task: u32) => ui::finish_select(task).map_err(raise)?;
        "ui.startConfirm"(title: String, detail: Vec<Card>) =>
            ui::start_confirm(&title, &detail).map_err(raise)?;
        "ui.finishConfirm"(task: u32) => ui::finish_confirm(task).map_err(raise)?;
        "ui.startInput"(title: String) => ui::start_input(&title).map_err(raise)?;
        "ui.finishInput"(task: u32) => ui::finish_input(task).map_err(raise)?;

        "dialogs.startAsk"(form: dialogs::Form) => dialogs::start_ask(&form).map_err(raise)?;
        "dialogs.finishAsk"(task: u32) => match dialogs::finish_ask(task).map_err(raise)? {
            dialogs::Outcome::Answered(values) => Some(values),
            _ => None,
        };
        "dialogs.notify"(text: String) => dialogs::notify(&text).map_err(raise)?;

        "offers.begin"() => offers::begin().map_err(raise)?;
        "offers.commit"() => offers::commit().map_err(raise)?;
        "offers.removeTool"(name: String) => offers::remove_tool(&name).map_err(raise)?;
        "offers.removeCommand"(name: String) => offers::remove_command(&name).map_err(raise)?;
        "providers.offer"(spec: providers::ProviderSpec) => providers::offer(&spec);

        "sessions.details"() => sessions::details().map_err(raise)?;
        "sessions.context"() => sessions::context().map_err(raise)?;
        "sessions.setName"(name: String) => sessions::set_name(&name).map_err(raise)?;
        "sessions.setEffort"(level: Option<String>) => sessions::set_effort(level.as_deref()).map_err(raise)?;
        "sessions.narrowMode"(mode: String) => sessions::narrow_mode(&mode).map_err(raise)?;
        "sessions.open"(destination: sessions::Destination, opening: sessions::Opening) =>
            sessions::open(&destination, &opening).map_err(raise)?;
        "sessions.reload"() => sessions::reload().map_err(raise)?;
        "sessions.exit"() => sessions::exit().map_err(raise)?;

        "state.get"(scope: state::Scope, key: String) => state::get(scope, &key).map_err(raise)?;
        "state.set"(scope: state::Scope, key: String, value: Option<String>) =>
            state::set(scope, &key, value.as_deref()).map_err(raise)?;
        "state.swap"(scope: state::Scope, key: String, old: Option<String>, new: Option<String>) =>
            state::swap(scope, &key, old.as_deref(), new.as_deref()).map_err(raise)?;
        "state.keys"(scope: state::Scope) => state::keys(scope).map_err(raise)?;

        "session.info"() => session::info().map_err(raise)?;
        "session.events"(patterns: Vec<String>, start: u64) =>
            session::events(&patterns, start).map_err(raise)?;
        "session.messages"() => session::messages().map_err(raise)?;
        "session.commands"() => session::commands().map_err(raise)?;
        "session.publish"(topic: String, data: String) => session::publish(&topic, &data).map_err(raise)?;
        "results.old"() => results::old().map_err(raise)?;
        "results.replace"(results: Vec<results::Replacement>) => results::replace(&results).map_err(raise)?;
        "turn.end"() => turn::end().map_err(raise)?;

        "agent.send"(content: Vec<Content>, delivery: agent::Delivery) =>
            agent::send(&content, delivery).map_err(raise)?;
        "agent.compact"(keep: Option<String>) => agent::compact(keep.as_deref()).map_err(raise)?;
        "agent.cancel"() => agent::cancel().map_err(raise)?;
        "agent.setDraft"(text: String) => agent::set_draft(&text).map_err(raise)?;
        "agent.setModel"(name: String) => agent::set_model(&name).map_err(raise)?;
        "agent.tools"() => agent::tools().map_err(raise)?;
        "agent.setActiveTools"(names: Option<Vec<String>>) =>
            agent::set_active_tools(names.as_deref()).map_err(raise)?;

        "toolCalls.startCall"(name: String, input: String) =>
            tool_calls::start_call(&name, &input).map_err(raise)?;
        "toolCalls.finishCall"(task: u32) => tool_calls::finish_call(task).map_err(raise)?;
        "children.startChild"(assignment: children::Assignment) =>
            children::start_child(&assignment).map_err(raise)?;
        "children.finishChild"(task: u32) => children::finish_child(task).map_err(raise)?;
        "children.show"(id: String) => children::show(&id).map_err(raise)?;
        "children.definitions"() => children::definitions().map_err(raise)?;
        "children.depth"() => children::depth();
        "scripts.startScript"(code: String) => scripts::start_script(&code).map_err(raise)?;
        "scripts.finishScript"(task: u32) => scripts::finish_script(task).map_err(raise)?;

        "model.startComplete"(request: model::Request) =>
            model::start_complete(&request).map_err(raise)?;
        "model.startAside"(question: String) => model::start_aside(&question).map_err(raise)?;
        "model.finishAside"(task: u32) => model::finish_complete(task).map_err(raise)?;
        "model.finishComplete"(task: u32) => model::finish_complete(task).map_err(raise)?;

        "files.read"(path: String) => files::read(&path).map_err(raise)?;
        "files.write"(path: String, data: Vec<u8>) => files::write(&path, &data).map_err(raise)?;
        "files.list"(path: String) => files::list(&path).map_err(raise)?;
        "files.stat"(path: String, follow: bool) => files::stat(&path, follow).map_err(raise)?;
        "files.realPath"(path: String) => files::real_path(&path).map_err(raise)?;
        "files.readLink"(path: String) => files::read_link(&path).map_err(raise)?;
        "files.readPart"(path: String, offset: u64, length: u32) =>
            files::read_part(&path, offset, length).map_err(raise)?;
        "files.append"(path: String, data: Vec<u8>) => files::append(&path, &data).map_err(raise)?;
        "files.create"(path: String, data: Vec<u8>) => files::create(&path, &data).map_err(raise)?;
        "files.makeFolder"(path: String, parents: bool) =>
            files::make_folder(&path, parents).map_err(raise)?;
        "files.remove"(path: String, recursive: bool) => files::remove(&path, recursive).map_err(raise)?;
        "files.rename"(path: String, to: String) => files::rename(&path, &to).map_err(raise)?;
        "files.narrowMode"(path: String, mode: u32) => files::narrow_mode(&path, mode).map_err(raise)?;
        "files.packageFolder"() => files::package_folder();
        "files.dataFolder"() => files::data_folder();
        "environment.variables"() => environment::variables();

        "http.startOpen"(request: http::Request) => http::start_open(&request).map_err(raise)?;
        "http.finishOpen"(task: u32) => http::finish_open(task).map_err(raise)?;
        "exec.startRun"(command: exec::Command, env: Vec<(String, String)>) =>
            exec::start_run(&command, &env).map_err(raise)?;
        "exec.finishRun"(task: u32) => exec::finish_run(task).map_err(raise)?;
        "programs.spawn"(launch: programs::Launch) => programs::spawn(&launch).map_err(raise)?;
        "programs.kill"(exit: u32) => programs::kill(exit);
        "programs.finishExit"(task: u32) => programs::finish_exit(task).map_err(raise)?;
        "pipes.startRead"(pipe: u32) => pipes::start_read(pipe).map_err(raise)?;
        "pipes.finishRead"(task: u32) => pipes::finish_read(task).map_err(raise)?;
        "pipes.startWrite"(pipe: u32, data: Vec<u8>) => pipes::start_write(pipe, &data).map_err(raise)?;
        "pipes.close"(pipe: u32) => pipes::close(pipe);

        "script.entry"() => sources::entry();
        "script.resolve"(importer: String, specifier: String, by_require: bool) =>
            modules::resolve(ctx, &importer, &specifier, by_require)?;
        "script.place"(name: String) => sources::place(&name);
        "script.trace"(stack: String) => sources::trace(&stack);
        "script.caller"() => modules::caller(ctx);
        "script.runJobs"() => run_jobs(ctx)?;
        "text.encode"(text: Vec<u8>) => text;
        "text.decode"(bytes: Vec<u8>) => String::from_utf8_lossy(&bytes).into_owned();
        "text.isUtf8"(bytes: Vec<u8>) => str::from_utf8(&bytes).is_ok();
        "codecs.digest"(algorithm: String, data: Vec<u8>) => codecs::digest(&algorithm, &data);
        "codecs.encoding"(label: String) => codecs::encoding(&label);
        "codecs.decode"(encoding: String, data: Vec<u8>, fatal: bool) =>
            codecs::decode(&encoding, &data, fatal);
        "system.facts"() => system::facts();
        "url.parse"(text: String, base: Option<String>) => urls::parse(&text, base.as_deref());
        "url.set"(href: String, name: String, value: String) => urls::set_part(&href, &name, &value);
        "form.parse"(query: String) => urls::parse_form(&query);
        "form.encode"(pairs: Vec<(String, String)>) => urls::encode_form(&pairs);
    }
}

/// Runs promise jobs until none is left.
fn run_jobs(ctx: &Ctx) -> Result<()> {
    ctx.drain_jobs().map_err(|job| job.into_value(ctx).map_or_else(|error| error, |v| ctx.throw(v)))
}
