import type { HelmCapabilities } from '../../converge/record/runs.js';
import type { SourceFile } from '../manifest/files.js';

export interface SourceContent {
  readonly revision: string;
  /** The files to parse. Their names are relative to the source. */
  readonly documents: SourceFile[];
}

export interface SourceReadOptions {
  /** The revision to read, if the source has old revisions. The default is the newest. */
  readonly revision?: string | undefined;
  /** What a chart is told about the target cluster. The default is Helm's built-in values. */
  readonly capabilities?: HelmCapabilities | undefined;
}

/** Both methods throw a `SourceError` or an `InputError`, or the signal's reason. */
export interface BundleSource {
  /**
   * Returns a commit, a chart's version and digest, or an unkeyed digest of local content, which must be kept secret.
   * It is cheap enough to poll.
   */
  revision(): Promise<string>;
  read(options?: SourceReadOptions): Promise<SourceContent>;
}
