import { splitTargetKey } from '../../converge/target.js';
import { keyOf, nameOfKey, resourceName, type KubeObject, type ObjectName } from '../../kube/object.js';
import { dependencyOn } from '../cache/dependencies.js';
import { ResourceSyncer, type ResourceSyncerOptions } from '../cache/resource-syncer.js';
import type { ChangeOrigin, SyncerListener } from '../cache/syncer-listener.js';
import type { SyncSpec } from '../mapping/sync-spec.js';
import { markedReferrerOf, referrerMark } from './mapper.js';
import { importabilityOf } from './originals.js';
import {
  namesAskedFor,
  type FromHostReference,
  type OperatorImport,
  type ImportRequest,
  type Referrer,
} from './references.js';

interface OtherSyncers {
  get(id: string): ResourceSyncer | undefined;
  copyOf(syncer: ResourceSyncer, source: ObjectName): KubeObject | undefined;
}

interface LocatedReferrer {
  readonly syncer: ResourceSyncer | undefined;
  readonly name: ObjectName;
  readonly references: readonly FromHostReference[];
}

const NAMESPACED_KEY = /^[a-z0-9][-a-z0-9]*\/[a-z0-9][-a-z0-9.]*$/;
const CLUSTER_SCOPED_KEY = /^[a-z0-9][-a-z0-9.]*$/;

type Confirmation = Awaited<ReturnType<ResourceSyncer['confirmSource']>>;

/**
 * The syncer for what an operator on the host creates. Its keys are the names that referrers ask for. It watches only
 * the metadata of the host's objects, and reads an original live when it plans the import.
 */
export class OperatorImportSyncer extends ResourceSyncer {
  private readonly namesByReferrer = new Map<string, readonly ObjectName[]>();
  /** By the key of a name on the host: the referrers that ask for it. */
  private readonly referrersByOriginal = new Map<string, Set<string>>();
  private readonly keyListener: SyncerListener;

  constructor(
    syncSpec: SyncSpec,
    options: ResourceSyncerOptions,
    private readonly operatorImport: OperatorImport,
    private readonly others: OtherSyncers,
  ) {
    super(syncSpec, options);
    this.keyListener = options.listener;
  }

  override get dependsOnReferences(): boolean {
    return true;
  }

  /** Returns what the caches know about a name. */
  importRequest(name: ObjectName): ImportRequest {
    const nameOnHost = this.operatorImport.originalOf(name);
    const referrers = [...(this.referrersByOriginal.get(keyOf(nameOnHost)) ?? [])].sort().flatMap((key) => {
      const { syncer, name: referrer } = this.locate(key);
      return this.referrersAskingFor(
        key,
        name,
        syncer?.cachedSource(referrer),
        syncer && this.others.copyOf(syncer, referrer),
      );
    });
    return { name, nameOnHost, onHost: this.watched?.get(keyOf(nameOnHost)), referrers };
  }

  override cachedSource(name: ObjectName): KubeObject | undefined {
    return this.sourceFrom(this.importRequest(name));
  }

  override async source(name: ObjectName): Promise<KubeObject | undefined> {
    return this.cachedSource(name) && this.readSource(name);
  }

  override async readSource(name: ObjectName): Promise<KubeObject | undefined> {
    const onHost = await this.from.cluster.get(this.syncSpec.kind.resource, this.operatorImport.originalOf(name));
    return this.sourceFrom({ ...this.importRequest(name), onHost });
  }

  /** Reads the original live, and also the referrer that the import was made for, and that referrer's copy. */
  override async confirmSource(name: ObjectName): Promise<Confirmation> {
    if (!this.hasListedReferrersOf(name)) return { source: undefined, isConfirmed: false };
    const key = markedReferrerOf(this.copies.get(keyOf(name))) ?? '';
    const { syncer, name: referrerName } = this.locate(key);
    const referrer = await syncer?.confirmSource(referrerName, undefined);
    const read = await syncer?.copies.readConfirmed(syncer.syncSpec.mapper.copyOf(referrerName));
    const isOurs = read?.object && syncer?.syncSpec.mapper.ownerOf(read.object, referrerName, undefined).is === 'ours';
    const original = await this.watched?.readConfirmed(this.operatorImport.originalOf(name));
    const cached = this.importRequest(name);
    const live = this.referrersAskingFor(key, name, referrer?.source, isOurs ? read.object : undefined);
    return {
      source: this.sourceFrom({ ...cached, onHost: original?.object, referrers: [...cached.referrers, ...live] }),
      isConfirmed: !referrer?.olderView && [referrer, read, original].every((one) => one?.isConfirmed !== false),
      // Report `olderView` only for reads of the host. The referrer's own pass reports it for the tenant's cluster.
      olderView: original?.olderView ?? read?.olderView,
    };
  }

