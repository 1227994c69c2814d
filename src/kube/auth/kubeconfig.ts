import { dirname, resolve } from 'node:path';
import * as z from 'zod';
import { readYamlFile } from '../../yaml/documents.js';
import { at, isObject, listAt, textAt, type Json } from '../../json/value.js';
import { KubeconfigError } from '../errors.js';
import type { ExecPlugin, AuthInfo, PemSource, ClientConfig } from './client-config.js';

type KubeconfigSection = 'cluster' | 'context' | 'user';

interface KubeconfigFile {
  readonly file: string;
  readonly value: Json;
}

// kubectl writes null or '' for a field that is not set.
const text = z
  .string()
  .nullish()
  .transform((value) => (value === '' || value === null ? undefined : value));
const flag = z.boolean().nullish();
const texts = z.array(z.string()).nullish();

const contextSchema = z.object({ cluster: z.string(), user: text, namespace: text });
const clusterSchema = z.object({
  server: z.string(),
  'certificate-authority': text,
  'certificate-authority-data': text,
  'tls-server-name': text,
  'insecure-skip-tls-verify': flag,
  'proxy-url': text,
  extensions: z.array(z.object({ name: text, extension: z.unknown().optional() })).nullish(),
});
const userSchema = z.object({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': texts,
  'as-user-extra': z.record(z.string(), z.array(z.string())).nullish(),
  'auth-provider': z.object({ name: z.string(), config: z.object({ 'id-token': text }).nullish() }).nullish(),
  exec: z
    .object({
      apiVersion: z.string(),
      command: z.string().min(1),
      args: texts,
      env: z.array(z.object({ name: z.string(), value: text })).nullish(),
      installHint: text,
      provideClusterInfo: flag,
      interactiveMode: text,
    })
    .nullish(),
});

type NamedEntry<Schema> = z.infer<Schema> & { readonly file: string; readonly location: string };

/**
 * Reads one context from kubeconfig files, merged as kubectl does: the first file that sets a name or the current
 * context wins. Entries that the context does not use are not validated.
 *
 * The `KubeConfig` of @kubernetes/client-node cannot load these files for us: it throws when two files repeat a name,
 * and it ignores `tokenFile` and `as-groups`.
 */
export async function readKubeconfig(files: readonly string[], contextName?: string): Promise<ClientConfig> {
  return clientConfigIn(await Promise.all(files.map(readKubeconfigFile)), contextName);
}

/** Like `readKubeconfig`, for kubeconfigs that are parsed already. It reads no file. */
export function clientConfigIn(sources: readonly KubeconfigFile[], contextName?: string): ClientConfig {
  const origin = sources.map(({ file }) => file).join(', ');
  const name = contextName ?? sources.map(({ value }) => textAt(value, 'current-context')).find(Boolean);
  if (name === undefined) {
    throw new KubeconfigError(
      `${origin} has no current-context; set it, or name a context (${knownNames(sources, 'context')})`,
    );
  }
  const context = findEntry(sources, 'context', name, contextSchema);
  const cluster = findEntry(sources, 'cluster', context.cluster, clusterSchema);
  return {
    origin,
    context: name,
    server: serverUrl(cluster),
    namespace: context.namespace ?? 'default',
    certificateAuthority: pem(cluster.file, cluster['certificate-authority-data'], cluster['certificate-authority']),
    serverName: cluster['tls-server-name'],
    insecure: cluster['insecure-skip-tls-verify'] ?? false,
    proxyUrl: cluster['proxy-url'],
    authInfo: context.user === undefined ? {} : authInfo(findEntry(sources, 'user', context.user, userSchema), cluster),
  };
}

async function readKubeconfigFile(file: string): Promise<KubeconfigFile> {
  const documents = await readYamlFile(file).catch((error: unknown) => {
    const reason = error instanceof Error ? error.message : String(error);
    throw new KubeconfigError(`cannot read the kubeconfig: ${reason.split('\n', 1).join('')}`);
  });
  const value = documents[0]?.value ?? {};
  if (!isObject(value) || (value.kind ?? 'Config') !== 'Config') {
    throw new KubeconfigError(
      `${file} is not a kubeconfig; give a file with "kind: Config", decoded from base64 if it came from a Secret`,
    );
  }
  return { file, value };
}

