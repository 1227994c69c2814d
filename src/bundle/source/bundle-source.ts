import type { HelmCapabilities } from '../../converge/record/runs.js';
import type { SourceFile } from '../manifest/files.js';

export interface SourceSnapshot {
  readonly revision: string;
  /** For `manifestsIn`. Names are relative to the source. */
  readonly documents: SourceFile[];
}

export interface SourceReadOptions {
  /** The revision to read, if the source keeps its past. Omitted: the newest. */
  readonly revision?: string | undefined;
  /** What a chart is told about the target cluster. Omitted: Helm's built-in values. */
  readonly capabilities?: HelmCapabilities | undefined;
}

/** Both methods throw a `SourceError` or an `InputError`, or the signal's reason. */
export interface BundleSource {
  /** Cheap enough for a poll: the commit, or else an unkeyed digest of the content, which must be kept secret. */
  revision(): Promise<string>;
  read(options?: SourceReadOptions): Promise<SourceSnapshot>;
}
