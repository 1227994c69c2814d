import { createHash } from 'node:crypto';
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import type { ChartRepositoryConfig } from '../../../config/chart-schema.js';
import { textAt, type Json } from '../../../json/value.js';
import { onAbort } from '../../../kube/abort.js';
import type { SourceContext } from '../command.js';
import { readCredentials, type Credentials } from './credentials.js';

const TIMEOUT_MS = 10_000;
const MAX_BODY_BYTES = 2 ** 20;
const MAX_TAG_PAGES = 50;
const MANIFEST_TYPES = 'application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json';

interface Answer {
  readonly status: number | undefined;
  readonly headers: IncomingHttpHeaders;
  readonly body: string;
}

/** Sends requests of the OCI distribution API to one registry. It follows no redirect. */
class RegistryConnection {
  private authorization: string | undefined;

  constructor(
    private readonly origin: URL,
    private readonly credentials: Credentials,
    private readonly signal: AbortSignal,
  ) {}

  async get(method: 'GET' | 'HEAD', path: string): Promise<Answer> {
    const url = new URL(path, this.origin);
    if (url.origin !== this.origin.origin) throw new Error('the link leads to another host');
    let answer = await this.send(method, url, this.authorization);
    if (answer.status === 401) {
      this.authorization = await this.answerChallenge(answer.headers['www-authenticate'] ?? '');
      answer = await this.send(method, url, this.authorization);
    }
    if (answer.status !== 200) throw new Error(`the registry answered with ${answer.status}`);
    return answer;
  }

  /** See https://distribution.github.io/distribution/spec/auth/token/. Helm logs in at the same token service. */
  private async answerChallenge(challenge: string): Promise<string | undefined> {
    const { login } = this.credentials;
    const basic = login && `Basic ${login.base64}`;
    if (!/^Bearer /i.test(challenge)) return basic;
    const parameter = (name: string): string => new RegExp(`\\b${name}="([^"]*)"`).exec(challenge)?.[1] ?? '';
    const realm = new URL(parameter('realm'));
    if (realm.protocol !== 'https:' && realm.protocol !== this.origin.protocol)
      throw new Error('the token service has no TLS');
    for (const name of ['service', 'scope']) realm.searchParams.set(name, parameter(name));
    const issued = JSON.parse((await this.send('GET', realm, basic)).body) as Json;
    return `Bearer ${textAt(issued, 'token') ?? textAt(issued, 'access_token') ?? ''}`;
  }

  private async send(method: string, url: URL, authorization: string | undefined): Promise<Answer> {
    const accept = method === 'HEAD' ? MANIFEST_TYPES : 'application/json';
    const headers = { accept, 'user-agent': 'vcsync', ...(authorization !== undefined && { authorization }) };
    const options = { method, headers, ca: this.credentials.caPem, signal: this.signal, agent: false };
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      (url.protocol === 'http:' ? httpRequest : httpsRequest)(url, options, resolve).on('error', reject).end();
    });
    let body = '';
    for await (const text of response.setEncoding('latin1')) {
      body += text as string;
      if (body.length > MAX_BODY_BYTES) throw new Error('the answer is too large');
    }
    return { status: response.statusCode, headers: response.headers, body };
  }
}

async function digestOfTags(registry: RegistryConnection, path: string): Promise<string> {
  const digest = createHash('sha256');
  let next: string | undefined = `${path}/tags/list`;
  for (let page = 0; next !== undefined; page++) {
    if (page === MAX_TAG_PAGES) throw new Error('there are too many tags');
    const { body, headers }: Answer = await registry.get('GET', next);
    digest.update(body);
    next = /<([^>]+)>/.exec(String(headers.link ?? ''))?.[1];
  }
  return digest.digest('hex');
}

/**
 * Returns a text that changes when a version of a chart is pushed again or, with `includesTags`, when its tags change.
 * Helm can learn that only by a download, which registries count against their rate limits. Returns undefined if the
 * registry cannot be asked in this way. The caller then lets Helm download the chart, and Helm reports any failure.
 */
export async function registryState(
  config: ChartRepositoryConfig,
  { name, version, includesTags }: { name: string; version: string; includesTags: boolean },
  { env, signal }: SourceContext,
): Promise<string | undefined> {
  // These requests must not bypass a proxy that Helm would use.
  if (config.plainHttp ? (env.HTTP_PROXY ?? env.http_proxy) : (env.HTTPS_PROXY ?? env.https_proxy)) return undefined;
  const { host, pathname } = new URL(`${config.repository}/${name}`);
  const origin = `${config.plainHttp ? 'http' : 'https'}://${host === 'docker.io' ? 'registry-1.docker.io' : host}`;
  const ending = new AbortController();
  const stopListening = onAbort([signal], () => ending.abort());
  const timer = setTimeout(() => ending.abort(), Math.min(TIMEOUT_MS, config.timeout.ms));
  try {
    const registry = new RegistryConnection(new URL(origin), await readCredentials(config), ending.signal);
    const { headers } = await registry.get('HEAD', `/v2${pathname}/manifests/${version.replaceAll('+', '_')}`);
    const manifestDigest = headers['docker-content-digest'];
    if (typeof manifestDigest !== 'string') return undefined;
    return `${version} ${manifestDigest} ${includesTags ? await digestOfTags(registry, `/v2${pathname}`) : ''}`;
  } catch {
    signal.throwIfAborted();
    return undefined;
  } finally {
    clearTimeout(timer);
    stopListening();
  }
}
