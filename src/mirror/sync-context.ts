import type { RulesConfig, TenantConfig } from '../config/schema.js';
import type { Scope } from '../converge/converge.js';
import { nameHash } from '../converge/names.js';
import type { Verdict } from '../converge/record/record.js';
import type { Site } from '../converge/cluster-client.js';
import { STOPPING, verdict } from '../converge/decide/problems.js';
import { textAt, type JsonObject } from '../json/value.js';
import type { Informer } from '../kube/informer/informer.js';
import { groupOf, keyOf, resourceName, type KubeObject, type ObjectName, type Resource } from '../kube/object.js';
import type { Brake } from './brake.js';
import type { Events } from './events.js';
import { referenceTopic, type Flow } from './cache/resource-syncer.js';
import { metadataTopic, type Flows } from './cache/resource-syncers.js';
import { Awaiting, Untranslatable, type Counterpart, type Refer, type Scene } from './kind.js';
import { translatedName } from './mapping/names.js';
import { NAMESPACES, SERVICE_ACCOUNTS } from './resources.js';
import { companionId, importId } from './mapping/sync-spec.js';
import { linked, withPatches } from './mapping/translate.js';

/** What every object of one tenant shares. */
export interface Tenancy {
  readonly tenant: TenantConfig;
  readonly virtual: Site;
  readonly flows: Flows;
  readonly rules: RulesConfig;
  readonly scope: Scope;
  readonly brake: Brake;
  readonly events: Events;
}

/** An absence in a cache that is not full means nothing. */
function requireFilled(informers: readonly Informer[]): void {
  if (!informers.every(({ filled }) => filled)) throw new Awaiting('a cache that it depends on is not full yet');
}

/** One source as its kind sees it, and what the kind had to say of it. */
export class FlowScene implements Scene {
  readonly tenant: TenantConfig;
  readonly isPlan: boolean;
  readonly warnings: Verdict[] = [];
  readonly refusedParts: Verdict[] = [];
  lookAgainAtMs: number | undefined;
  private readonly key: string;

  constructor(
    private readonly tenancy: Tenancy,
    private readonly flow: Flow,
    readonly source: KubeObject,
    readonly copy: KubeObject | undefined,
  ) {
    this.tenant = tenancy.tenant;
    this.isPlan = tenancy.scope.mode === 'plan';
    this.key = flow.keyOf(source.metadata);
  }

  get formerTenants(): readonly string[] {
    return this.tenancy.scope.record.state.formerTenants ?? [];
  }

  get departed(): KubeObject | undefined {
    return this.flow.traces.departedCopy(this.source);
  }

  /** With that resource not mirrored, the name is one that no host object has, and so reaches nothing. */
  readonly refer: Refer = (resource, name) => {
    const { flows, rules } = this.tenancy;
    const flow = flows.get(resourceName(resource));
    if (!flow)
      return {
        namespace: resource.namespaced ? this.tenant.hostNamespace : undefined,
        name: translatedName(this.tenant.name, name),
      };
    if (rules.replaceRules.some(({ strategy }) => strategy === 'create-first')) this.dependOn(flow.keyOf(name));
    return flows.copyName(flow, name);
  };

  counterpart(resource: Resource, name: ObjectName): Counterpart | undefined {
    const flow = this.filledFlow(resourceName(resource));
    if (flow) this.dependOn(flow.keyOf(name));
    return flow && this.pairIn(flow, name);
  }

  neighbours(resource: Resource): Counterpart[] {
    const flow = this.filledFlow(resourceName(resource));
    if (!flow?.sources) return [];
    const namespace = resource.namespaced ? this.source.metadata.namespace : undefined;
    return [...flow.sources.values()]
      .filter(({ metadata }) => metadata.namespace === namespace)
      .map(({ metadata }) => this.pairIn(flow, metadata));
  }

  follow(resource: Resource): void {
    this.dependOn(resourceName(resource));
  }

  isOnItsWay(resource: Resource, name: ObjectName): boolean {
    const flow = this.tenancy.flows.get(resourceName(resource));
    // A kind that cannot be listed holds up no other.
    if (!flow?.route.kind.isMounted || flow.phase === 'failing' || this.isPlan) return false;
    requireFilled(flow.informers);
    this.dependOn(flow.keyOf(name));
    const source = flow.cachedSource(name);
    return source !== undefined && !flow.traces.isSettled(source);
  }

  patched(object: KubeObject): KubeObject {
    return withPatches(this.flow.route, object);
  }

  origin({ apiVersion, kind }: { apiVersion: string; kind: string }, name: ObjectName): Counterpart | undefined {
    const flow = this.tenancy.flows.all.find(
      ({ route: { to, parent } }) =>
        !parent && to.side === 'host' && to.resource.kind === kind && to.resource.group === groupOf(apiVersion),
    );
    if (!flow) return undefined;
    requireFilled(flow.informers);
    const copy = flow.copies.get(keyOf(name));
    const source = copy && flow.route.naming.sourceOf(copy);
    this.dependOn(source ? flow.keyOf(source) : flow.copyTopic(name));
    return source && this.pairIn(flow, source);
  }

