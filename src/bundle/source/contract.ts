import type { SourceFile } from '../files.js';

export interface Snapshot {
  readonly revision: string;
  /** For `manifestsIn`. Names are relative to the source. */
  readonly documents: SourceFile[];
}

/** Both methods throw a `SourceError` or an `InputError`, or the signal's reason. */
export interface Source {
  /** Cheap enough for a poll: the commit, or else an unkeyed digest of the content, which must be kept secret. */
  revision(): Promise<string>;
  /** The newest revision, or that one if the source keeps its past. */
  read(revision?: string): Promise<Snapshot>;
}
