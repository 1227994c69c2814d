import { spawn } from 'node:child_process';
import { Resolver } from 'node:dns/promises';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { parse, parseAllDocuments } from 'yaml';
import { errnoOf } from '../../src/kube/errors.js';
import { installWithConda } from '../../src/sandbox/install/conda.js';
import { freePort } from '../../src/sandbox/ports.js';
import type { Sandbox } from '../../src/sandbox/sandbox.js';
import { configIn, render } from '../chart/helm.js';
import type { Api } from '../support/api.js';
import { uniqueName } from '../support/world.js';

const COREDNS = { name: 'coredns-1.8.4', packages: ['coredns=1.8.4'], programs: ['coredns'] };

/** The options that the chart gives to CoreDNS's `kubernetes` plugin. */
async function chartOptions(): Promise<string> {
  const { bundles } = parse(configIn(await render({}))).tenants[0];
  const manifests = parseAllDocuments(bundles.find(({ name }: any) => name === 'coredns').source.inline);
  const { Corefile } = manifests.map((document) => document.toJS()).find(({ kind }) => kind === 'ConfigMap').data;
  return /^\s*kubernetes .*\{([^}]*)\}/m.exec(Corefile)![1]!;
}

/** Runs real CoreDNS on loopback for a tenant's cluster. Returns a lookup that gives a Service's addresses or the error code. */
export async function startCoreDns({ virtual, sandbox }: { virtual: Api; sandbox: Sandbox }) {
  const [programs, port, options] = await Promise.all([
    installWithConda(COREDNS, { env: process.env }),
    freePort(),
    chartOptions(),
  ]);
  const context = JSON.stringify(parse(await readFile(virtual.plane.kubeconfig, 'utf8'))['current-context']);
  const corefile = `.:${port} {
    bind 127.0.0.1
    kubernetes cluster.local {
      kubeconfig ${virtual.plane.kubeconfig} ${context}
      ${options}
    }
  }`;
  const child = spawn(join(programs, 'coredns'), ['-conf', sandbox.addFile(uniqueName('Corefile'), corefile)], {
    stdio: 'ignore',
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  const resolver = new Resolver({ timeout: 1000, tries: 1 });
  resolver.setServers([`127.0.0.1:${port}`]);
  return async ({ metadata }: any): Promise<string> =>
    resolver.resolve4(`${metadata.name}.${metadata.namespace}.svc.cluster.local`).then(String, errnoOf);
}
