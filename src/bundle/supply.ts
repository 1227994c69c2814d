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
    return this.digest(stableJson(JSON.parse(JSON.stringify(settings)) as Json));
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
    return this.read(this.source);
  }

  keep(snapshot: Snapshot): void {
    this.kept = snapshot;
  }

  /** An earlier revision. Undefined where the source has moved on and keeps no past, as a folder does not. */
  async recall(revision: string): Promise<Snapshot | undefined> {
    if (this.kept?.revision === revision) return this.kept;
    const { bundle, context } = this;
    const { git } = bundle.source;
    const hasMoved = git !== undefined && (await this.source.revision()) !== revision;
    const snapshot = await this.read(
      hasMoved
        ? openSource({ ...bundle, source: { ...bundle.source, git: { ...git, ref: revision } } }, context)
        : this.source,
    );
    return snapshot.revision === revision ? snapshot : undefined;
  }

  private async read(source: Source): Promise<Snapshot> {
    const snapshot = await source.read();
    return { ...snapshot, revision: this.shown(snapshot.revision) };
  }

  private shown(revision: string): string {
    return this.bundle.source.git ? revision : this.digest(revision);
  }
}
