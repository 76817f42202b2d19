//! The Rust side of the WIT.

wasmtime::component::bindgen!({
    path: ["wit", "wit/script"],
    inline: "
        package tellin:host;
        world any-plugin {
            include tellin:plugin/plugin@1.1.0;
            import tellin:script/sources;
        }
    ",
    imports: {
        "tellin:plugin/clock.sleep": async,
        "tellin:plugin/session.events": async,
        "tellin:plugin/state.swap": async,
        "tellin:plugin/ui.select": async,
        "tellin:plugin/ui.confirm": async,
        "tellin:plugin/ui.input": async,
        "tellin:plugin/model": async,
        "tellin:plugin/files": async,
        "tellin:plugin/http": async,
        "tellin:plugin/exec": async,
    },
    exports: { default: async },
});
