import { once } from 'node:events';
import type * as z from 'zod';
import { EXIT } from '../../runtime/exit-status.js';
import type { sandboxSchema } from '../../commands/schemas.js';
import { shellWord } from '../../commands/shell-word.js';
import { directoriesOf, executablesIn } from '../../sandbox/install/search.js';
import { escapeControlsInLines } from '../../json/text.js';
import { SandboxError, SandboxUsageError } from '../../sandbox/errors.js';
import { type ClusterPair, startClusterPair, TENANT } from '../../sandbox/cluster-pair.js';
import { findPrograms, KUBERNETES_VERSIONS, type KubernetesVersion, type Programs } from '../../sandbox/programs.js';
import type { Io } from '../io.js';

export interface SandboxCommandOptions {
  dir?: string;
  controllerManager?: boolean;
  kubernetes?: string;
  output?: 'text' | 'json';
}

/** Runs a host and a virtual cluster until the signal, which is the normal way to end. Returns the exit status. */
export async function sandboxCommand(options: SandboxCommandOptions, io: Io): Promise<number> {
  try {
    await serve(options, io);
    return EXIT.done;
  } catch (error) {
    if (io.signal.aborted) return EXIT.done;
    if (!(error instanceof SandboxError)) throw error;
    io.stderr.write(`vcsync: ${escapeControlsInLines(error.message)}\n`);
    return error instanceof SandboxUsageError ? EXIT.badInput : EXIT.failed;
  }
}

async function serve({ dir, controllerManager, kubernetes, output }: SandboxCommandOptions, io: Io): Promise<void> {
  const { env, signal } = io;
  const progress = (text: string): void => void io.stderr.write(`${escapeControlsInLines(text)}\n`);
  const programs = await findPrograms({ env, signal, progress, controllerManager, version: versionOf(kubernetes) });
  progress(`Starting two Kubernetes ${programs.version} control planes`);
  const pair = await startClusterPair({ programs, directory: dir, controllerManager, signal });
  try {
    const text = output === 'json' ? asJson(pair, programs) : asText(pair, kubectlCommand(programs, env));
    io.stdout.write(escapeControlsInLines(text));
    if (signal.aborted) return;
    const outcome = await Promise.race([once(signal, 'abort'), pair.sandbox.crashed]);
    if (outcome instanceof SandboxError) throw outcome;
  } finally {
    await pair.sandbox.stop();
  }
}

function versionOf(text: string | undefined): KubernetesVersion | undefined {
  if (text === undefined) return undefined;
  const version = KUBERNETES_VERSIONS.find((known) => known === text.replace(/^v/, ''));
  if (version !== undefined) return version;
  throw new SandboxUsageError(`--kubernetes takes ${KUBERNETES_VERSIONS.join(' or ')}, not "${text}"`);
}

/** The JSON is one line, so that a script can read it while the command keeps running. */
function asJson({ sandbox, host, virtual, config }: ClusterPair, programs: Programs): string {
  return `${JSON.stringify({
    directory: sandbox.directory,
    config,
    kubernetes: programs.version,
    kubectl: programs.kubectl,
    host: { url: host.url, kubeconfig: host.kubeconfig },
    tenants: [{ name: TENANT, hostNamespace: TENANT, url: virtual.url, kubeconfig: virtual.kubeconfig }],
  } satisfies z.input<typeof sandboxSchema>)}\n`;
}

function asText({ host, virtual, config }: ClusterPair, kubectl: string): string {
  return `The sandbox is ready.

  host    ${host.url}  ${host.kubeconfig}
  ${TENANT}  ${virtual.url}  ${virtual.kubeconfig}

In another terminal, try:

  ${kubectl} --kubeconfig ${shellWord(virtual.kubeconfig)} create configmap hello --from-literal=to=world
  vcsync sync -c ${shellWord(config)}
  ${kubectl} --kubeconfig ${shellWord(host.kubeconfig)} -n ${TENANT} get configmaps

Ctrl-C stops both clusters and removes their files.
`;
}

function kubectlCommand({ kubectl }: Programs, env: NodeJS.ProcessEnv): string {
  const [onPath] = executablesIn(directoriesOf(env.PATH), 'kubectl');
  return kubectl === undefined || kubectl === onPath ? 'kubectl' : shellWord(kubectl);
}
