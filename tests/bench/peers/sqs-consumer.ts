// sqs-consumer QUEUE_URL CONSUMERS: parses and deletes messages until SIGTERM, then prints how many.
import { type Message, SQSClient } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const [queueUrl, consumers] = process.argv.slice(2);
const sqs = new SQSClient({ endpoint: new URL(queueUrl).origin, useQueueUrlAsEndpoint: false });
let ran = 0;

async function handleMessageBatch(messages: Message[]): Promise<Message[]> {
  for (const message of messages) JSON.parse(message.Body ?? "");
  ran += messages.length;
  return messages;
}

for (let n = 0; n < Number(consumers); n++) {
  const consumer = Consumer.create({ queueUrl, sqs, batchSize: 10, handleMessageBatch });
  consumer.on("error", (error) => console.error(error));
  consumer.start();
}

process.once("SIGTERM", () => {
  console.log(JSON.stringify({ ran }));
  process.exit();
});
