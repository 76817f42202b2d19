//! Choosing a model, on the first run and with `/model`.

use anyhow::bail;
use futures_util::future::{join, join_all};
use tellin_agent::Session;
use tellin_events::{Answer, Choice, Level, Question};
use tellin_model::{ProviderSettings, hosted_providers};

use crate::launch::Launch;
use crate::settings;

enum Pick {
    Model(String),
    /// A hosted provider's name and default model.
    Key(&'static str, String),
    Url,
    Demo,
}

/// Asks the user to pick one of `options`. `None` if they dismissed the list.
pub async fn select<T>(session: &Session, title: &str, options: Vec<(Choice, T)>) -> Option<T> {
    let (choices, values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
    match session.ask(None, Question::Select { title: title.to_owned(), choices }).await {
        Answer::Choice(index) => values.into_iter().nth(index),
        _ => None,
    }
}

pub fn choice(label: impl Into<String>, detail: impl Into<String>) -> Choice {
    Choice { label: label.into(), detail: detail.into() }
}

/// Offers the models that can be reached, a key or an address to enter, and the demo.
pub async fn choose_model(session: &Session, launch: &Launch, title: &str) -> anyhow::Result<()> {
    let current = session.model().map(|info| info.name);
    let mut options = Vec::new();
    for name in reachable_models(session, launch).await {
        let detail = if Some(&name) == current.as_ref() { "in use" } else { "" };
        options.push((choice(&name, detail), Pick::Model(name)));
    }
    options.push((
        choice("Try the demo", "a scripted model that only reads; needs nothing"),
        Pick::Demo,
    ));
    options.push((choice("Enter a server's URL", "any OpenAI-compatible server"), Pick::Url));
    for hosted in hosted_providers() {
        let label = choice(
            format!("Enter a key for {}", hosted.name),
            format!("or set {}", hosted.key_variable),
        );
        options.push((label, Pick::Key(hosted.name, hosted.default_model)));
    }

    let name = match select(session, title, options).await {
        Some(Pick::Model(name)) => Some(name),
        Some(Pick::Key(provider, model)) => {
            enter_key(session, launch, provider).await?.then_some(model)
        }
        Some(Pick::Url) => enter_server(session, launch).await?,
        Some(Pick::Demo) => {
            session.set_model(tellin_model::demo());
            return Ok(());
        }
        None => None,
    };
    name.map_or(Ok(()), |name| use_model(session, launch, &name))
}

/// Switches to the model, and makes it the default where a later run could open it.
pub fn use_model(session: &Session, launch: &Launch, name: &str) -> anyhow::Result<()> {
    let model = launch.providers.open(name)?;
    let lasts = session.can_ask() && !model.info().scripted && !name.starts_with("custom/");
    session.set_model(model);
    if lasts {
        let path = launch.folders.settings_file();
        settings::save(&path, &[], "model", name)?;
        session.notice(
            Level::Info,
            format!("Using {name}, and saved as the default in {}.", launch.folders.short(&path)),
        );
    }
    Ok(())
}

/// The models of every usable provider and local server. One that fails is reported and left out.
pub async fn reachable_models(session: &Session, launch: &Launch) -> Vec<String> {
    let (providers, usable) = (&launch.providers, launch.providers.usable());
    let mut local = launch.settings.local_servers.clone();
    local.retain(|name| !usable.contains(name));
    let listing = join_all(usable.iter().map(|provider| providers.list_models(provider)));
    let (lists, found) = join(listing, providers.probe_local(&local)).await;
    let mut models = Vec::new();
    for list in lists {
        match list {
            Ok(names) => models.extend(names),
            Err(error) => session.notice(Level::Warning, error.message),
        }
    }
    models.extend(found);
    models
}

async fn input(session: &Session, title: String, secret: bool) -> Option<String> {
    match session.ask(None, Question::Input { title, secret }).await {
        Answer::Text(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        _ => None,
    }
}

/// Says whether the user gave a key.
async fn enter_key(session: &Session, launch: &Launch, provider: &str) -> anyhow::Result<bool> {
    let path = launch.folders.keys_file();
    let title = format!(
        "The key for {provider} (kept in {}, readable by you alone)",
        launch.folders.short(&path)
    );
    let Some(key) = input(session, title, true).await else { return Ok(false) };
    settings::save(&path, &[], provider, &key)?;
    launch.providers.set_key(provider, &key);
    Ok(true)
}

/// Adds a provider for an address, and gives the model that the user picks from it.
async fn enter_server(session: &Session, launch: &Launch) -> anyhow::Result<Option<String>> {
    let title = "The server's URL, such as http://127.0.0.1:8080/v1".to_owned();
    let Some(url) = input(session, title, false).await else { return Ok(None) };
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    // Named after its address, so that a stored key is never sent to another server.
    let provider = match url::Url::parse(&url) {
        Ok(parsed) if parsed.has_host() => {
            let address = &parsed[url::Position::BeforeHost..url::Position::AfterPort];
            address.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        }
        _ => bail!("\"{url}\" is not a URL. Run /model to try again."),
    };
    let providers = &launch.providers;
    providers.set_provider(
        &provider,
        ProviderSettings { base_url: Some(url.clone()), ..Default::default() },
    );
    let mut models = providers.list_models(&provider).await;
    if let Err(error) = &models {
        session.notice(Level::Warning, &error.message);
        if enter_key(session, launch, &provider).await? {
            models = providers.list_models(&provider).await;
        }
    }
    let name = match models.unwrap_or_default() {
        models if models.is_empty() => {
            let id = input(
                session,
                "The server lists no models. The id of the one to use".into(),
                false,
            )
            .await;
            id.map(|id| format!("{provider}/{id}"))
        }
        mut models if models.len() == 1 => models.pop(),
        models => {
            select(
                session,
                "Choose a model",
                models.into_iter().map(|name| (choice(&name, ""), name)).collect(),
            )
            .await
        }
    };
    if name.is_some() {
        settings::save(
            &launch.folders.settings_file(),
            &["providers", &provider],
            "base_url",
            &url,
        )?;
    }
    Ok(name)
}
