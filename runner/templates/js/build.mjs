// Bundles index.ts, or index.js, with its dependencies and makes built.wasm of it.

import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync, writeFileSync } from "node:fs";
import { isBuiltin, SourceMap } from "node:module";
import { build, formatMessages } from "esbuild";

const WORK = "node_modules/.cache/jobwick";

/** @returns {Promise<{ code: string, map: string }>} */
async function bundle() {
  const main = existsSync("index.ts") ? "index.ts" : "index.js";
  const contents = `import { plugin } from "./jobwick.ts";
    import handlers from "./${main}";
    export const { describe, run } = plugin(handlers);`;
  const { outputFiles, warnings } = await build({
    stdin: { contents, resolveDir: "." },
    outfile: "bundle.js",
    write: false,
    bundle: true,
    format: "esm",
    platform: "browser",
    external: ["jobwick:*"],
    sourcemap: "external",
    logLevel: "silent",
    // `await` has to go through the Promise of runtime.ts.
    supported: {
      "async-await": false,
      "async-generator": false,
      "for-await": false,
      "top-level-await": false,
    },
  }).catch(refuse);
  process.stderr.write((await formatMessages(warnings, { kind: "warning" })).join(""));
  const [map, code] = outputFiles.map((file) => file.text);
  return { code, map };
}

/**
 * @param {import("esbuild").BuildFailure} failure
 * @returns {Promise<never>}
 */
async function refuse(failure) {
  if (!failure.errors) throw failure;
  for (const error of failure.errors) {
    const name = /^Could not resolve "(.*)"/.exec(error.text)?.[1];
    if (name && isBuiltin(name)) {
      error.text = `${error.location?.file} needs "${name}", which is part of Node`;
      const text =
        "A plugin runs in a sandbox with no files, sockets or processes. Use the handler's " +
        "context for HTTP, SQL and mail, or a package that also works in a browser.";
      error.notes = [{ text, location: null }];
    }
  }
  process.stderr.write((await formatMessages(failure.errors, { kind: "error" })).join(""));
  process.exit(1);
}

/**
 * For stack traces: where each line of the bundle came from, as runs of [column, file, line].
 * @param {string} code
 * @param {string} map
 * @returns {{ files: string[], lines: number[][][] }}
 */
function origins(code, map) {
  const sourceMap = new SourceMap(JSON.parse(map));
  const files = sourceMap.payload.sources;
  const lines = code.split("\n").map((text, row) => {
    /** @type {number[][]} */
    const runs = [];
    for (const { index } of text.matchAll(/\w+/g)) {
      const entry = sourceMap.findEntry(row, index);
      if (!("originalLine" in entry) || entry.generatedLine !== row) continue;
      const [file, line] = [files.indexOf(entry.originalSource), entry.originalLine + 1];
      const last = runs.at(-1);
      if (last?.[1] !== file || last[2] !== line) runs.push([index, file, line]);
    }
    return runs;
  });
  return { files, lines };
}

const { code, map } = await bundle();
const table = JSON.stringify(JSON.stringify(origins(code, map)));
mkdirSync(WORK, { recursive: true });
writeFileSync(`${WORK}/bundle.js`, `${code}globalThis.jobwickOrigins = ${table};\n`);

const jco = spawnSync(
  process.execPath,
  [
    "node_modules/@bytecodealliance/jco/dist/jco.js",
    ...["componentize", `${WORK}/bundle.js`, "--out", `${WORK}/plugin.wasm`],
    ...["--wit", "wit", "--world-name", "plugin"],
    ...["--backend", "quickjs", "--backend-qjs-disable-async"],
  ],
  { stdio: ["ignore", "ignore", "inherit"] },
);
if (jco.status !== 0) {
  console.error(`\nCode outside a handler runs during the build. The bundle is ${WORK}/bundle.js.`);
  process.exit(1);
}
// `jobwick build` makes this plugin.wasm, once it has checked that it loads.
renameSync(`${WORK}/plugin.wasm`, "built.wasm");
