// Edits to esbuild's output. Each keeps every line in its place, so that the source map still fits.

import { posix } from "node:path";
import { parseExpressionAt } from "acorn";
import { shortPath } from "./packages.mjs";

/** The engine's own `await` would wait on a queue that never runs. It has no decorators. */
export const LOWERED = {
  "async-await": false,
  "async-generator": false,
  "for-await": false,
  "top-level-await": false,
  using: false,
  decorators: false,
};

/** The engine keeps each function's text, once more for each function that it lies in. */
export const SMALL = { minifyWhitespace: true, lineLimit: 1000 };

/** For esbuild's `define`. `placeModules` gives each its value, which differs by module. */
export const PLACEHOLDERS = {
  __dirname: "__jobwickDirname",
  __filename: "__jobwickFilename",
  "import.meta.dirname": "__jobwickDirname",
  "import.meta.filename": "__jobwickFilename",
  "import.meta.url": "__jobwickUrl",
};

/** What the expression `async function* () {}` is lowered to. */
const EMPTY_ASYNC_GENERATOR =
  /(?<![\w$.])function\(\) \{\s+return __asyncGenerator\(this, null, function\* \(\) \{\s+\}\);\s+\}/g;

/** The start of the helper that gives a `for await` its iterator. */
const FOR_AWAIT = /^ *var __forAwait = \((\w+), \w+, \w+\) => /m;
/** The method by which src/api/sequence.ts gives such a loop a cheaper one. */
const OWN_ITERATOR = '[Symbol.for("jobwick.forAwait")]';

/** @param {string} text */
function lineBreaksOf(text) {
  return text.replace(/[^\n]/g, "");
}

/**
 * Gives one of esbuild's helpers another value, if the code has that helper.
 * @param {string} code
 * @param {string} name
 * @param {string} value
 */
function replaceHelper(code, name, value) {
  const helper = new RegExp(`^( *)var ${name} = .*\\{\\n(?:\\1 .*\\n)*\\1\\};$`, "m");
  return code.replace(helper, (old) => `var ${name} = ${value};${lineBreaksOf(old)}`);
}

/**
 * Makes lowered `async` code run on src/sandbox/promise.ts and generators.ts.
 * @param {string} code
 */
export function useOurAsync(code) {
  const values = "receiver, values, body";
  const helpers = {
    __async: `(${values}) => __jobwickAsync.runAsync(${values})`,
    __asyncGenerator: `(${values}) => __jobwickAsync.runAsyncGenerator(${values}, __await)`,
    __yieldStar: "(source) => __jobwickAsync.delegateTo(source, __await)",
  };
  return Object.entries(helpers)
    .reduce((text, helper) => replaceHelper(text, ...helper), code)
    .replace(FOR_AWAIT, `$&$1${OWN_ITERATOR} ? $1${OWN_ITERATOR}() : `)
    .replace(
      EMPTY_ASYNC_GENERATOR,
      (old) => `__jobwickAsync.emptyAsyncGenerator(${lineBreaksOf(old)})`,
    );
}

/**
 * Makes each module's wrapper run through src/sandbox/modules.ts.
 * @param {string} code
 */
export function useOurModules(code) {
  const esm = "(wrapper) => __jobwickModules.esm(wrapper, false)";
  const commonJs = "(wrapper) => __jobwickModules.commonJs(wrapper)";
  return replaceHelper(replaceHelper(code, "__esm", esm), "__commonJS", commonJs).replaceAll(
    ' = __esm({\n  async "',
    ' = ((wrapper) => __jobwickModules.esm(wrapper, true))({\n  async "',
  );
}

/**
 * Where a file of the plugin's folder, or of a package, lies in the sandbox.
 * @param {string} path From the plugin's folder.
 */
export function sandboxPath(path) {
  return posix.join("/", shortPath(path));
}

/**
 * Fills in the `PLACEHOLDERS`. esbuild starts each module's code with its path, as a comment.
 * @param {string} code
 * @param {string[]} inputs
 */
export function placeModules(code, inputs) {
  const known = new Set(inputs);
  let file = "/";
  const marks = /^\/\/ (.*)$|\b__jobwick(Dirname|Filename|Url)\b/gm;
  return code.replace(marks, (mark, path, kind) => {
    if (known.has(path)) file = sandboxPath(path);
    if (!kind) return mark;
    if (kind === "Url") return JSON.stringify(`file://${encodeURI(file)}`);
    return JSON.stringify(kind === "Dirname" ? posix.dirname(file) : file);
  });
}

/**
 * Lets each top-level statement of an ES module fail by itself during the build, so that the
 * handlers' names and schemas are known even if `new Client(process.env.KEY)` throws above them.
 * @param {string} code
 * @param {string} path
 */
export function guardStatements(code, path) {
  const key = `${JSON.stringify(path)}() {\n`;
  const starts = [`__esm({\n  ${key}`, `__esm({\n  async ${key}`].map((text) => code.indexOf(text));
  const start = Math.max(...starts);
  if (start < 0) return code;

  /** @typedef {{ properties: { value: import("acorn").FunctionExpression }[] }} Wrapper */
  const options = /** @type {const} */ ({ ecmaVersion: "latest", sourceType: "module" });
  const parsed = parseExpressionAt(code, start + "__esm(".length, options);
  const [{ value: body }] = /** @type {Wrapper} */ (/** @type {unknown} */ (parsed)).properties;

  const pieces = [];
  let done = 0;
  for (const { start, end } of body.body.body) {
    // `try{` takes the place of the indent, so the columns stay as they are.
    if (code.slice(start - 5, start) !== "\n    ") continue;
    pieces.push(code.slice(done, start - 4), "try{", code.slice(start, end));
    pieces.push("} catch (error) { __jobwickModules.tolerate(error); }");
    done = end;
  }
  return pieces.join("") + code.slice(done);
}
