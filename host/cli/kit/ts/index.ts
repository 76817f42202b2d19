// What the plugin needs beyond its own state and display, such as { exec: ["git"] }.
export const permissions: Tellin.Permissions = {};

export default function (t: Tellin) {
  t.command("{{name}}", { description: "Greet someone" }, (args) => `Hello, ${args}`);

  t.tool("{{identifier}}_add", {
    description: "Add numbers",
    parameters: {
      type: "object",
      properties: { numbers: { type: "array", items: { type: "number" } } },
      required: ["numbers"],
    },
    readOnly: true,
  }, ({ numbers }: { numbers: number[] }) => String(numbers.reduce((a, b) => a + b, 0)));
}
