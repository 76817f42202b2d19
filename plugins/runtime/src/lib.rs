//! The component that runs a JavaScript or TypeScript plugin in QuickJS.
//!
//! It only carries values between the WIT and JavaScript. What an author sees is defined by
//! `js/prelude.js`, which the host supplies, so that this large component is rarely rebuilt.

mod convert;
mod engine;
mod exports;
mod hooks;
mod imports;
mod modules;
mod regexp;

mod bindings {
    wit_bindgen::generate!({
        path: ["../../wit", "../../wit/script"],
        inline: "package tellin:runtime;
            world runtime {
                include tellin:plugin/plugin@1.1.0;
                include tellin:script/script-imports;
            }",
        generate_all,
    });
}

use exports::Script;
bindings::export!(Script with_types_in bindings);

/// QuickJS's clock, which also seeds `Math.random`.
#[unsafe(no_mangle)]
extern "C" fn __rquickjs_host_now_us() -> f64 {
    bindings::tellin::plugin::clock::now() as f64
}
