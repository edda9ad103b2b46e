// Statements and transactions. An attempt has one connection to each database.

import { AsyncLocalStorage } from "node:async_hooks";
import * as host from "../host.ts";
import { callHost, Permanent, Retry } from "./errors.ts";
import { parseJson, stringifyJson } from "./json.ts";
import { rowReader } from "./rows.ts";
import { Sequence } from "./sequence.ts";
import { isThenable, text } from "./values.ts";

export interface Changed {
  rows: number;
  /** On MySQL, the id that `AUTO_INCREMENT` gave. On PostgreSQL, use `RETURNING`. */
  lastInsertId: number | bigint | null;
}

interface Answer {
  columns: string[];
  rows: string[];
  affected: number;
  last_insert_id: number | bigint | null;
}

/** For each database, its open transaction. */
const open = new Map<string, symbol>();
/** The transactions from whose `work` the running code was started. */
const enclosing = new AsyncLocalStorage<symbol[]>();

/** For the test harness, which runs one attempt after another in the same process. */
export function forgetTransactions(): void {
  open.clear();
}

function parametersJson(parameters: unknown[] = []): string {
  return stringifyJson(
    parameters.map((value) => (value instanceof Uint8Array ? { $bytes: value } : value)),
  );
}

/**
 * Parameters are `$1, $2` on PostgreSQL and `?, ?` on MySQL. A decimal, a date or a time arrives
 * as text, an integer beyond 2^53 as a `bigint`, and binary as an array of numbers.
 */
export class Database {
  readonly #name: string;
  /** Set on the handle that `transaction` gives to its `work`. */
  readonly #transaction: symbol | undefined;

  constructor(name: string, transaction?: symbol) {
    this.#name = text(name);
    this.#transaction = transaction;
  }

  /** On the one connection, a statement would join whatever transaction is open. */
  #checkTransaction(): void {
    const current = open.get(this.#name);
    if (current === this.#transaction) return;
    if (this.#transaction) throw new Permanent(`this transaction on ${this.#name} has ended`);
    if (!enclosing.getStore()?.includes(current as symbol)) throw this.#busy();
  }

  #busy(): Permanent {
    return new Permanent(`a transaction is open on ${this.#name}: await it, or use its handle`);
  }

  #run(statement: string, parameters?: unknown[]): Answer {
    this.#checkTransaction();
    const json = parametersJson(parameters);
    const answer = callHost(() => host.sql.query(this.#name, text(statement), json));
    return parseJson(answer);
  }

  /** Every row, as an object by column name. */
  query<Row = Record<string, unknown>>(statement: string, parameters?: unknown[]): Row[] {
    const { columns, rows } = this.#run(statement, parameters);
    return rows.map((row) => {
      const cells = parseJson<unknown[]>(row);
      return Object.fromEntries(columns.map((column, index) => [column, cells[index]])) as Row;
    });
  }

  /**
   * The rows that `query` would give, one by one, however many there are. Other statements may run
   * inside the loop, and leaving it early gives up the rest.
   */
  stream<Row = Record<string, unknown>>(statement: string, parameters?: unknown[]): Sequence<Row> {
    this.#checkTransaction();
    const json = parametersJson(parameters);
    const id = callHost(() => host.sql.open(this.#name, text(statement), json));
    let readRow: ((row: string) => Row) | undefined;
    return new Sequence({
      next() {
        const page = callHost(() => host.sql.fetch(id));
        if (page === null) return undefined;
        const { columns, rows }: Answer = JSON.parse(page);
        if (rows.length === 0) return [];
        readRow ??= rowReader(columns);
        return rows.map(readRow);
      },
      close: () => host.sql.close(id),
    });
  }

  /** The first row. With none, the job is retried. */
  queryOne<Row = Record<string, unknown>>(statement: string, parameters?: unknown[]): Row {
    const [row] = this.query<Row>(statement, parameters);
    if (row === undefined) throw new Retry("the query found no row");
    return row;
  }

  /** Runs a statement that returns no rows. */
  execute(statement: string, parameters?: unknown[]): Changed {
    const answer = this.#run(statement, parameters);
    return { rows: answer.affected, lastInsertId: answer.last_insert_id };
  }

  /** Commits if `work` succeeds, and else rolls back. One begun on `tx` is part of this one. */
  transaction<T>(work: (tx: Database) => T): T {
    if (this.#transaction) return work(this);
    // Two at once would commit each other's halves.
    if (open.has(this.#name)) throw this.#busy();
    const transaction = Symbol();
    this.#run("BEGIN");
    open.set(this.#name, transaction);
    const commit = (result: unknown): unknown => {
      open.delete(this.#name);
      this.#run("COMMIT");
      return result;
    };
    const rollBack = (error: unknown): never => {
      open.delete(this.#name);
      try {
        this.#run("ROLLBACK");
      } catch {
        // The first error is the cause, and the host rolls back when the attempt ends.
      }
      throw error;
    };
    let result: T;
    try {
      const within = [...(enclosing.getStore() ?? []), transaction];
      result = enclosing.run(within, work, new Database(this.#name, transaction));
    } catch (error) {
      return rollBack(error);
    }
    return (isThenable(result) ? result.then(commit, rollBack) : commit(result)) as T;
  }
}
