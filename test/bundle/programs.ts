import { execFileSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { installWithConda } from '../../src/sandbox/install/conda.js';
import { directoriesOf, executablesIn } from '../../src/sandbox/install/search.js';
import { findPrograms } from '../../src/sandbox/programs.js';
import type { Api } from '../support/api.js';

const HELM = { name: 'helm-4.2.0', packages: ['kubernetes-helm=4.2.0'], programs: ['helm'] };
const KUSTOMIZE = { name: 'kustomize-5.8.1', packages: ['kustomize=5.8.1'], programs: ['kustomize'] };

/** A `PATH` that has both. */
export async function pathWithRenderers(): Promise<string> {
  const directories = directoriesOf(process.env.PATH);
  for (const one of [HELM, KUSTOMIZE]) {
    if (executablesIn(directories, one.programs[0]!).length > 0) continue;
    directories.unshift(await installWithConda(one, { env: process.env }));
  }
  return directories.join(delimiter);
}

export async function helmProgram(): Promise<string> {
  const [onPath] = executablesIn(directoriesOf(process.env.PATH), 'helm');
  return onPath ?? join(await installWithConda(HELM, { env: process.env }), 'helm');
}

export async function helm(...args: string[]): Promise<string> {
  return execFileSync(await helmProgram(), args, { encoding: 'utf8' });
}

/** The real kubectl, as the cluster's administrator. */
export async function kubectl({ plane }: Api, args: string[], input?: string): Promise<string> {
  const programs = await findPrograms({ env: process.env, version: '1.34', controllerManager: true });
  const flags = ['--kubeconfig', plane.kubeconfig, '--cache-dir='];
  return execFileSync(programs.kubectl!, [...flags, ...args], { input, encoding: 'utf8' });
}
