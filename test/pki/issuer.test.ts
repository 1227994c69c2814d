import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { createServingCertificate } from '../../src/pki/in-memory-authority.js';
import { request } from '../../src/sandbox/request.js';

test('a serving certificate is good for 127.0.0.1 under its own CA, and under no other', async () => {
  const [serving, other] = await Promise.all([createServingCertificate(), createServingCertificate()]);
  const server = createServer({ cert: serving.certPem, key: serving.keyPem }, (_, response) => response.end('hello'));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;

  expect(await request({ url, ...serving }, '/')).toEqual({ status: 200, text: 'hello' });
  await expect(request({ url, ...other }, '/')).rejects.toThrow(/verify|signature/);
});
