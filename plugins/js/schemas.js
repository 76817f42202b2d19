// A tool's `parameters`, when a library's schema stands in for JSON Schema.

import { native } from "./host.js";

/** The JSON Schema of what a Standard Schema accepts. @param {any} schema @param {string} tool */
export function jsonSchemaOf(schema, tool) {
  const { vendor, jsonSchema } = schema["~standard"] ?? { vendor: "zod" };
  /** @type {Record<string, unknown>} */
  let found;
  if (jsonSchema) {
    found = jsonSchema.input({ target: "draft-2020-12" });
  } else if (schema._zod) {
    // zod/mini, and zod 4 before it could describe itself.
    const core = native("script.resolve", native("script.entry"), "zod/v4/core", false);
    found = native("script.require", core).toJSONSchema(schema, { io: "input" });
  } else if (vendor === "zod") {
    found = fromZod3(schema);
  } else {
    throw new TypeError(
      `The parameters of ${tool} are a ${vendor} schema that gives no JSON Schema. Convert it first.`,
    );
  }
  const { $schema: _, ...rest } = found;
  return rest;
}

/** @param {unknown} schema @param {Callback} run @returns {Callback} */
export const parsingFirst = (schema, run) => async (input, call) =>
  run(await parse(schema, input), call);

/** The input as the schema parses it, with its defaults, transforms and refinements.
 * @param {any} schema @param {unknown} input */
async function parse(schema, input) {
  if (!schema["~standard"]) return schema.parseAsync(input);
  const { value, issues } = await schema["~standard"].validate(input);
  if (!issues) return value;
  /** @param {{path?: any[], message: string}} issue */
  const describe = ({ path = [], message }) =>
    `${path.map((step) => step.key ?? step).join(".") || "input"}: ${message}`;
  throw new Error(`The input is not valid. ${issues.map(describe).join("; ")}`);
}

/** zod 3 has no converter of its own. @param {any} schema @returns {Record<string, unknown>} */
function fromZod3(schema) {
  const own = schema._def;
  const convert = ZOD_3[own.typeName.slice("Zod".length)];
  return { ...convert?.(own), ...(own.description && { description: own.description }) };
}

/** By the name of the type. What is not here accepts anything, and is checked by `parse`.
 * @type {Record<string, (definition: any) => Record<string, unknown>>} */
const ZOD_3 = {
  Array: ({ type, minLength, maxLength }) => ({
    type: "array",
    items: fromZod3(type),
    minItems: minLength?.value,
    maxItems: maxLength?.value,
  }),
  Boolean: () => ({ type: "boolean" }),
  Branded: ({ type }) => fromZod3(type),
  Catch: ({ innerType }) => fromZod3(innerType),
  Default: ({ innerType, defaultValue }) => ({ ...fromZod3(innerType), default: defaultValue() }),
  DiscriminatedUnion: (own) => ZOD_3.Union(own),
  Effects: ({ schema }) => fromZod3(schema),
  Enum: ({ values }) => ({ type: "string", enum: values }),
  Intersection: ({ left, right }) => ({ allOf: [fromZod3(left), fromZod3(right)] }),
  Literal: ({ value }) => ({ const: value }),
  NativeEnum: ({ values }) => ({
    // A numeric enum also maps each number back to its name.
    enum: Object.values(values).filter((value) => typeof values[value] !== "number"),
  }),
  Null: () => ({ type: "null" }),
  Nullable: ({ innerType }) => ({ anyOf: [fromZod3(innerType), { type: "null" }] }),
  Number({ checks }) {
    const found = /** @type {Record<string, unknown>} */ ({ type: "number" });
    for (const { kind, value, inclusive } of checks) {
      if (kind === "int") found.type = "integer";
      if (kind === "min") found[inclusive ? "minimum" : "exclusiveMinimum"] = value;
      if (kind === "max") found[inclusive ? "maximum" : "exclusiveMaximum"] = value;
    }
    return found;
  },
  Object({ shape }) {
    const fields = Object.entries(shape());
    return {
      type: "object",
      properties: Object.fromEntries(fields.map(([name, field]) => [name, fromZod3(field)])),
      required: fields.filter(([, field]) => !field.isOptional()).map(([name]) => name),
    };
  },
  Optional: ({ innerType }) => fromZod3(innerType),
  Pipeline: (own) => fromZod3(own.in),
  Readonly: ({ innerType }) => fromZod3(innerType),
  Record: ({ valueType }) => ({ type: "object", additionalProperties: fromZod3(valueType) }),
  String({ checks }) {
    const of = (/** @type {string} */ kind) =>
      checks.find((/** @type {any} */ it) => it.kind === kind);
    return { type: "string", minLength: of("min")?.value, maxLength: of("max")?.value };
  },
  Tuple: ({ items }) => ({ type: "array", prefixItems: items.map(fromZod3) }),
  Union: ({ options }) => ({ anyOf: options.map(fromZod3) }),
};
