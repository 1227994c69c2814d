import { tryParseJson } from '../../json/text.js';
import { at, numberAt, textAt } from '../../json/value.js';
import { ApiError, ConnectionError, errnoOf } from '../errors.js';
import type { KubeObject } from '../object.js';
import { type TransportRequest, type Transport } from './transport.js';

const NEWLINE = 0x0a;
const MAX_EVENT_BYTES = 64 * 2 ** 20;
const EVENT_TYPES = ['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK'] as const;

export interface WatchEvent {
  readonly type: (typeof EVENT_TYPES)[number];
  /** In a bookmark event, the object has only a resourceVersion. */
  readonly object: KubeObject;
}

export interface WatchHandlers {
  /** Called when the server has accepted the watch. */
  readonly onOpen?: (() => void) | undefined;
  readonly onEvent: (event: WatchEvent) => void;
}

/**
 * Splits a byte stream into lines. `readline` would also split at U+2028, which any string in an object may contain.
 */
export class LineSplitter {
  #pending: Buffer[] = [];
  #pendingBytes = 0;

  /** The size of the unfinished line. */
  get pendingBytes(): number {
    return this.#pendingBytes;
  }

  /** Returns the lines that this chunk completes. */
  push(chunk: Buffer): string[] {
    const lines: string[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const tail = chunk.subarray(start, end);
      lines.push((this.#pendingBytes === 0 ? tail : Buffer.concat([...this.#pending, tail])).toString());
      this.#pending = [];
      this.#pendingBytes = 0;
      start = end + 1;
    }
    if (start < chunk.length) this.#pending.push(chunk.subarray(start));
    this.#pendingBytes += chunk.length - start;
    return lines;
  }
}

/**
 * Delivers the events of one watch until the server ends it. The server must end the watch after `timeoutMs`, so a
 * connection that is still open and silent after that time is treated as dead.
 */
export async function readWatch(
  transport: Transport,
  call: TransportRequest,
  timeoutMs: number,
  on: WatchHandlers,
): Promise<void> {
  const response = await transport.open(call);
  const graceMs = Math.min(10_000, Math.max(2_000, timeoutMs / 4));
  const lines = new LineSplitter();
  let lastDataAtMs = 0;
  const checkLiveness = (): void => {
    if (performance.now() - lastDataAtMs < graceMs) {
      timer = setTimeout(checkLiveness, graceMs);
      return;
    }
    response.destroy(
      new ConnectionError(transport, 'ETIMEDOUT', `the watch of ${call.attributes.resource} stopped sending data`),
    );
    transport.closeIdleConnections();
  };
  let timer = setTimeout(checkLiveness, timeoutMs + graceMs);
  try {
    on.onOpen?.();
    for await (const chunk of response as AsyncIterable<Buffer>) {
      lastDataAtMs = performance.now();
      for (const line of lines.push(chunk)) {
        call.signal?.throwIfAborted();
        if (line.trim() !== '') on.onEvent(parseEvent(transport, call, line));
      }
      if (lines.pendingBytes > MAX_EVENT_BYTES) break;
    }
    if (lines.pendingBytes > 0) throw new ConnectionError(transport, 'EBADANSWER', 'a watch event has no end');
  } catch (error) {
    transport.closed.throwIfAborted();
    call.signal?.throwIfAborted();
    const cut = error === response.errored && !(error instanceof ConnectionError) && errnoOf(error) !== '';
    throw cut
      ? new ConnectionError(transport, errnoOf(error), `the watch of ${call.attributes.resource} was cut`)
      : error;
  } finally {
    clearTimeout(timer);
    response.destroy();
  }
}

function parseEvent(transport: Transport, { attributes }: TransportRequest, line: string): WatchEvent {
  const event = tryParseJson(line);
  const object = at(event, 'object');
  if (at(event, 'type') === 'ERROR')
    throw new ApiError(transport.label, attributes, numberAt(object, 'code') ?? 500, object);
  const type = EVENT_TYPES.find((known) => known === at(event, 'type'));
  const named = type === 'BOOKMARK' || textAt(object, 'metadata', 'name');
  if (type && named && textAt(object, 'metadata', 'resourceVersion')) return { type, object: object as KubeObject };
  throw new ConnectionError(transport, 'EBADANSWER', 'a watch sent something that is no event');
}
