// The operator's informers. Each resource has one for the whole host, however many Tenants there are.
import { hash } from 'node:crypto';
import { operatorTenantOf } from '../../bundle/ownership-marks.js';
import { RECORD_TYPE, SECRETS } from '../../converge/record/store.js';
import { stableJson } from '../../json/text.js';
import { withValueAt, type Json } from '../../json/value.js';
import { healthOf } from '../../kinds/health.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError, hasCode } from '../../kube/errors.js';
import { Informer, type CacheEvent, type InformerOptions } from '../../kube/informer/informer.js';
import { keyOf, resourceName, type KubeObject, type Resource } from '../../kube/object.js';
import { NAMESPACES, PODS, SERVICES } from '../../mirror/resources.js';
import { WORKLOAD_RESOURCES } from '../../release/inspect/workloads.js';
import { RELEASE_LABEL } from '../../release/release.js';
import { TENANT_CLASSES, TENANTS } from '../api/resources.js';
import type { TenantClass } from '../api/tenant-class.js';
import type { Tenant } from '../api/tenant.js';

export interface WatchListener {
  onTenant(before: Tenant | undefined, after: Tenant | undefined): void;
  onClass(before: TenantClass | undefined, after: TenantClass | undefined): void;
  onNamespace(name: string): void;
  /** A syncer's record in this namespace has changed. */
  onRecord(namespace: string): void;
  /** `drift` means that an object of the Tenant's bundle may differ from its manifest. */
  onReleaseObject(tenantKey: string, change: 'drift' | 'status'): void;
  onError(message: string): void;
}

/** The resources whose status a Tenant's status depends on. */
const STATUS_RESOURCES = [...Object.values(WORKLOAD_RESOURCES), SERVICES, SECRETS, PODS];

/** All that is cached of a release's object. It is enough to tell whether the object has changed, and whose it is. */
type ObjectDigest = KubeObject & { owner?: string; release: string; content: string; state: string };

const digestOf = (value: Json): string => hash('sha256', stableJson(value), 'base64');

function toDigest(resource: Resource, object: KubeObject): ObjectDigest {
  const { apiVersion, kind, metadata, status, ...content } = object;
  const { namespace, name, uid, resourceVersion, labels, annotations, deletionTimestamp } = metadata;
  const owner = operatorTenantOf(object);
  const state = resource === PODS ? { ...healthOf(object) } : STATUS_RESOURCES.includes(resource) ? status : null;
  return {
    apiVersion,
    kind,
    metadata: { namespace, name, uid, resourceVersion },
    owner: owner && keyOf(owner),
    release: keyOf({ namespace, name: labels?.[RELEASE_LABEL] ?? '' }),
    content: digestOf({ content, labels, annotations, deletionTimestamp }),
    state: digestOf(state ?? null),
  };
}

const withoutManagedFields = (object: KubeObject): KubeObject =>
  withValueAt(object, ['metadata', 'managedFields'], undefined);

export class OperatorWatches {
  readonly tenants: Informer;
  readonly classes: Informer;
  readonly namespaces: Informer;
  private readonly all: Informer[] = [];
  /** By resource, the Tenants that were applied before its informer had listed. */
  private readonly releaseResources = new Map<string, { informer: Informer; unchecked: Set<string> }>();
  private onSynced = (): void => undefined;
  /** Resolves when the informers that every reconcile needs have listed. */
  readonly synced = new Promise<void>((resolve) => (this.onSynced = resolve));

  constructor(
    private readonly host: Cluster,
    private readonly listener: WatchListener,
  ) {
    this.tenants = this.start({ resource: TENANTS }, ({ before, after }) =>
      listener.onTenant(before as Tenant | undefined, after as Tenant | undefined),
    );
    this.classes = this.start({ resource: TENANT_CLASSES }, ({ before, after }) => listener.onClass(before, after));
    this.namespaces = this.start({ resource: NAMESPACES, metadataOnly: true }, ({ before, after }) =>
      listener.onNamespace((after ?? before)?.metadata.name ?? ''),
    );
    // The type is not part of the metadata. So this informer must never be given an object with `observe`.
    const records = { resource: SECRETS, metadataOnly: true, fieldSelector: `type=${RECORD_TYPE}` };
    this.start(records, ({ before, after }) => listener.onRecord((after ?? before)?.metadata.namespace ?? ''));
    for (const resource of STATUS_RESOURCES) this.watchReleaseResource(resource);
  }

  get deadWatches(): Informer[] {
    return this.all.filter(({ state }) => state.phase !== 'watching');
  }

  /** Watches a resource that a Tenant's bundle has. A change before the first list is found by checking once more. */
  watchReleaseResource(resource: Resource, tenantKey?: string): void {
    const key = resourceName(resource);
    let watch = this.releaseResources.get(key);
    if (!watch) {
      const unchecked = new Set<string>();
      const transform = (object: KubeObject): KubeObject => toDigest(resource, object);
      const informer = this.start(
        { resource, labelSelector: RELEASE_LABEL, transform },
        (event) => this.onReleaseEvent(event),
        () => {
          for (const one of unchecked) this.listener.onReleaseObject(one, 'drift');
          unchecked.clear();
        },
      );
      this.releaseResources.set(key, (watch = { informer, unchecked }));
    }
    if (tenantKey !== undefined && watch.informer.state.phase !== 'watching') watch.unchecked.add(tenantKey);
  }

  private onReleaseEvent(event: CacheEvent): void {
    const [before, after] = [event.before, event.after] as (ObjectDigest | undefined)[];
    const hasNewContent = before?.content !== after?.content;
    if (!hasNewContent && before?.state === after?.state) return;
    for (const object of [before, after]) {
      if (object?.owner === undefined) {
        if (object) this.listener.onReleaseObject(object.release, 'status');
      } else {
        this.listener.onReleaseObject(object.owner, hasNewContent ? 'drift' : 'status');
      }
    }
  }

  /** The objects of the first list are not reported. */
  private start(
    options: Omit<InformerOptions, 'cluster' | 'onChange'>,
    onChange: InformerOptions['onChange'],
    onWatching?: () => void,
  ): Informer {
    let hasListed = false;
    const informer = new Informer({
      cluster: this.host,
      transform: withoutManagedFields,
      ...options,
      onChange: (event) => {
        if (hasListed) onChange(event);
      },
      onState: (state) => {
        if (state.phase === 'failing') this.onFailure(options.resource, state.error);
        if (state.phase !== 'watching') return;
        hasListed = true;
        onWatching?.();
        if (this.deadWatches.length === 0) this.onSynced();
      },
    });
    this.all.push(informer);
    informer.start(this.host.closed);
    return informer;
  }

  private onFailure({ group }: Resource, error: unknown): void {
    const lacksCrd = group === TENANTS.group && hasCode(error, 404);
    const remedy = lacksCrd ? '; install the CRDs with: kubectl apply -f config/operator/crds' : '';
    this.listener.onError(explainError(error) + remedy);
  }
}
