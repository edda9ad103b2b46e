import { handler } from "./jobwick.ts";

// The schema types the payload, and lets `jobwick send` refuse one that does not fit.
const greet = handler(
  { type: "object", properties: { name: { type: "string" } } },
  (cx, { name = "world" }) => {
    console.log(`attempt ${cx.attempt} of job ${cx.jobId}`);
    return `Hello, ${name}!`;
  },
);

export default { "__NAME__": greet };
