import { readFile } from 'node:fs/promises';
import { validateHeaderValue, type OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { createSecureContext } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { errnoOf, KubeconfigError } from '../errors.js';
import { runPlugin } from './exec-plugin.js';
import type { AuthInfo, PemSource, ClientConfig } from './client-config.js';

const REREAD_FILES_MS = 60_000;
const RENEW_EARLY_MS = 10_000;

export interface TlsSettings {
  readonly ca?: string;
  readonly cert?: string;
  readonly key?: string;
  readonly servername?: string;
  readonly rejectUnauthorized?: boolean;
}

/** The authentication headers and TLS settings of a request. */
export interface Credential {
  readonly headers: OutgoingHttpHeaders;
  readonly tls: TlsSettings;
  /** The time, in epoch milliseconds, at which the credential should be loaded again. */
  readonly staleAtMs: number;
}

/** Reads the credential from a client config and the files that it names. It does not run an exec plugin. */
export async function readCredential(clientConfig: ClientConfig): Promise<Credential> {
  const { origin, certificateAuthority } = clientConfig;
  const authInfo = usableAuthInfo(clientConfig);
  const [caData, certData, keyData, tokenInFile] = await Promise.all([
    base64Of(certificateAuthority, `${origin}: certificate-authority`),
    base64Of(authInfo.certificate, `${origin}: client-certificate`),
    base64Of(authInfo.key, `${origin}: client-key`),
    authInfo.tokenFile && readText(authInfo.tokenFile, `${origin}: tokenFile`),
  ]);
  const kubeConfig = new KubeConfig();
  kubeConfig.loadFromClusterAndUser(
    // KubeConfig gives no options for an http server. We use only its TLS options and headers, so the scheme is always
    // https.
    {
      name: 'cluster',
      server: `https://${clientConfig.server.host}`,
      caData,
      tlsServerName: clientConfig.serverName,
      skipTLSVerify: clientConfig.insecure,
    },
    {
      name: 'user',
      certData,
      keyData,
      token: tokenInFile?.trim() ?? authInfo.token,
      username: authInfo.username,
      password: authInfo.password ?? '',
    },
  );
  const options: RequestOptions = {};
  await kubeConfig.applyToHTTPSOptions(options);
  const { ca, cert, key, servername, rejectUnauthorized, auth } = options;
  const basic = auth ? { Authorization: `Basic ${Buffer.from(auth).toString('base64')}` } : {};
  const rotates = [certificateAuthority?.file, authInfo.certificate?.file, authInfo.key?.file, authInfo.tokenFile].some(
    Boolean,
  );
  return validated(origin, {
    headers: { ...basic, ...(options.headers as OutgoingHttpHeaders), ...inUtf8(authInfo.impersonation) },
    tls: { ca: pemText(ca), cert: pemText(cert), key: pemText(key), servername, rejectUnauthorized },
    staleAtMs: rotates ? Date.now() + REREAD_FILES_MS : Infinity,
  });
}

/** Whether the exec plugin must run. As in kubectl, a credential in the kubeconfig itself takes precedence. */
export function needsPlugin(clientConfig: ClientConfig): boolean {
  const { exec, token, tokenFile, username, certificate } = usableAuthInfo(clientConfig);
  return exec !== undefined && (token ?? tokenFile ?? username ?? certificate) === undefined;
}

/** Loads the complete credential, and runs the exec plugin if one is needed. */
export async function loadCredential(
  clientConfig: ClientConfig,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<Credential> {
  const fromFiles = await readCredential(clientConfig);
  if (!clientConfig.authInfo.exec || !needsPlugin(clientConfig)) return fromFiles;
  const { token, cert, key, expiresAtMs } = await runPlugin(clientConfig.authInfo.exec, {
    clientConfig,
    certificateAuthority: fromFiles.tls.ca,
    env,
    signal,
  });
  return validated(clientConfig.origin, {
    headers: token ? { ...fromFiles.headers, Authorization: `Bearer ${token}` } : fromFiles.headers,
    tls: { ...fromFiles.tls, cert, key },
    staleAtMs: expiresAtMs - Math.min(RENEW_EARLY_MS, (expiresAtMs - Date.now()) / 10),
  });
}

/** Drops the credentials for a plain HTTP server, as kubectl does. */
function usableAuthInfo({ server, authInfo }: ClientConfig): AuthInfo {
  return server.protocol === 'https:' ? authInfo : { impersonation: authInfo.impersonation };
}

function pemText(value: unknown): string | undefined {
  return Buffer.isBuffer(value) ? value.toString() : undefined;
}

async function readText(file: string, location: string): Promise<string> {
  try {
    return await readFile(file, 'utf8');
  } catch (error) {
    throw new KubeconfigError(
      `${location}: cannot read ${file} (${errnoOf(error)}); correct the path or its permissions`,
    );
  }
}

async function base64Of(pem: PemSource | undefined, location: string): Promise<string | undefined> {
  if (!pem) return undefined;
  const text = pem.file ? await readText(pem.file, location) : Buffer.from(pem.data ?? '', 'base64').toString();
  if (text.includes('-----BEGIN ')) return Buffer.from(text).toString('base64');
  throw new KubeconfigError(
    pem.file
      ? `${location}: ${pem.file} holds no PEM; name a PEM file`
      : `${location}-data is not PEM in base64; encode it once`,
  );
}

/** Rejects TLS settings and headers that Node would reject during a request, with a message that names the cause. */
function validated(origin: string, credential: Credential): Credential {
  try {
    createSecureContext(credential.tls);
  } catch (error) {
    throw new KubeconfigError(
      `${origin}: the client certificate and its key cannot be used (${errnoOf(error)}); give a matching, unencrypted pair`,
    );
  }
  for (const [name, value] of Object.entries(credential.headers)) {
    try {
      validateHeaderValue(name, String(value));
    } catch {
      throw new KubeconfigError(`${origin}: the value for ${name} holds a line break or a stray character; remove it`);
    }
  }
  return credential;
}

/** Encodes header values as UTF-8, which the server expects. Node writes each character of a header as one byte. */
function inUtf8(headers: AuthInfo['impersonation'] = {}): OutgoingHttpHeaders {
  const encode = (value: string): string => Buffer.from(value).toString('latin1');
  return Object.fromEntries(Object.entries(headers).map(([name, values]) => [name, [values].flat().map(encode)]));
}
