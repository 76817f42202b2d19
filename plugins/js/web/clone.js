// `structuredClone`.

import library from "tellin:libraries/clone";

/** @param {unknown} value */
export function structuredClone(value) {
  try {
    return library.deserialize(library.serialize(value));
  } catch (error) {
    if (!(error instanceof TypeError) || !error.message.startsWith("unable to")) throw error;
    throw new DOMException(`The value cannot be cloned: ${error.message}.`, "DataCloneError");
  }
}
