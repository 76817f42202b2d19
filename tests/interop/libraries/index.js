import { Type } from "@sinclair/typebox";
import { z as zod4 } from "zod";
import * as mini from "zod/mini";
import { z as zod3 } from "zod3";
import { use } from "./uses.js";

export const permissions = { read: ["."], write: ["made"], exec: ["cat"] };

/** @param {Tellin} t */
export default function (t) {
  t.command("use", { description: "Use a library" }, use);

  const withZod = (z) =>
    z.object({ city: z.string().describe("Where"), days: z.number().default(3) });
  const city = mini.string().register(mini.globalRegistry, { description: "Where" });
  const schemas = {
    zod4: withZod(zod4),
    zod3: withZod(zod3),
    mini: mini.object({ city, days: mini._default(mini.number(), 3) }),
    typebox: Type.Object({
      city: Type.String({ description: "Where" }),
      days: Type.Optional(Type.Number({ default: 3 })),
    }),
  };
  for (const [name, parameters] of Object.entries(schemas)) {
    t.tool(name, { description: "A forecast", parameters }, (input) => JSON.stringify(input));
  }
}
