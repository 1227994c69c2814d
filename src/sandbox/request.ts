import { request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { stringifyJson } from '../json/text.js';
import type { Json } from '../json/value.js';
import type { KeyPair } from '../pki/issuer.js';

/** A server, and the client certificate to present to it. */
export interface TlsEndpoint extends KeyPair {
  readonly url: string;
  readonly caPem: string;
}

export interface HttpResponse {
  readonly status: number;
  readonly text: string;
}

const TIMEOUT_MS = 30_000;

/**
 * Sends one request on a new connection, so that no connection outlives a server restart. A string body is sent
 * unchanged.
 */
export function request(
  { url, caPem, certPem, keyPem }: TlsEndpoint,
  path: string,
  options: { method?: string; body?: Json; contentType?: string; timeoutMs?: number } = {},
): Promise<HttpResponse> {
  const { body, method = body === undefined ? 'GET' : 'POST', contentType = 'application/json' } = options;
  const payload = body === undefined || typeof body === 'string' ? (body ?? '') : stringifyJson(body);
  return new Promise((resolve, reject) => {
    httpsRequest(`${url}${path}`, {
      method,
      ca: caPem,
      cert: certPem,
      key: keyPem,
      agent: false,
      headers: { 'content-type': contentType, 'content-length': Buffer.byteLength(payload) },
      signal: AbortSignal.timeout(options.timeoutMs ?? TIMEOUT_MS),
    })
      .on('response', (response) => {
        text(response).then((content) => resolve({ status: response.statusCode ?? 0, text: content }), reject);
      })
      .on('error', reject)
      .end(payload);
  });
}

/** Whether every path responds with 200. Returns false, instead of throwing, if the server is not listening yet. */
export async function answersOk(endpoint: TlsEndpoint, ...paths: readonly string[]): Promise<boolean> {
  for (const path of paths) {
    const answer = await request(endpoint, path, { timeoutMs: 5_000 }).catch(() => undefined);
    if (answer?.status !== 200) return false;
  }
  return true;
}