  /** Queues the imports that depend on a referrer, on an original, or on the tenant's own object of the same name. */
  noteDependencyChange(dependency: string, via: ChangeOrigin): void {
    const { resource: prefix, objectKey } = splitTargetKey(dependency);
    const { id, kind } = this.syncSpec;
    if (this.operatorImport.references.has(prefix)) this.queue(this.indexReferrer(dependency), { via });
    else if (prefix === dependencyOn.source(id)) this.queue(this.namesFor(objectKey), { via });
    else if (prefix === dependencyOn.identity(resourceName(kind.resource))) {
      const name = nameOfKey(objectKey);
      if (!this.copies.get(objectKey) && this.cachedSource(name)) this.queue([name], { via, mustPlan: true });
    }
  }

  /** Only one referrer is read live. Until the others and their copies are listed, a cache miss proves nothing. */
  private hasListedReferrersOf(name: ObjectName): boolean {
    const informers = [...this.operatorImport.references.keys()].flatMap((id) => this.others.get(id)?.informers ?? []);
    const referrers = this.importRequest(name).referrers.map(({ key }) => this.locate(key));
    return (
      informers.every(({ hasSynced }) => hasSynced) &&
      referrers.every((referrer) => referrer.syncer?.hasListedCopyOf(referrer.name) !== false)
    );
  }

  private queue(names: readonly ObjectName[], event: Parameters<SyncerListener['onKey']>[1]): void {
    for (const name of names) this.keyListener.onKey(this.keyOf(name), event);
  }

  private namesFor(originalKey: string): ObjectName[] {
    return [...(this.referrersByOriginal.get(originalKey) ?? [])]
      .flatMap((key) => this.namesByReferrer.get(key) ?? [])
      .filter((name) => this.originalKeyOf(name) === originalKey);
  }

  /** Returns the names that the referrer has asked for, before or now. */
  private indexReferrer(key: string): ObjectName[] {
    const { syncer, name, references } = this.locate(key);
    const source = syncer?.cachedSource(name);
    const before = this.namesByReferrer.get(key) ?? [];
    const now = source ? references.flatMap((reference) => namesAskedFor(source, reference)) : [];
    for (const original of before.map((one) => this.originalKeyOf(one))) {
      const referrers = this.referrersByOriginal.get(original);
      referrers?.delete(key);
      if (referrers?.size === 0) this.referrersByOriginal.delete(original);
    }
    for (const original of now.map((one) => this.originalKeyOf(one)))
      this.referrersByOriginal.set(original, (this.referrersByOriginal.get(original) ?? new Set<string>()).add(key));
    if (now.length > 0) this.namesByReferrer.set(key, now);
    else this.namesByReferrer.delete(key);
    return [...before, ...now];
  }

  private originalKeyOf(name: ObjectName): string {
    return keyOf(this.operatorImport.originalOf(name));
  }

  /** The key can come from a mark that the tenant has edited, so `syncer` is undefined unless it names a referrer. */
  private locate(key: string): LocatedReferrer {
    const { resource: id, objectKey } = splitTargetKey(key);
    const references = this.operatorImport.references.get(id);
    const syncer = references && this.others.get(id);
    const pattern = syncer?.syncSpec.kind.resource.namespaced ? NAMESPACED_KEY : CLUSTER_SCOPED_KEY;
    return {
      syncer: pattern.test(objectKey) ? syncer : undefined,
      name: nameOfKey(objectKey),
      references: references ?? [],
    };
  }

  private referrersAskingFor(key: string, name: ObjectName, source?: KubeObject, copy?: KubeObject): Referrer[] {
    return this.locate(key)
      .references.filter((one) => source && namesAskedFor(source, one).some((asked) => keyOf(asked) === keyOf(name)))
      .map(({ ownerAnnotation }) => ({ key, copy: copy?.metadata, ownerAnnotation }));
  }

  /** Returns the original under the tenant's name, if it may be imported. */
  private sourceFrom(request: ImportRequest): KubeObject | undefined {
    const { name, onHost } = request;
    const importability = importabilityOf(request, this.syncSpec.mapper.tenant, this.syncSpec.kind.resource);
    if (!onHost || importability.is !== 'importable') return undefined;
    const { uid, resourceVersion, labels } = onHost.metadata;
    const annotations = { ...onHost.metadata.annotations, ...referrerMark(importability.referrer.key) };
    return {
      ...onHost,
      metadata: { namespace: name.namespace, name: name.name, uid, resourceVersion, labels, annotations },
    };
  }

  /** The import also changes when it gets another referrer. */
  override versionsOf(source: KubeObject | undefined, copy: KubeObject | undefined): string {
    return [super.versionsOf(source, copy), markedReferrerOf(source)].join();
  }
}
