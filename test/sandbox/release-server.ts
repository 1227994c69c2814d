import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { create } from 'tar';
import { onTestFinished } from 'vitest';
import { stringify } from 'yaml';
import { scratchDirectory, writeScript } from './fixtures.js';

const ARCHITECTURE = process.arch === 'x64' ? 'amd64' : process.arch;
const NAME = `envtest-v1.34.1-${process.platform}-${ARCHITECTURE}.tar.gz`;

export const INDEX = '/envtest-releases.yaml';
export const ARCHIVE = `/envtest/envtest-v1.34.1/${NAME}`;
export const MANAGER = `/release/v1.34.1/bin/linux/${ARCHITECTURE}/kube-controller-manager`;

type Served = string | Buffer | ((response: ServerResponse) => void);

/** A loopback file server laid out as upstream's releases are, and an environment that knows of nothing else. */
export async function serveReleases(programs = ['etcd', 'kube-apiserver', 'kubectl']) {
  const root = scratchDirectory();
  for (const name of programs) writeScript(join(root, 'controller-tools/envtest', name), `echo ${name}`);
  await create({ gzip: true, cwd: root, file: join(root, NAME) }, ['controller-tools']);
  const archive = readFileSync(join(root, NAME));
  const manager = '#!/bin/sh\necho kube-controller-manager\n';
  const hash = createHash('sha512').update(archive).digest('hex');

  const files = new Map<string, Served>([
    [INDEX, stringify({ releases: { 'v1.34.1': { [NAME]: { hash } } } })],
    [ARCHIVE, archive],
    [MANAGER, manager],
    [`${MANAGER}.sha256`, createHash('sha256').update(manager).digest('hex')],
  ]);
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    const file = files.get(url);
    if (typeof file === 'function') file(response);
    else if (file === undefined) response.writeHead(404).end();
    else response.end(file);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());

  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const env = {
    XDG_CACHE_HOME: join(root, 'cache'),
    VCSYNC_ENVTEST_INDEX_URL: `${url}${INDEX}`,
    VCSYNC_ENVTEST_URL: `${url}/envtest`,
    VCSYNC_KUBERNETES_URL: `${url}/release/`,
  };
  return { env, files, archive, requests, cache: join(root, 'cache/vcsync') };
}
