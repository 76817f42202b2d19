"""For an editor's completion: componentize-py -d wit -w plugin bindings ."""

import json

from wit_world import exports
from wit_world.imports import register, types

SCHEMA = {
    "type": "object",
    "properties": {"numbers": {"type": "array", "items": {"type": "number"}}},
    "required": ["numbers"],
}


class Lifecycle(exports.Lifecycle):
    def init(self) -> None:
        # Ask here for what the plugin needs, with wit_world.imports.permissions.
        register.command(register.CommandSpec("{{name}}", "Greet someone", None, None))
        register.tool(
            register.ToolSpec("{{identifier}}_add", "Add numbers", json.dumps(SCHEMA), True)
        )

    def start(self) -> None:
        pass


class Commands(exports.Commands):
    def run(self, name: str, args: str) -> types.Card | None:
        return types.Card_Text(f"Hello, {args}")

    def complete(self, name: str, args: str) -> list[types.Choice]:
        return []


class Tools(exports.Tools):
    def call(self, call: types.ToolCall) -> types.ToolOutput:
        total = sum(json.loads(call.input)["numbers"])
        return types.ToolOutput([types.Content_Text(str(total))], False, None, None)
