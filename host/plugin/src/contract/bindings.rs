//! The Rust side of the WIT.

wasmtime::component::bindgen!({
    path: ["wit", "wit/script"],
    inline: "
        package tellin:host;
        world any-plugin {
            include tellin:plugin/plugin@1.1.0;
            include tellin:script/script-imports;
        }
    ",
    imports: {
        "tellin:script/sources.load": async,
        "tellin:script/sources.trace": async,
        "tellin:plugin/clock.sleep": async,
        "tellin:plugin/session.events": async,
        "tellin:plugin/state.swap": async,
        "tellin:plugin/ui.select": async,
        "tellin:plugin/ui.finish-select": async,
        "tellin:plugin/ui.confirm": async,
        "tellin:plugin/ui.finish-confirm": async,
        "tellin:plugin/ui.input": async,
        "tellin:plugin/ui.finish-input": async,
        "tellin:plugin/model.complete": async,
        "tellin:plugin/model.aside": async,
        "tellin:plugin/dialogs.ask": async,
        "tellin:plugin/dialogs.finish-ask": async,
        "tellin:plugin/sessions.context": async,
        "tellin:plugin/model.finish-complete": async,
        "tellin:plugin/files": async,
        "tellin:plugin/http.fetch": async,
        "tellin:plugin/http.finish-fetch": async,
        "tellin:plugin/http.finish-open": async,
        "tellin:plugin/exec.run": async,
        "tellin:plugin/exec.finish-run": async,
        "tellin:plugin/tasks.finish": async,
        "tellin:plugin/pipes.finish-read": async,
        "tellin:plugin/programs.spawn": async,
        "tellin:plugin/programs.finish-exit": async,
    },
    exports: { default: async },
});
