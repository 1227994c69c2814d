import { readFile } from 'node:fs/promises';
import { validateHeaderValue, type OutgoingHttpHeaders } from 'node:http';
import type { RequestOptions } from 'node:https';
import { createSecureContext } from 'node:tls';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { errnoOf, KubeconfigError } from '../errors.js';
import { runPlugin } from './exec-plugin.js';
import type { Login, Pem, Profile } from './profile.js';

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
  readonly staleAt: number;
}

/** Reads the credential from a client config and the files that it names. It does not run an exec plugin. */
export async function readCredential(profile: Profile): Promise<Credential> {
  const { origin, authority } = profile;
  const login = usableLogin(profile);
  const [caData, certData, keyData, tokenInFile] = await Promise.all([
    base64Of(authority, `${origin}: certificate-authority`),
    base64Of(login.certificate, `${origin}: client-certificate`),
    base64Of(login.key, `${origin}: client-key`),
    login.tokenFile && readText(login.tokenFile, `${origin}: tokenFile`),
  ]);
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    // KubeConfig gives no options for an http server. We use only its TLS options and headers, so the scheme is always
    // https.
    {
      name: 'cluster',
      server: `https://${profile.server.host}`,
      caData,
      tlsServerName: profile.serverName,
      skipTLSVerify: profile.insecure,
    },
    {
      name: 'user',
      certData,
      keyData,
      token: tokenInFile?.trim() ?? login.token,
      username: login.username,
      password: login.password ?? '',
    },
  );
  const options: RequestOptions = {};
  await config.applyToHTTPSOptions(options);
  const { ca, cert, key, servername, rejectUnauthorized, auth } = options;
  const basic = auth ? { Authorization: `Basic ${Buffer.from(auth).toString('base64')}` } : {};
  const rotates = [authority?.file, login.certificate?.file, login.key?.file, login.tokenFile].some(Boolean);
  return checked(origin, {
    headers: { ...basic, ...(options.headers as OutgoingHttpHeaders), ...inUtf8(login.impersonation) },
    tls: { ca: pemText(ca), cert: pemText(cert), key: pemText(key), servername, rejectUnauthorized },
    staleAt: rotates ? Date.now() + REREAD_FILES_MS : Infinity,
  });
}

/** Whether the exec plugin must run. As in kubectl, a credential in the kubeconfig itself takes precedence. */
export function needsPlugin(profile: Profile): boolean {
  const { exec, token, tokenFile, username, certificate } = usableLogin(profile);
  return exec !== undefined && (token ?? tokenFile ?? username ?? certificate) === undefined;
}

/** Loads the complete credential, and runs the exec plugin if one is needed. */
export async function loadCredential(
  profile: Profile,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<Credential> {
  const read = await readCredential(profile);
  if (!profile.login.exec || !needsPlugin(profile)) return read;
  const { token, cert, key, expiresAt } = await runPlugin(profile.login.exec, {
    profile,
    authority: read.tls.ca,
    env,
    signal,
  });
  return checked(profile.origin, {
    headers: token ? { ...read.headers, Authorization: `Bearer ${token}` } : read.headers,
    tls: { ...read.tls, cert, key },
    staleAt: expiresAt - Math.min(RENEW_EARLY_MS, (expiresAt - Date.now()) / 10),
  });
}

/** Drops the credentials for a plain HTTP server, as kubectl does. */
function usableLogin({ server, login }: Profile): Login {
  return server.protocol === 'https:' ? login : { impersonation: login.impersonation };
}

function pemText(value: unknown): string | undefined {
  return Buffer.isBuffer(value) ? value.toString() : undefined;
}

async function readText(file: string, place: string): Promise<string> {
  try {
    return await readFile(file, 'utf8');
  } catch (error) {
    throw new KubeconfigError(`${place}: cannot read ${file} (${errnoOf(error)}); correct the path or its permissions`);
  }
}

async function base64Of(pem: Pem | undefined, place: string): Promise<string | undefined> {
  if (!pem) return undefined;
  const text = pem.file ? await readText(pem.file, place) : Buffer.from(pem.data ?? '', 'base64').toString();
  if (text.includes('-----BEGIN ')) return Buffer.from(text).toString('base64');
  throw new KubeconfigError(
    pem.file
      ? `${place}: ${pem.file} holds no PEM; name a PEM file`
      : `${place}-data is not PEM in base64; encode it once`,
  );
}

/** Rejects TLS settings and headers that Node would reject during a request, with a message that names the cause. */
function checked(origin: string, credential: Credential): Credential {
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
function inUtf8(headers: Login['impersonation'] = {}): OutgoingHttpHeaders {
  const encode = (value: string): string => Buffer.from(value).toString('latin1');
  return Object.fromEntries(Object.entries(headers).map(([name, values]) => [name, [values].flat().map(encode)]));
}
