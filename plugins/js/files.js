// `t.files`, as tellin.d.ts describes it.

/** @param {(name: string, ...args: unknown[]) => any} native @returns {Tellin.Files} */
export default function files(native) {
  return {
    packageFolder: native("files.packageFolder"),
    dataFolder: native("files.dataFolder"),
    read: async (path) => new TextDecoder().decode(native("files.read", path)),
    readBytes: async (path, part) =>
      part ? native("files.readPart", path, part.offset, part.length) : native("files.read", path),
    list: async (path) => native("files.list", path),
    async stat(path, { follow = true } = {}) {
      try {
        return native("files.stat", path, follow);
      } catch (/** @type {any} */ error) {
        if (error.code !== "not-found" && error.code !== "not-folder") throw error;
      }
    },
    realPath: async (path) => native("files.realPath", path),
    readLink: async (path) => native("files.readLink", path),
    write: async (path, data) => native("files.write", path, data),
    append: async (path, data) => native("files.append", path, data),
    create: async (path, data) => native("files.create", path, data),
    makeFolder: async (path) => native("files.makeFolder", path, true),
    remove: async (path, { recursive = false } = {}) => native("files.remove", path, recursive),
    rename: async (path, to) => native("files.rename", path, to),
  };
}
