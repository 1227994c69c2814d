import { createHmac } from 'node:crypto';
import type { BundleConfig } from '../config/bundle-schema.js';
import type { RecordStore } from '../converge/record-store.js';
import { stableJson } from '../json/text.js';
import type { Json } from '../json/value.js';
import { explain } from '../kube/errors.js';
import type { SourceContext } from './source/command.js';
import { openSource, type Snapshot, type Source } from './source/source.js';
import type { Poll } from './trigger.js';

const DIGEST_LENGTH = 16;

/** A bundle's source and spec as they may be stored and shown: either may hold a secret, so digests are keyed. */
export class Supply {
  private readonly source: Source;
  private kept: Snapshot | undefined;

  constructor(
    private readonly bundle: BundleConfig,
    private readonly record: RecordStore,
    private readonly context: SourceContext,
  ) {
    this.source = openSource(bundle, context);
  }

  /** Stands for every setting that bears on what a run does, as against when it happens. */
  get spec(): string {
    const { pollInterval, resyncInterval, historyLimit, suspend, ...settings } = this.bundle;
    return this.digest(stableJson(settings as unknown as Json));
  }

  digest(text: string): string {
    return createHmac('sha256', this.record.state.digestKey).update(text).digest('hex').slice(0, DIGEST_LENGTH);
  }

  async poll(): Promise<Poll> {
    try {
      return { is: 'at', revision: this.shown(await this.source.revision()) };
    } catch (error) {
      this.context.signal.throwIfAborted();
      return { is: 'failing', cause: explain(error) };
    }
  }

  async newest(): Promise<Snapshot> {
    return this.read();
  }

  keep(snapshot: Snapshot): void {
    this.kept = snapshot;
  }

  /** The last snapshot that was applied, if it is of that revision. A second render need not give the same. */
  inHand(revision: string | undefined): Snapshot | undefined {
    return this.kept?.revision === revision ? this.kept : undefined;
  }

  /** An earlier revision. Undefined where the source has moved on and keeps no past, as a folder does not. */
  async recall(revision: string): Promise<Snapshot | undefined> {
    const snapshot = this.inHand(revision) ?? (await this.read(revision));
    return snapshot.revision === revision ? snapshot : undefined;
  }

  private async read(revision?: string): Promise<Snapshot> {
    const snapshot = await this.source.read(revision);
    return { ...snapshot, revision: this.shown(snapshot.revision) };
  }

  private shown(revision: string): string {
    return this.bundle.source.git ? revision : this.digest(revision);
  }
}
