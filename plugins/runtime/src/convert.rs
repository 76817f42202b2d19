//! WIT values as JavaScript values. A record is an object with camel-case keys, a variant an
//! object with one key, an enum a string, bytes a `Uint8Array` and `none` is `undefined`.

use rquickjs::function::This;
use rquickjs::{Array, Ctx, Error, Exception, Function, IntoJs, Object, Result, TypedArray, Value};

use crate::bindings::exports::tellin::plugin::guard::Verdict;
use crate::bindings::exports::tellin::plugin::hooks;
use crate::bindings::tellin::plugin::{
    agent, calls, children, exec, files, http, model, permissions, programs, register, results,
    session, state, types,
};
use crate::bindings::tellin::plugin::{dialogs, providers, sessions};

pub trait Js: Sized {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>>;
    fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self>;
}

fn expected(ctx: &Ctx, what: &str, found: &Value) -> Error {
    Exception::throw_type(ctx, &format!("expected {what}, but got {}", found.type_name()))
}

/// Converts a value, and says in any error which part of the whole it was.
pub fn part<'js, T: Js>(ctx: &Ctx<'js>, name: &str, value: Value<'js>) -> Result<T> {
    T::from_js(ctx, value).map_err(|error| {
        let cause = ctx.catch().into_exception().and_then(|exception| exception.message());
        Exception::throw_type(ctx, &format!("{name}: {}", cause.unwrap_or(error.to_string())))
    })
}

impl Js for String {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        IntoJs::into_js(self, ctx)
    }

    fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let text = value.as_string().ok_or_else(|| expected(ctx, "a string", &value))?;
        // Slicing a string can leave half of a surrogate pair, which UTF-8 cannot hold.
        text.to_string().or_else(|_| {
            let mend: Function = ctx.eval("String.prototype.toWellFormed")?;
            mend.call((This(text.clone()),))
        })
    }
}

impl Js for bool {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        IntoJs::into_js(self, ctx)
    }

    fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        value.as_bool().ok_or_else(|| expected(ctx, "true or false", &value))
    }
}

impl Js for () {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Ok(Value::new_undefined(ctx.clone()))
    }

    fn from_js<'js>(_: &Ctx<'js>, _: Value<'js>) -> Result<Self> {
        Ok(())
    }
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl Js for $type {
            fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
                Ok(Value::new_number(ctx.clone(), self as f64))
            }

            fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
                Ok(value.as_number().ok_or_else(|| expected(ctx, "a number", &value))? as $type)
            }
        }
    )*};
}

numbers!(u16 u32 u64 i32 i64 f64);

impl Js for Vec<u8> {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Ok(TypedArray::<u8>::new_copy(ctx.clone(), self)?.into_value())
    }

    /// A string stands for its UTF-8.
    fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        if value.is_string() {
            return Ok(String::from_js(ctx, value)?.into_bytes());
        }
        let array = value.as_object().and_then(|object| object.as_typed_array::<u8>());
        // SAFETY: no JavaScript runs between borrowing the bytes and copying them.
        let bytes = array.and_then(|array| unsafe { array.as_bytes() }.map(<[u8]>::to_vec));
        bytes.ok_or_else(|| expected(ctx, "a string or a Uint8Array", &value))
    }
}

impl<T: Js> Js for Vec<T> {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        let array = Array::new(ctx.clone())?;
        for (index, item) in self.into_iter().enumerate() {
            array.set(index, item.into_js(ctx)?)?;
        }
        Ok(array.into_value())
    }

    fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let array = value.as_array().ok_or_else(|| expected(ctx, "an array", &value))?;
        array.iter::<Value>().map(|item| T::from_js(ctx, item?)).collect()
    }
}

impl Js for (String, String) {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        Js::into_js(vec![self.0, self.1], ctx)
    }

    fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        let pair = <[String; 2]>::try_from(Vec::<String>::from_js(ctx, value.clone())?);
        Ok(pair.map_err(|_| expected(ctx, "a pair", &value))?.into())
    }
}

impl<T: Js> Js for Option<T> {
    fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
        self.map_or_else(|| Js::into_js((), ctx), |value| value.into_js(ctx))
    }

    fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
        if value.type_of().is_void() { Ok(None) } else { T::from_js(ctx, value).map(Some) }
    }
}

/// An import's failure is thrown as an `Error` whose `code` is the case's name.
pub fn throw(ctx: &Ctx, error: types::Error) -> Error {
    use types::Error::*;
    let (code, message) = match error {
        Denied(message) => ("denied".into(), message),
        Cancelled => ("cancelled".into(), "Cancelled".into()),
        Busy(message) => ("busy".into(), message),
        NotFound(message) => ("not-found".into(), message),
        Invalid(message) => ("invalid".into(), message),
        Limit(message) => ("limit".into(), message),
        Failed(message) => ("failed".into(), message),
        Other(types::Extension { kind, text, .. }) => (kind, text),
    };
    let exception = Exception::from_message(ctx.clone(), &message)
        .and_then(|exception| exception.set("code", code).map(|()| exception));
    exception.map_or_else(|error| error, Exception::throw)
}

fn camel_case(field: &'static str) -> std::borrow::Cow<'static, str> {
    match field.split_once('_') {
        Some((head, tail)) => {
            format!("{head}{}{}", tail[..1].to_ascii_uppercase(), &tail[1..]).into()
        }
        None => field.into(),
    }
}

fn set<'js>(object: &Object<'js>, field: &'static str, value: impl Js) -> Result<()> {
    object.set(&*camel_case(field), value.into_js(object.ctx())?)
}

