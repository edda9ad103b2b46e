// Runs the program's top-level code in QuickJS, and makes a component of the result. If that code
// needs a job, the result is thrown away and the next try leaves those modules out.

import { mkdir, writeFile } from "node:fs/promises";
import { componentize } from "componentize-qjs";
import { BuildError } from "./errors.mjs";
import { lineTable } from "./lines.mjs";
import { deferredModules, explainPlan, preloadedModules } from "./plan.mjs";

/** @typedef {import("../src/sandbox/snapshot.ts").Plan} Plan */
/** @typedef {import("../src/sandbox/snapshot.ts").Report} Report */

const BUNDLE = ".build/bundle.js";
const INTERFACES =
  "job http transfers builtins batch sql files mail cache once steps secrets".split(" ");

/**
 * The whole source, but for its plan. Its names have a prefix, so as to hide no global.
 * @param {string} runtime
 * @param {import("./program.mjs").Program} program
 * @returns {(plan: Plan | null) => string}
 */
function assemble(runtime, program) {
  const imports = INTERFACES.map(
    (name) => `import __jobwick_${name} from "jobwick:plugin/${name}@1.0.0";\n`,
  );
  const head = imports.join("") + runtime;
  const lines = JSON.stringify(lineTable(program.map, head.split("\n").length - 1));
  return (plan) => `${head}${program.code}
const __jobwickPlugin = __jobwickRuntime.createPlugin({
  host: { ${INTERFACES.map((name) => `${name}: __jobwick_${name}`)} },
  program: __jobwickProgram,
  provided: __jobwickRuntime.provided,
  lines: ${lines},
  plan: ${JSON.stringify(plan)},
});
const { describe: __jobwickDescribe, run: __jobwickRun } = __jobwickPlugin;
export { __jobwickDescribe as describe, __jobwickRun as run };
`;
}

/**
 * @param {string} jsSource
 * @returns {Promise<Uint8Array | Exclude<Report, { error: string }>>}
 */
async function attempt(jsSource) {
  try {
    return (await componentize({ witPath: "wit", world: "plugin", jsSource, sync: true }))
      .component;
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    const json = /<jobwick-report>(.*)<\/jobwick-report>/.exec(message)?.[1];
    if (!json) {
      await mkdir(".build", { recursive: true });
      await writeFile(BUNDLE, jsSource);
      throw new BuildError(`The engine could not run ${BUNDLE}${message}`);
    }
    /** @type {Report} */
    const report = JSON.parse(json);
    if ("error" in report) throw new BuildError(`Top-level code failed: ${report.error}`);
    return report;
  }
}

/**
 * @param {string} runtime
 * @param {import("./program.mjs").Program} program
 * @returns {Promise<Uint8Array>}
 */
export async function snapshot(runtime, program) {
  const source = assemble(runtime, program);
  const first = await attempt(source(null));
  if (first instanceof Uint8Array) return first;

  const { records, ended, description } = first;
  for (;;) {
    const deferred = deferredModules(records, ended);
    const preload = preloadedModules(records, deferred);
    const next = await attempt(source({ preload, description }));
    if (next instanceof Uint8Array) {
      console.error(explainPlan(records, deferred));
      return next;
    }
    // A module may need a job only now that a deferred one has not filled some cache before it.
    const unsound = new Map(next.records.filter((it) => it.unsound).map((it) => [it.name, it]));
    for (const record of records) {
      const found = unsound.get(record.name);
      if (found) record.reason ??= found.reason ?? "imports a module that needs a job";
    }
  }
}
