import { KeyObject, webcrypto } from 'node:crypto';
import { x509 } from '../../src/pki/x509-library.js';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };

/** A root CA, two intermediate CAs under it, and a certificate for localhost from the first of them. */
export async function createChain() {
  const issue = async (name: string, extension: any, issuer?: { name: string; keys: webcrypto.CryptoKeyPair }) => {
    const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
    const certificate = await x509.X509CertificateGenerator.create({
      subject: `CN=${name}`,
      issuer: `CN=${issuer?.name ?? name}`,
      notBefore: new Date(Date.now() - 3_600_000),
      publicKey: keys.publicKey,
      signingKey: (issuer?.keys ?? keys).privateKey,
      signingAlgorithm: ALGORITHM,
      extensions: [extension],
    });
    const key = KeyObject.from(keys.privateKey).export({ type: 'sec1', format: 'pem' }).toString();
    return { name, keys, key, cert: `${certificate.toString('pem')}\n` };
  };
  const isCa = new x509.BasicConstraintsExtension(true, undefined, true);
  const root = await issue('root', isCa);
  const [intermediate, sibling] = [await issue('intermediate', isCa, root), await issue('sibling', isCa, root)];
  const names = new x509.SubjectAlternativeNameExtension([{ type: 'dns', value: 'localhost' }]);
  return { root, intermediate, sibling, leaf: await issue('localhost', names, intermediate) };
}
