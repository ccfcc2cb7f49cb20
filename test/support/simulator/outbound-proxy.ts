// A company's outbound proxy that inspects TLS, so that a client can call the clouds' own host names with no network.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { generate } from "selfsigned";

/** Passes requests for `hosts` on to `upstream`. `calls` has each one's host and path. */
export async function startOutboundProxy(upstream: string, hosts: string[]) {
  const altNames = hosts.map((value) => ({ type: 2, value }));
  const extensions = [{ name: "subjectAltName", altNames }];
  const { cert, private: key } = await generate(undefined, { keyType: "ec", algorithm: "sha256", extensions });
  const calls: string[] = [];
  const inspector = Bun.serve({
    hostname: "127.0.0.1",
    port: 0,
    tls: { cert, key },
    async fetch(request) {
      const { host, pathname, search } = new URL(request.url);
      calls.push(host + pathname);
      const { method, headers } = request;
      return fetch(upstream + pathname + search, {
        method,
        headers,
        body: method === "GET" ? null : await request.bytes(),
      });
    },
  });
  const proxy = createServer((client) => {
    client.on("error", () => {});
    client.once("data", (head) => {
      const host = /^CONNECT ([^:]+)/.exec(`${head}`)?.[1];
      if (!hosts.includes(host)) return void client.end("HTTP/1.1 403 Forbidden\r\n\r\n");
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      client.pipe(connect(inspector.port, "127.0.0.1").on("error", () => client.destroy())).pipe(client);
    });
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  return {
    calls,
    /** The variables of a user behind it. */
    envOf: (user) => ({
      HTTPS_PROXY: `http://127.0.0.1:${proxy.address().port}`,
      NO_PROXY: "127.0.0.1",
      NODE_EXTRA_CA_CERTS: user.write(`${user.root}/company.pem`, cert),
    }),
    [Symbol.dispose]() {
      proxy.close();
      inspector.stop(true);
    },
  };
}
