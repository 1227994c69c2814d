import * as z from 'zod';
import { parsedBy } from './schema-parts.js';

export interface ListenAddress {
  /** If omitted, the server listens on every interface. */
  host?: string;
  port: number;
}

const LISTEN_FORM = 'must be HOST:PORT or :PORT, such as 127.0.0.1:8080, with a port up to 65535';

function parseListen(text: string): ListenAddress {
  const [, ipv6, name, port] = /^(?:\[([\da-fA-F:.]+)\]|([\w.-]+))?:(\d+)$/.exec(text) ?? [];
  if (port === undefined || Number(port) > 65535) throw new SyntaxError(LISTEN_FORM);
  const host = ipv6 ?? name;
  return host === undefined ? { port: Number(port) } : { host, port: Number(port) };
}

export const listenSchema = z.string({ error: LISTEN_FORM }).transform(parsedBy(parseListen));
