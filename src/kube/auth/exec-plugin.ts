import { execFile, type ExecFileException } from 'node:child_process';
import { parseJson } from '../../json/text.js';
import { at, textAt, type Json } from '../../json/value.js';
import { KubeconfigError } from '../errors.js';
import type { ExecPlugin, ClientConfig } from './client-config.js';

/** This is long enough for the user to log in with a browser. */
const TIMEOUT_MS = 120_000;

export interface PluginCredential {
  readonly token?: string;
  readonly cert?: string;
  readonly key?: string;
  /** The expiry in epoch milliseconds, or `Infinity` if the plugin gave none. */
  readonly expiresAtMs: number;
}

export interface ExecPluginContext {
  readonly clientConfig: ClientConfig;
  readonly certificateAuthority?: string;
  readonly env: NodeJS.ProcessEnv;
  readonly signal: AbortSignal;
}

/**
 * Runs a credential plugin once: https://kubernetes.io/docs/reference/config-api/client-authentication.v1/
 *
 * The `ExecAuth` of @kubernetes/client-node is not used, because it does not set `KUBERNETES_EXEC_INFO`, and it spawns
 * the plugin once for each concurrent request.
 */
export async function runPlugin(plugin: ExecPlugin, context: ExecPluginContext): Promise<PluginCredential> {
  const { clientConfig, signal } = context;
  const subject = `${clientConfig.origin}: the exec plugin ${plugin.command}`;
  const env = { ...context.env, ...plugin.env, KUBERNETES_EXEC_INFO: execInfo(plugin, context) };
  const output = await new Promise<string>((resolve, reject) => {
    const options = { env, signal, timeout: TIMEOUT_MS, killSignal: 'SIGKILL' } as const;
    execFile(plugin.command, plugin.args, options, (error, stdout, stderr) => {
      if (!error) resolve(stdout);
      else if (signal.aborted) reject(signal.reason as Error);
      else reject(new KubeconfigError(`${subject} ${describeFailure(plugin, error, stderr)}`));
    }).stdin?.end();
  });
  const status = statusIn(output);
  const token = textAt(status, 'token');
  const cert = textAt(status, 'clientCertificateData');
  const key = textAt(status, 'clientKeyData');
  if (!token && !(cert && key)) {
    throw new KubeconfigError(
      `${subject} printed no ExecCredential with a token, or a certificate and its key; run it by hand to see why`,
    );
  }
  return { token, cert, key, expiresAtMs: Date.parse(textAt(status, 'expirationTimestamp') ?? '') || Infinity };
}

function execInfo(plugin: ExecPlugin, { clientConfig, certificateAuthority }: ExecPluginContext): string {
  const cluster = {
    server: clientConfig.server.href.replace(/\/$/, ''),
    'tls-server-name': clientConfig.serverName,
    'insecure-skip-tls-verify': clientConfig.insecure || undefined,
    'certificate-authority-data': certificateAuthority && Buffer.from(certificateAuthority).toString('base64'),
    'proxy-url': clientConfig.proxyUrl,
    config: plugin.clusterConfig,
  };
  const spec = { interactive: false, cluster: plugin.provideClusterInfo ? cluster : undefined };
  return JSON.stringify({ apiVersion: plugin.apiVersion, kind: 'ExecCredential', spec });
}

function statusIn(output: string): Json | undefined {
  try {
    return at(parseJson(output.trim()), 'status');
  } catch {
    // The parser's message would quote the output, which may hold a token.
    return undefined;
  }
}

function describeFailure({ installHint }: ExecPlugin, error: ExecFileException, stderr: string): string {
  if (error.code === 'ENOENT') {
    return `is not installed; ${installHint?.replace(/\s+/g, ' ').trim() ?? 'install it, or correct command'}`;
  }
  if (error.code === 'EACCES') return 'is not executable; correct its permissions';
  if (error.killed) return `did not finish in ${TIMEOUT_MS / 1000} s; run it by hand to see what it waits for`;
  // The last line of stderr usually says how to fix the failure. Any word long enough to be a credential is redacted.
  const lastLine = (stderr.trim().split('\n').at(-1) ?? '').replace(/[\w+/=.~-]{20,}/g, '…').slice(0, 300);
  return `failed with ${String(error.code ?? error.signal)}${lastLine && ` (${lastLine})`}; log in again, or run it by hand to see why`;
}
