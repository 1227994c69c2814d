import { LRUCache } from 'lru-cache';
import { backoffMs } from '../../queue/backoff.js';
import { nameHash, withSuffix } from '../names.js';
import type { Problem } from '../record/record.js';
import { numberAt } from '../../json/value.js';
import { pause } from '../../kube/abort.js';
import { maxEntries } from '../../kube/lru-options.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { ApiError, hasCode } from '../../kube/errors.js';
import type { KubeObject, Resource } from '../../kube/object.js';

export const EVENTS: Resource = { group: '', version: 'v1', kind: 'Event', plural: 'events', namespaced: true };

/** The same Event is written at most this often. Repeats in between only raise its count. */
const REPEAT_MS = 60_000;
const RETRY = { baseMs: 1_000, capMs: 60_000 };
const MAX_RETRIES = 10;
const MAX_RETRYING = 1000;

export interface EventsOptions {
  readonly onError: (error: unknown) => void;
  /** Until this signal is aborted, an Event that failed because of an outage is sent again. */
  readonly retriesUntil: AbortSignal | undefined;
}

const isOutage = (error: unknown): boolean => !(error instanceof ApiError) || error.code >= 500 || error.code === 429;

export interface EventMessage {
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

export function eventFor({ state, message }: Problem): EventMessage {
  return {
    type: state === 'ignored' ? 'Normal' : 'Warning',
    reason: state === 'warning' ? 'MirroredInPart' : state.charAt(0).toUpperCase() + state.slice(1),
    message,
  };
}

/** Writes Events about a tenant's objects. A repeated Event is one object with a count, also across restarts. */
export class EventRecorder {
  private readonly recent = new LRUCache<string, { writtenAtMs: number; unwritten: number }>(maxEntries(1000));
  private retrying = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly options: EventsOptions,
  ) {}

  /** This never throws, because an Event that cannot be written must not stop the work that it reports. */
  async emit(about: KubeObject, eventMessage: EventMessage): Promise<void> {
    const { apiVersion, kind, metadata } = about;
    const { namespace, name, uid } = metadata;
    const hash = nameHash(JSON.stringify([uid, eventMessage.reason, eventMessage.message]));
    const earlier = this.recent.get(hash);
    if (earlier && Date.now() - earlier.writtenAtMs < REPEAT_MS) {
      earlier.unwritten++;
      return;
    }
    const now = new Date().toISOString().replace(/\.\d+/, '');
    const event = {
      apiVersion: 'v1',
      kind: 'Event',
      metadata: {
        namespace: namespace ?? 'default',
        name: withSuffix(name.toLowerCase().replace(/[^a-z0-9]+/g, '-'), hash),
      },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      ...eventMessage,
      source: { component: 'vcsync' },
      reportingComponent: 'vcsync',
      firstTimestamp: now,
      lastTimestamp: now,
      count: 1 + (earlier?.unwritten ?? 0),
    };
    const send = async (): Promise<void> => {
      await this.write(event, event.count, now);
      this.recent.set(hash, { writtenAtMs: Date.now(), unwritten: 0 });
    };
    await send().catch((error: unknown) => {
      this.options.onError(error);
      if (isOutage(error)) void this.retry(send);
    });
  }

  /** A problem gets its Event only once, so no later pass would send an Event that was lost. */
  private async retry(send: () => Promise<void>): Promise<void> {
    const signal = this.options.retriesUntil;
    if (!signal || this.retrying >= MAX_RETRYING) return;
    this.retrying++;
    for (let tries = 1, isDue = true; isDue && tries <= MAX_RETRIES && !signal.aborted; tries++) {
      isDue = await pause(backoffMs(tries, RETRY), signal)
        .then(send)
        .then(() => false, isOutage);
    }
    this.retrying--;
  }

  private async write(event: KubeObject, count: number, lastTimestamp: string): Promise<void> {
    try {
      await this.cluster.create(EVENTS, event);
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
      const stored = await this.cluster.get(EVENTS, event.metadata);
      await this.cluster.patch(EVENTS, event.metadata, {
        count: (numberAt(stored, 'count') ?? 0) + count,
        lastTimestamp,
      });
    }
  }
}
