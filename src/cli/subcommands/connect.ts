import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { EXIT } from '../../runtime/exit-status.js';
import { adminKubeconfig } from '../../release/credentials.js';
import { forwardToApiServer } from '../../release/port-forward.js';
import {
  filesOf,
  hostLoadingOptions,
  openRelease,
  parseServerUrl,
  type SecretFiles,
  type Release,
  type ReleaseFlags,
} from '../../release/release.js';
import { badFlag } from '../../yaml/input-error.js';
import { listAt, textAt } from '../../json/value.js';
import { onAbort } from '../../kube/abort.js';
import { errnoOf, explainError } from '../../kube/errors.js';
import { SERVICES } from '../../mirror/resources.js';
import type { Io } from '../io.js';
import { printError } from '../terminal.js';

export interface ConnectFlags extends ReleaseFlags {
  readonly server?: string;
  readonly forward?: boolean;
  readonly port?: string;
  readonly write?: string;
}

/** A name that the API server's certificate always has. */
const SERVER_NAME = 'kubernetes';

async function credentialsOf(release: Release): Promise<SecretFiles> {
  const { name, namespace, host } = release;
  const secret = await release.secret('kubeconfig');
  if (secret) return filesOf(secret);
  throw new Error(
    (await host.get(SERVICES, release.nameOf('api')))
      ? `${name} has no certificates yet; wait, or see: kubectl -n ${namespace} logs deployment/${name}-certificates`
      : `the namespace ${namespace} has no release ${name} with a control plane; name another with -n`,
  );
}

/** Returns the URL from the chart's values, or else the address of the API server's load balancer. */
async function publicUrlOf(release: Release, { url }: SecretFiles): Promise<string | undefined> {
  if (url !== `https://${release.dnsNameOf('api')}`) return url;
  const [ingress] = listAt(
    await release.host.get(SERVICES, release.nameOf('api')),
    'status',
    'loadBalancer',
    'ingress',
  );
  const address = textAt(ingress, 'hostname') ?? textAt(ingress, 'ip');
  return address && `https://${address.includes(':') ? `[${address}]` : address}`;
}

function portOf(text = '0'): number {
  if (/^\d{1,5}$/.test(text) && Number(text) <= 65535) return Number(text);
  throw badFlag('--port', 'must be a number up to 65535');
}

/** Writes a new file and renames it. No reader sees a partial file, and an old file's permissions are not reused. */
async function writePrivately(file: string, content: string): Promise<void> {
  const partial = `${file}.${randomUUID()}`;
  try {
    await writeFile(partial, content, { mode: 0o600, flag: 'wx' });
    await rename(partial, file);
  } catch (cause) {
    await rm(partial, { force: true }).catch(() => undefined);
    throw new Error(`cannot write ${file} (${errnoOf(cause)})`, { cause });
  }
}

async function runWith(kubeconfig: string, [program = '', ...args]: readonly string[], io: Io): Promise<number> {
  const folder = await mkdtemp(join(tmpdir(), 'vcsync-connect-'));
  try {
    const KUBECONFIG = join(folder, 'kubeconfig');
    await writePrivately(KUBECONFIG, kubeconfig);
    const child = spawn(program, args, { stdio: 'inherit', env: { ...io.env, KUBECONFIG } });
    const stopListening = onAbort([io.signal], () => child.kill());
    const [status, signal] = (await once(child, 'exit')
      .catch((cause: unknown) => {
        throw new Error(`cannot run ${program} (${errnoOf(cause)})`, { cause });
      })
      .finally(stopListening)) as [number | null, NodeJS.Signals];
    return status ?? 128 + constants.signals[signal];
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export async function connectCommand(
  options: ConnectFlags,
  [name = '', ...command]: string[],
  io: Io,
): Promise<number> {
  const port = portOf(options.port);
  const given = options.server === undefined ? undefined : parseServerUrl('--server', options.server);
  const release = await openRelease(name, options, io);
  const files = await credentialsOf(release);
  const mustForward = options.forward === true || options.port !== undefined;
  const direct = mustForward ? undefined : (given ?? (await publicUrlOf(release, files)));
  const onError = (error: unknown): void => printError(io, explainError(error));
  const where = hostLoadingOptions(options, io.env);
  const url =
    direct ?? `https://127.0.0.1:${await forwardToApiServer(release, { loadingOptions: where, port, onError })}`;
  const kubeconfig = adminKubeconfig(name, files, url, direct && direct !== files.url ? SERVER_NAME : undefined);

  if (options.write !== undefined) await writePrivately(options.write, kubeconfig);
  if (command.length > 0) return runWith(kubeconfig, command, io);
  if (options.write === undefined) io.stdout.write(kubeconfig);
  if (direct) return EXIT.done;
  io.stderr.write(`Forwarding ${url} to ${name} until you stop it.\n`);
  await new Promise((resolve) => onAbort([io.signal], resolve));
  return EXIT.done;
}