function findEntry<Schema extends z.ZodObject>(
  sources: readonly KubeconfigFile[],
  section: KubeconfigSection,
  name: string,
  schema: Schema,
): NamedEntry<Schema> {
  for (const { file, value } of sources) {
    const found = listAt(value, `${section}s`).find((item) => textAt(item, 'name') === name);
    if (found === undefined) continue;
    const location = `${file}: ${section} "${name}"`;
    const { data, error } = schema.safeParse(at(found, section) ?? {});
    if (data) return { ...data, file, location };
    const issue = error?.issues[0];
    throw new KubeconfigError(`${location}: correct ${issue?.path.join('.') || section} (${issue?.message ?? ''})`);
  }
  const origin = sources.map(({ file }) => file).join(', ');
  throw new KubeconfigError(
    `${origin} has no ${section} "${name}"; add it, or name another (${knownNames(sources, section)})`,
  );
}

function knownNames(sources: readonly KubeconfigFile[], section: KubeconfigSection): string {
  const names = sources.flatMap(({ value }) =>
    listAt(value, `${section}s`).flatMap((item) => textAt(item, 'name') ?? []),
  );
  return `it has ${names.length === 0 ? 'none' : [...new Set(names)].join(', ')}`;
}

function serverUrl({ server, location }: NamedEntry<typeof clusterSchema>): URL {
  const url = URL.parse(server.includes('://') ? server : `https://${server.trim()}`);
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  throw new KubeconfigError(`${location}: server is not a URL; write it like https://HOST:6443`);
}

function pem(kubeconfig: string, data: string | undefined, file: string | undefined): PemSource | undefined {
  if (data !== undefined) return { data };
  return file === undefined ? undefined : { file: resolve(dirname(kubeconfig), file) };
}

function authInfo(user: NamedEntry<typeof userSchema>, cluster: NamedEntry<typeof clusterSchema>): AuthInfo {
  const provider = user['auth-provider'];
  if (provider && (provider.name !== 'oidc' || provider.config?.['id-token'] === undefined)) {
    throw new KubeconfigError(
      `${user.location}: auth-provider ${provider.name} gives no token; use an exec plugin, such as kubelogin or gke-gcloud-auth-plugin`,
    );
  }
  const certificate = pem(user.file, user['client-certificate-data'], user['client-certificate']);
  const key = pem(user.file, user['client-key-data'], user['client-key']);
  if (certificate && !key)
    throw new KubeconfigError(`${user.location} has a client certificate but no key; add client-key`);
  return {
    certificate,
    key: certificate && key,
    token: (user.token ?? provider?.config?.['id-token'])?.trim(),
    tokenFile: user.tokenFile && resolve(dirname(user.file), user.tokenFile),
    username: user.username,
    password: user.password,
    exec: execPlugin(user, cluster),
    impersonation: impersonation(user),
  };
}

function execPlugin(
  user: NamedEntry<typeof userSchema>,
  cluster: NamedEntry<typeof clusterSchema>,
): ExecPlugin | undefined {
  const { exec } = user;
  if (!exec) return undefined;
  if (exec.interactiveMode === 'Always') {
    throw new KubeconfigError(`${user.location}: the exec plugin gets no terminal; set interactiveMode to IfAvailable`);
  }
  return {
    apiVersion: exec.apiVersion,
    command: /[/\\]/.test(exec.command) ? resolve(dirname(user.file), exec.command) : exec.command,
    args: exec.args ?? [],
    env: Object.fromEntries((exec.env ?? []).map(({ name, value }) => [name, value ?? ''])),
    installHint: exec.installHint,
    provideClusterInfo: exec.provideClusterInfo ?? false,
    clusterConfig: cluster.extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
}

function impersonation(user: NamedEntry<typeof userSchema>): AuthInfo['impersonation'] {
  const headers: Record<string, string | string[]> = {};
  if (user['as-uid'] !== undefined) headers['Impersonate-Uid'] = user['as-uid'];
  if (user['as-groups']?.length) headers['Impersonate-Group'] = user['as-groups'];
  for (const [key, values] of Object.entries(user['as-user-extra'] ?? {})) {
    headers[`Impersonate-Extra-${encodeURIComponent(key)}`] = values;
  }
  if (user.as !== undefined) return { 'Impersonate-User': user.as, ...headers };
  if (Object.keys(headers).length === 0) return undefined;
  throw new KubeconfigError(`${user.location}: as-groups, as-uid and as-user-extra need a user; add "as"`);
}
