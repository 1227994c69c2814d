import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtemp, rename, rm, writeFile } from 'node:fs/promises';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { EXIT } from '../../runtime/exit-status.js';
import { adminKubeconfig } from '../../release/credentials.js';
import {
  connectAsAdmin,
  connectionErrorAt,
  forwardedEndpoint,
  SERVER_NAME,
  type ApiAccess,
  type ApiEndpoint,
} from '../../release/api-client.js';
import { filesWithConfiguredUrl, verifiedEndpoint, type WaitOptions } from '../../release/certificate-name.js';
import { issueAccountToken } from '../../release/service-account.js';
import { serviceAddressOf } from '../../release/service-address.js';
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
import { formatKubeconfig } from '../../kube/auth/format-kubeconfig.js';
import { onAbort } from '../../kube/abort.js';
import { errnoOf, explainError } from '../../kube/errors.js';
import { SERVICES } from '../../mirror/resources.js';
import type { Io } from '../io.js';
import { accountRequestOf, durationFlagMs, tokenNotices, type ServiceAccountFlags } from '../service-account-flags.js';
import { printError } from '../terminal.js';

export interface ConnectFlags extends ReleaseFlags, ServiceAccountFlags {
  readonly server?: string;
  readonly forward?: boolean;
  readonly port?: string;
  readonly write?: string;
  readonly timeout: string;
}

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

interface EndpointOptions {
  /** The value of `--server`. */
  readonly given: string | undefined;
  readonly runsCommand: boolean;
  readonly wait: WaitOptions;
}

/** Returns the API server's own address, or `undefined` if a port must be forwarded. */
async function directEndpoint(
  access: ApiAccess,
  { given, runsCommand, wait }: EndpointOptions,
): Promise<ApiEndpoint | undefined> {
  const { release, files } = access;
  if (given !== undefined && given !== files.url) return { url: given, serverName: SERVER_NAME };
  if (files.url !== undefined && (given !== undefined || files.url !== release.internalUrl))
    return verifiedEndpoint(access, files.url, wait);
  const address = await serviceAddressOf(release);
  if (!address) return undefined;
  const endpoint = { url: address.url, serverName: SERVER_NAME };
  // A node's address is often private. A command runs on this machine, while a kubeconfig may be meant for another.
  if (address.type === 'NodePort' && runsCommand && (await connectionErrorAt(access, endpoint))) {
    wait.onNotice(`The node port at ${address.url} does not answer, so a port is forwarded instead.`);
    return undefined;
  }
  return endpoint;
}

/** Returns the direct endpoint if it answers on this machine, and otherwise a forwarded port. */
async function reachableEndpoint(
  access: ApiAccess,
  direct: ApiEndpoint,
  { onNotice, onError }: { onNotice: (text: string) => void; onError: (error: unknown) => void },
): Promise<ApiEndpoint> {
  const error = await connectionErrorAt(access, direct);
  if (!error) return direct;
  onNotice(
    `Warning: ${direct.url} does not work from here (${error.detail}), so the token is requested through the host.`,
  );
  return forwardedEndpoint(access, { port: 0, onError });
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
  const account = accountRequestOf(options);
  const onNotice = (text: string): void => void io.stderr.write(`${text}\n`);
  const onError = (error: unknown): void => printError(io, explainError(error));
  const wait = { deadlineMs: Date.now() + durationFlagMs('--timeout', options.timeout), onNotice };
  const mustForward = options.forward === true || options.port !== undefined;

  const release = await openRelease(name, options, io);
  const stored = await credentialsOf(release);
  const files = mustForward ? stored : await filesWithConfiguredUrl(release, stored, { given, wait });
  const access = { release, files, loadingOptions: hostLoadingOptions(options, io.env) };
  const direct = mustForward
    ? undefined
    : await directEndpoint(access, { given, runsCommand: command.length > 0, wait });
  const endpoint = direct ?? (await forwardedEndpoint(access, { port, onError }));
  const { url, serverName } = endpoint;

  let kubeconfig: string;
  if (account) {
    const forAdmin = direct ? await reachableEndpoint(access, direct, { onNotice, onError }) : endpoint;
    const token = await issueAccountToken(await connectAsAdmin(access, forAdmin), account);
    tokenNotices(release, options, account, token).forEach(onNotice);
    const server = { url, caPem: files['ca.crt'] ?? '', token: token.token };
    kubeconfig = formatKubeconfig(name, `${account.namespace}/${account.name}`, server, serverName);
  } else kubeconfig = adminKubeconfig(name, files, url, serverName);

  if (options.write !== undefined) await writePrivately(options.write, kubeconfig);
  if (command.length > 0) return runWith(kubeconfig, command, io);
  if (options.write === undefined) io.stdout.write(kubeconfig);
  if (direct) return EXIT.done;
  io.stderr.write(`Forwarding ${url} to ${name} until you stop it.\n`);
  await new Promise((resolve) => onAbort([io.signal], resolve));
  return EXIT.done;
}
