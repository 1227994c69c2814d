import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { isIPv6 } from 'node:net';
import { delimiter, join } from 'node:path';
import { KubeconfigError } from '../errors.js';
import { readKubeconfig } from './kubeconfig.js';
import type { ClientConfig } from './client-config.js';

const SERVICE_ACCOUNT_DIRECTORY = '/var/run/secrets/kubernetes.io/serviceaccount';

export interface ConfigLoadingOptions {
  /** The cluster's name in messages, such as "the host". */
  readonly label: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly env: NodeJS.ProcessEnv;
  /** Which source to try first if no kubeconfig is named. The default is `inCluster`; kubectl prefers `kubeconfig`. */
  readonly prefer?: 'inCluster' | 'kubeconfig';
  readonly serviceAccountDirectory?: string;
}

/** Loads a client config from the named kubeconfig, the Pod's ServiceAccount, `KUBECONFIG` or `~/.kube/config`. */
export async function loadClientConfig(options: ConfigLoadingOptions): Promise<ClientConfig> {
  const { label, kubeconfig, context, env } = options;
  if (kubeconfig !== undefined) {
    if (existsSync(kubeconfig)) return readKubeconfig([kubeconfig], context);
    throw new KubeconfigError(`the kubeconfig of ${label}, ${kubeconfig}, does not exist; correct the path`);
  }
  const candidates = defaultFiles(env);
  const files = candidates.filter((file) => existsSync(file));
  if (context === undefined && (options.prefer !== 'kubeconfig' || files.length === 0)) {
    const clientConfig = await inCluster(env, options.serviceAccountDirectory ?? SERVICE_ACCOUNT_DIRECTORY);
    if (clientConfig) return clientConfig;
  }
  if (files.length > 0) return readKubeconfig(files, context);
  const tried = candidates.length === 0 ? '' : ` at ${candidates.join(' or ')}`;
  throw new KubeconfigError(
    `found no kubeconfig for ${label}${tried}; name one, set KUBECONFIG, or run in a Pod with a ServiceAccount`,
  );
}

function defaultFiles(env: NodeJS.ProcessEnv): string[] {
  if (env.KUBECONFIG) return [...new Set(env.KUBECONFIG.split(delimiter).filter(Boolean))];
  const home = env.HOME ?? env.USERPROFILE;
  return home ? [join(home, '.kube', 'config')] : [];
}

/** `KubeConfig.loadFromCluster` is not used, because it reads the global `process.env` instead of the given `env`. */
async function inCluster(env: NodeJS.ProcessEnv, directory: string): Promise<ClientConfig | undefined> {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const tokenFile = join(directory, 'token');
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const server = URL.parse(`https://${isIPv6(host) ? `[${host}]` : host}:${port}`);
  if (!server) {
    throw new KubeconfigError(
      'KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT form no address; correct or unset them',
    );
  }
  const namespace = await readFile(join(directory, 'namespace'), 'utf8').catch(() => '');
  return {
    origin: `the ServiceAccount in ${directory}`,
    server,
    namespace: namespace.trim() || 'default',
    certificateAuthority: { file: join(directory, 'ca.crt') },
    insecure: false,
    authInfo: { tokenFile },
  };
}
