import type { ObjectOutcome, Observer } from '../../converge/observer.js';
import type { RunEntry } from '../../converge/record/runs.js';
import { BLOCKING_STATES } from '../../converge/decide/problems.js';
import { describeObject } from '../apply/resolve-manifests.js';
import { changesOf } from './history.js';

const MAX_CAUSE_LENGTH = 1000;

/** Forwards the outcomes of one run to another observer, and summarizes them for the history. */
export class RunSummarizer implements Observer {
  /** The first change to each object. */
  readonly changes = new Map<string, ObjectOutcome>();
  /** Replaces that were started and are now blocked. They may have deleted an object, so the history names them too. */
  private readonly unfinishedReplaces = new Map<string, ObjectOutcome>();
  private readonly errors = new Set<string>();
  private readonly blocked = new Map<string, { readonly isFailure: boolean; readonly message: string }>();

  constructor(private readonly inner: Observer) {}

  get summary(): Pick<RunEntry, 'result' | 'cause' | 'changed' | 'changes'> {
    const changes = changesOf([...new Map([...this.unfinishedReplaces, ...this.changes]).values()]);
    const written = { changed: this.changes.size, changes };
    const blocked = [...this.blocked.values()];
    const failures = [...this.errors, ...blocked.filter(({ isFailure }) => isFailure).map(({ message }) => message)];
    const [first, ...others] = failures.length > 0 ? failures : blocked.map(({ message }) => message);
    if (first === undefined) return { result: 'succeeded', ...written };
    const cause = first.slice(0, MAX_CAUSE_LENGTH) + (others.length > 0 ? ` (and ${others.length} more)` : '');
    return { result: failures.length > 0 ? 'failed' : 'blocked', cause, ...written };
  }

  converged(entry: ObjectOutcome): void {
    const object = describeObject(entry.kind, entry.source);
    const key = `${entry.apiVersion} ${object}`;
    const blocking = entry.outcome.problems.find(({ state }) => BLOCKING_STATES.has(state));
    if (blocking) {
      const isFailure = blocking.state === 'refused' || blocking.state === 'stuck';
      this.blocked.set(key, { isFailure, message: `${object}: ${blocking.message}` });
      if (entry.outcome.change?.action === 'replace') this.unfinishedReplaces.set(key, entry);
    } else if (entry.outcome.change && !this.changes.has(key)) {
      this.changes.set(key, entry);
    }
    this.inner.converged(entry);
  }

  failed(message: string, about?: string): void {
    this.errors.add(about === undefined ? message : `${about}: ${message}`);
    this.inner.failed(message, about);
  }

  warned(message: string): void {
    this.inner.warned(message);
  }
}
