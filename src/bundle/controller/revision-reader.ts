import { commandHint } from '../../config/command-hint.js';
import type { BundleConfig } from '../../config/bundle-schema.js';
import type { RecordStore } from '../../converge/record/store.js';
import { actionFor } from '../hooks/progress.js';
import { releaseText, withAction } from './chart-release.js';
import { runsOf } from './history.js';
import type { BundlesOptions } from './options.js';
import { haveSameInputs, type RenderedSource, type RenderInputs, type SourceReader } from './source-reader.js';

/** Chooses the inputs with which a revision is rendered, and reads it from the cache or from the source. */
export class RevisionReader {
  /** The render whose pre hooks have not all succeeded yet. */
  awaitingHooks: RenderedSource | undefined;

  constructor(
    private readonly bundle: BundleConfig,
    private readonly record: RecordStore,
    private readonly source: SourceReader,
    private readonly options: BundlesOptions,
    private readonly cluster: () => { uid: string | undefined; isNew: boolean },
  ) {}

  /**
   * A chart keeps the capabilities that it was applied with until there is a new revision, spec, trigger or cluster. So
   * a restart, a resync, a retry and an upgrade of vcsync all render the same manifests, and need no discovery.
   */
  private async inputsFor(revision: string, asked: number): Promise<RenderInputs> {
    const { accepted } = runsOf(this.record.state, this.bundle);
    const isAccepted =
      accepted?.revision === revision && accepted.spec === this.source.specDigest && accepted.asked === asked;
    const isCurrent = isAccepted && !accepted.isForOtherCluster && !this.cluster().isNew;
    return { revision, capabilities: isCurrent ? accepted.capabilities : await this.source.capabilities() };
  }

  releaseIdOf(revision: string): string {
    const clusterUid = this.record.state.runs?.hooks?.originalIdentity ?? this.cluster().uid;
    return this.source.digest(releaseText(this.bundle, revision, clusterUid));
  }

  /** Adds `.Release.IsUpgrade` to the inputs of a run. Without `helm.hooks`, a chart is always rendered as an install. */
  private async inputsForRun(revision: string, asked: number): Promise<RenderInputs> {
    const inputs = await this.inputsFor(revision, asked);
    if (!this.bundle.source.helm?.hooks) return inputs;
    const isPlanForNewCluster = this.cluster().isNew && this.options.mode === 'plan';
    const action = isPlanForNewCluster ? 'install' : actionFor(this.record.state, this.releaseIdOf(revision));
    return withAction(inputs, action);
  }

  private cached(inputs: RenderInputs): RenderedSource | undefined {
    return haveSameInputs(this.awaitingHooks, inputs) ? this.awaitingHooks : this.source.cached(inputs);
  }

  /** Reads the polled revision. After `vcsync trigger` (`isAsked`), it is rendered again even if it is cached. */
  async readNewest(polled: string, asked: number, isAsked: boolean): Promise<RenderedSource> {
    const inputs = await this.inputsForRun(polled, asked);
    const rendered = (isAsked ? undefined : this.cached(inputs)) ?? (await this.source.read(inputs));
    if (rendered.revision === polled || !this.bundle.source.helm) return rendered;
    // The source has changed since the poll. The stored capabilities are valid only for their own revision.
    return this.source.read(await this.inputsForRun(rendered.revision, asked));
  }

  /** Reads the revision that was applied last. To verify it, it is rendered with the inputs that it had then. */
  async readAccepted(purpose: 'run' | 'verify'): Promise<RenderedSource> {
    const { revision = '', asked = 0 } = runsOf(this.record.state, this.bundle).accepted ?? {};
    const inputs = await (purpose === 'run' ? this.inputsForRun(revision, asked) : this.inputsFor(revision, asked));
    const rendered = this.cached(inputs) ?? (await this.source.read(inputs));
    if (rendered.revision === revision) return rendered;
    throw new Error(
      `the source no longer has the revision that was applied, so drift is not repaired until the next run; ask for one with: ${commandHint('trigger', this.options.tenant.name, '--bundle', this.bundle.name)}`,
    );
  }
}
