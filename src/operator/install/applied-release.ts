// What the operator last applied for a Tenant. It is in the operator's namespace, where a Tenant's owner cannot edit
// it, and where it outlasts a terminating namespace. The Secret's name, type and content are a stored format.
import { gunzipSync, gzipSync } from 'node:zlib';
import * as z from 'zod';
import { executeOrThrow } from '../../converge/executor.js';
import { RecordStore, SECRETS } from '../../converge/record/store.js';
import { parseJson, stringifyJson } from '../../json/text.js';
import { isObject, textAt } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { keyOf, type KubeObject } from '../../kube/object.js';
import { deleteIfPresent } from '../../mirror/teardown.js';
import type { Release } from '../../release/release.js';

const TYPE = 'vcsync.io/applied-release.v1';
const DATA_KEY = 'release.json.gz';

const objectSchema = z.custom<KubeObject>(isObject);

const appliedReleaseSchema = z.object({
  /** The UID of the Tenant. A Tenant that is created again under the same name must prove that the release is its own. */
  tenantUid: z.string(),
  /** A digest of the values and the chart. While it stays the same, Helm need not run. */
  inputs: z.string(),
  isAsleep: z.boolean(),
  /** Set until each object of the adopted Helm release has our marks. */
  isAdopting: z.boolean(),
  /** The objects of the adopted Helm release that the class does not render. They have only a kind and a name. */
  unrendered: z.array(objectSchema),
  manifests: z.array(objectSchema),
});

export type AppliedRelease = z.output<typeof appliedReleaseSchema>;

/** The two Secrets that the operator keeps for one Tenant: the applied release, and the record of its bundle. */
export class ReleaseStore {
  readonly record: RecordStore;
  private readonly host: Cluster;
  private readonly name: { namespace: string; name: string };

  constructor({ host, namespace, name }: Release, operatorNamespace: string) {
    this.host = host;
    this.name = { namespace: operatorNamespace, name: `vcsync.release.${namespace}.${name}` };
    this.record = new RecordStore(host, { namespace: operatorNamespace, name: `vcsync.operator.${namespace}.${name}` });
  }

  async load(): Promise<AppliedRelease | undefined> {
    const secret = await this.secret();
    if (!secret) return undefined;
    try {
      const text = gunzipSync(Buffer.from(textAt(secret, 'data', DATA_KEY) ?? '', 'base64')).toString();
      return appliedReleaseSchema.parse(parseJson(text));
    } catch (cause) {
      throw new Error(`the Secret ${keyOf(this.name)} is damaged; delete it, and the operator writes it again`, {
        cause,
      });
    }
  }

  async save(applied: AppliedRelease): Promise<void> {
    const data = { [DATA_KEY]: gzipSync(stringifyJson(applied)).toString('base64') };
    const metadata = { ...this.name, labels: { 'app.kubernetes.io/managed-by': 'vcsync' } };
    const operation = (await this.secret())
      ? ({ do: 'patch', name: this.name, patch: { type: 'merge', body: { data } } } as const)
      : ({ do: 'create', object: { apiVersion: 'v1', kind: 'Secret', metadata, type: TYPE, data } } as const);
    await executeOrThrow({ cluster: this.host, resource: SECRETS, operation });
  }

  async delete(): Promise<void> {
    await this.record.load();
    await this.record.delete();
    const secret = await this.secret();
    if (secret) await deleteIfPresent(this.host, SECRETS, secret);
  }

  private async secret(): Promise<KubeObject | undefined> {
    const secret = await this.host.get(SECRETS, this.name);
    if (!secret || secret.type === TYPE) return secret;
    throw new Error(`the Secret ${keyOf(this.name)} is from a newer vcsync, or not from vcsync; upgrade the operator`);
  }
}
