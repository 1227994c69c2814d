const SHOWN_DIGITS = 12;

/** Shortens a commit or a digest. A chart's version, which comes before its digest, is shown in full. */
export function shortRevision(revision: string): string {
  const [version, digest] = revision.split('@sha256:');
  return digest === undefined ? revision.slice(0, SHOWN_DIGITS) : `${version}@${digest.slice(0, SHOWN_DIGITS)}`;
}
