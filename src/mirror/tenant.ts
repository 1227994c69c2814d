import type { RulesConfig, TenantConfig, ToHostConfig } from '../config/schema.js';
import { backoffMs } from '../control/backoff.js';
import type { Clock } from '../control/clock.js';
import type { Lane, WorkQueue } from '../control/queue.js';
import type { Scope } from '../converge/converge.js';
import type { Observer } from '../converge/entry.js';
import { StaleError } from '../converge/execute.js';
import { Pacing } from '../converge/pacing.js';
import { recordedKeys } from '../converge/record.js';
import { RecordStore, SECRETS } from '../converge/record-store.js';
import { splitTargetKey } from '../converge/target.js';
import { pause } from '../kube/abort.js';
import { ApiError, ConnectionError, explain, hasCode, lacksRight } from '../kube/errors.js';
import { Informer, type InformerState } from '../kube/informer.js';
import { apiVersionOf, nameOfKey, resourceName } from '../kube/object.js';
import { Brake, NAMESPACES } from './brake.js';
import { Events } from './events.js';
import { Flow, type FlowEnd } from './flow.js';
import { Gate } from './gate.js';
import type { MirroredKind } from './kind.js';
import { Naming, recordName } from './naming.js';
import { reconcile, type Tenancy } from './reconcile.js';
import { References } from './references.js';

export interface TenantOptions {
  readonly tenant: TenantConfig;
  readonly kinds: readonly { readonly kind: MirroredKind; readonly config: ToHostConfig }[];
  readonly virtual: FlowEnd;
  readonly host: FlowEnd;
  readonly rules: RulesConfig;
  /** `run` follows changes for ever. The others go once over what their first lists show. */
  readonly mode: 'run' | 'sync' | 'plan';
  readonly retryRefused?: boolean | undefined;
  readonly queue: WorkQueue;
  readonly clock: Clock;
  readonly observer: Observer;
  readonly signal: AbortSignal;
}

const START_RETRY = { baseMs: 250, capMs: 5_000 };
/** For `sync` and `plan`, which must end. */
const MAX_ATTEMPTS = 4;
const SETTLE_POLL_MS = 10;

/** One tenant's mirror: its caches, its lane of the queue, its record and its brake. */
export class TenantMirror {
  readonly brake: Brake;
  private readonly tenancy: Tenancy;
  private readonly flows: readonly Flow[];
  private readonly gate: Gate;
  private readonly lane: Lane;
  /** Keys whose replace or deletion is under way. */
  private readonly waiting = new Set<string>();
  private started = false;
  private isCatchingUp = false;
  private doubts = 0;
  private announcedHold: string | undefined;

  constructor(private readonly options: TenantOptions) {
    const { tenant, virtual, host, mode, clock, signal, observer } = options;
    const record = new RecordStore(host.site.cluster, {
      namespace: tenant.hostNamespace,
      name: recordName(tenant.name),
    });
    const scope: Scope = {
      mode: mode === 'plan' ? 'plan' : 'execute',
      record,
      pacing: new Pacing(clock),
      retry: options.retryRefused ? 'all' : undefined,
    };
    const references = new References();
    const brake = (this.brake = new Brake(tenant, virtual.site.cluster, scope));
    this.flows = options.kinds.map(
      ({ kind, config }) =>
        new Flow({
          ...{ kind, config, references, to: host, from: { ...virtual, beforeList: async () => brake.identify() } },
          naming: new Naming(tenant.name, tenant.hostNamespace, kind.resource, config.naming),
          onKey: (key, via, witnessed) => this.onKey(key, via, witnessed),
          onState: (state) => this.onState(state),
        }),
    );
    const flows = new Map(this.flows.map((flow) => [resourceName(flow.kind.resource), flow]));
    const events = new Events(virtual.site.cluster, (error) =>
      observer.warned(`an Event was not written: ${explain(error)}`),
    );
    this.tenancy = { name: tenant.name, flows, rules: options.rules, scope, brake, events };
    this.gate = new Gate({
      flows: this.flows,
      brake,
      clock,
      signal,
      onOpen: (keys) => this.onOpen(keys),
      onError: (error) => this.doubt(error),
    });
    this.lane = options.queue.lane({
      name: tenant.name,
      work: async (key) => this.work(key),
      groupOf: (key) => nameOfKey(splitTargetKey(key).objectKey).namespace ?? '',
      onError: (key, error, failures) => this.onError(key, error, failures),
      maxAttempts: mode === 'run' ? undefined : MAX_ATTEMPTS,
      signal,
    });
  }

