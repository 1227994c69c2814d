// The files in test/fixtures/format-1 are the etcd values of clusters as the first release left them, stored as JSON with
// `--storage-media-type=application/json`. Never regenerate them with a later release: they stand for what users have
// stored. Their keys and tokens belong to test servers that no longer exist.
import { readFileSync } from 'node:fs';
import { onTestFinished, vi } from 'vitest';
import type { Api } from '../support/api.js';

export const USER = 'upgraded';

export const fixturePath = (name: string) => `test/fixtures/format-1/${name}.json`;
export const fixture = (name: string) => JSON.parse(readFileSync(fixturePath(name), 'utf8'));

/** Stores a fixture's objects in a cluster, and returns a kubeconfig for `USER`. */
export async function restore({ plane }: Api, name: string): Promise<string> {
  const values = Object.entries(fixture(name)).map(
    ([key, object]) => [key, Buffer.from(JSON.stringify(object)).toString('base64')] as const,
  );
  await plane.restore(new Map(values));
  return plane.kubeconfigFor(USER, { groups: ['system:masters'] });
}

/** Gives a function that returns the writes of `USER` since its last call, as `host: patch configmaps name`. */
export function followWrites(apisOf: () => Record<string, Api>) {
  const seen = new Map<string, number>();
  return async () => {
    const writes = [];
    for (const [side, api] of Object.entries(apisOf())) {
      const all = await api.writes(USER);
      writes.push(...all.slice(seen.get(side)).map((write) => `${side}: ${write}`));
      seen.set(side, all.length);
    }
    return writes;
  };
}

/** Tokens and certificates come due. So until the test ends, it is this long after a stored object was created. */
export function setDateAfter({ metadata }: any, laterMs: number): void {
  vi.useFakeTimers({
    toFake: ['Date'],
    now: Date.parse(metadata.creationTimestamp) + laterMs,
    shouldAdvanceTime: true,
  });
  onTestFinished(() => void vi.useRealTimers());
}