fn get<T: Js>(object: &Object, field: &'static str) -> Result<T> {
    let key = camel_case(field);
    part(object.ctx(), &key, object.get(&*key)?)
}

macro_rules! records {
    ($($type:path { $($field:ident)* })*) => {$(
        impl Js for $type {
            fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
                let object = Object::new(ctx.clone())?;
                $(set(&object, stringify!($field), self.$field)?;)*
                Ok(object.into_value())
            }

            fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
                let object = value.as_object().ok_or_else(|| expected(ctx, "an object", &value))?;
                Ok(Self { $($field: get(object, stringify!($field))?),* })
            }
        }
    )*};
}

records! {
    types::Extension { kind text data }
    types::Image { media_type data }
    types::Diff { path unified }
    types::Table { header rows }
    types::Choice { label detail }
    types::Event { seq time kind data }
    types::ToolCall { id name input }
    types::ToolOutput { content is_error card status }
    types::Message { role content calls answers }
    types::Usage { input output cache_read cache_write cost }
    register::CommandSpec { name description hint key }
    register::ToolSpec { name description parameters read_only }
    permissions::SecretHeader { host header prefix variable }
    session::SessionInfo { id workspace model mode busy interactive context window usage }
    session::CommandInfo { name description hint plugin }
    hooks::Prompt { text plugin steering }
    hooks::Switch { kind seq }
    results::OldResult { seq call is_error tokens tokens_after path }
    results::Replacement { seq text }
    agent::ToolInfo { name description read_only active }
    model::Request { model system messages }
    model::Reply { text usage }
    dialogs::OneOf { choices other }
    dialogs::ManyOf { choices chosen }
    dialogs::Field { label kind }
    dialogs::Form { title text fields timeout_ms }
    sessions::SessionDetails { name effort efforts parent }
    sessions::ContextPart { kind name tokens }
    sessions::Opening { name prompt draft }
    providers::Price { input output cache_read cache_write }
    providers::ModelSpec { id context_window max_output_tokens images efforts price }
    providers::ProviderSpec { name base_url protocol models }
    files::Entry { name kind size }
    files::Metadata { kind size modified mode }
    http::Request { method url headers body timeout_ms }
    http::Head { status url headers body }
    exec::Command { program args cwd stdin timeout_ms }
    exec::Output { exit_code stdout stderr }
    programs::Launch { program args cwd env read_only }
    programs::Program { stdin stdout stderr exit }
    children::Assignment { name prompt system tools model read_only max_steps max_cost background }
    children::Definition { name description system tools model }
    children::Report { id outcome text error steps usage }
}

macro_rules! variants {
    ($($type:path { $($case:ident $key:literal)* $(, $bare:ident $flag:literal)* $(; $none:ident)? })*) => {$(
        impl Js for $type {
            fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
                let object = Object::new(ctx.clone())?;
                match self {
                    $(Self::$case(payload) => set(&object, $key, payload)?,)*
                    $(Self::$bare => set(&object, $flag, true)?,)*
                    $(Self::$none => return Js::into_js((), ctx),)?
                }
                Ok(object.into_value())
            }

            fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
                $(if value.type_of().is_void() {
                    return Ok(Self::$none);
                })?
                $(if let Some(object) = value.as_object() && object.contains_key($key)? {
                    return Ok(Self::$case(get(object, $key)?));
                })*
                $(if let Some(object) = value.as_object() && object.contains_key($flag)? {
                    return Ok(Self::$bare);
                })*
                Err(expected(ctx, concat!("an object with one of the keys", $(" ", $key),*), &value))
            }
        }
    )*};
}

variants! {
    types::Content { Text "text" Image "image" Other "other" }
    types::Card { Text "text" Markdown "markdown" Diff "diff" Table "table" Other "other" }
    dialogs::FieldKind { Line "line" Text "text" Toggle "toggle" One "one" Many "many" }
    dialogs::Value { Text "text" Flag "flag" Choice "choice" Choices "choices" }
    sessions::Destination { Fork "fork" Stored "stored"; Fresh }
    Verdict { Deny "deny" Ask "ask"; Pass }
    calls::Reply {
        Deny "deny" Ask "ask" Card "card" Choices "choices" Output "output" Headers "headers" Text "text" Other "other",
        Handled "handled";
        Nothing
    }
}

macro_rules! enums {
    ($($type:path { $($case:ident $name:literal)* })*) => {$(
        impl Js for $type {
            fn into_js<'js>(self, ctx: &Ctx<'js>) -> Result<Value<'js>> {
                IntoJs::into_js(match self { $(Self::$case => $name,)* }, ctx)
            }

            fn from_js<'js>(ctx: &Ctx<'js>, value: Value<'js>) -> Result<Self> {
                match &*String::from_js(ctx, value)? {
                    $($name => Ok(Self::$case),)*
                    other => {
                        let names = [$($name),*].join(", ");
                        Err(Exception::throw_type(ctx, &format!("\"{other}\" is not one of {names}")))
                    }
                }
            }
        }
    )*};
}

enums! {
    types::Level { Info "info" Warning "warning" Error "error" }
    types::Role { User "user" Assistant "assistant" Tool "tool" }
    register::ToolKind {
        Read "read" Edit "edit" Search "search" Execute "execute" Fetch "fetch" Other "other"
    }
    providers::Protocol { Chat "chat" Responses "responses" Anthropic "anthropic" }
    hooks::SwitchKind { New "new" Resume "resume" Fork "fork" Rewind "rewind" }
    state::Scope { Plugin "plugin" Session "session" }
    agent::Delivery { Steer "steer" FollowUp "follow_up" Context "context" }
    files::EntryKind { File "file" Folder "folder" Link "link" Other "other" }
}