  /** Whether every cache is current. */
  get isReady(): boolean {
    return this.started && this.gate.isComplete;
  }

  get queueDepth(): number {
    return this.lane.depth;
  }

  /** Follows both clusters until the signal, retrying whatever fails. */
  async run(): Promise<void> {
    const { signal } = this.options;
    for (let failures = 1; !signal.aborted && !(await this.start()); failures++) {
      await pause(backoffMs(failures, START_RETRY), signal).catch(() => undefined);
    }
    if (this.started) this.watchRecord();
    await this.lane.drained();
  }

  /** Converges what the first lists show, and resolves when nothing is left that can be done. */
  async once(): Promise<void> {
    if (!(await this.start())) return;
    const { signal } = this.options;
    const isDone = (): boolean =>
      this.gate.isSettled && this.lane.depth + this.lane.running + this.lane.retrying + this.waiting.size === 0;
    while (!isDone() && this.doubts < MAX_ATTEMPTS) {
      await pause(SETTLE_POLL_MS, signal);
      await this.lane.idle();
    }
    for (const { state } of this.flows.flatMap(({ sources, copies }) => [sources, copies])) {
      if (state.phase === 'failing') this.fail(state.error);
    }
    if (this.tenancy.scope.record.state.brake?.is === 'released') await this.brake.census(this.flows, () => false);
  }

  private async start(): Promise<boolean> {
    const { record } = this.tenancy.scope;
    try {
      await record.load();
      if (!record.exists) await this.checkNamespace();
      await this.brake.enrol();
    } catch (error) {
      this.fail(error);
      return false;
    }
    this.started = true;
    for (const key of recordedKeys(record.state)) this.gate.defer(key);
    for (const flow of this.flows) flow.start(this.options.signal);
    this.gate.review();
    return true;
  }

  private async checkNamespace(): Promise<void> {
    const { host, tenant } = this.options;
    const found = await host.site.cluster.get(NAMESPACES, { name: tenant.hostNamespace }).catch((error: unknown) => {
      // The right is not needed: without it, the first write tells.
      if (lacksRight(error)) return true;
      throw error;
    });
    if (!found) throw new Error(this.missingNamespace);
  }

  private get missingNamespace(): string {
    const { host, tenant } = this.options;
    return `${host.site.cluster.label} has no namespace ${tenant.hostNamespace}; create it with: kubectl create namespace ${tenant.hostNamespace}`;
  }

  /** `resume` runs in another process, and speaks through the record. */
  private watchRecord(): void {
    const { record } = this.tenancy.scope;
    const { host, signal } = this.options;
    const refresh = async (): Promise<void> => {
      await record.refresh();
      this.gate.review();
    };
    const informer: Informer = new Informer({
      ...{
        cluster: host.site.cluster,
        resource: SECRETS,
        watchTimeoutMs: host.watchTimeoutMs,
        namespace: record.name.namespace,
      },
      fieldSelector: `metadata.name=${record.name.name}`,
      metadataOnly: true,
      onChange: ({ after }) => {
        if (!record.isNewer(after?.metadata.resourceVersion)) return;
        refresh().catch((error: unknown) => this.fail(error));
      },
    });
    informer.start(signal);
  }

  private onKey(key: string, via: 'list' | 'watch', witnessed: boolean): void {
    if (via === 'watch' && this.options.mode !== 'run') return;
    if (witnessed) this.gate.witness(key, true);
    if (via === 'list') this.gate.defer(key);
    else this.lane.add(key);
  }

