// What the runtime component gives its own modules.

interface ImportMeta {
  /** Only host.js has it. */
  native(name: string, ...args: unknown[]): any;
}

/** The npm libraries that `plugins/libraries` bundles. */
declare module "tellin:libraries/*";

/** A function that passes its arguments on. */
type Callback = (...args: any[]) => any;
