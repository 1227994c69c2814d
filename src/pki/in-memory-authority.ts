import { ensureAuthority, issueCertificate, type KeyPair } from './issuer.js';

export interface ServingCertificate extends KeyPair {
  readonly caPem: string;
}

/** A certificate authority whose key is never stored, for servers on loopback that end with this process. */
export interface InMemoryAuthority {
  readonly caPem: string;
  /** Issues a client certificate that Kubernetes reads as this user in these groups. */
  issueClient(user: string, groups?: readonly string[]): Promise<KeyPair>;
  /** Issues a serving certificate for 127.0.0.1, localhost and the given names or addresses. */
  issueServing(hosts?: readonly string[]): Promise<ServingCertificate>;
}

const LIFETIME_MS = 365 * 24 * 3_600_000;

export async function createAuthority(name: string): Promise<InMemoryAuthority> {
  const validity = { nowMs: Date.now(), lifetimeMs: LIFETIME_MS };
  const ca = await ensureAuthority(`vcsync sandbox CA ${name}`, undefined, validity);
  return {
    caPem: ca.certPem,
    issueClient: (user, groups) => issueCertificate({ commonName: user, organizations: groups }, ca, validity),
    async issueServing(hosts = []) {
      // etcd's JSON gateway presents the serving certificate to etcd as a client certificate.
      const subject = { commonName: 'localhost', hosts: ['127.0.0.1', 'localhost', ...hosts], isPeer: true };
      return { caPem: ca.certPem, ...(await issueCertificate(subject, ca, validity)) };
    },
  };
}

/** Issues a certificate for 127.0.0.1 from a new CA, for an admission webhook or a TLS proxy. */
export async function createServingCertificate(hosts?: readonly string[]): Promise<ServingCertificate> {
  return (await createAuthority('serving')).issueServing(hosts);
}
