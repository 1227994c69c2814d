import { createHmac } from 'node:crypto';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { HelmCapabilities } from '../../converge/record/runs.js';
import type { RecordStore } from '../../converge/record/store.js';
import { stableJson } from '../../json/text.js';
import { equal, type Json } from '../../json/value.js';
import type { Cluster } from '../../kube/client/cluster.js';
import { explainError } from '../../kube/errors.js';
import type { SourceContext } from '../source/command.js';
import { discoverCapabilities, openSource, type SourceContent, type BundleSource } from '../source/source.js';
import type { PollResult } from './trigger.js';

const DIGEST_LENGTH = 16;

/** These and the bundle's spec determine the manifests that a source produces. */
export interface RenderInputs {
  readonly revision: string;
  readonly capabilities?: HelmCapabilities | undefined;
}

export type RenderedSource = SourceContent & RenderInputs;

export function haveSameInputs(one: RenderInputs | undefined, other: RenderInputs | undefined): boolean {
  return one?.revision === other?.revision && equal(one?.capabilities, other?.capabilities);
}

/** Reads a bundle's source. The source and the spec may contain secrets, so only keyed digests of them are stored. */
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

  /** A digest of the settings that affect what a run does. Settings that only schedule runs are left out. */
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
      return { is: 'failed', cause: explainError(error) };
    }
  }

  /** Discovers the `.Capabilities` that a chart would see now. Returns undefined if the source is not a chart. */
  async capabilities(): Promise<HelmCapabilities | undefined> {
    return this.bundle.source.helm && discoverCapabilities(this.target, this.record.state);
  }

  setCached(rendered: RenderedSource): void {
    this.lastApplied = rendered;
  }

  /** Returns the last applied manifests if they came from these inputs. Rendering again might give another result. */
  cached(inputs: RenderInputs): RenderedSource | undefined {
    return haveSameInputs(this.lastApplied, inputs) ? this.lastApplied : undefined;
  }

  /** Reads the given revision if the source has old revisions, as git and chart repositories do. Otherwise it reads the newest. */
  async read(inputs: RenderInputs): Promise<RenderedSource> {
    const { revision, documents } = await this.source.read(inputs);
    return { revision: this.storedRevision(revision), documents, capabilities: inputs.capabilities };
  }

  private storedRevision(revision: string): string {
    const { git, chart } = this.bundle.source;
    return (git ?? chart) ? revision : this.digest(revision);
  }
}
