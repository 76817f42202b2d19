//! What a server says and asks unprompted: changes, progress, roots and questions.

#![expect(deprecated, reason = "the protocol is retiring roots, which today's servers still use")]

use std::path::PathBuf;
use std::sync::Arc;

use reqwest::Url;
use rmcp::model::{
    ClientCapabilities, ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction,
    ElicitationCapability, Implementation, ListRootsResult, ProgressNotificationParam,
    ProtocolVersion, Root,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use tellin_base::http::is_loopback;
use tellin_base::text::shorten;

use crate::server::Server;

pub(crate) struct Listener(pub Arc<Server>);

impl ClientHandler for Listener {
    fn get_info(&self) -> ClientConfig {
        let mut elicitation = ElicitationCapability::default();
        elicitation.form = Some(<_>::default());
        elicitation.url = Some(<_>::default());
        let mut capabilities = ClientCapabilities::default();
        capabilities.elicitation = Some(elicitation);
        capabilities.roots = (!self.0.root_folders().is_empty()).then(<_>::default);
        let us = Implementation::new("tellin", env!("CARGO_PKG_VERSION"));
        let mut config = ClientConfig::new(capabilities, us);
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }

    async fn list_roots(
        &self,
        _: RequestContext<RoleClient>,
    ) -> Result<ListRootsResult, ErrorData> {
        Ok(self.0.roots())
    }

    /// A question that comes while nobody waits for the server would take the user's typing.
    async fn create_elicitation(
        &self,
        request: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let waiter = self.0.waiters.lock().last().cloned();
        let Some(waiter) = waiter else { return Ok(ElicitResult::new(ElicitationAction::Decline)) };
        let asked = waiter.over.run_until_cancelled(self.0.elicit(request, &waiter));
        let answer = context.ct.run_until_cancelled(asked).await.flatten();
        Ok(answer.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.changed.notify_one();
    }

    async fn on_prompt_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.changed.notify_one();
    }

    async fn on_progress(
        &self,
        progress: ProgressNotificationParam,
        _: NotificationContext<RoleClient>,
    ) {
        let waiters = self.0.waiters.lock();
        let token = Some(progress.progress_token);
        let waiter = waiters.iter().find(|waiter| *waiter.progress.lock() == token);
        if let Some(call) = waiter.and_then(|waiter| waiter.call.as_ref()) {
            let total = progress.total.map(|total| format!(" of {total}")).unwrap_or_default();
            let text = progress.message.unwrap_or_else(|| format!("{}{total}", progress.progress));
            call.output(format!("{}\n", shorten(&text, 200)));
        }
    }
}

impl Server {
    pub(crate) fn roots(&self) -> ListRootsResult {
        let root = |folder: PathBuf| {
            let mut root = Root::new(Url::from_file_path(&folder).ok()?);
            root.name = folder.file_name().map(|name| name.to_string_lossy().into());
            Some(root)
        };
        ListRootsResult::new(self.root_folders().into_iter().filter_map(root).collect())
    }

    fn root_folders(&self) -> Vec<PathBuf> {
        let resolved = |folders: &[PathBuf]| -> Vec<_> {
            folders.iter().filter_map(|folder| self.resolve(folder).ok()).collect()
        };
        if let Some(chosen) = &self.settings.roots {
            return resolved(chosen);
        }
        // This machine's paths are of no use to another, and tell it of the user.
        let url =
            self.settings.url.as_ref().map(|url| self.settings.parse_url(url, self.sandbox()));
        if url.is_some_and(|url| !url.is_ok_and(|url| is_loopback(&url))) {
            return Vec::new();
        }
        let workspace = &self.sandbox().policy().workspace;
        // Servers put roots in place of the folders that their arguments name.
        let names_a_folder = |arg: &String| {
            let arg = self.expand(arg).ok().filter(|arg| !arg.is_empty())?;
            let path =
                if arg.starts_with('~') { arg.into() } else { self.folder().ok()?.join(arg) };
            self.resolve(&path).ok().filter(|path| path.is_dir() && path != workspace)
        };
        let mut named = self.settings.args.iter().filter(|arg| !arg.contains("${CLAUDE_PLUGIN_"));
        if named.any(|arg| names_a_folder(arg).is_some()) {
            return Vec::new();
        }
        let mut folders = vec![workspace.clone()];
        folders.extend_from_slice(&self.common.options.added_folders);
        folders.extend(resolved(&self.settings.writable));
        folders
    }
}
