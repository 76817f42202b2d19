//! Choosing a model: on the first run, with `/model` and with `tellin login`.

use anyhow::bail;
use async_trait::async_trait;
use futures_util::future::{join, join_all};
use tellin_agent::Session;
use tellin_base::text::tokens;
use tellin_events::{Answer, Choice, Level, Question};
use tellin_model::{Offer, ProviderSettings, hosted_providers};

use crate::launch::Launch;
use crate::{settings, sign_in};

/// The user, in a session or before there is one.
#[async_trait]
pub trait Dialogue: Sync {
    /// Dropping the future takes the question back.
    async fn ask(&self, question: Question) -> Answer;

    fn notice(&self, level: Level, text: String);

    /// Whether no answer means that the user gives up, rather than that nobody is there.
    fn can_cancel(&self) -> bool;
}

#[async_trait]
impl Dialogue for Session {
    async fn ask(&self, question: Question) -> Answer {
        Session::ask(self, None, question).await
    }

    fn notice(&self, level: Level, text: String) {
        Session::notice(self, level, text);
    }

    fn can_cancel(&self) -> bool {
        true
    }
}

/// A way to a model.
enum Pick {
    Model(String),
    ChatGpt,
    /// A hosted provider's name and default model.
    Key(&'static str, String),
    Url,
}

impl Pick {
    fn offered(offer: Offer) -> (Choice, Self) {
        (choice(&offer.name, terms(&offer)), Self::Model(offer.name))
    }

    /// Those that set a provider up.
    fn new_providers() -> impl Iterator<Item = (Choice, Self)> {
        let keys = hosted_providers().into_iter().map(|hosted| {
            let label = format!("Enter a key for {}", hosted.name);
            let detail = format!("or set {}", hosted.key_variable);
            (choice(label, detail), Self::Key(hosted.name, hosted.default_model))
        });
        let others = [
            (choice("Continue with ChatGPT", "sign in, and use your plan"), Self::ChatGpt),
            (choice("Enter a server's URL", "any OpenAI-compatible server"), Self::Url),
        ];
        others.into_iter().chain(keys)
    }

