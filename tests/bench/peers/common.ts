// What the peers' workers share.
import { Agent, get } from "node:http";

const agent = new Agent({ keepAlive: true });

export const nanos = (): number => (performance.timeOrigin + performance.now()) * 1e6;

export function ping(target: string): Promise<void> {
  return new Promise((resolve, reject) => {
    get(target, { agent }, (response) => response.resume().on("end", resolve)).on("error", reject);
  });
}
