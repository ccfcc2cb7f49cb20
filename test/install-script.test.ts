import { expect, test } from "bun:test";
import { chmodSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { root } from "../scripts/compile.ts";
import { machine } from "./support/machine.ts";
import { serve } from "./support/proxy.ts";

const FILES = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"].map((platform) => `caveman-${platform}`);
const program = (file: string) => `#!/bin/sh\necho ${file}\n`;
const SUMS = FILES.map((file) => `${Bun.SHA256.hash(program(file), "hex")}  ${file}\n`).join("");

/** Runs the script on a system that `uname` describes so, over an earlier install. */
async function install(system: string, machineType: string, served: Record<string, string | null> = {}) {
  using user = machine();
  using release = serve(({ url }) => {
    const file = new URL(url).pathname.slice(1);
    const body = { SHA256SUMS: SUMS, ...Object.fromEntries(FILES.map((name) => [name, program(name)])), ...served }[
      file
    ];
    return new Response(body, { status: typeof body === "string" ? 200 : 404 });
  });
  chmodSync(user.write("bin/uname", `#!/bin/sh\n[ "$1" = -s ] && echo ${system} || echo ${machineType}\n`), 0o755);
  const target = user.write("my tools/caveman", "earlier");
  const env = {
    ...user.env,
    PATH: `${user.project}/bin:${user.env.PATH}`,
    CAVEMAN_DOWNLOAD_URL: `${release.url}/`,
    CAVEMAN_INSTALL_DIR: join(user.project, "my tools"),
  };
  const child = Bun.spawn(["sh", join(root, "scripts/install.sh")], { env, stderr: "pipe" });
  const [stderr, exitCode] = await Promise.all([child.stderr.text(), child.exited]);
  expect(readdirSync(env.CAVEMAN_INSTALL_DIR)).toEqual(["caveman"]);
  return { stderr, exitCode, installed: user.read(target) };
}

test.each([
  ["Linux", "x86_64", "caveman-linux-x64"],
  ["Linux", "aarch64", "caveman-linux-arm64"],
  ["Darwin", "x86_64", "caveman-darwin-x64"],
  ["Darwin", "arm64", "caveman-darwin-arm64"],
])("%s on %s gets %s", async (system, machineType, file) => {
  expect(await install(system, machineType)).toEqual({ stderr: "", exitCode: 0, installed: program(file) });
});

test.each([
  ["a changed file", "Linux", { "caveman-linux-x64": program("other") }, "does not match its checksum"],
  ["a missing checksum", "Linux", { SHA256SUMS: "" }, "does not list caveman-linux-x64"],
  ["a missing file", "Linux", { "caveman-linux-x64": null }, "cannot download caveman-linux-x64"],
  ["an unknown system", "FreeBSD", {}, "no build for FreeBSD"],
])("%s is an error, and the earlier install stays", async (_, system, served, said) => {
  expect(await install(system, "x86_64", served)).toEqual({
    stderr: expect.stringContaining(said),
    exitCode: 1,
    installed: "earlier",
  });
});

/** Runs the script as it is, with the folder as the user typed it and `first` at the start of the PATH. */
async function installInto(user, folder: string, first = "") {
  using release = serve(({ url }) => {
    const file = new URL(url).pathname.slice(1);
    return new Response(file === "SHA256SUMS" ? SUMS : program(file));
  });
  const env = { HOME: user.home, PATH: `${first}:/usr/bin:/bin`, CAVEMAN_DOWNLOAD_URL: release.url };
  const child = Bun.spawn(["sh", join(root, "scripts/install.sh")], {
    cwd: user.project,
    env: { ...env, CAVEMAN_INSTALL_DIR: folder },
    stderr: "pipe",
  });
  return (await child.stdout.text()) + (await child.stderr.text());
}

test("it gives the line for the PATH only when typing caveman would not start the new file", async () => {
  using user = machine();
  const bin = join(user.home, "bin");
  const line = `export PATH="${bin}:$PATH"`;
  const older = user.write("older/caveman", program("older"));
  chmodSync(older, 0o755);

  expect(await installInto(user, "~/bin")).toContain(line);
  expect(await installInto(user, `${bin}/`, bin)).not.toContain("PATH");
  expect(await installInto(user, bin, `${dirname(older)}:${bin}`)).toContain(`finds ${older}`);
});

test("a folder in the executable's place is an error, and gets nothing put in it", async () => {
  using user = machine();
  const own = user.write("caveman/README.md", "A clone.");

  expect(await installInto(user, ".")).toContain("caveman is a folder");
  expect(readdirSync(dirname(own))).toEqual(["README.md"]);
});
