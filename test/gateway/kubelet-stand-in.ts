import { createHash } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';

const [SYN_STREAM, SYN_REPLY, FIN] = [1, 2, 1];

function frame(first: number, flags: number, payload: Buffer) {
  const head = Buffer.alloc(8);
  head.writeUInt32BE(first, 0);
  head.writeUInt32BE(flags * 2 ** 24 + payload.length, 4);
  return Buffer.concat([head, payload]);
}

/**
 * Enough SPDY to echo. It reads no headers, and knows streams by the order in which clients open them: errors first,
 * then input, then output. A port-forward's second stream is both.
 */
function echoSpdy(socket: Duplex, outputIndex: number) {
  const streams: number[] = [];
  let pending = Buffer.alloc(0);
  socket.on('data', (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 8 && pending.length >= 8 + pending.readUIntBE(5, 3)) {
      const [first, flags, end] = [pending.readUInt32BE(0), pending[4]!, 8 + pending.readUIntBE(5, 3)];
      const payload = pending.subarray(8, end);
      pending = pending.subarray(end);
      if (first === 0x80030000 + SYN_STREAM) {
        // An empty list of headers, as stored blocks of one zlib stream.
        const headers = Buffer.from(`${streams.length === 0 ? '7801' : ''}000400fbff00000000000000ffff`, 'hex');
        streams.push(payload.readUInt32BE(0));
        socket.write(frame(0x80030000 + SYN_REPLY, 0, Buffer.concat([payload.subarray(0, 4), headers])));
      } else if (first === streams[1]) {
        if (payload.length > 0) socket.write(frame(streams[outputIndex]!, 0, payload));
        if (flags & FIN) for (const id of streams) socket.write(frame(id, FIN, Buffer.alloc(0)));
      }
    }
  });
}

/** Plays the host's kubelet. Sessions echo their input. A log is one line, and stays open if it is followed. */
export async function startKubelet() {
  const { certPem, keyPem } = await createServingCertificate();
  const calls: URL[] = [];
  const following = new Set<ServerResponse>();
  const sessions = new Set<Duplex>();
  const note = ({ url }: IncomingMessage) => calls[calls.push(new URL(url!, 'https://127.0.0.1')) - 1]!;
  const server = createServer({ cert: certPem, key: keyPem }, (request, response) => {
    const { pathname, searchParams } = note(request);
    const [, , , pod, container] = pathname.split('/');
    if (container === 'setup') return void response.writeHead(400).end(`"setup" in pod "${pod}" is waiting to start`);
    response.write(`a line of ${container}\n`);
    if (searchParams.has('follow')) following.add(response.on('close', () => following.delete(response)));
    else response.end();
  });
  server.on('upgrade', (request: IncomingMessage, socket: Duplex) => {
    const { pathname } = note(request);
    const { upgrade, 'sec-websocket-key': key, 'x-stream-protocol-version': offered = '' } = request.headers;
    sessions.add(
      socket
        .resume()
        .on('close', () => sessions.delete(socket))
        .on('error', () => socket.destroy()),
    );
    if (pathname.endsWith('/setup')) return void socket.end('HTTP/1.1 500 \r\nContent-Length: 4\r\n\r\ngone');
    const accept = createHash('sha1').update(`${key}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`).digest('base64');
    const protocol = /(v4\.channel|portforward)\.k8s\.io/.exec(String(offered))?.[0];
    const agreed = key ? `Sec-WebSocket-Accept: ${accept}` : `X-Stream-Protocol-Version: ${protocol}`;
    socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: ${upgrade}\r\n${agreed}\r\n\r\n`);
    if (key) socket.pipe(socket);
    else
      echoSpdy(
        socket.on('end', () => socket.end()),
        pathname.startsWith('/portForward') ? 1 : 2,
      );
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const stop = () => {
    server.close().closeAllConnections();
    for (const socket of sessions) socket.destroy();
  };
  return { port: (server.address() as AddressInfo).port, calls, following, sessions, stop };
}
