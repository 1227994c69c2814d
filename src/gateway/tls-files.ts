import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import type { GATEWAY_FILES, GatewayConfig } from '../config/gateway-schema.js';
import { InputError } from '../yaml/input-error.js';
import { errnoOf } from '../kube/errors.js';

type TlsFileKey = (typeof GATEWAY_FILES)[number];

/** Matches each certificate in a PEM text. */
export const PEM_CERTIFICATES = /-----BEGIN CERTIFICATE-----[^-]*-----END CERTIFICATE-----/g;

/** The content of the gateway's three PEM files. */
export interface TlsFiles {
  readonly cert: string;
  readonly key: string;
  readonly ca: string;
}

function fileError(config: GatewayConfig, key: TlsFileKey, message: string): InputError {
  return new InputError([{ position: { file: config[key] }, message: `gateway.${key} ${message}` }]);
}

/** Throws an `InputError` for a file that cannot be read. */
export async function readTlsFiles(config: GatewayConfig): Promise<TlsFiles> {
  const read = async (key: TlsFileKey): Promise<string> =>
    readFile(config[key], 'utf8').catch((error: unknown) => {
      throw fileError(config, key, `cannot be read (${errnoOf(error)})`);
    });
  return { cert: await read('certificate'), key: await read('key'), ca: await read('ca') };
}

/** Throws an `InputError` unless the gateway can serve with these files. */
export function checkTlsFiles(config: GatewayConfig, tlsFiles: TlsFiles): void {
  const parsed = (key: TlsFileKey, pem: string): X509Certificate => {
    try {
      return new X509Certificate(pem);
    } catch {
      throw fileError(config, key, 'holds no PEM certificate');
    }
  };
  // Given an empty CA, Node would trust the public ones.
  parsed('ca', tlsFiles.ca);
  const certificate = parsed('certificate', tlsFiles.cert);
  const { host } = config.address;
  if (!(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: 'never' })))
    throw fileError(config, 'certificate', `is not valid for ${host}, the host of gateway.address`);
  const badKey = fileError(config, 'key', 'is not the PEM private key of gateway.certificate');
  try {
    createSecureContext(tlsFiles);
    if (certificate.checkPrivateKey(createPrivateKey(tlsFiles.key))) return;
  } catch {
    throw badKey;
  }
  throw badKey;
}