  companion(purpose: string): { name: string; live: KubeObject | undefined } {
    const { metadata } = this.source;
    const flow = this.filledFlow(companionId(this.flow.route.id, purpose));
    if (flow) this.dependOn(flow.keyOf(metadata));
    return {
      name: translatedName(this.tenant.name, metadata, purpose),
      live: flow && this.tenancy.flows.copyOf(flow, metadata),
    };
  }

  isImported(resource: Resource, name: string): boolean {
    const flow = this.filledFlow(importId(resource));
    if (flow) this.dependOn(flow.keyOf({ name }));
    return flow?.cachedSource({ name }) !== undefined;
  }

  isVouchedFor(key: string): boolean {
    const { flows } = this.tenancy;
    requireFilled(flows.all.filter(({ route }) => route.kind.vouchesFor).map(({ copies }) => copies));
    this.dependOn(referenceTopic(key));
    return flows.references.has(key);
  }

  metadataOf(resource: Resource, name: ObjectName): KubeObject | undefined {
    const informer = this.tenancy.flows.metadataOf(resource);
    if (!informer) throw new Error(`${resourceName(resource)} is not among the resources that the kind reads`);
    this.dependOn(metadataTopic(resource, name));
    requireFilled([informer]);
    return informer.get(keyOf(name));
  }

  namespaces(): KubeObject[] {
    return [...(this.tenancy.flows.metadataOf(NAMESPACES)?.values() ?? [])];
  }

  async read(resource: Resource, name: ObjectName): Promise<KubeObject | undefined> {
    return this.tenancy.virtual.cluster.get(resource, name);
  }

  async requestToken(account: ObjectName, spec: JsonObject): Promise<string> {
    const request = { apiVersion: 'authentication.k8s.io/v1', kind: 'TokenRequest', metadata: { ...account }, spec };
    return (
      textAt(
        await this.tenancy.virtual.cluster.create(SERVICE_ACCOUNTS, request, { subresource: 'token' }),
        'status',
        'token',
      ) ?? ''
    );
  }

  inTenantTerms(text: string, about: KubeObject): string {
    const { flows } = this.tenancy;
    const flow = flows.all.find(
      ({ route }) => !route.parent && route.to.side === 'host' && route.kind.resource.kind === about.kind,
    );
    if (!flow) return text;
    const names = new Map<string, ObjectName>([[flows.copyName(flow, about.metadata).name, about.metadata]]);
    linked(flow.route, about, (resource, name) => {
      names.set(this.refer(resource, name).name, name);
      return name;
    });
    const { hostNamespace } = this.tenant;
    // `NAMESPACE/NAME`, `NAME_NAMESPACE` as the kubelet writes it, or a bare name. A namespace holds no special character.
    const mention = new RegExp(`(${hostNamespace}/)?([a-z0-9](?:[-a-z0-9.]*[a-z0-9])?)(_${hostNamespace})?`, 'g');
    return text.replace(mention, (whole, before: string | undefined, word: string, after: string | undefined) => {
      const { name, namespace = '' } = names.get(word) ?? {};
      return name === undefined ? whole : `${before ? `${namespace}/` : ''}${name}${after ? `_${namespace}` : ''}`;
    });
  }

  warn(field: string, message: string): void {
    this.warnings.push(this.onField('warning', field, message));
  }

  refusePart(field: string, message: string): void {
    this.refusedParts.push(this.onField('refused', field, message));
  }

  blockPart(field: string, message: string): void {
    this.refusedParts.push(this.onField('blocked', field, message));
  }

  /** It rests on the source's UID, so that a later object of that name gets an Event of its own. */
  private onField(state: Verdict['state'], field: string, message: string): Verdict {
    return verdict(state, nameHash(`${this.source.metadata.uid ?? ''} ${message}`), [field], `${field}: ${message}`);
  }

  tries(step: () => void): boolean {
    try {
      step();
      return true;
    } catch (error) {
      if (!(error instanceof Untranslatable)) throw error;
      this.refusePart(error.field, error.reason);
      return false;
    }
  }

  lookAgainAt(timeMs: number): void {
    this.lookAgainAtMs = Math.min(timeMs, this.lookAgainAtMs ?? Infinity);
  }

  private dependOn(topic: string): void {
    this.tenancy.flows.dependencies.add(this.key, topic);
  }

  private filledFlow(id: string): Flow | undefined {
    const flow = this.tenancy.flows.get(id);
    requireFilled(flow?.informers ?? []);
    return flow;
  }

  private pairIn(flow: Flow, name: ObjectName): Counterpart {
    const { flows, scope } = this.tenancy;
    const isStopped = scope.record.state.verdicts[flow.keyOf(name)]?.some(({ state }) => STOPPING.has(state)) ?? false;
    return { source: flow.cachedSource(name), copy: flows.copyOf(flow, name), isStopped };
  }
}
