// A loopback service for jobs to call. Its list of visits shows how often each job really ran.

const { once } = require("node:events");
const http = require("node:http");

/** Leaves an element with the id `injected` wherever it is taken for markup. */
const MARKUP = `</textarea></pre>"'><b id=injected>bold</b><script>document.title=1</script>`;

/**
 * A path under /missing/ gets a 404 until it is restocked, and one under /held/ gets no answer
 * until it is released. While the service is `down`, every path gets a 503.
 */
class Service {
  /** @type {string[]} */
  visits = [];
  /** @type {string[]} */
  restocked = [];
  /**
   * The requests under /held/ whose callers are still there, by path.
   * @type {Map<string, http.ServerResponse>}
   */
  held = new Map();
  down = false;
  url = "";
  server = http.createServer(({ url = "" }, response) => this.answer(url, response));

  async start() {
    await once(this.server.listen(0, "127.0.0.1"), "listening");
    const { port } = /** @type {import("node:net").AddressInfo} */ (this.server.address());
    this.url = `http://127.0.0.1:${port}`;
  }

  /**
   * @param {string} path
   * @param {http.ServerResponse} response
   */
  answer(path, response) {
    this.visits.push(path);
    const isRestocked = this.restocked.some((prefix) => path.startsWith(prefix));
    if (this.down) {
      response.writeHead(503).end("back soon");
    } else if (path === "/markup") {
      response.writeHead(400).end(MARKUP);
    } else if (path.startsWith("/held/")) {
      this.held.set(path, response);
      response.on("close", () => this.held.delete(path));
    } else if (path.startsWith("/missing/") && !isRestocked) {
      response.writeHead(404).end("no such order");
    } else {
      response.end(JSON.stringify({ price: path.startsWith("/sale/") ? "19.99" : "20" }));
    }
  }

  /** @param {string} prefix */
  restock(prefix) {
    this.restocked.push(prefix);
  }

  /**
   * @param {string} path
   * @param {string} body
   */
  release(path, body) {
    const response = this.held.get(path);
    if (!response) throw new Error(`nobody waits at ${path}`);
    response.end(body);
  }

  /**
   * How many visits there were to paths that start so.
   * @param {string} prefix
   */
  count(prefix) {
    return this.visits.filter((path) => path.startsWith(prefix)).length;
  }

  close() {
    this.server.close().closeAllConnections();
  }
}

module.exports = { MARKUP, Service };
