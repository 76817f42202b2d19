// `node:os`. A plugin learns little of the machine.

import { native } from "../host.js";
import { facts, lacking } from "../node-support.js";
import process from "./process.js";

const signals = { SIGHUP: 1, SIGINT: 2, SIGQUIT: 3, SIGKILL: 9, SIGPIPE: 13, SIGTERM: 15 };

export default {
  ...lacking("os", "freemem loadavg networkInterfaces totalmem uptime"),
  EOL: "\n",
  devNull: "/dev/null",
  constants: { signals },
  arch: () => process.arch,
  machine: () => facts.arch,
  platform: () => process.platform,
  type: () => (process.platform === "darwin" ? "Darwin" : "Linux"),
  release: () => "",
  endianness: () => "LE",
  hostname: () => "localhost",
  homedir: () => facts.home,
  /** The one folder that every plugin may write in. */
  tmpdir: () => native("files.dataFolder"),
  userInfo: () => ({ username: facts.home.split("/").at(-1), homedir: facts.home, shell: null }),
  availableParallelism: () => 1,
  cpus: () => [],
};
