// The host's `sql` for one attempt, answered from a recording or else from the script.

import { parseJson, stringifyJson } from "../api/json.ts";
import type { Host } from "../host.ts";
import type { Attempt } from "./attempt.ts";
import { Handles } from "./handles.ts";
import { unscripted } from "./unscripted.ts";
import type { Answer } from "./world.ts";

/** The runner's limit. */
const MOST_STREAMS = 16;
const NO_ROWS = { ok: { columns: [], rows: [], affected: 0 } };
const BEGINS_TRANSACTION = /^\s*(BEGIN|START\s+TRANSACTION)\b/i;
/** A rollback to a savepoint leaves the transaction open. */
const ENDS_TRANSACTION = /^\s*(COMMIT|END|ROLLBACK)\b(?!.*\bTO\b)/i;

interface Stream {
  database: string;
  statement: string;
  /** The script's answer, which is one page. Unset in a replay. */
  rows: unknown;
  page: number;
}

export function sqlOf(attempt: Attempt): Host["sql"] {
  const { world, run, openTransactions } = attempt;
  const streams = new Handles<Stream>(MOST_STREAMS, "streams of rows");

  function scripted(database: string, statement: string): Answer {
    const fits = ([name, part]: string[]) => name === database && statement.includes(part);
    const control = ["BEGIN", "COMMIT", "ROLLBACK"].includes(statement) ? NO_ROWS : undefined;
    const answer = world.scripted("sql", fits) ?? control;
    if (!answer) throw unscripted(`${statement} on ${database}`, "sql");
    return answer;
  }

  /** Gives the script's answer, or else what the recording has for `call`. */
  function start(call: string, database: string, statement: string, parameters: string): unknown {
    run.statements.push({ database, statement, parameters: parseJson(parameters) });
    const request = { database, statement, parameters };
    return attempt.answer(call, request, () => scripted(database, statement));
  }

  return {
    query(database, statement, parameters) {
      if (ENDS_TRANSACTION.test(statement)) openTransactions.delete(database);
      const answer = start("sql", database, statement, parameters);
      if (BEGINS_TRANSACTION.test(statement)) openTransactions.add(database);
      return stringifyJson(answer);
    },

    open(database, statement, parameters) {
      streams.checkRoom();
      const rows = start("sql.open", database, statement, parameters);
      return streams.add({ database, statement, rows, page: 0 });
    },

    fetch: (id) =>
      streams.use(id, (stream) => {
        const { database, statement, rows } = stream;
        const page = stream.page++;
        const next = () => ({ ok: page === 0 ? rows : null });
        const answer = attempt.answer("sql.fetch", { database, statement, page }, next);
        if (answer !== null) return stringifyJson(answer);
        streams.close(id);
        return null;
      }),

    close: (id) => streams.close(id),
  };
}
