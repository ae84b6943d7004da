// A TCP proxy that holds everything for a millisecond each way, as a database in another zone would.
import { connect, createServer } from 'node:net';

const url = new URL(process.argv[2]);
const target = { host: url.hostname, port: Number(url.port), noDelay: true };

function forward(from, to) {
  from.on('data', (bytes) => setTimeout(() => to.write(bytes), 1));
  from.on('close', () => setTimeout(() => to.destroy(), 2)).on('error', () => {});
}

const proxy = createServer({ noDelay: true }, (client) => {
  const server = connect(target);
  forward(client, server);
  forward(server, client);
});
proxy.listen(0, '127.0.0.1', () => {
  url.port = proxy.address().port;
  console.log(`listening on ${url}`);
});
