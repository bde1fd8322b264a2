// The HTTP side of the counter.
const http = require("node:http");

module.exports = function serve({ create, find, ways }) {
  async function answer(request) {
    const url = new URL(request.url, "http://localhost");
    const [, top, id, how] = url.pathname.split("/");
    if (top === "health") return {};
    if (how) return ways[how](id, Number(url.searchParams.get("by"))).then(() => ({}));
    return { n: (await (request.method === "POST" ? create(id) : find(id))).n };
  }
  const reply = (request, response) =>
    answer(request).then(
      (body) => response.end(JSON.stringify(body)),
      (error) => response.writeHead(500).end(JSON.stringify({ error: error.message })),
    );
  http.createServer(reply).listen(process.env.PORT, "127.0.0.1");
};
