import { LRUCache } from 'lru-cache';
import { backoffMs } from '../../queue/backoff.js';
import { nameHash, withSuffix } from '../names.js';
import type { Problem } from '../record/record.js';
import { at, numberAt, objectAt } from '../../json/value.js';
import { pause } from '../../kube/abort.js';
import { maxEntries } from '../../kube/lru-options.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { ApiError, hasCode } from '../../kube/errors.js';
import { isNamespaceEnding } from '../../kube/namespace-errors.js';
import { keyOf, type KubeObject, type Resource } from '../../kube/object.js';
import { shownMessage } from './wording.js';

export const EVENTS: Resource = { group: '', version: 'v1', kind: 'Event', plural: 'events', namespaced: true };

/** The same Event is written at most this often. Repeats in between only raise its count. */
const REPEAT_MS = 60_000;
const RETRY = { baseMs: 1_000, capMs: 60_000 };
const MAX_RETRIES = 10;
const MAX_RETRYING = 1000;

export interface EventsOptions {
  /** Put before each message, to say which bundle it is from. */
  readonly messagePrefix?: string;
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
    message: shownMessage(message),
  };
}

/** Writes Events about a tenant's objects. A repeated Event is one object with a count, also across restarts. */
export class EventRecorder {
  private readonly recent = new LRUCache<string, { writtenAtMs: number; unwritten: number }>(maxEntries(1000));
  /** By namespace and name, each series that is being written, with the occurrences that wait for its next write. */
  private readonly series = new Map<string, { waiting: KubeObject[]; written: Promise<void> }>();
  private retrying = 0;

  constructor(
    private readonly cluster: Cluster,
    private readonly options: EventsOptions,
  ) {}

  /** This never throws, because an Event that cannot be written must not stop the work that it reports. */
  async emit(about: KubeObject, eventMessage: EventMessage): Promise<void> {
    const { kind, metadata } = about;
    const identity = metadata.uid ?? `${kind} ${keyOf(metadata)}`;
    const hash = nameHash(
      JSON.stringify([identity, eventMessage.reason, (this.options.messagePrefix ?? '') + eventMessage.message]),
    );
    const earlier = this.recent.get(hash);
    if (earlier && Date.now() - earlier.writtenAtMs < REPEAT_MS) {
      earlier.unwritten++;
      return;
    }
    const name = withSuffix(metadata.name.toLowerCase().replace(/[^a-z0-9]+/g, '-'), hash);
    const event = this.eventAbout(about, name, eventMessage);
    const send = async (): Promise<void> => {
      await this.write(event, 1 + (earlier?.unwritten ?? 0));
      this.recent.set(hash, { writtenAtMs: Date.now(), unwritten: 0 });
    };
    await this.sendOrRetry(send);
  }

  /**
   * Keeps one Event for a whole series in each namespace. It counts every occurrence, and shows the object and message
   * of the latest. Occurrences during a write share the next one. Like `emit`, this never throws.
   */
  async emitInSeries(seriesName: string, about: KubeObject, eventMessage: EventMessage): Promise<void> {
    const event = this.eventAbout(about, withSuffix(seriesName, nameHash(eventMessage.reason)), eventMessage);
    const key = keyOf(event.metadata);
    const current = this.series.get(key);
    if (current) {
      current.waiting.push(event);
      return current.written;
    }
    const waiting = [event];
    const writeAll = async (): Promise<void> => {
      for (let latest = waiting.at(-1); latest; latest = waiting.at(-1)) {
        const [next, count] = [latest, waiting.splice(0).length];
        await this.sendOrRetry(async () => this.write(next, count));
      }
      this.series.delete(key);
    };
    const written = writeAll();
    this.series.set(key, { waiting, written });
    return written;
  }

  private eventAbout(
    { apiVersion, kind, metadata }: KubeObject,
    eventName: string,
    eventMessage: EventMessage,
  ): KubeObject {
    const { namespace, name, uid } = metadata;
    const now = new Date().toISOString().replace(/\.\d+/, '');
    return {
      apiVersion: 'v1',
      kind: 'Event',
      metadata: { namespace: namespace ?? 'default', name: eventName },
      involvedObject: { apiVersion, kind, namespace, name, uid },
      ...eventMessage,
      message: (this.options.messagePrefix ?? '') + eventMessage.message,
      source: { component: 'vcsync' },
      reportingComponent: 'vcsync',
      firstTimestamp: now,
      lastTimestamp: now,
    };
  }

  private async sendOrRetry(send: () => Promise<void>): Promise<void> {
    await send().catch((error: unknown) => {
      // A namespace that is being deleted accepts no Event, and would only delete it again.
      if (!isNamespaceEnding(error)) this.options.onError(error);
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

  private async write(event: KubeObject, count: number): Promise<void> {
    try {
      await this.cluster.create(EVENTS, { ...event, count });
    } catch (error) {
      if (!hasCode(error, 409)) throw error;
      const stored = await this.cluster.get(EVENTS, event.metadata);
      await this.cluster.patch(EVENTS, event.metadata, {
        count: (numberAt(stored, 'count') ?? 0) + count,
        lastTimestamp: event.lastTimestamp,
        message: event.message,
        // In `default`, a series can move from a namespaced object to a cluster-scoped one.
        involvedObject: {
          ...objectAt(event, 'involvedObject'),
          namespace: at(event, 'involvedObject', 'namespace') ?? null,
        },
      });
    }
  }
}
