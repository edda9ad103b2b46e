// A Node function that loads the SQS client and parses its records, on the least runtime loop.
import { request } from "node:http";
import { SQSClient } from "@aws-sdk/client-sqs";

type Event = { Records: { body: string }[] };
type Answer = { id: string; body: string };

const api = `http://${process.env.AWS_LAMBDA_RUNTIME_API}/2018-06-01/runtime/invocation`;
export const sqs = new SQSClient({});

function call(method: string, path: string, payload?: string): Promise<Answer> {
  return new Promise((resolve) => {
    request(`${api}/${path}`, { method }, (response) => {
      const id = String(response.headers["lambda-runtime-aws-request-id"]);
      let body = "";
      response.on("data", (chunk) => (body += chunk)).on("end", () => resolve({ id, body }));
    }).end(payload);
  });
}

async function serve(): Promise<never> {
  for (;;) {
    const { id, body } = await call("GET", "next");
    for (const record of (JSON.parse(body) as Event).Records) JSON.parse(record.body);
    await call("POST", `${id}/response`, JSON.stringify({ batchItemFailures: [] }));
  }
}

void serve();
