// The servers of these tests: HTTP and HTTPS on 127.0.0.1 and 127.0.0.2, and one with a bad certificate on 127.0.0.3.
const { spawn } = require("child_process");
const crypto = require("crypto");
const fs = require("fs");
const zlib = require("zlib");

const token = process.env.TOKEN;

// Logs the request, and gives its login with `Basic` decoded.
function loginOf(request) {
  const header = request.headers.authorization ?? "-";
  const login = header.replace(/^Basic (.*)/, (_, encoded) => Buffer.from(encoded, "base64"));
  const host = request.headers.host ?? request.headers[":authority"];
  fs.appendFileSync("log", JSON.stringify(`${host} ${request.url} ${login}`) + "\n");
  return login;
}

async function trickle(reply, bytes) {
  for (const byte of Buffer.from(bytes)) {
    reply.write(Buffer.of(byte));
    await new Promise((done) => setTimeout(done, 1));
  }
  reply.end();
}

function git(request, reply) {
  const [path, query] = request.url.split("?");
  const env = {
    ...process.env, GIT_PROJECT_ROOT: process.cwd(), GIT_HTTP_EXPORT_ALL: "1", REMOTE_USER: "me", PATH_INFO: path,
    QUERY_STRING: query ?? "", REQUEST_METHOD: request.method, CONTENT_TYPE: request.headers["content-type"] ?? "",
  };
  const [backend, pieces] = [spawn("git", ["http-backend"], { env }), []];
  request.pipe(backend.stdin);
  backend.stdout.on("data", (piece) => pieces.push(piece));
  backend.on("close", () => {
    const all = Buffer.concat(pieces);
    reply.setHeader("content-type", all.toString().match(/Content-Type: (.*)\r/)[1]);
    reply.end(all.subarray(all.indexOf("\r\n\r\n") + 4));
  });
}

function serve(request, reply) {
  const [login, echo] = [loginOf(request), request.headers.authorization ?? ""];
  const [, first, rest] = request.url.match(/^\/([^/]*)(.*)/);
  if (["project.git", "npm", "cargo"].includes(first) && !login.endsWith(token)) {
    return reply.writeHead(401, { "www-authenticate": 'Basic realm="test"' }).end();
  }
  switch (first) {
    case "project.git": return git(request, reply);
    case "npm": case "cargo": return fs.readFile(`${first}${rest}`, (error, it) => reply.writeHead(error ? 404 : 200).end(it));
    case "echo": return reply.writeHead(200, { "x-echo": echo }).end(`${echo}\n`);
    case "trickle": return trickle(reply, `${echo}\n`);
    case "gzip": return trickle(reply.writeHead(200, { "content-encoding": "gzip" }), zlib.gzipSync(`${echo}\n`));
    case "brotli": return reply.writeHead(200, { "content-encoding": "br" }).end(zlib.brotliCompressSync(echo));
    case "hex": return reply.end(Buffer.from(login.split(" ")[1]).toString("hex"));
    case "redirect": return reply.writeHead(302, { location: `https:/${rest}` }).end();
    case "early": return reply.writeHead(413).end();
    case "endless": return reply.write("open\n");
    case "leave": return reply.write("open\n", () => request.stream.session.close());
    case "version": return reply.end(`${request.httpVersion}\n`);
    case "large": return reply.end(Buffer.alloc(20 << 20, "0123456789"));
    default: return reply.end("hello\n");
  }
}

// Sends the request's login as one WebSocket message, cut into two frames with a ping between them.
function upgrade(request, socket) {
  loginOf(request);
  const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const accept = crypto.createHash("sha1").update(key).digest("base64");
  socket.write(`HTTP/1.1 101 Yes\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  const echo = request.headers.authorization;
  socket.once("data", () => {
    for (const [head, text] of [[0x01, echo.slice(0, 20)], [0x89, ""], [0x80, echo.slice(20)]]) {
      socket.write(Buffer.concat([Buffer.of(head, text.length), Buffer.from(text)]));
    }
    socket.end();
  });
}

function secure(name) {
  const options = { key: fs.readFileSync(`${name}.key`), cert: fs.readFileSync(`${name}.pem`), allowHTTP1: true };
  return require("http2").createSecureServer({ ...options, maxSessionMemory: 1000 }, serve).on("upgrade", upgrade);
}

const keys = { key: fs.readFileSync("good.key"), cert: fs.readFileSync("good.pem") };
const proxy = require("https").createServer(keys, (_, reply) => reply.end("proxied\n")).on("connect", (request, client) => {
  loginOf(request);
  client.write("HTTP/1.1 200 OK\r\n\r\n");
  require("stream").pipeline(client, require("net").connect(443, "127.0.0.2"), client, () => {});
});

const listen = (server, port, host) => new Promise((done) => server.listen(port, host, done));
const greeter = require("net").createServer((client) => client.on("error", () => {}).end("I speak first\n"));
Promise.all([
  ...["127.0.0.1", "127.0.0.2"].flatMap((host) => [
    listen(require("http").createServer(serve), 80, host),
    listen(require("http").createServer(serve), 8080, host),
    listen(secure("good"), 443, host),
  ]),
  listen(secure("bad"), 443, "127.0.0.3"),
  listen(proxy, 3128, "127.0.0.1"),
  listen(greeter, 22, "127.0.0.2"),
]).then(() => console.log("ready"));