    /// The model that it leads to. `None` if the user gave up.
    async fn follow(self, user: &dyn Dialogue, launch: &Launch) -> anyhow::Result<Option<String>> {
        match self {
            Self::Model(name) => Ok(Some(name)),
            Self::ChatGpt => sign_in::with_chatgpt(user, launch, false).await,
            Self::Key(provider, model) => {
                Ok(enter_key(user, launch, provider).await?.then_some(model))
            }
            Self::Url => enter_server(user, launch).await,
        }
    }
}

/// Asks the user to pick one of `options`. `None` if they dismissed the list.
pub async fn select<T>(user: &dyn Dialogue, title: &str, options: Vec<(Choice, T)>) -> Option<T> {
    select_from(user, title, options, None).await
}

/// As [`select`], opening on the option at `current`.
pub async fn select_from<T>(
    user: &dyn Dialogue,
    title: &str,
    options: Vec<(Choice, T)>,
    current: Option<usize>,
) -> Option<T> {
    let (choices, values): (Vec<_>, Vec<_>) = options.into_iter().unzip();
    match user.ask(Question::Select { title: title.to_owned(), choices, current }).await {
        Answer::Choice(index) => values.into_iter().nth(index),
        _ => None,
    }
}

pub fn choice(label: impl Into<String>, detail: impl Into<String>) -> Choice {
    Choice { label: label.into(), detail: detail.into() }
}

/// Offers the models that can be reached, the demo, and the ways to set a provider up.
pub async fn choose_model(session: &Session, launch: &Launch, title: &str) -> anyhow::Result<()> {
    let in_use = session.model();
    let offers = reachable_models(session, launch).await;
    let current = in_use.and_then(|in_use| match in_use.scripted {
        // The demo follows the models.
        true => Some(offers.len()),
        false => offers.iter().position(|offer| offer.name == in_use.name),
    });
    let some = |(choice, pick)| (choice, Some(pick));
    let mut options: Vec<_> = offers.into_iter().map(Pick::offered).map(some).collect();
    options.push((choice("Try the demo", "a scripted model that only reads; needs nothing"), None));
    options.extend(Pick::new_providers().map(some));

    let name = match select_from(session, title, options, current).await {
        Some(Some(pick)) => {
            if matches!(pick, Pick::ChatGpt) && sign_in::browser().is_none() {
                let hint = "If the address below is hard to copy here, run `tellin login chatgpt` in a shell.";
                session.notice(Level::Info, hint);
            }
            pick.follow(session, launch).await?
        }
        Some(None) => {
            session.set_model(tellin_model::demo());
            return Ok(());
        }
        None => None,
    };
    name.map_or(Ok(()), |name| use_model(session, launch, &name))
}

/// Offers the local servers' models and the ways to set a provider up, and saves the choice.
/// Says whether the user made one.
pub async fn choose_default(user: &dyn Dialogue, launch: &Launch) -> anyhow::Result<bool> {
    let local = launch.providers.probe_local(&launch.settings.local_servers).await;
    let options = local.into_iter().map(Pick::offered).chain(Pick::new_providers()).collect();
    let Some(pick) = select(user, "Choose a model", options).await else { return Ok(false) };
    let Some(name) = pick.follow(user, launch).await? else { return Ok(false) };
    save_default(user, launch, &name).map(|()| true)
}

/// Switches to the model, and makes it the default where a later run could open it.
pub fn use_model(session: &Session, launch: &Launch, name: &str) -> anyhow::Result<()> {
    let model = launch.providers.open(name)?;
    let lasts = session.can_ask() && !model.info().scripted && !name.starts_with("custom/");
    session.set_model(model);
    if lasts { save_default(session, launch, name) } else { Ok(()) }
}

pub fn save_default(user: &dyn Dialogue, launch: &Launch, name: &str) -> anyhow::Result<()> {
    let path = launch.folders.settings_file();
    settings::save(&path, &[], "model", name)?;
    let path = launch.folders.short(&path);
    user.notice(Level::Info, format!("Using {name}, and saved as the default in {path}."));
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

async fn input(user: &dyn Dialogue, title: String, secret: bool) -> Option<String> {
    match user.ask(Question::Input { title, secret }).await {
        Answer::Text(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        _ => None,
    }
}

/// Says whether the user gave a key.
pub async fn enter_key(
    user: &dyn Dialogue,
    launch: &Launch,
    provider: &str,
) -> anyhow::Result<bool> {
    let path = launch.folders.keys_file();
    let title = format!(
        "The key for {provider} (kept in {}, readable by you alone)",
        launch.folders.short(&path)
    );
    let Some(key) = input(user, title, true).await else { return Ok(false) };
    settings::save(&path, &[], provider, &key)?;
    launch.providers.set_key(provider, &key);
    Ok(true)
}

/// Adds a provider for an address, and gives the model that the user picks from it.
async fn enter_server(user: &dyn Dialogue, launch: &Launch) -> anyhow::Result<Option<String>> {
    let title = "The server's URL, such as http://127.0.0.1:8080/v1".to_owned();
    let Some(url) = input(user, title, false).await else { return Ok(None) };
    let url = if url.contains("://") { url } else { format!("http://{url}") };
    // Named after its address, so that a stored key is never sent to another server.
    let provider = match url::Url::parse(&url) {
        Ok(parsed) if parsed.has_host() => {
            let address = &parsed[url::Position::BeforeHost..url::Position::AfterPort];
            address.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
        }
        _ => bail!("\"{url}\" is not a URL. Try again with one such as http://127.0.0.1:8080/v1."),
    };
    let providers = &launch.providers;
    providers.set_provider(
        &provider,
        ProviderSettings { base_url: Some(url.clone()), ..Default::default() },
    );
    let mut models = providers.list_models(&provider).await;
    if let Err(error) = &models {
        user.notice(Level::Warning, error.message.clone());
        if enter_key(user, launch, &provider).await? {
            models = providers.list_models(&provider).await;
        }
    }
    let name = match models.unwrap_or_default() {
        models if models.is_empty() => {
            let id =
                input(user, "The server lists no models. The id of the one to use".into(), false)
                    .await;
            id.map(|id| format!("{provider}/{id}"))
        }
        mut models if models.len() == 1 => models.pop(),
        models => {
            select(
                user,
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
