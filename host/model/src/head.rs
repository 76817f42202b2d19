//! All of a request that comes before its history. From step to step it is usually the same.

use std::sync::Arc;

use serde_json::Value;
use tellin_events::RequestPrefix;

use crate::protocol::{Items, Target};
use crate::recovery::{Lessons, remove_field};
use crate::{Api, Request};

pub(crate) struct Head {
    /// Everything but the history.
    pub fields: Value,
    /// The mark for a cache that must be asked for within the history.
    pub mark: Option<Value>,
    /// The body, up to the history's first entry.
    pub bytes: Vec<u8>,
    prefix: Arc<RequestPrefix>,
    basis: Basis,
}

/// All that a head depends on besides its prefix.
#[derive(PartialEq)]
struct Basis {
    without_tools: Value,
    effort: Option<String>,
    dialect: &'static str,
    is_claude: bool,
    lessons: Lessons,
}

impl Head {
    /// `latest` is given back if it still holds.
    pub(crate) fn of(
        api: Api,
        target: &Target,
        request: &Request,
        lessons: &Lessons,
        latest: Option<Arc<Head>>,
    ) -> Arc<Head> {
        let (protocol, ceiling) = (api.protocol(), lessons.output_ceiling(request));
        let basis = Basis {
            without_tools: protocol.fields(target, request, Vec::new(), ceiling),
            effort: request.effort.map(Into::into),
            dialect: target.dialect.name,
            is_claude: target.is_claude,
            lessons: lessons.clone(),
        };
        let holds = |it: &Arc<Head>| Arc::ptr_eq(&it.prefix, request.prefix) && it.basis == basis;
        if let Some(latest) = latest.filter(holds) {
            return latest;
        }
        let tools = lessons.offer(&request.prefix.tools, target);
        let mut fields = protocol.fields(target, request, tools, ceiling);
        let mark = fields.get("cache_control").cloned();
        lessons.apply(&mut fields, request);
        if lessons.takes_no_cache_marks {
            remove_field(&mut fields, "system.*.cache_control");
        }
        // Gateways and clouds may not know the mark at the top, and not all of them say so.
        let needs_marks =
            fields.get("cache_control").is_none() || api == Api::Chat && !target.dialect.router;
        let mark = mark.filter(|_| needs_marks && !lessons.takes_no_cache_marks);

        let mut items = Items::default();
        items.push(&fields);
        items.0.truncate(items.0.len() - "},".len());
        items.0.extend(format!(",\"{}\":[", protocol.history_field()).bytes());
        let start = items.0.len();
        protocol.write_preamble(&request.prefix.system, &mut items);
        if let Some(mark) = mark.as_ref().filter(|_| items.0.len() > start) {
            protocol.mark_for_cache(&mut items, mark);
        }
        Arc::new(Head { fields, mark, bytes: items.0, prefix: request.prefix.clone(), basis })
    }
}
