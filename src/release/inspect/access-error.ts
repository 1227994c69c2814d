/** A cluster of a release cannot be used from this machine. The message is one line: `CAUSE; WHAT TO DO`. */
export class ReleaseAccessError extends Error {
  override readonly name = 'ReleaseAccessError';
}
