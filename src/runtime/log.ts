import { LRUCache } from 'lru-cache';
import { pino, type Logger } from 'pino';
import type { Observer } from '../converge/observer.js';
import { escapeControlsInLines } from '../json/text.js';
import { maxEntries } from '../kube/lru-options.js';
import { keyOf } from '../kube/object.js';

/** A repeated error is logged at most this often. */
const REPEAT_MS = 60_000;

export function createLogger(level: string, write: (line: string) => void): Logger {
  return pino(
    {
      level,
      base: null,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    { write: (line) => write(escapeControlsInLines(line)) },
  );
}

/** Logs changes and new problems. An unchanged object is logged at debug level only. */
export function loggingObserver(log: Logger): Observer {
  const logged = new LRUCache<string, true>({ ...maxEntries(1000), ttl: REPEAT_MS });
  const isNew = (message: string): boolean => {
    if (logged.has(message)) return false;
    logged.set(message, true);
    return true;
  };
  return {
    converged({ bundle, direction, kind, source, target, outcome: { change, newProblems, waiting } }) {
      const object = { bundle, direction, kind, source: keyOf(source), target: keyOf(target) };
      for (const { state, fields, message } of newProblems) log.warn({ ...object, state, fields }, message);
      if (waiting !== undefined) {
        if (isNew(waiting)) log.info({ ...object, action: change?.action }, `waiting: ${waiting}`);
      } else if (change) {
        const { action, strategy, fields, reason } = change;
        log.info({ ...object, action, strategy, fields }, `${action}: ${reason}`);
      } else {
        log.debug(object, 'unchanged');
      }
    },
    failed(message, about) {
      if (isNew(message)) log.error({ object: about }, message);
    },
    caughtUp: () => log.info('caught up'),
    warned(message) {
      if (isNew(message)) log.warn(message);
    },
  };
}
