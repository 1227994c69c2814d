// A vcsync that knows one more kind. Run it as you would vcsync: node own-kind.js run -c vcsync.yaml
// The config turns the kind on with `toHost: { databases.example.io: {}, secrets: {} }`.
import { main } from 'vcsync';

const MAX_REPLICAS = 3;
const SECRETS = { group: '', version: 'v1', kind: 'Secret', plural: 'secrets', namespaced: true };

/** @type {import('vcsync').Kind} */
const databases = {
  resource: { group: 'example.io', version: 'v1', kind: 'Database', plural: 'databases', namespaced: true },
  // The Secret is mirrored with the Database, and the copy gets its name on the host.
  references: { 'spec.passwordSecret': SECRETS },
  withheld: ['spec.nodeName'],
  translate(copy, { tenant, refuse }) {
    const spec = /** @type {{ replicas?: number } | undefined} */ (copy.spec);
    if ((spec?.replicas ?? 1) > MAX_REPLICAS) refuse('spec.replicas', `a tenant may have ${MAX_REPLICAS} at most`);
    return { ...copy, spec: { ...spec, billTo: tenant } };
  },
};

await main({ toHost: [databases] });
