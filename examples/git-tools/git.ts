/** Git's output, or its complaint as an error. */
export async function git(t: Tellin, ...args: string[]): Promise<string> {
  const { exitCode, stdout, stderr } = await t.exec("git", args);
  if (exitCode !== 0) throw new Error(stderr.trim());
  return stdout.trimEnd();
}
