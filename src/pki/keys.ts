import { createPrivateKey, createPublicKey, generateKeyPairSync, webcrypto } from 'node:crypto';

export const SIGNING_ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** Generates an ECDSA private key in PEM. Every certificate uses this type of key. */
export function newEcdsaKey(): string {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: SIGNING_ALGORITHM.namedCurve });
  return privateKey.export({ type: 'sec1', format: 'pem' }).toString();
}

/** Generates an RSA private key in PEM. Some programs that verify ServiceAccount tokens support only RSA. */
export function newRsaKey(): string {
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  return privateKey.export({ type: 'pkcs1', format: 'pem' }).toString();
}

/** Converts an ECDSA private key to the Web Crypto keys that @peculiar/x509 takes. */
export async function importEcdsaKey(keyPem: string): Promise<webcrypto.CryptoKeyPair> {
  const privateDer = createPrivateKey(keyPem).export({ type: 'pkcs8', format: 'der' });
  const publicDer = createPublicKey(keyPem).export({ type: 'spki', format: 'der' });
  return {
    privateKey: await webcrypto.subtle.importKey('pkcs8', privateDer, SIGNING_ALGORITHM, false, ['sign']),
    publicKey: await webcrypto.subtle.importKey('spki', publicDer, SIGNING_ALGORITHM, true, ['verify']),
  };
}
