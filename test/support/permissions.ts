import { randomUUID } from 'node:crypto';
import { vi } from 'vitest';
import { parseYaml } from '../../src/yaml/documents.js';
import type { Api } from './api.js';
import { vcsync } from './program.js';

const MARKER_GROUP = 'grants.example.test';

/** The RBAC permissions of one user on one host. Each grant takes the place of the one before. */
export class HostPermissions {
  #config = '';
  #printed = '';
  #objects: any[] = [];
  #lastGrant: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly host: Api,
    private readonly user: string,
    private readonly writeFile: (content: string) => string,
  ) {}

  /** Grants what `vcsync rbac` prints for a config. If it rejects the config, the test's own command will too. */
  async grantPrinted(config: string): Promise<void> {
    const grant = this.#lastGrant.then(async () => {
      if (config === this.#config) return;
      const { status, stdout } = await vcsync(['rbac', '-c', this.writeFile(config), '--user', this.user]);
      if (status !== 0) return;
      if (stdout !== this.#printed) await this.#replaceWith(parseYaml(stdout, 'rbac').map(({ value }) => value));
      [this.#config, this.#printed] = [config, stdout];
    });
    this.#lastGrant = grant.catch(() => undefined);
    return grant;
  }

  /** The new roles are in force before the old ones go, so a running syncer keeps what both give. */
  async #replaceWith(all: any[]): Promise<void> {
    // The admission policy, and the ClusterRole that the syncer binds itself, are known by their names.
    const isNamed = ({ kind, metadata }: any) => kind.startsWith('Validating') || metadata.name.startsWith('vcsync:');
    for (const object of all.filter(isNamed))
      await ((await this.host.read(object)) ? this.host.patch(object, object) : this.host.create(object));
    const printed = all.filter((object) => !isNamed(object));
    const id = randomUUID();
    const old = this.#objects;
    // The syncer and the admission policy know these by name. Written first, they reach the authorizer first.
    for (const object of printed.filter(keepsName)) await this.#put(object);
    const renamed = printed.filter((object) => !keepsName(object));
    this.#objects = await Promise.all(renamed.map(async (object) => this.host.create(marked(object, id))));
    await this.#awaitAuthorizer(this.#objects, true);
    await Promise.all(old.map(async (object) => this.host.delete(object)));
    await this.#awaitAuthorizer(old, false);
  }

  async #put(object: any): Promise<void> {
    const field = object.rules ? 'rules' : 'spec';
    if (!(await this.host.read(object))) await this.host.create(object);
    else await this.host.patch(object, [{ op: 'replace', path: `/${field}`, value: object[field] }]);
  }

  /** The server's authorizer learns of roles and bindings from its own watches. */
  async #awaitAuthorizer(objects: any[], allowed: boolean): Promise<void> {
    for (const { metadata } of objects.filter(({ rules }) => rules)) {
      const { name, namespace } = metadata;
      const resourceAttributes = { verb: 'get', group: MARKER_GROUP, resource: markerOf(metadata), namespace, name };
      const review = {
        apiVersion: 'authorization.k8s.io/v1',
        kind: 'SubjectAccessReview',
        metadata: {},
        spec: { user: this.user, resourceAttributes },
      };
      const isCurrent = async () => (await this.host.create(review)).status.allowed === allowed;
      await vi.waitUntil(isCurrent, { timeout: 30_000, interval: 10 });
    }
  }
}

const keepsName = ({ kind, metadata }: any) =>
  kind.startsWith('ValidatingAdmissionPolicy') || metadata.name.endsWith(':namespace');

const markerOf = ({ namespace }: any) => (namespace === undefined ? 'clusterroles' : 'roles');

/** Gives a role or binding a name of its own, and a role one more rule, by which a review can tell that it is in force. */
function marked(object: any, id: string) {
  const { metadata, rules, roleRef } = object;
  const name = `${metadata.name}-${id}`;
  const marker = { apiGroups: [MARKER_GROUP], resources: [markerOf(metadata)], resourceNames: [name], verbs: ['get'] };
  return {
    ...object,
    metadata: { ...metadata, name },
    ...(rules ? { rules: [...rules, marker] } : { roleRef: { ...roleRef, name } }),
  };
}
