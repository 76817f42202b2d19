// `node:tty`. A plugin has no terminal.

import { lacking } from "../node-support.js";

export default { ...lacking("tty", "ReadStream WriteStream"), isatty: () => false };
