import { createHmac } from 'node:crypto';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { HelmCapabilities } from '../../converge/record/runs.js';
import type { RecordStore } from '../../converge/record/store.js';
import { stableJson } from '../../json/text.js';
import { equal, type Json } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explain } from '../../kube/errors.js';
import type { SourceContext } from '../source/command.js';
import { discoverCapabilities, openSource, type SourceSnapshot, type BundleSource } from '../source/source.js';
import type { PollResult } from './trigger.js';

const DIGEST_LENGTH = 16;

/** With the spec, all that decides which manifests a source yields. */
export interface RenderInputs {
  readonly revision: string;
  readonly capabilities?: HelmCapabilities | undefined;
}

export type RenderedSource = SourceSnapshot & RenderInputs;

export function haveSameInputs(one: RenderInputs | undefined, other: RenderInputs | undefined): boolean {
  return one?.revision === other?.revision && equal(one?.capabilities, other?.capabilities);
}

/** A bundle's source and spec as they may be stored and shown: either may hold a secret, so digests are keyed. */
export class SourceReader {
  private readonly source: BundleSource;
  private lastApplied: RenderedSource | undefined;

  constructor(
    private readonly bundle: BundleConfig,
    private readonly record: RecordStore,
    private readonly target: Cluster,
    private readonly context: SourceContext,
  ) {
    this.source = openSource(bundle, context);
  }

  /** Stands for every setting that bears on what a run does, as against when it happens. */
  get specDigest(): string {
    const { pollInterval, resyncInterval, historyLimit, suspend, ...settings } = this.bundle;
    return this.digest(stableJson(settings as unknown as Json));
  }

  digest(text: string): string {
    return createHmac('sha256', this.record.state.digestKey).update(text).digest('hex').slice(0, DIGEST_LENGTH);
  }

  async poll(): Promise<PollResult> {
    try {
      return { is: 'succeeded', revision: this.storedRevision(await this.source.revision()) };
    } catch (error) {
      this.context.signal.throwIfAborted();
      return { is: 'failed', cause: explain(error) };
    }
  }

  /** What a chart would see of the target cluster now. Undefined for a source that is no chart. */
  async capabilities(): Promise<HelmCapabilities | undefined> {
    return this.bundle.source.helm && discoverCapabilities(this.target, this.record.state);
  }

  setCached(rendered: RenderedSource): void {
    this.lastApplied = rendered;
  }

  /** The manifests that were last applied, if they have those inputs. A second render need not give the same. */
  cached(inputs: RenderInputs): RenderedSource | undefined {
    return haveSameInputs(this.lastApplied, inputs) ? this.lastApplied : undefined;
  }

  /** Reads that revision if the source keeps its past, as git does. Otherwise the result has the newest revision. */
  async read(inputs: RenderInputs): Promise<RenderedSource> {
    const { revision, documents } = await this.source.read(inputs);
    return { revision: this.storedRevision(revision), documents, capabilities: inputs.capabilities };
  }

  private storedRevision(revision: string): string {
    return this.bundle.source.git ? revision : this.digest(revision);
  }
}
