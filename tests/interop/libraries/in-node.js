// Prints each library's name and result on a line.

import { use, uses } from "./uses.js";

for (const name of Object.keys(uses)) console.log(name, await use(name));
