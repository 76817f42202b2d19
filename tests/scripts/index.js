export const permissions = { read: ["."], write: ["."], exec: ["cat", "sh", "no-such-program"] };

/** @param {Tellin} t */
export default function (t) {
  t.command("check", { description: "Run one of the checks" }, async (name) => {
    await import(`./checks/${name}.js`);
    return "passed";
  });
}
