import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import { createSecureContext } from 'node:tls';
import type { GATEWAY_FILES, GatewayConfig } from '../config/gateway-schema.js';
import { InputError } from '../yaml/input-error.js';
import { errnoOf } from '../kube/errors.js';

type FileKey = (typeof GATEWAY_FILES)[number];

/** The gateway's three files, as PEM. */
export interface Identity {
  readonly cert: string;
  readonly key: string;
  readonly ca: string;
}

function fault(config: GatewayConfig, key: FileKey, message: string): InputError {
  return new InputError([{ position: { file: config[key] }, message: `gateway.${key} ${message}` }]);
}

/** Throws an `InputError` for a file that cannot be read. */
export async function readIdentity(config: GatewayConfig): Promise<Identity> {
  const read = async (key: FileKey): Promise<string> =>
    readFile(config[key], 'utf8').catch((error: unknown) => {
      throw fault(config, key, `cannot be read (${errnoOf(error)})`);
    });
  return { cert: await read('certificate'), key: await read('key'), ca: await read('ca') };
}

/** Throws an `InputError` unless the gateway can serve with it. */
export function checkIdentity(config: GatewayConfig, identity: Identity): void {
  const parsed = (key: FileKey, pem: string): X509Certificate => {
    try {
      return new X509Certificate(pem);
    } catch {
      throw fault(config, key, 'holds no PEM certificate');
    }
  };
  // Given an empty CA, Node would trust the public ones.
  parsed('ca', identity.ca);
  const certificate = parsed('certificate', identity.cert);
  const { host } = config.address;
  if (!(isIP(host) ? certificate.checkIP(host) : certificate.checkHost(host, { subject: 'never' })))
    throw fault(config, 'certificate', `is not valid for ${host}, the host of gateway.address`);
  const badKey = fault(config, 'key', 'is not the PEM private key of gateway.certificate');
  try {
    createSecureContext(identity);
    if (certificate.checkPrivateKey(createPrivateKey(identity.key))) return;
  } catch {
    throw badKey;
  }
  throw badKey;
}
