// A new URL in the chart's values takes effect in two steps: the certificates Pod writes the Secrets, and a minute or
// two later the kubelet refreshes the API server's files. Until then, a kubeconfig with that URL would fail.
import { once } from 'node:events';
import { checkServerIdentity, connect } from 'node:tls';
import { at, listAt } from '../json/value.js';
import { pause, unlessAborted } from '../kube/abort.js';
import { hostOf } from '../kube/client/proxy-choice.js';
import { errnoOf, explainError, lacksPermission } from '../kube/errors.js';
import { connectionErrorAt, SERVER_NAME, type ApiAccess, type ApiEndpoint } from './api-client.js';
import { controlPlanePods, forwardToApiServer, isReady } from './port-forward.js';
import { filesOf, parseServerUrl, type Release, type SecretFiles } from './release.js';
import { DEPLOYMENTS } from './workload-resources.js';

export interface WaitOptions {
  /** The time, in epoch milliseconds, at which waiting fails. */
  readonly deadlineMs: number;
  /** Receives a sentence for the user. */
  readonly onNotice: (text: string) => void;
}

const WRONG_NAME = 'ERR_TLS_CERT_ALTNAME_INVALID';
const POLL_MS = 1000;
const HANDSHAKE_TIMEOUT_MS = 10_000;

/** Calls `attempt` until it returns a result. Says once what it waits for, and throws at the deadline. */
async function waitFor<T>(
  { host, name, namespace }: Release,
  what: string,
  { deadlineMs, onNotice }: WaitOptions,
  attempt: () => Promise<T | undefined>,
): Promise<T> {
  for (let isFirst = true; ; isFirst = false) {
    const result = await attempt();
    if (result !== undefined) return result;
    if (Date.now() >= deadlineMs)
      throw new Error(
        `timed out waiting for ${what}; try again, use --forward, or see: kubectl -n ${namespace} logs deployment/${name}-certificates`,
      );
    if (isFirst) onNotice(`Waiting for ${what}. This can take two minutes.`);
    await pause(POLL_MS, host.closed);
  }
}

/** Returns the URL that the certificates Pod is about to store, unless it is stopped or the user may not see it. */
async function configuredUrlOf(release: Release): Promise<string | undefined> {
  const name = release.nameOf('certificates');
  const deployment = await release.host.get(DEPLOYMENTS, name).catch((error: unknown) => {
    if (lacksPermission(error)) return undefined;
    throw error;
  });
  if (!deployment || at(deployment, 'spec', 'replicas') === 0) return undefined;
  const flag = listAt(listAt(deployment, 'spec', 'template', 'spec', 'containers')[0], 'args')
    .filter((arg) => typeof arg === 'string')
    .find((arg) => arg.startsWith('--url='));
  return flag ? parseServerUrl('controlPlane.url', flag.slice('--url='.length)) : release.internalUrl;
}

/**
 * Returns the data of the `kubeconfig` Secret as soon as it has the URL of the release's present values. It does not
 * wait if the user has `given` another URL.
 */
export async function filesWithConfiguredUrl(
  release: Release,
  files: SecretFiles,
  { given, wait }: { given: string | undefined; wait: WaitOptions },
): Promise<SecretFiles> {
  const url = await configuredUrlOf(release);
  if (url === undefined || url === files.url || (given !== undefined && given !== url)) return files;
  return waitFor(release, `a certificate for ${url}`, wait, async () => {
    const current = filesOf(await release.secret('kubeconfig'));
    return current.url === url ? current : undefined;
  });
}

async function servesName({ release, files }: ApiAccess, port: number, name: string): Promise<boolean> {
  const socket = connect({
    host: '127.0.0.1',
    port,
    ca: files['ca.crt'],
    checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
  });
  socket.setTimeout(HANDSHAKE_TIMEOUT_MS, () => socket.destroy(new Error('the TLS handshake timed out')));
  try {
    await unlessAborted(once(socket, 'secureConnect'), release.host.closed);
    return true;
  } catch (error) {
    if (errnoOf(error) === WRONG_NAME) return false;
    throw error;
  } finally {
    socket.destroy();
  }
}

/**
 * Returns a function that tells whether every ready Pod of the control plane serves a certificate with this name. Each
 * Pod is asked, because each loads it at another time. The answer is `undefined` if the Pods cannot be asked.
 */
function createPodCheck(access: ApiAccess, name: string): () => Promise<boolean | undefined> {
  const { release, loadingOptions } = access;
  const ports = new Map<string, number>();
  const ask = async (pod: string): Promise<boolean> => {
    // A tunnel that fails makes the handshake fail too.
    const options = { loadingOptions, pod, port: 0, onError: () => undefined };
    const port = ports.get(pod) ?? (await forwardToApiServer(release, options));
    ports.set(pod, port);
    return servesName(access, port, name);
  };
  return async () => {
    try {
      const pods = (await controlPlanePods(release)).filter(isReady);
      const answers = await Promise.all(pods.map(async ({ metadata }) => ask(metadata.name)));
      return answers.length === 0 ? undefined : answers.every(Boolean);
    } catch {
      return undefined;
    }
  };
}

/**
 * Returns an endpoint at the release's URL whose certificate verifies. If the URL's name has not arrived yet, the
 * endpoint has a server name that the certificate always has. A controller that routes by the server name does not
 * accept that, and then this waits for the new certificate.
 */
export async function verifiedEndpoint(access: ApiAccess, url: string, wait: WaitOptions): Promise<ApiEndpoint> {
  const name = hostOf(new URL(url));
  const askPods = createPodCheck(access, name);
  const withFixedName = { url, serverName: SERVER_NAME };
  let wasMissing = false;
  return waitFor(access.release, `the API server to load its certificate for ${name}`, wait, async () => {
    const isServed = await askPods();
    if (isServed) return { url };
    if (isServed === undefined) {
      const error = await connectionErrorAt(access, { url });
      if (!error) return { url };
      if (error.errno !== WRONG_NAME && !wasMissing) {
        wait.onNotice(`Warning: the kubeconfig could not be checked: ${explainError(error)}.`);
        return { url };
      }
    }
    wasMissing = true;
    return (await connectionErrorAt(access, withFixedName)) ? undefined : withFixedName;
  });
}