  private onState(state: InformerState): void {
    if (state.phase === 'failing' && this.options.mode === 'run') this.fail(state.error);
    this.gate.review();
  }

  private onOpen(keys: readonly string[]): void {
    const { reason } = this.brake;
    if (reason !== undefined && reason !== this.announcedHold) this.options.observer.warned(reason);
    this.announcedHold = reason;
    for (const key of keys) this.lane.add(key);
    if (this.gate.isComplete && !this.isCatchingUp) void this.catchUp();
  }

  private async catchUp(): Promise<void> {
    this.isCatchingUp = true;
    await this.lane.idle();
    this.isCatchingUp = false;
    if (this.gate.isComplete && !this.options.signal.aborted) this.options.observer.caughtUp?.();
  }

  private async work(key: string): Promise<{ againInMs?: number } | undefined> {
    const { resource, objectKey } = splitTargetKey(key);
    const flow = this.tenancy.flows.get(resource);
    if (!flow) return undefined;
    const name = nameOfKey(objectKey);
    this.waiting.delete(key);
    const source = this.gate.admits(flow) ? await flow.source(name) : undefined;
    const isAdmitted =
      source !== undefined || (this.gate.admitsDelete(key) && (this.gate.isComplete || !flow.sources.get(objectKey)));
    if (!this.gate.admits(flow) || !isAdmitted) {
      this.gate.defer(key);
      return undefined;
    }
    const outcome = await reconcile(this.tenancy, flow, name, source);
    const { mode, tenant, observer } = this.options;
    if (outcome.verdicts.some(({ state }) => state === 'held')) this.gate.defer(key);
    else if (flow.wants(name) || outcome.change?.action === 'delete' || !source) this.gate.witness(key, false);
    if (
      outcome.change?.action === 'delete' &&
      this.lane.depth === 0 &&
      this.tenancy.scope.record.state.brake?.is === 'released'
    )
      this.gate.review();
    if (source || outcome.change || outcome.verdicts.length > 0) {
      const { resource: of } = flow.kind;
      const target = { ...flow.naming.copyOf(name), name: outcome.name };
      observer.converged({
        tenant: tenant.name,
        direction: 'toHost',
        apiVersion: apiVersionOf(of),
        kind: of.kind,
        source: name,
        target,
        outcome,
      });
    }
    if (mode === 'sync' && outcome.waiting !== undefined) this.waiting.add(key);
    return mode === 'run' || this.waiting.has(key) ? { againInMs: outcome.againInMs } : undefined;
  }

  private onError(key: string, error: unknown, failures: number): void {
    const { resource } = splitTargetKey(key);
    const isLast = this.options.mode === 'run' || failures >= MAX_ATTEMPTS;
    if (error instanceof StaleError && error.of === 'source') {
      // Once is a race with the watch. Twice, the cache is wrong.
      if (failures < 2) return;
      const sources = this.tenancy.flows.get(resource)?.sources;
      if (sources?.state.phase !== 'watching') return;
      sources.relist();
      this.doubt(
        new Error(
          `the list of ${resource} in ${this.options.virtual.site.cluster.label} disagrees with a live read; nothing is deleted`,
        ),
      );
    } else if (isLast) {
      const concernsAll = error instanceof ConnectionError || lacksRight(error) || hasCode(error, 401, 404);
      this.fail(error, concernsAll ? undefined : key);
    }
  }

  /** A cache could not be trusted. `sync` gives up after a few of these. */
  private doubt(error: unknown): void {
    if (this.options.mode === 'run' || ++this.doubts === MAX_ATTEMPTS) this.fail(error);
  }

  private fail(error: unknown, about?: string): void {
    if (this.options.signal.aborted) return;
    const lacksNamespace = error instanceof ApiError && error.subject.kind === 'namespaces' && error.code === 404;
    this.options.observer.failed(lacksNamespace ? this.missingNamespace : explain(error), about);
  }
}
