/** Identifies one archive of a chart. A version that is published again has another digest. */
export interface ChartRevision {
  readonly version: string;
  /** The SHA-256 of the archive, in hexadecimal. */
  readonly digest: string;
}

/** A semantic version with all three numbers. Helm reads anything shorter as a range. */
export const EXACT_VERSION = /^v?\d+\.\d+\.\d+(?:-[\da-z.-]+)?(?:\+[\da-z.-]+)?$/i;

/** This text is a stored format. */
export function formatRevision({ version, digest }: ChartRevision): string {
  return `${version}@sha256:${digest}`;
}

export function parseRevision(text: string): ChartRevision | undefined {
  const [, version, digest] = /^(\w[\w.+-]{0,127})@sha256:([\da-f]{64})$/.exec(text) ?? [];
  return version === undefined || digest === undefined ? undefined : { version, digest };
}
