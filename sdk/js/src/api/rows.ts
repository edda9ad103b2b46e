// Makes objects of a stream's rows. It runs for each of millions of rows, in an interpreter, where
// `parseJson`'s search for long numbers would cost four times as much as the parsing itself.

import { parseExactly } from "./json.ts";

/** No number that is written in this many characters, with no exponent, is rounded. */
const SAFE_LENGTH = 15;
/** Enough for `1.0` or a few escapes, and too little for a 0 that was written as `1e-400`. */
const MOST_SPARE = 4;

/**
 * Whether `JSON.parse` has surely kept every digit. A number that it rounded would leave the row
 * with characters to spare, beyond those that its cells account for, or else be long and differ
 * from the row's text.
 */
function isExact(row: string, cells: unknown[]): boolean {
  /** Where the next cell starts, if those before it have no characters to spare. */
  let at = 1;
  let longest = 0;
  for (let index = 0, count = cells.length; index < count; index++) {
    const cell = cells[index];
    if (typeof cell === "string") {
      at += cell.length + 3;
    } else if (typeof cell === "number") {
      const size = cell < 0 ? -cell : cell;
      if (size >= 1e15 || (size < 1e-6 && size > 0)) return false;
      const digits = String(cell);
      const { length } = digits;
      if (length > SAFE_LENGTH && !row.startsWith(digits, at)) return false;
      if (length > longest) longest = length;
      at += length + 1;
    } else if (cell === null || typeof cell === "boolean") {
      at += cell === false ? 6 : 5;
    } else {
      return false;
    }
  }
  const spare = row.length - at;
  return spare === 0 || longest === 0 || (spare <= MOST_SPARE && longest + spare <= SAFE_LENGTH);
}

/** A function from a row's JSON to an object by column name. */
export function rowReader<Row>(columns: string[]): (row: string) => Row {
  const fields = columns.map((column, index) => {
    // As a plain key, this name would set the object's prototype.
    const key = column === "__proto__" ? '["__proto__"]' : JSON.stringify(column);
    return `${key}: cells[${index}]`;
  });
  // An object literal is made in half the time that a loop over the columns takes.
  const objectOf = new Function("cells", `return { ${fields} };`);
  return (row) => {
    const cells = JSON.parse(row);
    return objectOf(isExact(row, cells) ? cells : parseExactly(row));
  };
}
