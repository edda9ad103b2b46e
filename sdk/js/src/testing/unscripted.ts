// How a test learns that its script lacks an answer.

/** The handler made a call that has no answer. This fails the test, whatever the handler does. */
export class Unscripted extends Error {}

/** `method` is the harness's method that would add the answer. */
export function unscripted(what: string, method: string): Unscripted {
  return new Unscripted(`no answer is scripted for ${what}; add one with Harness.${method}`);
}
