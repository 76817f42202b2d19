"""A plugin in Python, written straight against the WIT: a command and a tool."""

import json
import re
from collections import Counter

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import files, permissions, register, types

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


def commonest(path: str) -> list[list[str]]:
    try:
        text = files.read(path).decode(errors="replace")
    except Err as failure:
        # An import fails with a `types.Error`, and an export with a message.
        raise Err(getattr(failure.value, "value", "Cancelled")) from None
    counts = Counter(re.findall(r"\w+", text.lower()))
    return [[word, str(count)] for word, count in counts.most_common()[:10]]


class Lifecycle(exports.Lifecycle):
    def init(self) -> None:
        permissions.read(".")
        description = "List a file's commonest words"
        register.command(register.CommandSpec("words", description, hint="FILE", key=None))
        register.tool(register.ToolSpec("words", description, json.dumps(SCHEMA), read_only=True))

    def start(self) -> None:
        pass


class Commands(exports.Commands):
    def run(self, name: str, args: str) -> types.Card | None:
        return types.Card_Table(types.Table(["Word", "Count"], commonest(args)))

    def complete(self, name: str, args: str) -> list[types.Choice]:
        return []


class Tools(exports.Tools):
    def call(self, call: types.ToolCall) -> types.ToolOutput:
        text = "\n".join(" ".join(row) for row in commonest(json.loads(call.input)["path"]))
        return types.ToolOutput([types.Content_Text(text)], is_error=False, card=None, status=None)
