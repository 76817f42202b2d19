// How `node:fs` describes a file.

export const constants = {
  F_OK: 0,
  X_OK: 1,
  W_OK: 2,
  R_OK: 4,
  COPYFILE_EXCL: 1,
  O_RDONLY: 0,
  O_WRONLY: 0o1,
  O_RDWR: 0o2,
  O_CREAT: 0o100,
  O_EXCL: 0o200,
  O_TRUNC: 0o1000,
  O_APPEND: 0o2000,
  S_IFMT: 0o170000,
  S_IFREG: 0o100000,
  S_IFDIR: 0o040000,
  S_IFLNK: 0o120000,
};

/** @type {Record<string, number>} */
const TYPE_BITS = { file: constants.S_IFREG, folder: constants.S_IFDIR, link: constants.S_IFLNK };

class Entry {
  #kind;

  /** @param {string} kind */
  constructor(kind) {
    this.#kind = kind;
  }

  isFile() {
    return this.#kind === "file";
  }

  isDirectory() {
    return this.#kind === "folder";
  }

  isSymbolicLink() {
    return this.#kind === "link";
  }
}

// The host does not tell special files apart.
for (const name of ["isBlockDevice", "isCharacterDevice", "isFIFO", "isSocket"]) {
  Object.defineProperty(Entry.prototype, name, { value: () => false });
}

export class Dirent extends Entry {
  /** @param {string} name @param {string} kind @param {string} parent */
  constructor(name, kind, parent) {
    super(kind);
    this.name = name;
    this.parentPath = this.path = parent;
  }
}

export class Stats extends Entry {
  /** @param {{kind: string, size: number, modified: number, mode: number}} metadata */
  constructor({ kind, size, modified, mode }) {
    super(kind);
    this.size = size;
    this.mode = mode | (TYPE_BITS[kind] ?? 0);
    // The host gives one time.
    this.mtimeMs = this.atimeMs = this.ctimeMs = this.birthtimeMs = modified;
    this.mtime = this.atime = this.ctime = this.birthtime = new Date(modified);
  }
}
