// `node:constants`.

import { constants } from "../fs/entries.js";
import os from "./os.js";

export default { ...constants, ...os.constants.signals };
