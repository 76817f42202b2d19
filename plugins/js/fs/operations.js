// Every operation of `node:fs` in its synchronous form, from which the other two forms are made.

import { lacking } from "../node-support.js";
import * as descriptors from "./descriptors.js";
import * as paths from "./paths.js";

const { access, chmod, copyFile, cp, lstat, mkdir, mkdtemp, readdir, readlink, realpath } = paths;
const { rename, rm, rmdir, stat, truncate, unlink } = paths;

/** @type {Record<string, Callback>} */
export const operations = {
  ...lacking("fs", "chown glob link opendir statfs symlink utimes"),
  ...descriptors,
  fdatasync: descriptors.fsync,
  access,
  chmod,
  copyFile,
  cp,
  lstat,
  mkdir,
  mkdtemp,
  readdir,
  readlink,
  realpath,
  rename,
  rm,
  rmdir,
  stat,
  truncate,
  unlink,
};
