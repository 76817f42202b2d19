//! Which model and effort the next request uses.

use std::sync::Arc;

use tellin_base::{Result, error};
use tellin_events::{Level, ModelSelect};
use tellin_model::{Model, ModelInfo};

use crate::Session;
use crate::room::USUAL_WINDOW;

/// Opens a model by `provider/id`, without I/O.
pub type OpenModel = Box<dyn Fn(&str) -> Result<Arc<dyn Model>> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Selection {
    model: Option<Arc<dyn Model>>,
    effort: Option<String>,
    /// The model and effort that come back when the turn ends.
    set_aside: Option<(Arc<dyn Model>, Option<String>)>,
    announced: Option<ModelSelect>,
    /// The model refused a request of not much more than this, whatever its window is said to be.
    ceiling: Option<u64>,
}

impl Session {
    /// Uses the model `provider/id` from the next request on.
    pub fn select_model(&self, name: &str) -> Result<()> {
        self.set_model((self.config().open_model)(name)?);
        Ok(())
    }

    /// As [`Session::select_model`], until the running turn ends or another is chosen.
    pub async fn select_model_for_turn(&self, name: &str) -> Result<()> {
        let model = (self.config().open_model)(name)?;
        let usual = self.selected()?;
        {
            let mut selection = self.0.selection.lock();
            selection.set_aside.get_or_insert(usual);
            selection.effort.take_if(|effort| !model.info().efforts.contains(effort));
            (selection.model, selection.ceiling) = (Some(model), None);
        }
        self.discover_model().await;
        Ok(())
    }

    pub(crate) fn restore_model(&self) {
        {
            let mut selection = self.0.selection.lock();
            let Some((model, effort)) = selection.set_aside.take() else { return };
            (selection.model, selection.effort, selection.ceiling) = (Some(model), effort, None);
        }
        self.announce_model();
    }

    pub fn set_model(&self, model: Arc<dyn Model>) {
        let ModelInfo { name, efforts, .. } = model.info();
        let dropped = {
            let mut selection = self.0.selection.lock();
            (selection.model, selection.ceiling) = (Some(model.clone()), None);
            selection.set_aside = None;
            selection.effort.take_if(|effort| !efforts.contains(effort))
        };
        if let Some(effort) = dropped {
            self.notice(Level::Warning, ModelInfo::lacks_effort(&name, &effort, &efforts));
        }
        self.announce_model();
        let session = self.clone();
        self.0.host.runtime.spawn(async move {
            session.closing().run_until_cancelled(model.discover()).await;
            session.announce_model();
            session.prepare_request(&*model);
        });
    }

    /// What is known of the model in use.
    pub fn model(&self) -> Option<ModelInfo> {
        self.0.selection.lock().model.as_ref().map(|model| model.info())
    }

    pub fn effort(&self) -> Option<String> {
        self.0.selection.lock().effort.clone()
    }

    /// `None` leaves the effort to the provider.
    pub fn set_effort(&self, effort: Option<String>) {
        self.0.selection.lock().effort = effort;
        self.announce_model();
    }

    /// As [`Session::set_effort`], if the model is known to take it.
    pub fn choose_effort(&self, effort: Option<&str>) -> Result<()> {
        let efforts = self.model().unwrap_or_default().efforts;
        match effort.map(str::to_lowercase) {
            Some(_) if efforts.is_empty() => Err(error!(
                "This model has no known effort levels."; "If it has some, list them as `efforts` in its settings."
            )),
            Some(wanted) if !efforts.contains(&wanted) => Err(error!(
                "This model has no effort \"{wanted}\"."; "Use one of {}, default.", efforts.join(", ")
            )),
            effort => {
                self.set_effort(effort);
                Ok(())
            }
        }
    }

    /// Waits for the server to say what it can of the model.
    pub async fn discover_model(&self) {
        if let Ok((model, _)) = self.selected() {
            model.discover().await;
            self.announce_model();
        }
    }

    /// Moves to the model's next effort; after the highest comes the provider's default.
    pub fn cycle_effort(&self) {
        let efforts = self.model().unwrap_or_default().efforts;
        let current = self.effort().and_then(|effort| efforts.iter().position(|e| *e == effort));
        self.set_effort(efforts.get(current.map_or(0, |index| index + 1)).cloned());
    }

    /// Waits for the server to state the window, which a request would wait for anyway. All that
    /// goes into the first request is sized by it.
    pub(crate) async fn learn_window(&self) {
        if self.model().is_some_and(|model| model.window.is_none()) {
            self.discover_model().await;
        }
    }

    /// The tokens that a request can be expected to have room for.
    pub(crate) fn usable_window(&self) -> u64 {
        let stated = self.model().and_then(|model| model.window).unwrap_or(USUAL_WINDOW);
        self.0.selection.lock().ceiling.map_or(stated, |ceiling| ceiling.min(stated))
    }

    pub(crate) fn note_overflow(&self, tokens: u64) {
        let ceiling = &mut self.0.selection.lock().ceiling;
        *ceiling = Some(ceiling.unwrap_or(u64::MAX).min(tokens - tokens / 8));
    }

    pub(crate) fn selected(&self) -> Result<(Arc<dyn Model>, Option<String>)> {
        let selection = self.0.selection.lock();
        let model = selection
            .model
            .clone()
            .ok_or_else(|| error!("No model is set."; "Choose one with /model."))?;
        Ok((model, selection.effort.clone()))
    }

    /// Emits `model/select` if the selection, or what is known of it, has changed.
    pub(crate) fn announce_model(&self) {
        let mut selection = self.0.selection.lock();
        let Some(ModelInfo { name, window, scripted, .. }) =
            selection.model.as_ref().map(|m| m.info())
        else {
            return;
        };
        let now = ModelSelect { model: name, effort: selection.effort.clone(), window, scripted };
        if selection.announced.as_ref() != Some(&now) {
            selection.announced = Some(now.clone());
            self.emit(now);
        }
    }
}
