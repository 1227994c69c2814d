import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { dialTcp, EtcdClient } from '../../src/release/etcd/client.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';

/** A client for the etcd of a sandbox that has a directory of its own. */
export function clientOfSandbox({ directory }: Sandbox): EtcdClient {
  const named = (folder: string, start: string) => readdirSync(folder).find((name) => name.startsWith(start))!;
  const folder = join(directory, named(directory, 'state-'), 'etcd');
  const port = Number(named(folder, 'data-').replace('data-', ''));
  const read = (file: string) => readFileSync(join(folder, file), 'utf8');
  const files = {
    'etcd-ca.crt': read('ca.crt'),
    'etcd-client.crt': read('etcd.crt'),
    'etcd-client.key': read('etcd.key'),
  };
  const endpoint = { name: 'the sandbox', host: '127.0.0.1', dial: async () => dialTcp('127.0.0.1', port) };
  return new EtcdClient(endpoint, files, new AbortController().signal);
}
