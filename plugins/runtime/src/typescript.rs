//! Turns TypeScript into JavaScript by blanking its types, so that lines and columns stay put.

use std::sync::mpsc::{Sender, channel};

use swc_common::errors::{DiagnosticBuilder, Emitter, HANDLER, Handler};
use swc_common::sync::Lrc;
use swc_common::{GLOBALS, Globals, SourceMap, Span};
use swc_ts_fast_strip::{Mode, Options, operate};

struct Diagnostics(Sender<(String, Option<Span>)>);

impl Emitter for Diagnostics {
    fn emit(&mut self, diagnostic: &mut DiagnosticBuilder<'_>) {
        _ = self.0.send((diagnostic.message(), diagnostic.span.primary_span()));
    }
}

/// The JavaScript, or the first error with its place.
pub fn strip(name: &str, source: String) -> Result<String, String> {
    let map = Lrc::<SourceMap>::default();
    let (sender, diagnostics) = channel();
    let handler = Handler::with_emitter(false, false, Box::new(Diagnostics(sender)));
    let options = Options { module: Some(true), mode: Mode::StripOnly, ..Options::default() };
    let output = GLOBALS.set(&Globals::new(), || {
        HANDLER.set(&handler, || operate(&map, &handler, source, options))
    });
    output.map(|output| output.code).map_err(|error| match diagnostics.try_recv() {
        Ok((message, Some(span))) => {
            let place = map.lookup_char_pos(span.lo);
            format!("{message} ({name}:{}:{})", place.line, place.col.0 + 1)
        }
        Ok((message, None)) => format!("{message} ({name})"),
        Err(_) => format!("{} ({name})", error.message),
    })
}
