// The kubeconfig of a release that has no control plane, from the Secret that the syncer's Pod mounts.
import { posix } from 'node:path';
import { SECRETS } from '../../converge/record/store.js';
import { listAt, own, textAt } from '../../json/value.js';
import type { ClientConfig, PemSource } from '../../kube/auth/client-config.js';
import { needsPlugin } from '../../kube/auth/credential.js';
import { clientConfigIn } from '../../kube/auth/kubeconfig.js';
import { parseYaml } from '../../yaml/documents.js';
import { filesOf, type Release, type SecretFiles } from '../release.js';
import { ReleaseAccessError } from './access-error.js';
import { readWorkload } from './workloads.js';

/** The chart mounts the volume of this name at this path. */
const VOLUME = 'tenant';
const MOUNT_PATH = '/tenant';

/**
 * Returns a client config that names no file and no program. A file in the same Secret is taken from the Secret. Any
 * other file, and an exec plugin, is refused.
 */
export function selfContainedClientConfig(files: SecretFiles, origin: string, context?: string): ClientConfig {
  const refuse = (what: string): never => {
    throw new ReleaseAccessError(
      `the kubeconfig in the ${origin} ${what}; put an https server and its credentials into that Secret, or use -c with a config of your own`,
    );
  };
  const textOf = (file: string): string => {
    const text = posix.dirname(file) === MOUNT_PATH ? own(files, posix.basename(file)) : undefined;
    return typeof text === 'string' ? text : refuse(`names the file ${file}, which is read only in the syncer's Pod`);
  };
  const inlined = (pem: PemSource | undefined): PemSource | undefined =>
    pem?.file === undefined ? pem : { data: Buffer.from(textOf(pem.file)).toString('base64') };

  const file = `${MOUNT_PATH}/kubeconfig`;
  const [document] = parseYaml(files.kubeconfig ?? refuse('is missing'), origin);
  const config = clientConfigIn([{ file, value: document?.value ?? {} }], context);
  // Plain HTTP could reach a `kubectl proxy` on the caller's machine, which adds the caller's credentials.
  if (config.server.protocol !== 'https:') refuse('has a server without TLS');
  if (needsPlugin(config)) refuse("needs an exec plugin, which runs only in the syncer's Pod");
  const { certificate, key, token, tokenFile, username, password, impersonation } = config.authInfo;
  return {
    ...config,
    origin,
    certificateAuthority: inlined(config.certificateAuthority),
    authInfo: {
      certificate: inlined(certificate),
      key: inlined(key),
      token: tokenFile === undefined ? token : textOf(tokenFile).trim(),
      username,
      password,
      impersonation,
    },
  };
}

export async function readMountedKubeconfig(release: Release, context: string | undefined): Promise<ClientConfig> {
  const { host, namespace } = release;
  const volumes = listAt(await readWorkload(release, 'syncer'), 'spec', 'template', 'spec', 'volumes');
  const volume = volumes.find((one) => textAt(one, 'name') === VOLUME);
  const name = textAt(volume, 'secret', 'secretName');
  if (name === undefined)
    throw new ReleaseAccessError(
      `no Deployment ${release.name}-syncer mounts a kubeconfig; upgrade the release to write it again`,
    );
  const origin = `Secret ${namespace}/${name}`;
  const secret = await host.get(SECRETS, { namespace, name });
  if (!secret) throw new ReleaseAccessError(`the ${origin} does not exist; create it, with the key kubeconfig`);
  return selfContainedClientConfig(filesOf(secret), origin, context);
}
