import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttpsServer, type ServerOptions } from 'node:https';
import { connect, createServer, type AddressInfo, type Server } from 'node:net';
import { pipeline, type Duplex } from 'node:stream';
import { onTestFinished } from 'vitest';

/** A forward proxy on loopback. Whatever it is asked for, it leads to the one given port, and notes what was asked. */
export async function startTunnel(scheme: 'http' | 'https' | 'socks5', port: number, tls: ServerOptions = {}) {
  const asked: string[] = [];
  const splice = (client: Duplex) => pipeline(client, connect(port, '127.0.0.1'), client, () => undefined);
  const http = (): Server =>
    (scheme === 'https' ? createHttpsServer(tls) : createHttpServer()).on('connect', ({ url, headers }, client) => {
      asked.push(`${url} ${atob(headers['proxy-authorization']?.slice('Basic '.length) ?? '')}`.trim());
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      splice(client);
    });
  const socks = () =>
    createServer((client) => {
      client.once('data', () => {
        client.write(Buffer.from([5, 0]));
        client.once('data', (request) => {
          asked.push(`${request.subarray(5, -2).toString()}:${request.readUInt16BE(request.length - 2)}`);
          client.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
          splice(client);
        });
      });
    });
  const server = scheme === 'socks5' ? socks() : http();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return { address: `127.0.0.1:${(server.address() as AddressInfo).port}`, asked };
}
