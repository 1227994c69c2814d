import { once } from 'node:events';
import type { AddressInfo } from 'node:net';
import { connect, createServer } from 'node:tls';
import { expect, it, onTestFinished } from 'vitest';
import { secureContextOptions } from '../../src/gateway/server.js';
import { createChain } from '../kube/intermediate-ca.js';

it.each([
  [['intermediate'], false, true],
  [['intermediate'], true, true],
  [['sibling', 'intermediate'], false, true],
  [['root'], true, true],
  [['root'], false, false],
  [['sibling'], true, false],
] as const)(
  'with gateway.ca %j, a client that sends its chain (%s) is trusted: %s',
  async (names, sendsChain, isTrusted) => {
    const chain = await createChain();
    const { cert, key } = chain.leaf;
    const options = secureContextOptions({ cert, key, ca: names.map((name) => chain[name].cert).join('') });
    const server = createServer({ ...options, requestCert: true, rejectUnauthorized: false });
    onTestFinished(() => void server.close());
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const client = connect({
      host: '127.0.0.1',
      port: (server.address() as AddressInfo).port,
      rejectUnauthorized: false,
      cert: sendsChain ? cert + chain.intermediate.cert : cert,
      key,
    });
    const [socket] = await once(server, 'secureConnection');
    const { authorized } = socket;
    for (const end of [client, socket]) end.destroy();
    expect(authorized).toBe(isTrusted);
  },
);
