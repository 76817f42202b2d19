//! Choosing a model, on the first run and with `/model`.

use anyhow::bail;
use futures_util::future::{join, join_all};
use tellin_agent::Session;
use tellin_base::text::tokens;
use tellin_events::{Answer, Choice, Level, Question};
use tellin_model::{Offer, ProviderSettings, hosted_providers};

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
    select_from(session, title, options, None).await
}

/// As [`select`], opening on the option at `current`.
pub async fn select_from<T>(
    session: &Session,
    title: &str,
    options: Vec<(Choice, T)>,
    current: Option<usize>,
) -> Option<T> {
    let (choices, values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
    match session.ask(None, Question::Select { title: title.to_owned(), choices, current }).await {
        Answer::Choice(index) => values.into_iter().nth(index),
        _ => None,
    }
}

pub fn choice(label: impl Into<String>, detail: impl Into<String>) -> Choice {
    Choice { label: label.into(), detail: detail.into() }
}

/// Offers the models that can be reached, a key or an address to enter, and the demo.
pub async fn choose_model(session: &Session, launch: &Launch, title: &str) -> anyhow::Result<()> {
    let in_use = session.model();
    let offers = reachable_models(session, launch).await;
    let current = in_use.and_then(|in_use| match in_use.scripted {
        // The demo follows the models.
        true => Some(offers.len()),
        false => offers.iter().position(|offer| offer.name == in_use.name),
    });
    let mut options = Vec::new();
    for offer in offers {
        options.push((choice(&offer.name, terms(&offer)), Pick::Model(offer.name)));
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

    let name = match select_from(session, title, options, current).await {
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

/// Such as `200k context  $3 in, $15 out per million`, as far as that is known.
fn terms(offer: &Offer) -> String {
    let dollars = |amount: f64| {
        let places = [0, 2, 3].into_iter().find(|places| {
            let scaled = amount * 10f64.powi(*places);
            (scaled - scaled.round()).abs() < 1e-6
        });
        format!("${amount:.0$}", places.unwrap_or(3) as usize)
    };
    let window = offer.window.map(|window| format!("{} context", tokens(window)));
    let price = offer.price.map(|price| {
        format!("{} in, {} out per million", dollars(price.input), dollars(price.output))
    });
    format!("{:<14} {}", window.unwrap_or_default(), price.unwrap_or_default()).trim_end().into()
}

/// The model in use, and those of every usable provider and local server. One that fails is
/// reported and left out.
pub async fn reachable_models(session: &Session, launch: &Launch) -> Vec<Offer> {
    let (providers, usable) = (&launch.providers, launch.providers.usable());
    let in_use = session.model().filter(|info| !info.scripted);
    let provider_in_use = in_use.as_ref().and_then(|info| info.name.split('/').next());
    let mut local = launch.settings.local_servers.clone();
    local.retain(|name| !usable.contains(name));
    let listing = join_all(usable.iter().map(|provider| providers.offers(provider)));
    let (lists, found) = join(listing, providers.probe_local(&local)).await;
    let mut offers = Vec::new();
    for (provider, list) in usable.iter().zip(lists) {
        match list {
            Ok(list) if list.is_empty() && provider_in_use != Some(provider) => session.notice(
                Level::Warning,
                format!("{provider} lists no models. Name one, as in /model {provider}/ID."),
            ),
            Ok(list) => offers.extend(list),
            Err(error) => session.notice(Level::Warning, error.message),
        }
    }
    offers.extend(found);
    if let Some(info) = in_use {
        let index = offers.iter().position(|offer| offer.name == info.name).unwrap_or_else(|| {
            let known = providers.offer(&info.name).unwrap_or_default();
            offers.insert(0, Offer { name: info.name, ..known });
            0
        });
        // A local server may have loaded less than its list says.
        offers[index].window = info.window.or(offers[index].window);
    }
    offers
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
